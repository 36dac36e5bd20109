"""Checking that a series suits a system, and cutting out the rows that a forecast reads."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .channels import channel_names
from .checks import is_traced
from .frames import insert_gaps
from .gaps import bridged, held
from .known import align_known
from .series import Rows, Series
from .system import AbstractSystem
from .timeline import Timeline
from .trees import replace
from .validity import warn_if_extrapolating


def series_for(system: AbstractSystem, data: Any, role: str, *, uneven: bool = False) -> Series:
    """`data` with the system's channels and `dt`. Plain arrays are taken to have that `dt`."""
    series, names = data if isinstance(data, Series) else Series(data), system.targets
    timed = isinstance(data, Series) or series.timeline.times is not None
    if series.names != names and set(names) <= set(series.names) and _named(series):
        others = dict(zip(series.names, series.values.T, strict=True))
        others = {name: others[name] for name in system.roles.covariates if name in others}
        series = replace(series[list(names)], covariates=series.covariates | others)
    if series.channels != len(names):
        raise ValueError(
            f"The model has {len(names)} channel(s) {names}, but the {role} has "
            f"shape {series.values.shape}. Rows are times and columns are channels."
        )
    series = _with_frequency(series, system)
    if series.timeline.uneven:
        if not (uneven and system.continuous):
            raise ValueError(
                f"The {role} has unevenly spaced times, but this needs one row every "
                f"dt = {system.dt:g}. Resample it first."
            )
    elif timed and len(series) > 1 and not math.isclose(series.dt, system.dt, rel_tol=1e-4):
        raise ValueError(
            f"The model steps by dt = {system.dt:g}, but the {role} has dt = {series.dt:g}. "
            f"Resample it or, if its rows are {system.dt:g} apart, say Series(values, dt=...)."
        )
    require_no_infinity(series, role)
    line = series.timeline
    frequency = line.frequency if math.isclose(line.dt, system.dt, rel_tol=1e-4) else None
    return replace(series, names=names, timeline=replace(line, dt=system.dt, frequency=frequency))


def _with_frequency(series: Series, system: AbstractSystem) -> Series:
    """Put dates on the frequency of training, if they fit it. Monday to Friday fits two."""
    frequency, line = getattr(system, "frequency", None), series.timeline
    if (
        frequency in (None, line.frequency)
        or not line.dated
        or not len(series)
        or is_traced(series)
    ):
        return series
    if (found := line.with_frequency(frequency)) is None:
        return series
    (line, indices), has_same_step = found, math.isclose(line.dt, system.dt, rel_tol=1e-4)
    if indices is not None and not (has_same_step or series.timeline.uneven):
        return series
    parts = {name: getattr(series, name) for name in ("values", "covariates", "known")}
    parts = jax.tree.map(lambda values: insert_gaps(values, indices), parts)
    return replace(series, timeline=replace(line, dt=system.dt), **parts)


def _named(series: Series) -> bool:
    return series.names != channel_names(None, series.channels)


def require_no_infinity(series: Series, role: str) -> None:
    columns = series.by_name
    for name, values in () if is_traced(columns) else columns.items():
        if (infinite := np.isinf(values)).any():
            raise ValueError(
                f"The {role} has infinity at row {infinite.argmax()} of {name!r}. "
                "Mark a missing value with NaN."
            )


def complete_rows(
    system: AbstractSystem, series: Series, role: str, start: int = 0
) -> tuple[Rows, Rows | None]:
    """The system's channels with gaps bridged from row `start` on, and its inputs for each row."""
    rows, inputs = system.roles.rows(series, role), system.roles.inputs(series, role)
    if is_traced(system, rows):
        return rows, inputs
    if (empty := np.isnan(rows[:, : series.channels]).all(axis=0)).any():
        raise ValueError(f"The {role} holds only gaps (NaN) in {series.names[empty.argmax()]!r}.")
    if inputs is not None:
        inputs = held(inputs, system.usual_inputs).astype(system.initial.y.dtype)
    return bridged(system, rows, inputs, start), inputs


def last_rows(
    system: AbstractSystem, history: Series
) -> tuple[Float[Array, "context channels"], Float[Array, "context inputs"] | None]:
    """The rows that `warm` reads. Their shape is fixed, so no length of history recompiles."""
    if len(history) < system.lags:
        raise ValueError(
            f"The model needs a history of at least {system.lags} rows, got {len(history)}."
        )
    start = max(len(history) - system.context, 0)
    recent = {name: values[-system.lags :] for name, values in history.by_name.items()}
    warn_if_extrapolating(system, recent, "the history")
    rows, inputs = complete_rows(system, history, "history", start)
    return padded(system, rows[start:], system.context), padded(system, inputs, system.context)


def padded(system: AbstractSystem, rows: Any, length: int) -> Any:
    """The last `length` rows in the system's precision, after rows of NaN if there are fewer."""
    if system.hidden:
        raise ValueError(
            "This system has coordinates that a history does not show. Estimate them with "
            "`chaosjax.filtered(system, series)`, and use what that returns."
        )
    if rows is None:
        return None
    xp = jnp if is_traced(rows) else np
    rows = rows[-length:].astype(system.initial.y.dtype)
    return xp.pad(rows, [(length - len(rows), 0), (0, 0)], constant_values=np.nan)


def future_inputs(
    system: AbstractSystem, history: Series, ahead: Timeline, steps: int, known: Any
) -> Rows | None:
    """The system's inputs for the `steps` rows at `ahead`, from the columns in `known`."""
    names = system.roles.known
    columns = align_known(known, names, history, ahead, steps) if names else {}
    warn_if_extrapolating(system, columns, "`known`")
    future = Series(np.zeros(steps), times=ahead, known=columns, names="")
    inputs = system.roles.inputs(future, "forecast")
    return None if inputs is None else inputs.astype(system.initial.y.dtype)


def clip_to_bounds(system: AbstractSystem, forecasts: Any, lowest_seen: Any) -> Any:
    """Return the targets among `forecasts`, within any bounds that the system has."""
    forecasts, bounds = forecasts[..., : len(system.targets)], getattr(system, "bounds", None)
    return forecasts if bounds is None else bounds.clip(forecasts, lowest_seen)

"""Running a system on from a history."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from . import checks
from .adaptation import UnitEstimator, Units
from .compiling import compiled
from .devices import select_devices_automatically
from .error_control import check_run, run_with_error_control
from .fitted import Fitted
from .history import clip_to_bounds, future_inputs, last_rows, series_for
from .night import zero_at_night
from .outcome import finish
from .placement import use_fastest_device_for
from .roles import Roles
from .series import Series, pair_trajectories
from .simulate import compiled_warm
from .system import AbstractSystem, State, require_system
from .trees import replace
from .unroll import in_rows, scan_steps, unroll, warm


@select_devices_automatically
def forecast(model: AbstractSystem, history: Any, steps: int, *, known: Any = None) -> Any:
    """The `steps` rows that follow `history`, with the model fed its own output.

    Gaps in the history are bridged. A model with covariates that are known ahead takes their
    future values as `known`: a series, a data frame or a dict of columns. A list of histories
    gives a list of forecasts, and takes a list as `known`.
    """
    if (parts := pair_trajectories(history, known=known)) is not None:
        return [forecast(model, part, steps, known=own) for part, own in parts]
    return forecast_run(require_system(model), history, steps, known).forecast


class ForecastRun(NamedTuple):
    history: Series
    """As checked, with the model's channels."""
    forecast: Series
    spreads: Float[Array, "steps channels"] | None
    """In the model's units."""
    units: Units


def forecast_run(
    model: AbstractSystem, history: Any, steps: int, known: Any, spread: bool = False
) -> ForecastRun:
    """A forecast and, with `spread`, how far an ensemble's members disagree about it."""
    checks.output_size(checks.count("steps", steps), len(model.names))
    if known is not None and not model.roles.known:
        raise ValueError("`known` was given, but the model has no covariates known ahead.")
    history = series_for(model, history, "history", uneven=model.context == 1)
    units, adapted = Units(), history
    if (
        found := UnitEstimator(model, history.values).estimate(np.array([len(history)]))
    ) is not None:
        units = Units(*(part[0] for part in found))
        adapted = replace(history, values=units.to_model(history.values))
    rows, inputs = last_rows(model, adapted)
    ahead = history.timeline.get_following(steps, model.dt)
    if inputs is not None:
        future = future_inputs(model, history, ahead, steps, known)
        inputs = np.concatenate([inputs, np.asarray(future)])

    def run_from(model: AbstractSystem, _: State) -> tuple[Any, Array]:
        with use_fastest_device_for(model, 1, model.warmup + steps):
            return _run_checked(model, steps, rows, inputs, spread)

    model, (last, values, spreads), status = run_with_error_control(model, model.initial, run_from)
    run = finish(model, last, values, "forecast", status)
    values = units.to_user(run.values[:, : history.channels]).astype(run.values.dtype)
    values = clip_to_bounds(model, values, lowest(history))
    values = zero_at_night(model, values, ahead.times, history)
    series = Series(values, names=model.targets, times=ahead, status=run.status)
    return ForecastRun(history, series, spreads, units)


def lowest(series: Series) -> Any:
    return (jnp if checks.is_traced(series.values) else np).nanmin(series.values, axis=0)


@select_devices_automatically
def frozen_at(model: Fitted, series: Any) -> Fitted:
    """A driven model whose inputs stay as they are in the last rows of `series`."""
    if not (isinstance(model, Fitted) and model.roles.driven):
        raise TypeError("`frozen_at` is for a model that uses the calendar or known covariates.")
    rows, inputs = last_rows(model, series_for(model, series, "series"))
    assert inputs is not None
    fixed = model.given(jnp.tile(inputs[-1], (model.block, 1)))
    state = compiled_warm(model, rows, inputs)
    return replace(fixed, columns=Roles(model.roles.covariates), state=state, calibration=None)


@compiled
def run_after(
    system: AbstractSystem,
    steps: int,
    history: Float[checks.AnyArray, "context channels *batch"],
    inputs: Float[checks.AnyArray, "context+steps inputs *batch"] | None,
    spread: bool = False,
) -> tuple[State, Float[Array, "steps channels *batch"], Array | None]:
    """Warm up on `history` and run free: the last state, the rows, and their spread if asked."""
    return _run_from_history(system, steps, history, inputs, spread)[1:]


@compiled
def _run_checked(
    system: AbstractSystem, steps: int, history: Any, inputs: Any, spread: bool
) -> tuple[tuple[State, Array, Array | None], Array]:
    first, last, rows, spreads = _run_from_history(system, steps, history, inputs, spread)
    return (last, rows, spreads), check_run(system, [first, last], rows)


def _run_from_history(
    system: AbstractSystem, steps: int, history: Any, inputs: Any, spread: bool
) -> tuple[State, State, Array, Array | None]:
    past, future = (None, None) if inputs is None else jnp.split(inputs, [len(history)])
    first = warm(system, jnp.asarray(history), past)
    if not spread:
        return first, *unroll(system, first, steps, inputs=future), None
    last, (rows, spreads) = scan_steps(system, first, steps, _with_spread, inputs=future)
    return first, last, in_rows(system, rows, steps), in_rows(system, spreads, steps)


def _with_spread(system: AbstractSystem, _: State, after: State) -> tuple[Array, Array]:
    return after.y, system.spread(after)

"""Telling whether a run diverged, collapsed or left its training data, and saying so."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .adaptive import MAX_STEP_RATE, estimate_fastest_rate
from .checks import is_traced
from .compiling import compiled
from .error_control import raise_on_integration_failure
from .flow import Flow
from .series import Series
from .solver import step_rk4
from .status import BlowUpWarning, DivergenceError, DynamicsWarning, Status, warn_caller
from .system import AbstractSystem, Climate, State, flatten, on_vectors
from .wrapper import inside

ESCAPE_MARGIN = 5.0
"""How many times the width of its training data a model may stray before it has blown up."""

DECAYED_AMPLITUDE = 0.01
"""The standard deviations within which a run that has decayed stays."""


def describe_collapse(point: np.ndarray) -> str:
    remedy = "Start elsewhere" + ", use float64," * (point.dtype != np.float64)
    return (
        f"The orbit collapsed onto an unstable fixed point at {point}, which exact arithmetic "
        f"would almost never do. {remedy} or move a parameter slightly: binary rounding ends "
        "every orbit of a map whose slope is exactly 2, but not one whose slope is 1.9999."
    )


def finish(system: AbstractSystem, last: State, rows: Array, what: str, integration: Any) -> Series:
    """The rows of a run as a series, with a status if traced and else an error or a warning.

    `integration` is the status that `check_integration` gave the run.
    """
    if is_traced(rows, integration):
        status = run_status(system, last, jnp.isfinite(rows).all())
        is_inaccurate = integration >= Status.INACCURATE
        status, rows = (
            jnp.where(is_inaccurate, integration, status),
            jnp.where(is_inaccurate, jnp.nan, rows),
        )
        return Series(rows, system.dt, system.names, status=status)
    raise_on_integration_failure(integration, what)
    values = np.asarray(rows)
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values).all(axis=1)))
        raise DivergenceError(
            f"The {what} diverged: it escaped to infinity or NaN by row {row}. Try a start nearer "
            f"the attractor or other parameters{', or more substeps' * _has_fixed_steps(system)}."
        )
    stuck = len(values) > 1 and (values[-1] == values[-2]).all()
    status = run_status(system, last, jnp.asarray(True)) if stuck else Status.OK
    if status == Status.COLLAPSED:
        _warn(describe_collapse(values[-1]))
    elif system.climate is not None:
        _warn_if_unlike(system.climate, values, what)
    return Series(values, system.dt, system.names, status=status)


@compiled
def run_status(system: AbstractSystem, last: State, finite: Bool[Array, ""]) -> Int[Array, ""]:
    """The status of a run that ended in `last`."""
    x = jax.lax.stop_gradient(flatten(last)[0])
    step = on_vectors(system.step, last)
    if system.continuous and not _has_fixed_steps(system):
        # One stable step shows as much as an adaptive one, and compiles far faster.
        field = on_vectors(system.drift, last)
        h = jnp.minimum(system.dt, MAX_STEP_RATE / estimate_fastest_rate(field, x))
        step = functools.partial(step_rk4, field, h=h)
    moved, tangent = jax.linearize(step, x)

    def stretch(vector: Array, _: None) -> tuple[Array, Array]:
        vector = tangent(vector)
        length = jnp.linalg.norm(vector)
        return vector / length, jnp.log(length)

    # Power iteration, since `eig` is missing on some devices.
    growth = jax.lax.scan(stretch, jnp.cos(jnp.arange(len(x), dtype=x.dtype)), length=256)[1]
    collapsed = (moved == x).all() & (growth[128:].sum() > 2)
    return jnp.where(finite, jnp.where(collapsed, Status.COLLAPSED, Status.OK), Status.DIVERGED)


def _has_fixed_steps(system: AbstractSystem) -> bool:
    flow = inside(system, Flow)
    return flow is not None and flow.control in ("fixed", "sampled")


def escaped(climate: Climate, rows: Float[np.ndarray, "*batch rows channels"]) -> np.ndarray:
    """Whether each run went far outside the data, or stopped being finite."""
    low, high = np.asarray(climate.low), np.asarray(climate.high)
    margin = ESCAPE_MARGIN * (high - low)
    return ~((rows >= low - margin) & (rows <= high + margin)).all(axis=(-1, -2))


def flat(climate: Climate, rows: Float[np.ndarray, "*batch rows channels"]) -> np.ndarray:
    """Whether the last quarter of each run barely moves. Short runs cannot tell."""
    tail = rows[..., -max(rows.shape[-2] // 4, 16) :, :]
    with np.errstate(invalid="ignore", over="ignore"):
        still = (np.ptp(tail, axis=-2) < 1e-4 * np.asarray(climate.std)).all(axis=-1)
    return still & (rows.shape[-2] >= 16)


def _find_decay(climate: Climate, rows: Float[np.ndarray, "rows channels"]) -> int | None:
    """Return the row from which a run that did move stays at the mean, if it does for long."""
    mean, std = np.asarray(climate.mean), np.asarray(climate.std)
    distances = (np.abs(rows - rows[-1]) / std).max(axis=1)
    row = int(np.flatnonzero(distances >= min(DECAYED_AMPLITUDE, distances.max() / 20))[-1]) + 1
    is_long = len(rows) - row >= max(len(rows) // 4, 16)
    return row if is_long and (np.abs(rows[-1] - mean) < std / 4).all() else None


def _warn_if_unlike(climate: Climate, rows: np.ndarray, what: str) -> None:
    if escaped(climate, rows):
        message = f"The {what} blew up: it reaches {np.abs(rows).max():.3g}, far outside the data."
        warn_caller(message, BlowUpWarning)
    elif (row := _find_decay(climate, rows)) is not None:
        _warn(f"The {what} went flat: it has decayed to the mean by row {row}.")
    elif flat(climate, rows):
        _warn(f"The {what} went flat: the model settles at {rows[-1]}.")


def _warn(message: str) -> None:
    warn_caller(message, DynamicsWarning)

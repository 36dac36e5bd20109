"""Lyapunov exponents by repeated orthonormalisation of tangent vectors (Benettin's method)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from ..core import checks
from ..core.compiling import compiled
from ..core.devices import select_devices_automatically
from ..core.error_control import (
    check_integration,
    raise_on_integration_failure,
    run_with_error_control,
)
from ..core.flow import Flow
from ..core.history import complete_rows, series_for
from ..core.noise import add_process_noise, get_noise_key
from ..core.orthonormal import orthonormalise
from ..core.outcome import describe_collapse
from ..core.placement import use_fastest_device_for
from ..core.scalars import FEW
from ..core.series import list_trajectories
from ..core.simulate import compiled_warm, starting_state
from ..core.status import CollapseError, DivergenceError, IntegrationError, Status
from ..core.system import AbstractSystem, State, flatten, on_vectors
from ..core.trees import cast
from ..core.validity import require_dynamics, warn_if_extrapolating
from ..core.wrapper import inside
from .jumps import crosses_unseen_jump, with_differentiable_jumps
from .spectrum import Spectrum
from .tangents import Step, evolve, pushed

BLOCKS = 20
"""The run is cut into this many stretches, whose scatter gives the standard error."""

MAX_EXPONENTS = 64
"""The most exponents computed unless `k` asks for more."""

MAX_ROW_GROWTH = 4.0
"""A flow's rows are cut where tangent vectors part by twice this many factors of e in one."""

MAX_SUBDIVIDED_STEPS = 3 * 10**7


class Drive(NamedTuple):
    """What reaches a system from outside at each step."""

    inputs: Float[Array, "steps block inputs"] | None
    key: PRNGKeyArray | None


@select_devices_automatically
def lyapunov(
    system: AbstractSystem,
    steps: int = 100_000,
    k: int | None = None,
    *,
    x0: Any = None,
    transient: int = 1000,
    dtype: Any = None,
    along: Any = None,
    seed: Int[ArrayLike, ""] = 0,
) -> Spectrum:
    """The `k` largest Lyapunov exponents of a true system or a fitted model.

    Args:
        steps: The number of rows to average over.
        k: By default the whole spectrum, or the first 64 exponents of a larger state.
        x0: The starting point, as for `simulate`.
        transient: Rows in which the state and the tangent vectors settle, before those counted.
        dtype: The precision, as for `simulate`.
        along: For a model driven by the calendar or by known covariates, the series that supplies
            them, and so sets the length of the run. The exponents are conditional on it.
        seed: Seeds the system's own noise, if it has any. The exponents are those of a noisy orbit.
    """
    system, state, drive, steps, transient = tangent_run(
        system, x0, dtype, along, steps, transient, seed
    )
    k = vector_count(system, k)
    spectrum = _compute_spectrum(system, state, drive, k, steps, transient)
    factor = _count_subdivisions(system, spectrum)
    if factor > 1 and steps * factor <= MAX_SUBDIVIDED_STEPS:
        finer = system.with_dt(system.dt / factor)
        spectrum = _compute_spectrum(finer, state, drive, k, steps * factor, transient * factor)
    return spectrum


def _compute_spectrum(
    system: AbstractSystem, state: State, drive: Drive, k: int, steps: int, transient: int
) -> Spectrum:
    lengths = _even_parts(steps, min(BLOCKS, steps))
    bound = int(lengths.max()) if checks.is_traced(system, state) else None
    settling = settling_parts(transient, bound)

    def run(system: AbstractSystem, state: State) -> tuple[Any, Array]:
        with use_fastest_device_for(system, 1 + k, (transient + steps) * system.block):
            return _spectrum(system, state, drive, k, settling, lengths, bound)

    system, (fields, last), status = run_with_error_control(system, state, run)
    if not checks.is_traced(status):
        raise_on_failure(system, status, last)
    size, (exponents, stderr, change, divergence, flowing) = system.state_size, fields
    extra = system.climate is not None and size > len(system.names)
    duration = steps * system.block * system.dt
    return Spectrum(
        exponents, stderr, status, change, divergence, flowing, duration, steps, size, extra
    )


def _count_subdivisions(system: AbstractSystem, spectrum: Spectrum) -> int:
    """Return into how many parts to cut a flow's rows, so that no tangent vector is lost in one."""
    flow = inside(system, Flow)
    if flow is None or flow.control == "fixed" or checks.is_traced(spectrum):
        return 1
    exponents = np.asarray(spectrum.exponents)
    rates = [np.ptp(np.extract(np.isfinite(exponents), exponents).tolist() or [0.0])]
    rates += [] if spectrum.mean_divergence is None else [abs(float(spectrum.mean_divergence))]
    sum_rule = spectrum.checks.get("sum rule")
    is_suspect = max(rates) * system.dt > 2 * MAX_ROW_GROWTH and not (sum_rule and sum_rule.passed)
    return math.ceil(max(rates) * system.dt / MAX_ROW_GROWTH) if is_suspect else 1


def tangent_run(
    system: AbstractSystem, x0: Any, dtype: Any, along: Any, steps: int, transient: int, seed: Any
) -> tuple[AbstractSystem, State, Drive, int, int]:
    """The system, its first state and what drives it, and the rows as counts of its steps."""
    system, inputs = require_dynamics(system), None
    steps = checks.count("steps", steps, 2 * system.block)
    transient = checks.count("transient", transient, 0)
    if along is None:
        system, state = starting_state(system, x0, dtype)
    elif not system.roles.driven:
        raise ValueError(
            "`along` supplies the calendar or known covariates, and this system takes neither. "
            "To start from the end of a series, pass it as `x0`."
        )
    elif x0 is not None:
        raise ValueError("Give `along` or `x0`, not both: `along` also sets the start.")
    else:
        system = system if dtype is None else cast(system, checks.precision(dtype))
        state, inputs = _driven_start(system, along)
        transient = min(transient, len(inputs) // 10 * system.block)
        steps = min(steps, (len(inputs) - 1) * system.block - transient)
    system = with_differentiable_jumps(system)
    drive = Drive(inputs, get_noise_key(system, checks.seed(seed)))
    return system, state, drive, -(-steps // system.block), -(-transient // system.block)


def vector_count(system: AbstractSystem, k: int | None) -> int:
    size = system.state_size
    k = min(size, MAX_EXPONENTS) if k is None else checks.count("k", k)
    if k > size:
        raise ValueError(f"The state has {size} dimension(s), so `k` cannot be {k}.")
    checks.output_size(8 * k, size)
    return k


def vector_step(system: AbstractSystem, like: State, drive: Drive, volumes: bool = False) -> Step:
    """One step of the flattened state and, with `volumes`, the log growth of a volume in it."""

    def step(x: Array, time: Array) -> tuple[Array, Array]:
        driven = system if drive.inputs is None else system.given(drive.inputs[time])
        moved, growth = on_vectors(driven.step, like), jnp.zeros((), x.dtype)
        if volumes:
            function = on_vectors(driven.drift, like) if system.continuous else moved
            jacobian = pushed(lambda x: (function(x), None), x, jnp.eye(len(x), dtype=x.dtype))[1]
            trace = (
                sum(jacobian[i, i] for i in range(len(x))) if len(x) <= FEW else jacobian.trace()
            )
            growth = system.dt * trace if system.continuous else orthonormalise(jacobian)[1].sum()
        x = moved(x)
        if drive.key is not None:
            key = jax.random.fold_in(drive.key, time)
            x = on_vectors(lambda state: add_process_noise(system, state, key), like)(x)
        return x, jax.lax.stop_gradient(jnp.asarray(growth))

    return step


def _driven_start(
    system: AbstractSystem, along: Any
) -> tuple[State, Float[Array, "n block inputs"]]:
    """The state after the first rows of `along`, and the inputs for each step through the rest."""
    parts = [series_for(system, part, "series") for part in list_trajectories(along) or [along]]
    for part in parts:
        warn_if_extrapolating(system, part.by_name, "`along`")
    # The inputs of several recordings drive one run in turn.
    completed = (complete_rows(system, part, "series") for part in parts)
    rows, inputs = (np.concatenate(arrays) for arrays in zip(*completed, strict=True))
    context, block = system.context, system.block
    if (blocks := (len(rows) - context) // block) < 5:
        raise ValueError(f"`along` needs at least {context + 5 * block} rows, got {len(rows)}.")
    state = compiled_warm(system, *cast((rows[:context], inputs[:context]), inputs.dtype))
    return state, jnp.asarray(inputs[context:][: blocks * block].reshape(blocks, block, -1))


def settling_parts(transient: int, bound: int | None) -> Int[np.ndarray, " parts"]:
    return _even_parts(transient, max(-(-transient // (bound or transient + 1)), 2))


def _even_parts(total: int, parts: int) -> Int[np.ndarray, " parts"]:
    return np.diff(np.linspace(0, total, parts + 1).round().astype(int))


def raise_on_failure(system: AbstractSystem, status: Any, last: Array) -> None:
    """Raise the error for `status`, of a tangent run that ended in the flattened state `last`."""
    if status == Status.DISCONTINUOUS and not system.continuous:
        raise IntegrationError(
            "The delay equation's field jumps along this orbit, which tangent vectors do not see. "
            "Smooth the jump, as in tanh(x / 0.01) for sign(x)."
        )
    raise_on_integration_failure(status, "orbit")
    if status == Status.DIVERGED:
        raise DivergenceError(
            "The orbit diverged: it escaped to infinity or NaN, so it has no exponents. "
            "Try a start nearer the attractor, or other parameters."
        )
    if status == Status.COLLAPSED:
        raise CollapseError(describe_collapse(np.asarray(last)[: len(system.names)]))


@compiled
def _spectrum(
    system: AbstractSystem,
    state: State,
    drive: Drive,
    k: int,
    settling: Any,
    lengths: Any,
    bound: int | None,
) -> tuple[tuple[tuple[Array | None, ...], Array], Int[Array, ""]]:
    x = flatten(state)[0]
    volumes = k == len(x) and bound is None
    run = evolve(vector_step(system, state, drive, volumes), x, k, settling, lengths, bound)
    x, growth = run.ends[-1], run.growth[len(settling) :]
    durations = (lengths * (system.dt * system.block)).astype(x.dtype)
    exponents, rates = growth.sum(axis=0) / durations.sum(), growth / durations[:, None]
    stderr = rates.std(axis=0, ddof=1) / len(lengths) ** 0.5
    change = rates[len(rates) // 2 :].mean(axis=0) - rates[: len(rates) // 2].mean(axis=0)
    stderr, change = (jnp.where(jnp.isneginf(exponents), 0, part) for part in (stderr, change))
    divergence = run.totals[len(settling) :].sum() / durations.sum() if volumes else None

    following = vector_step(system, state, drive)(jax.lax.stop_gradient(x), jnp.zeros((), int))[0]
    moved = jnp.abs(following - x).max()
    finite = jnp.isfinite(x).all() & ~jnp.isnan(exponents).any()
    collapsed = (moved == 0) & (growth[-1].max() > 1e-3 * lengths[-1])
    status = jnp.where(finite, jnp.where(collapsed, Status.COLLAPSED, Status.OK), Status.DIVERGED)
    integration = check_tangent_run(system, state, run.ends)
    status = jnp.where(integration >= Status.INACCURATE, integration, status)
    flowing = system.continuous & _is_moving(
        jnp.concatenate([flatten(state)[0][None], run.ends, following[None]])
    )
    order = jnp.argsort(-exponents)
    exponents = jnp.where(status == Status.OK, exponents[order], jnp.nan)
    return ((exponents, stderr[order], change[order], divergence, flowing), x), status


def _is_moving(states: Float[Array, "samples size"]) -> Bool[Array, ""]:
    """Return whether some coordinate still moves by a millionth of the range that it covered."""
    floor = 1e3 * jnp.finfo(states.dtype).eps * jnp.abs(states[-1])
    return (jnp.ptp(states[-4:], axis=0) > 1e-6 * jnp.ptp(states, axis=0) + floor).any()


def check_tangent_run(
    system: AbstractSystem, first: State, states: Float[Array, "samples size"]
) -> Int[Array, ""]:
    """Return `check_integration` of a run from `first`, or that tangents miss a jump in it."""
    status = check_integration(system, first, jnp.concatenate([flatten(first)[0][None], states]))
    return jnp.where(crosses_unseen_jump(system, first), Status.DISCONTINUOUS, status)

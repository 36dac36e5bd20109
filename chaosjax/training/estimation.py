"""Training a system that the user gives, from further starts if an estimate fails."""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..core.fitted import Fitted
from ..core.flow import Flow
from ..core.history import padded
from ..core.simulate import compiled_warm
from ..core.status import DivergenceError, FitError, ModelWarning, warn_caller
from ..core.substep_selection import select_checked_settings
from ..core.trees import cast, replace, trainable
from ..core.wrapper import inside, with_innermost
from . import forcing
from .build import finish
from .defects import compute_misfit, has_misfit
from .losses import multi_step
from .plan import Plan, run
from .trainer import Trainer
from .work import Task

CANDIDATE_COUNT, RESTART_COUNT, MAX_FACTOR = 96, 4, 5.0
"""Candidate starts scale each parameter by up to `MAX_FACTOR` either way. The best are fitted."""

DISCRETISATION_NMSE = 1e-9
"""A smaller one-step error may be that of the fixed steps themselves."""


def fit_system(trainer: Trainer, plan: Plan) -> Fitted:
    """Train a system that was given, and return it. An estimate that failed raises `FitError`."""
    given = trainer.model
    is_default = trainer.options.steps is plan.optimizer is None and trainer.data.rates is None
    trainer.model = start = _with_fixed_steps(trainer, given)
    has_fixed_steps = start is not given
    run(trainer, plan)
    if is_default and trainer.is_estimating and compute_misfit(trainer) > 1:
        for other in _restart(trainer, start, plan):
            trainer = min(trainer, other, key=Trainer.score)
            if compute_misfit(trainer) <= 1:
                break
    if has_fixed_steps:
        _correct_fixed_steps(trainer, plan, is_default)
    model = finish(trainer)
    if has_fixed_steps:
        model = _with_adaptive_steps(model)
    if not trainer.is_estimating:
        return model
    # Users read an estimate's parameters without any analysis that would warn.
    if is_default and has_misfit(trainer):
        error = FitError(
            f"The fit failed. {' '.join(model.history.defects)} Start from other parameters, or "
            "check the equations and `dt`. The model at which it ended is this error's `best`."
        )
        error.best = model
        raise error
    for defect in model.history.defects:
        warn_caller(defect, ModelWarning)
    return model


def _with_fixed_steps(trainer: Trainer, model: Fitted) -> Fitted:
    """Return an adaptive `model` with RK4 substeps that are as accurate, if few are.

    Their derivatives compile and run several times faster.
    """
    flow = inside(model, Flow)
    if flow is None or not flow.is_adaptive or trainer.data.times is not None:
        return model
    states = [model.system.initial]
    if not (model.hidden or model.context > 1):
        states.append(model.to_inner(compiled_warm(model, padded(model, trainer.data.rows, 1))))
    settings = select_checked_settings([(model.system, state) for state in states])
    if not settings:
        return model
    return _with_flow_settings(model, control="fixed", substeps=2 * settings["substeps"])


def _with_adaptive_steps(model: Fitted) -> Fitted:
    return _with_flow_settings(model, control="adaptive", substeps=1)


def _with_flow_settings(model: Fitted, **settings: Any) -> Any:
    return with_innermost(model, lambda flow: replace(flow, **settings))


def _correct_fixed_steps(trainer: Trainer, plan: Plan, is_default: bool) -> None:
    """Train on with finer steps while those chosen before do not suit the fitted parameters."""
    while (used := inside(trainer.model, Flow)) is not None and not used.is_adaptive:
        adaptive = _with_adaptive_steps(trainer.model)
        finer = _with_fixed_steps(trainer, adaptive)
        needs_finer = finer is adaptive or finer.cost > trainer.model.cost
        if needs_finer or not _have_equal_errors(trainer, trainer.model, adaptive):
            trainer.model = finer if needs_finer else adaptive
            run(trainer, plan)
            continue
        is_limited = trainer.errors(trainer.model)[0] < DISCRETISATION_NMSE
        if is_limited and is_default and trainer.is_estimating and plan.loss is None:
            trainer.model = _with_flow_settings(trainer.model, substeps=8 * used.substeps)
            trainer.least_squares(Task("one step", multi_step(), forcing.teacher(), 1, 1), 0)
        return


def _have_equal_errors(trainer: Trainer, fixed: Fitted, adaptive: Fitted) -> bool:
    """Compare the two on the data, which may visit states that the trial runs did not."""
    errors = (trainer.compute_forecast_errors(model)[0] for model in (fixed, adaptive))
    return bool(np.isclose(*errors, rtol=0.02, atol=DISCRETISATION_NMSE))


def _restart(first: Trainer, given: Fitted, plan: Plan) -> Iterator[Trainer]:
    rng = first.rng
    params, fixed = eqx.partition(given, trainable(given))

    def draw_start() -> Fitted:
        scaled = jax.tree.map(
            lambda value: np.asarray(value) * MAX_FACTOR ** rng.uniform(-1, 1, value.shape), params
        )
        return eqx.combine(cast(scaled, first.options.dtype), fixed)

    def score_start(start: Fitted) -> float:
        """Score `start` behind the first fit's filter, if it has one."""
        if first.model.observation_noise is not None and start.observation_noise is None:
            start = eqx.tree_at(lambda model: model.system.system, first.model, start.system)
        return first.score(start, held_out=False)

    starts = sorted((draw_start() for _ in range(CANDIDATE_COUNT)), key=score_start)
    for start in starts[:RESTART_COUNT]:
        other = Trainer(start, first.data, first.options, rng)
        other.first_model, other.earlier = given, first.earlier
        other.notes.append("The given parameters led to a poor fit, so others were tried.")
        try:
            run(other, plan)
        except DivergenceError:
            continue
        yield other

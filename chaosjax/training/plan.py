"""Which stages a fit runs, and in what order."""

import dataclasses
import math
from typing import Any

from ..core.status import DivergenceError
from ..core.trees import parameter_count
from ..models.rings import Lattice
from . import forcing as forcings
from .build import finish
from .defects import compute_baseline_errors
from .losses import AbstractLoss, derivative, multi_step
from .noise import filter_length, trusting, with_filter
from .trainer import Trainer
from .work import Task

SECOND_ORDER_PARAMETERS = 1500
"""The largest model for which the default uses Levenberg-Marquardt."""

EXACT = 1e-26
NOISY = 1e-5
"""One-step NMSE: below the first nothing is left to gain, above the second a filter is tried."""

BLOWN_UP = 10.0


@dataclasses.dataclass(frozen=True)
class Plan:
    """The choices of `fit` that shape the stages. None leaves a choice to validation."""

    forcing: Any
    optimizer: Any
    loss: AbstractLoss | None
    budget: float


def run(trainer: Trainer, plan: Plan) -> None:
    """Train the trainer's model as `plan` says."""
    run_stages(trainer, plan)
    require_converged(trainer)


def run_stages(trainer: Trainer, plan: Plan) -> None:
    if parameter_count(trainer.model) == 0:
        raise ValueError("The model has no floating-point arrays to train.")
    solved = bool(trainer.stages) and trainer.stages[-1].name == "least squares"
    loss = _main_loss(trainer, plan)
    if trainer.model.hidden:
        trainer.model = with_filter(trainer)
    if not isinstance(plan.optimizer, str | None):
        return _follow_optimizer(trainer, plan, loss)
    small = parameter_count(trainer.model) <= SECOND_ORDER_PARAMETERS
    second_order = plan.optimizer == "lm" or (plan.optimizer is None and small)
    if trainer.model.observation_noise is not None:
        return _through_filter(trainer, plan, loss, second_order)
    if not solved or plan.loss is not None:
        second_order = _one_step(trainer, plan, loss, second_order)
    elif plan.optimizer is None and _nothing_to_add(trainer, plan):
        return None
    if _start_filter(trainer, plan):
        _through_filter(trainer, plan, loss, small and plan.optimizer != "adam")
    elif loss.unrolls and trainer.options.horizon > 1:
        _many_steps(trainer, plan, loss, second_order)
    for member in trainer.members if trainer.judge is None else ():
        # Validation rows that are unlike the training rows defeat the baselines too.
        error = member.errors(member.model)[0]
        member.diverged = bool(
            error > BLOWN_UP and error > BLOWN_UP * compute_baseline_errors(member)[0]
        )


def _nothing_to_add(trainer: Trainer, plan: Plan) -> bool:
    """Whether a solved readout is exact, or is of a kind for which stages cost too much."""
    exact = trainer.errors(trainer.model)[0] < EXACT
    costly = trainer.model.stateful or isinstance(trainer.model.system, Lattice)
    return exact or (costly and plan.forcing is None)


def _main_loss(trainer: Trainer, plan: Plan) -> AbstractLoss:
    model, data = trainer.model, trainer.data
    if data.rates is None and plan.loss is None:
        return multi_step()
    if data.rates is not None and plan.loss is not None and plan.loss.unrolls:
        raise ValueError("Pairs of states and derivatives hold no next states for `multi_step`.")
    trainer.judge = (plan.loss or derivative()).prepared(model, data)
    return trainer.judge


def _follow_optimizer(trainer: Trainer, plan: Plan, loss: AbstractLoss) -> None:
    """One stage with the user's own optimiser, so that its schedule runs once."""
    if plan.forcing == "filter" and trainer.model.observation_noise is None:
        trainer.model = with_filter(trainer)
    filtering = trainer.model.observation_noise is not None
    task = _filter_task(trainer, loss) if filtering else _long_task(trainer, plan, loss)
    trainer.descend(task, plan.budget / 4, plan.optimizer)
    for member in trainer.members:
        stage = member.stages[-1]
        worse = not stage.kept and stage.validation[-1] > max(BLOWN_UP, stage.validation[0])
        member.diverged = worse or not math.isfinite(stage.loss[-1])


def _one_step(trainer: Trainer, plan: Plan, loss: AbstractLoss, second_order: bool) -> bool:
    """Fit the next row. Returns whether second-order steps are worth going on with."""
    steps = trainer.scored_steps(1) if loss.unrolls else 1
    task = first = Task("one step", loss, forcings.teacher(), steps, 1)
    if trainer.model.continuous and plan.loss is None and loss.unrolls:
        # The field can be matched without solving anything, which makes a cheap start.
        rates = derivative().prepared(trainer.model, trainer.data)
        first = Task("derivatives", rates, forcings.teacher(), 1, 1)
    if plan.optimizer != "lm":
        # Neighbouring predictions of a parallel model share most of their work.
        shares_work = trainer.model.parallel and not trainer.model.stateful
        shared = min(trainer.model.warmup, trainer.options.horizon) * shares_work
        trainer.descend(
            first._replace(steps=max(first.steps, shared)),
            plan.budget * (0.05 if second_order else 0.4),
        )
    if not second_order:
        return False
    before = trainer.score()
    if first is not task:
        trainer.least_squares(first, 0.3 * plan.budget)
    trainer.least_squares(task, (0.75 if first is task else 0.45) * plan.budget)
    return plan.optimizer == "lm" or trainer.is_estimating or trainer.score() < 0.7 * before


def _many_steps(trainer: Trainer, plan: Plan, loss: AbstractLoss, second_order: bool) -> None:
    task = _long_task(trainer, plan, loss)
    if not second_order and trainer.model.block >= task.steps:
        return  # The first stage trained on just this.
    if not second_order:
        trainer.descend(task, 0.3 * plan.budget, rate=2e-3)
        return
    if task.grow and task.reach > 4:
        shorter = task._replace(name="free, 4 steps", reach=4, grow=False)
        trainer.least_squares(shorter, 0.1 * plan.budget)
    trainer.least_squares(task._replace(grow=False), 0.1 * plan.budget)


def _long_task(trainer: Trainer, plan: Plan, loss: AbstractLoss) -> Task:
    forcing = forcings.resolve("free" if plan.forcing is None else plan.forcing)
    horizon = trainer.options.horizon
    name = f"{forcing.name}, {horizon} step{'s' * (horizon > 1)}"
    # Gradients through many Lyapunov times are noise, so a free run lengthens as the model learns.
    return Task(name, loss, forcing, trainer.scored_steps(horizon), horizon, forcing.name == "free")


def _start_filter(trainer: Trainer, plan: Plan) -> bool:
    """Put the model behind a filter if that is asked for, or is left open and clearly helps."""
    if plan.forcing == "filter":
        trainer.model = with_filter(trainer)
        return True
    model, data = trainer.model, trainer.data
    size = model.state_size
    plain = (
        plan.loss is None and data.times is None and data.observed.all() and not data.roles.driven
    )
    suitable = plain and model.block == 1 and size <= 16 and filter_length(trainer) >= 16
    if plan.forcing is not None or not suitable or trainer.errors(model)[0] < NOISY:
        return False
    return trainer.offer("filter", with_filter(trainer), margin=0.9)


def _through_filter(trainer: Trainer, plan: Plan, loss: AbstractLoss, second_order: bool) -> None:
    """Minimise the filter's prediction error, and retune the filter as the model improves."""
    best, deadline = trainer.model, trainer.spent + 0.7 * plan.budget
    for _ in range(6):
        before, task = trainer.score(held_out=False), _filter_task(trainer, loss)
        # A filter that doubts the model too much biases the fit, so trust the model ahead of time.
        trainer.model = trusting(trainer.model, 5)
        if second_order and trainer.affords(task, 0.25 * plan.budget):
            trainer.least_squares(task, 0.25 * plan.budget, patience=3)
        else:
            trainer.descend(task, 0.15 * plan.budget, rate=2e-3)
        trainer.model = with_filter(trainer)
        if trainer.score() > trainer.slack * trainer.score(best):
            break
        best = trainer.model
        if trainer.score(held_out=False) > 0.97 * before or trainer.spent > deadline:
            break
    trainer.model = best


def _filter_task(trainer: Trainer, loss: AbstractLoss) -> Task:
    steps = trainer.model.context - trainer.model.unfiltered.context
    return Task("filter's prediction error", loss, forcings.teacher(), steps, 1)


def require_converged(trainer: Trainer) -> None:
    if not trainer.diverged:
        return
    stage = trainer.stages[-1]
    error = DivergenceError(
        f"Training diverged: the loss is {stage.loss[-1]:.3g} after {stage.steps[-1]} steps of "
        f"'{stage.name}'. Lower the learning rate or the horizon, or check the model for NaN. "
        "The best model before that is this error's `best`."
    )
    error.best = finish(trainer)
    raise error

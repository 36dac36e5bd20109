"""Many models of one shape, trained as one vmapped program."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PyTree

from ..core.padding import pad_origins
from ..core.parallel import chunk_for, over
from ..core.report import Stage
from ..core.trees import alike, member_of, parameter_count, replace, stacked, trainable
from .batch import step_errors
from .loop import Members, Schedule, train
from .marquardt import LevenbergMarquardt
from .objective import Windows
from .optimizers import AbstractOptimizer
from .plan import Plan, run_stages
from .trainer import Trainer, geometric_mean


def run_together(members: Sequence[Trainer], plan: Plan) -> None:
    """Train each as `plan` says, and those of one shape at once. They share the budget."""
    if plan.forcing == "filter" or any(
        m.data.times is not None or m.data.rates is not None for m in members
    ):
        raise ValueError("Models fitted together take no uneven times, derivatives or filter.")
    if plan.loss is not None and any(member.data is not members[0].data for member in members):
        raise ValueError("With a `loss` of your own, models fitted together need the same data.")
    forcing = "free" if plan.forcing is None else plan.forcing
    plan = dataclasses.replace(plan, forcing=forcing, budget=plan.budget / len(members))
    # Members share their windows, so their gaps and breaks must fall alike.
    layouts = [(m.model, m.table, m.data.layout) for m in members]
    for group in alike(layouts):
        run_stages(Crowd([members[i] for i in group]), plan)


class Crowd(Trainer):
    """Plans for its first member, and runs each stage on them all. Each keeps its own best."""

    def __init__(self, members: Sequence[Trainer]) -> None:
        vars(self).update(vars(members[0]), stages=list(members[0].stages))
        self._members, self.devices = members, self.options.devices
        self.options = dataclasses.replace(self.options, devices=None)

    @property
    def members(self) -> Sequence[Trainer]:
        return self._members

    def train(self, objective: Windows, optimizer: AbstractOptimizer, schedule: Schedule) -> Stage:
        models = stacked([eqx.filter(member.model, eqx.is_array) for member in self.members])
        params, fixed = eqx.partition(models, trainable(models))
        own = replace(jax.tree.map(lambda _: None, objective), fixed=fixed)
        if any(member.data is not self.data for member in self.members):
            own = replace(own, table=stacked([member.table for member in self.members]))
        own = jax.device_put(own)  # Each call would copy NumPy's arrays again.
        size = parameter_count(self.model)
        values = size * (size + 8000 if isinstance(optimizer, LevenbergMarquardt) else 1000)
        crowd = Members(own, len(self.members), chunk_for(values, self.devices), self.devices)
        origins = pad_origins(self.validation_origins(self.model))
        free = np.zeros((len(origins), self.options.horizon), np.float32)

        def model_of(params: PyTree, i: int) -> Any:
            return eqx.combine(jax.device_put(member_of(params, i)), self.members[i].model)

        def validate(params: PyTree) -> Any:
            if self.judge is not None:
                params = jax.device_get(params)
                return [self.score(model_of(params, i)) for i in range(crowd.size)]
            errors = eqx.Partial(_errors, objective, origins, free)
            return geometric_mean(over(errors, (own, params), crowd.chunk, self.devices))

        def keep(best: PyTree, stage: Any) -> None:
            best = jax.device_get(best)
            for i, member in enumerate(self.members):
                loss, validation = (
                    tuple(row[i] for row in r) for r in (stage.loss, stage.validation)
                )
                member.stages.append(
                    Stage(stage.name, stage.steps, loss, validation, stage.kept[i])
                )
                member.model = model_of(best, i)
            self.model = self.members[0].model
            self.stages.append(self.members[0].stages[-1])

        train(objective, optimizer, params, validate, schedule, keep, crowd)
        return self.stages[-1]


def _errors(objective: Windows, origins: Any, free: Any, member: Any) -> Float[Array, " steps"]:
    objective = eqx.combine(member[0], objective)
    return step_errors(eqx.combine(member[1], objective.fixed), objective.table, origins, free)

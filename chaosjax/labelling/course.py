"""Stages of the training loop, one after another, for models that are not forecasters."""

import contextlib
from collections.abc import Callable
from typing import Any

from jaxtyping import PyTree

from ..core.devices import move_to_default_device, use_fastest_device
from ..core.report import Stage
from ..core.trees import parameter_count
from ..training.interruption import INTERRUPTED, attach_best_on_interrupt
from ..training.journal import Journal
from ..training.loop import Schedule, train
from ..training.objective import AbstractObjective
from ..training.optimizers import AbstractOptimizer
from ..training.work import GRADIENT_PASSES


class Course:
    """Holds the best parameters so far, so that Ctrl-C loses nothing."""

    def __init__(self, params: PyTree, validate: Callable[[PyTree], Any], journal: Journal) -> None:
        self.params, self.validate, self.journal = params, validate, journal
        self.stages: list[Stage] = []

    def handle_interrupt(
        self, build: Callable[[str], Any]
    ) -> contextlib.AbstractContextManager[None]:
        """On Ctrl-C, attach the model that `build` makes, with a note, from `params` so far."""
        return attach_best_on_interrupt(
            self.journal, lambda: build(INTERRUPTED) if self.stages else None
        )

    def run(
        self,
        objective: AbstractObjective,
        optimizer: AbstractOptimizer,
        schedule: Schedule,
        batch_width: int,
        loop_length: int = 1,
    ) -> Stage:
        """Run a stage whose steps pass `batch_width` rows through a network `loop_length` times."""
        schedule = schedule._replace(journal=self.journal)
        cost = GRADIENT_PASSES * parameter_count(self.params)
        with use_fastest_device(batch_width, cost, loop_length * schedule.steps):
            train(objective, optimizer, self.params, self.validate, schedule, self._keep)
        self.params = move_to_default_device(self.params)
        return self.stages[-1]

    def _keep(self, params: PyTree, stage: Stage) -> None:
        self.params = params
        self.stages.append(stage)

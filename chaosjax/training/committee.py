"""Ensembles, and the search for one that suits a noisy series."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .. import models
from ..core.recordings import Recordings
from ..core.trees import replace
from ..models.ensembles import Ensemble
from ..models.recipe import Setting, Several
from . import forcing
from .build import begin, setting_for
from .calibration import calibrate_on_validation
from .crowd import run_together
from .losses import multi_step
from .plan import Plan, require_converged
from .trainer import Options, Trainer
from .work import Task

MEMBERS = 8
MOST_STEPS = 8000
LONGEST_BLOCK = 96


def joined(trainers: Sequence[Trainer]) -> Trainer:
    """The first trainer, now holding the ensemble of them all."""
    first, ensemble = trainers[0], Ensemble([trainer.model.system for trainer in trainers])
    whole = Trainer(first.model, first.data, first.options, first.rng)
    whole.model = replace(first.model, system=ensemble, state=ensemble.initial)
    whole.stages, whole.spent = first.stages, sum(trainer.spent for trainer in trainers)
    kinds = dict.fromkeys(trainer.label for trainer in trainers)
    others = f" and {len(kinds) - 1} close runner(s)-up" * (len(kinds) > 1)
    whole.notes = [f"an ensemble of {len(trainers)}: {first.label}{others}"]
    return whole


def fit_several(
    request: Several, data: Recordings, options: Options, plan: Plan, rng: np.random.Generator
) -> Trainer:
    setting = setting_for(data, options, rng)
    members = [begin(request.recipe, data, options, rng, setting) for _ in range(request.members)]
    if data.roles.driven and (members[0].model.stateful or members[0].model.warmup):
        raise ValueError("With the calendar or known covariates, ensemble a model such as `mlp`.")
    try:
        run_together(members, plan)
    finally:
        if all(member.stages for member in members):
            options.started[:] = [joined(members)]
    for member in members:
        require_converged(member)
    return options.started[0]


class Design(NamedTuple):
    """A multi-output perceptron under a weight penalty, which takes the place of early stopping."""

    lags: int
    block: int
    penalty: float
    activation: str = "silu"
    depth: int = 2


class Committee:
    """Finds the penalty, window and block that validate best, a few seconds for each."""

    def __init__(
        self, data: Recordings, setting: Setting, options: Options, seconds: float
    ) -> None:
        self.data, self.setting, self.options, self.seconds = data, setting, options, seconds
        self.tried: dict[Design, Trainer] = {}

    def search(self) -> Iterator[Trainer]:
        """Each design as it is fitted, so that the caller can stop when the budget is spent."""
        rows, horizon = self.data.longest(), self.options.horizon
        needed = self.setting.embedding.lags
        lags = max(needed, min(72 if self.data.roles.periods else 32, rows // 18))
        block = math.ceil(horizon / math.ceil(horizon / LONGEST_BLOCK))
        first = Design(lags, block, float(f"{3 / len(self.data.training_rows):.1g}"))
        yield self._try(first)
        if self.setting.embedding.nonlinear and rows > 500:
            # Mostly deterministic dynamics reward a sharp model of a few steps, fed back.
            yield self._try(Design(lags, min(block, 8), min(first.penalty / 16, 2e-5), depth=3))
        if self.best.block > 24:
            yield self._try(self.best._replace(block=math.ceil(block / math.ceil(block / 24))))
        for factor in 0.25, 4:
            for _ in range(3):
                design = self.best._replace(penalty=self.best.penalty * factor)
                if design not in self.tried:
                    yield self._try(design)
        yield self._try(self.best._replace(activation="relu"))
        if needed < 0.6 * lags:
            yield self._try(self.best._replace(lags=needed))

    @property
    def best(self) -> Design:
        return min(self.tried, key=lambda design: self.tried[design].score())

    def member_seconds(self, design: Design) -> float:
        return self.seconds * (design.depth - 1)

    def leaders(self) -> list[Design]:
        """The best design, and up to three of the same block that come close to it."""
        best, scores = self.best, {design: t.score() for design, t in self.tried.items()}
        close = (d for d in scores if d.block == best.block and scores[d] < 1.1 * scores[best])
        return sorted(close, key=scores.__getitem__)[:4]

    def validated(self) -> Trainer:
        """An ensemble of the leaders that has not seen the validation rows."""
        leaders = self.leaders()
        extra = [
            self._member(leaders[i % len(leaders)], self.data) for i in range(3 - len(leaders))
        ]
        return joined([*(self.tried[design] for design in leaders), *extra])

    def refitted(self, validated: Trainer) -> Trainer:
        """A larger ensemble, fitted to every row, with the intervals of `validated`."""
        leaders, everything = self.leaders(), dataclasses.replace(self.data, refitting=True)
        whole = joined(
            [self._member(leaders[i % len(leaders)], everything) for i in range(MEMBERS)]
        )
        whole.calibration = calibrate_on_validation(
            validated.model, self.data, self.options.horizon
        )
        whole.stages = validated.stages
        return whole

    def _try(self, design: Design) -> Trainer:
        self.tried[design] = self._member(design, self.data)
        return self.tried[design]

    def _member(self, design: Design, data: Recordings) -> Trainer:
        width = 64 if len(data.training_rows) > 500 else 16
        recipe = models.multi_output_mlp(
            design.lags, (width,) * design.depth, design.block, activation=design.activation
        )
        options = dataclasses.replace(self.options, penalty=design.penalty, keep_last=True)
        trainer = begin(recipe, data, options, self.setting.rng, self.setting)
        task = Task(
            f"{design.block} row(s) at once", multi_step(), forcing.teacher(), design.block, 1
        )
        trainer.descend(task, self.member_seconds(design), rate=4e-3, most=MOST_STEPS)
        trainer.notes[0] = (
            f"{trainer.notes[0][:-1]}, {design.activation}, penalty {design.penalty:.2g})"
        )
        return trainer

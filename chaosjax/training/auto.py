"""Choosing a model by multi-step validation."""

from collections.abc import Iterator

import numpy as np

from .. import models
from ..core.display import table
from ..core.recordings import Recordings
from ..core.status import DivergenceError
from ..models.recipe import Recipe
from ..models.survey import front
from . import work
from .build import begin, setting_for
from .committee import MEMBERS, Committee
from .plan import EXACT, Plan, run
from .trainer import Options, Trainer

OVERHEAD = 0.5
"""The nominal seconds that sizing and validating a candidate take."""

PRECISE = 1e-6
BEYOND_NETWORKS = 1e-21
"""A one-step NMSE that no trained network has reached."""

ENSEMBLE_MARGIN = 1.15
"""How much worse the ensemble may validate and still win: it goes on to learn from every row,
and the best of many single models is partly lucky."""


class Search:
    """Fits candidates in order of promise, until one is exact or the budget is spent."""

    def __init__(
        self, data: Recordings, options: Options, plan: Plan, rng: np.random.Generator
    ) -> None:
        self.data, self.options, self.plan = data, options, plan
        self.setting = setting_for(data, options, rng)
        self.committee = Committee(data, self.setting, options, plan.budget / 32)
        self.tried: list[Trainer] = []
        self.spent = 0.0

    def run(self) -> Trainer:
        ending = "every promising candidate was tried"
        for trainer in filter(None, self._candidates()):
            self.tried.append(trainer)
            if trainer.errors(trainer.model)[0] < EXACT:
                ending = "this one is exact to rounding"
                break
            if self.spent > self._search_budget:
                ending = "the budget was spent"
                break
        if not self.tried:
            raise DivergenceError(
                "Training diverged for every candidate. Check the optimiser and loss."
            )
        rows = [
            [trainer.label, trainer.score()] for trainer in sorted(self.tried, key=Trainer.score)
        ]
        best, reason = self._winner()
        best.notes = [
            f"auto chose {best.label}.",
            f"{reason} The search ended because {ending} "
            f"({self.spent:.0f} of {self.plan.budget:g} nominal seconds).",
            table(rows, ["candidate", f"validation NMSE, {self.options.horizon} steps"]),
        ]
        return best

    @property
    def _search_budget(self) -> float:
        """Less what the final ensemble will take, if one is in the lead."""
        leading = min(self.tried, key=Trainer.score) in self.committee.tried.values()
        return 0.9 * self.plan.budget - leading * MEMBERS * self.committee.seconds

    def _winner(self) -> tuple[Trainer, str]:
        best = min(self.tried, key=Trainer.score)
        if (
            self.committee.tried
            and self.committee.tried[self.committee.best].score() < 1.5 * best.score()
        ):
            validated = self.committee.validated()
            if validated.score() < ENSEMBLE_MARGIN * best.score():
                whole = self.committee.refitted(validated)
                self.spent += MEMBERS * self.committee.member_seconds(self.committee.best)
                return (
                    whole,
                    f"An ensemble of this kind validated at {validated.score():.3g}, "
                    f"and was then refitted to every row. That gain lets it win within "
                    f"{ENSEMBLE_MARGIN - 1:.0%} of the best single model.",
                )
        return best, f"It had the lowest validation error, {best.score():.3g}."

    @property
    def _like_sites(self) -> bool:
        """Whether there are many channels, alike enough in range to be the sites of a ring."""
        mean, std = self.setting.units
        return len(mean) >= 8 and std.max() < 2 * std.min() and mean.std() < std.min()

    @property
    def _networks_could_win(self) -> bool:
        return all(trainer.errors(trainer.model)[0] > BEYOND_NETWORKS for trainer in self.tried)

    def _candidates(self) -> Iterator[Trainer | None]:
        data, plan = self.data, self.plan
        if data.times is not None or data.rates is not None:
            yield self._fit(models.polynomial(continuous=True), 0.1)
            yield self._fit(models.neural_ode(), 0.6)
            return
        plain = not data.roles.covariates and not data.roles.driven
        if plain and self._like_sites:
            line = self._fit(models.polynomial(1, 1), 0.01, "teacher")
            yield line
            yield from self._ring_candidates()
            best = min(map(Trainer.score, self.tried), default=1)
            # A small ring whose sites differ may still be better served by a general model.
            if line and 3 * best < line.score() and (data.channels > 12 or best < PRECISE):
                return
        lags, noisy, _ = self.setting.embedding
        flow = plain and 1 < data.channels <= 12 and data.smooth.all()
        yield self._fit(models.polynomial(), 0.04, "free")
        if flow:
            yield self._fit(models.polynomial(continuous=True), 0.4 if noisy else 0.05)
        if not noisy:
            if self._networks_could_win:
                yield self._fit(models.mlp(lags), 0.5)
            if data.longest() > 100:
                yield self._fit(models.esn(min(500, len(data.training_rows) // 3)), 0.05)
            if self._networks_could_win:
                yield self._fit(models.neural_ode() if flow else models.lstm(), 0.3)
            return
        filterable = plain and data.observed.all() and data.longest() > 20 * self.options.horizon
        # Noise rewards extra lags, which a filter on a small model uses far better.
        elbows = front([trial for trial in self.setting.trials if trial.features <= 100], 0.6)
        elbows = [trial for trial in elbows if trial.degree > 1 and trial.unexplained < 0.03]
        for trial in elbows[-2:] if filterable and not flow else ():
            yield self._fit(models.polynomial(trial.lags, trial.degree), 0.1, "filter")
        if plan.forcing is plan.optimizer is plan.loss is None and data.longest() > 40:
            for i, trainer in enumerate(self.committee.search()):
                self.spent += trainer.spent + OVERHEAD - work.COMPILATION * (i > 2)
                yield trainer
                if trainer.score() > 2 * min(map(Trainer.score, self.tried)) and i > 1:
                    break
        if self.committee.tried:
            ensemble = self.committee.tried[self.committee.best].score()
            # Neither the calendar nor a far better filtered model leaves these a chance.
            if data.roles.periods or 2 * min(map(Trainer.score, self.tried)) < ensemble:
                return
        yield self._fit(models.mlp(lags), 0.15)
        yield self._fit(models.lstm(), 0.1, "free")

    def _ring_candidates(self) -> Iterator[Trainer | None]:
        rows, smooth = self.setting.data.training_rows[:2000], self.data.smooth.all()
        if smooth and np.diff(rows, 2, axis=1).var() < 0.5 * rows.var():
            # Data from a solver with coarse steps are best matched by steps as coarse.
            for substeps in 1, 8:
                yield self._fit(models.pde(substeps=substeps), 0.05, "teacher", "lm")
        elif smooth:
            yield self._fit(models.lattice(continuous=True), 0.1, "teacher", "lm")
        if min(map(Trainer.score, self.tried), default=1) > PRECISE:
            yield self._fit(models.lattice(), 0.1)

    def _fit(
        self, recipe: Recipe, share: float, forcing: str | None = None, optimizer: str | None = None
    ) -> Trainer | None:
        budget = max(min(share * self.plan.budget, self.plan.budget - self.spent), 0.1)
        forcing = forcing if self.plan.forcing is None else self.plan.forcing
        trainer = begin(recipe, self.data, self.options, self.setting.rng, self.setting)
        try:
            run(trainer, Plan(forcing, self.plan.optimizer or optimizer, self.plan.loss, budget))
        except DivergenceError:
            return None  # It drops out of the race, and the others go on.
        finally:
            self.spent += trainer.spent + OVERHEAD
        return trainer

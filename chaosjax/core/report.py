"""The record that training leaves on a model."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from .display import draw, table
from .fingerprints import Fingerprint, RowMatcher
from .system import AbstractSystem
from .trees import OPTIONAL, parameter_count


@dataclasses.dataclass(frozen=True)
class Stage:
    """One run of one optimiser. Its entries begin with the state before the first step."""

    name: str
    steps: tuple[int, ...]
    loss: tuple[float, ...]
    validation: tuple[float, ...]
    kept: bool


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """The stages of a fit, and notes on the choices that it made.

    `validation` is the NMSE of free runs on held-out rows, in geometric mean over steps ahead.
    """

    stages: tuple[Stage, ...] = ()
    notes: tuple[str, ...] = ()
    ending: tuple[float, ...] = ()
    """In a file that has no `fingerprints`, the last observed values of the first channel."""
    defects: tuple[str, ...] = dataclasses.field(default=(), metadata=OPTIONAL)
    """Reasons to distrust the model's dynamics. Each analysis repeats them in a warning."""
    fingerprints: tuple[Fingerprint, ...] = dataclasses.field(default=(), metadata=OPTIONAL)
    """What the training rows are recognised by."""
    penalty: float = dataclasses.field(default=0.0, metadata=OPTIONAL)
    """The weight decay of training, which `update` keeps."""
    read_options: tuple[tuple[str, Any], ...] = dataclasses.field(default=(), metadata=OPTIONAL)
    """The arguments with which the command line read the training file."""

    def find_training_rows(
        self, rows: Float[np.ndarray, "rows channels"], *, include_updates: bool = True
    ) -> Bool[np.ndarray, " rows"]:
        """Return which of `rows` the model was fitted or validated on."""
        if not self.ending:
            relevant = [f for f in self.fingerprints if include_updates or not f.is_update]
            return RowMatcher(rows).find_rows(relevant)
        observed = np.flatnonzero(~np.isnan(rows[:, 0]))
        ending = Fingerprint(self.ending, 1, len(self.ending), 0.0)
        matches = observed[RowMatcher(rows[observed]).find_rows([ending])]
        return np.arange(len(rows)) <= matches.max(initial=-1)

    @property
    def loss(self) -> Float[np.ndarray, " checks"]:
        """The training loss at each check, stage after stage."""
        return np.array([value for stage in self.stages for value in stage.loss])

    @property
    def validation(self) -> Float[np.ndarray, " checks"]:
        """The validation error at each check, stage after stage."""
        return np.array([value for stage in self.stages for value in stage.validation])

    def plot(self, **options: Any) -> Any:
        """Draw the loss curves, and return the figure."""
        return draw(self, **options)

    def headline(self, model: AbstractSystem) -> str:
        """What `model` is, followed by this report."""
        channels = ", ".join(model.targets)
        if extras := [*model.roles.covariates, *["the calendar"] * bool(model.roles.periods)]:
            channels += f" given {', '.join(extras)}"
        size = f"{parameter_count(model):,} trained values, {model.lags} row(s) of history"
        return f"Fitted model of {channels}; dt = {model.dt:g}, {size}\n{self}".strip()

    def __repr__(self) -> str:
        rows = [
            [s.name, s.steps[-1], s.loss[-1], min(s.validation), "yes" if s.kept else "no"]
            for s in self.stages
        ]
        stages = table(rows, ["stage", "steps", "last loss", "best validation", "kept"])
        return "\n".join(
            [*self.notes, *(f"Warning: {d}" for d in self.defects), stages if rows else ""]
        ).strip()

"""Classification by dynamics: one recursive model for each class, and the smaller error wins."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core import checks
from ..core.devices import select_devices_automatically
from ..core.fitted import Fitted
from ..core.report import Report
from ..core.trees import replace
from ..core.unroll import predict
from ..models.recipe import Recipe
from ..training.arguments import BUDGET
from ..training.fit import fit_part
from .encoding import Encoding, interpolated, standardised, unobserved
from .members import sharpness
from .networks import each
from .predictors import AbstractClassifier
from .sequences import Observations, as_sequences
from .targets import Classes, coded


class DynamicsClassifier(AbstractClassifier):
    """Gives each sequence the class whose model, one of `models`, predicts its rows best."""

    models: tuple[Fitted, ...]
    encoding: Encoding
    classes: tuple[Any, ...] = eqx.field(static=True)
    standardise: bool = eqx.field(static=True)
    gain: float = eqx.field(static=True)
    history: Report = eqx.field(static=True)

    def errors(self, sequences: Any) -> Float[np.ndarray, "sequences classes"]:
        """Each model's mean square error one step ahead, on rows that all of them predict.

        Rows in or just after a gap count only in a sequence that has no others.
        """
        rows, first = self.rows(sequences), max(model.context for model in self.models)
        for i, values in enumerate(rows):
            if len(values) <= first:
                raise ValueError(f"Sequence {i} has {len(values)} rows; {first + 1} are needed.")
        rows = [_with_weights(values, first) for values in rows]
        return np.column_stack([each(_Error(model.bare, first), rows) for model in self.models])

    def logits(self, sequences: Any) -> Float[np.ndarray, "sequences classes"]:
        return -self.gain * np.log(self.errors(sequences).clip(1e-300))

    def rows(self, sequences: Any) -> list[np.ndarray]:
        """What the models see: evenly spaced rows, scaled alike for every class."""
        encoding = self.encoding
        items = encoding.aligned(as_sequences(sequences))
        rows = [
            np.where(unobserved(item, grid), np.nan, interpolated(item, grid, encoding.centre))
            for item, grid in zip(items, map(encoding.grid, items), strict=True)
        ]
        if self.standardise:
            return [standardised(values) for values in rows]
        return [(values - encoding.centre) / encoding.scale for values in rows]

    def probe(self) -> np.ndarray:
        steps = np.arange(max(model.context for model in self.models) + 2.0)
        values = np.sin(steps)[:, None] * self.encoding.scale + self.encoding.centre
        return replace(self, encoding=replace(self.encoding, uneven=False)).logits([values])


def _with_weights(rows: np.ndarray, context: int) -> Float[np.ndarray, "rows channels+1"]:
    """With the gaps filled, and a last column that says which rows to score."""
    times, gaps = np.arange(len(rows), dtype=float), np.isnan(rows).any(axis=1)
    whole = np.convolve(gaps, np.ones(context + 1))[: len(rows)] == 0
    filled = interpolated(Observations(rows, times, False), times, (0.0,) * rows.shape[1])
    return np.c_[filled, whole if whole[context:].any() else np.ones(len(rows))]


class _Error(eqx.Module):
    model: Fitted
    first: int = eqx.field(static=True)

    def __call__(self, rows: Float[Array, "rows channels+1"], real: Array) -> Float[Array, ""]:
        rows, real = rows[:, :-1], real & (rows[:, -1] > 0)
        rows = rows[self.first - self.model.context :].astype(self.model.initial.y.dtype)
        truth, real = rows[self.model.context :], real[self.first :]
        errors = predict(self.model, rows[None], jnp.ones_like(truth)[None])[0] - truth
        squares = jnp.nan_to_num(errors**2, nan=jnp.inf).clip(max=1e30).mean(axis=1)
        return jnp.where(real, squares, 0).sum() / real.sum()


@select_devices_automatically
def fit_by_dynamics(
    recipe: Recipe,
    sequences: Any,
    labels: Any,
    *,
    standardise: bool | None = None,
    budget: float = BUDGET,
    **options: Any,
) -> DynamicsClassifier:
    """Fit `recipe`, such as `models.mlp()` or `models.potts()`, to the sequences of each class.

    Args:
        standardise: Whether each sequence is first given zero mean and unit variance. By default
            it is if, within a class, the levels or the spreads differ by more than the values do.
        budget: Shared among the classes.
        **options: Passed to `fit`.
    """
    sequences, options = as_sequences(sequences), {"horizon": 1, "forcing": "teacher"} | options
    options["rescale"] = False  # `standardise` does this, for new sequences as well.
    classes, codes = coded(labels, len(sequences))
    blank = DynamicsClassifier(
        models=(),
        encoding=Encoding(sequences),
        classes=classes,
        standardise=False,
        gain=1.0,
        history=Report(),
    )
    if checks.flag("standardise", standardise) is None:
        groups = (blank.rows(sequences[codes == code]) for code in range(len(classes)))
        standardise = any(map(_levels_differ, groups))
    blank, models = replace(blank, standardise=bool(standardise)), []
    share = checks.positive("budget", budget) / len(classes)
    for code, label in enumerate(classes):
        try:
            rows = blank.rows(sequences[codes == code])
            models.append(fit_part(str(code), recipe, rows, budget=share, **options))
        except ValueError as error:
            raise ValueError(f"Class {label!r}: {error}") from error
    notes = [f"{c}: {model.history.notes[0]}" for c, model in zip(classes, models, strict=True)]
    notes += ["Each sequence is standardised."] * blank.standardise
    whole = replace(blank, models=tuple(models), history=Report(notes=tuple(notes)))
    first = max(model.context for model in models)
    long = np.array([len(rows) > first for rows in whole.rows(sequences)])
    return replace(whole, gain=sharpness(Classes(codes), whole.logits(sequences[long]), long))


def _levels_differ(group: list[np.ndarray]) -> bool:
    means, stds = (np.array([f(rows, axis=0) for rows in group]) for f in (np.nanmean, np.nanstd))
    low, usual, high = np.quantile(stds, [0.1, 0.5, 0.9], axis=0)
    return bool(((means.std(axis=0) > 2 * usual) | (high > 5 * low)).any())

"""How well whole sequences were labelled."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from ..core.display import AbstractResult, table


class Confusion(AbstractResult):
    """`matrix[i, j]` counts the sequences of `classes[i]` that were taken for `classes[j]`."""

    matrix: Int[np.ndarray, "classes classes"]
    classes: tuple[Any, ...] = eqx.field(static=True)

    def __init__(
        self, truth: Sequence[Any], predicted: Sequence[Any], known: Sequence[Any]
    ) -> None:
        if not set(truth) & set(known):
            raise ValueError(f"No label is one of the classes {tuple(known)}, got {truth[0]!r}.")
        self.classes = tuple(dict.fromkeys([*known, *truth]))
        places = {label: i for i, label in enumerate(self.classes)}
        self.matrix = np.zeros((len(places), len(places)), int)
        np.add.at(self.matrix, ([places[t] for t in truth], [places[p] for p in predicted]), 1)

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.matrix) / self.matrix.sum())

    def describe(self) -> str:
        rows = [[str(c), *row] for c, row in zip(self.classes, self.matrix.tolist(), strict=True)]
        body = table(rows, ["true \\ predicted", *map(str, self.classes)])
        commonest = self.matrix.sum(axis=1).max() / self.matrix.sum()
        return (
            f"Accuracy {self.accuracy:.1%} on {self.matrix.sum():,} sequences; "
            f"the commonest class is {commonest:.1%} of them\n{body}"
        )


class Agreement(AbstractResult):
    """Predicted values beside the true ones."""

    truth: Float[np.ndarray, "sequences outputs"]
    predicted: Float[np.ndarray, "sequences outputs"]

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.predicted - self.truth) ** 2)))

    @property
    def r2(self) -> float:
        """The mean over the outputs that vary; NaN if none does."""
        errors, spread = ((self.predicted - self.truth) ** 2).mean(0), self.truth.var(0)
        return (
            float(1 - np.mean(errors[spread > 0] / spread[spread > 0])) if spread.any() else np.nan
        )

    def describe(self) -> str:
        naive = float(np.sqrt(self.truth.var(axis=0).mean()))
        return table([["model", self.rmse, self.r2], ["mean", naive, 0.0]], ["", "RMSE", "R²"])

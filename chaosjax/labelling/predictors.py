"""What `fit_classifier` and `fit_regressor` return."""

import abc
from typing import Any

import equinox as eqx
import numpy as np
import scipy.special
from jaxtyping import Float

from ..core.report import Report
from ..core.trees import parameter_count
from .encoding import Encoding
from .networks import Scorer, each
from .scores import Agreement, Confusion
from .sequences import as_sequences
from .targets import label_list, value_table


class AbstractPredictor(eqx.Module):
    """A fitted model that is not a dynamical system. `save` and `load` take it too."""

    history: eqx.AbstractVar[Report]

    @abc.abstractmethod
    def probe(self) -> np.ndarray:
        """Its output for some fixed input, by which `load` checks that it is whole."""

    def __repr__(self) -> str:
        size = f"{type(self).__name__} with {parameter_count(self):,} trained values"
        return f"{size}\n{self.history}".strip()


class AbstractClassifier(AbstractPredictor):
    classes: eqx.AbstractVar[tuple[Any, ...]]

    @abc.abstractmethod
    def logits(self, sequences: Any) -> Float[np.ndarray, "sequences classes"]:
        """The logarithms of `probabilities`, up to a constant for each sequence."""

    def probabilities(self, sequences: Any) -> Float[np.ndarray, "sequences classes"]:
        """Of each class, in the order of `classes`."""
        return scipy.special.softmax(self.logits(sequences), axis=1)

    def predict(self, sequences: Any) -> np.ndarray:
        """The likeliest class of each sequence."""
        return np.array(self.classes)[self.logits(sequences).argmax(axis=1)]

    def score(self, sequences: Any, labels: Any) -> Confusion:
        """The accuracy and the confusion matrix."""
        sequences = as_sequences(sequences)
        truth = label_list(labels, len(sequences))
        return Confusion(truth, self.predict(sequences).tolist(), self.classes)


class Classifier(AbstractClassifier):
    """Gives each sequence one of `classes`."""

    encoding: Encoding
    scorers: tuple[Scorer, ...]
    classes: tuple[Any, ...] = eqx.field(static=True)
    history: Report = eqx.field(static=True)

    def logits(self, sequences: Any) -> Float[np.ndarray, "sequences classes"]:
        return _summed(self.encoding, self.scorers, sequences)

    def probe(self) -> np.ndarray:
        return self.logits([[self.encoding.centre]])


class Regressor(AbstractPredictor):
    """Gives each sequence a value, or a row of them."""

    encoding: Encoding
    scorers: tuple[Scorer, ...]
    mean: tuple[float, ...] = eqx.field(static=True)
    std: tuple[float, ...] = eqx.field(static=True)
    flat: bool = eqx.field(static=True)
    history: Report = eqx.field(static=True)

    def predict(self, sequences: Any) -> Float[np.ndarray, "sequences *outputs"]:
        """In the units and the shape of the values that it was fitted to."""
        values = _summed(self.encoding, self.scorers, sequences) * self.std + self.mean
        return values[:, 0] if self.flat else values

    def score(self, sequences: Any, values: Any) -> Agreement:
        """The RMSE and R²."""
        predicted = self.predict(sequences).reshape(-1, len(self.mean))
        truth = value_table(values, len(predicted))
        if truth.shape != predicted.shape:
            raise ValueError(f"Expected {len(self.mean)} value(s) each, got shape {truth.shape}.")
        return Agreement(truth, predicted)

    def probe(self) -> np.ndarray:
        return self.predict([[self.encoding.centre]])


def _summed(
    encoding: Encoding, scorers: tuple[Scorer, ...], sequences: Any
) -> Float[np.ndarray, "sequences outputs"]:
    encoded = encoding(as_sequences(sequences))
    return np.sum([each(scorer, encoded) for scorer in scorers], axis=0, dtype=float)

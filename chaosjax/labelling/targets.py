"""What a sequence is to be given, a class or values, and the loss on each."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float, Int

from ..core import checks

SMOOTHING = 0.02
"""The share of each label that is spread over all classes, which bounds the logits."""


class AbstractTargets(eqx.Module):
    matrix: eqx.AbstractVar[Float[np.ndarray, "sequences outputs"]]

    @staticmethod
    @abc.abstractmethod
    def residuals(outputs: Float[Array, " outputs"], wanted: Float[Array, " outputs"]) -> Array:
        """Numbers whose sum of squares is the loss on one sequence."""

    @abc.abstractmethod
    def loss(self, outputs: Float[np.ndarray, "n outputs"], among: Any) -> float:
        """The mean loss of the sequences at the positions `among`."""

    @abc.abstractmethod
    def surprise(self, outputs: Float[np.ndarray, "n outputs"], among: Any) -> float:
        """Minus their log likelihood."""

    @abc.abstractmethod
    def held_out(self, share: float, rng: np.random.Generator) -> Int[np.ndarray, " n"]:
        """The positions of a representative `share`."""


class Classes(AbstractTargets):
    matrix: Float[np.ndarray, "sequences classes"]

    def __init__(self, codes: Int[np.ndarray, " sequences"]) -> None:
        count = codes.max() + 1
        self.matrix = (1 - SMOOTHING) * np.eye(count)[codes] + SMOOTHING / count

    @staticmethod
    def residuals(outputs: Float[Array, " classes"], wanted: Float[Array, " classes"]) -> Array:
        return jnp.sqrt(-wanted @ jax.nn.log_softmax(outputs))[None]

    def loss(self, outputs: Float[np.ndarray, "n classes"], among: Any) -> float:
        return float(-(self.matrix[among] * scipy.special.log_softmax(outputs, 1)).sum(1).mean())

    def surprise(self, outputs: Float[np.ndarray, "n classes"], among: Any) -> float:
        return len(outputs) * self.loss(outputs, among)

    def held_out(self, share: float, rng: np.random.Generator) -> Int[np.ndarray, " n"]:
        """Of each class, as long as one of it is left to train on."""
        codes = self.matrix.argmax(axis=1)
        groups = [rng.permutation(np.flatnonzero(codes == code)) for code in np.unique(codes)]
        return np.concatenate([g[1:][: int(np.ceil(share * len(g)))] for g in groups])


class Values(AbstractTargets):
    matrix: Float[np.ndarray, "sequences outputs"]

    @staticmethod
    def residuals(outputs: Float[Array, " outputs"], wanted: Float[Array, " outputs"]) -> Array:
        return (outputs - wanted) / len(outputs) ** 0.5

    def loss(self, outputs: Float[np.ndarray, "n outputs"], among: Any) -> float:
        return float(np.mean((outputs - self.matrix[among]) ** 2))

    def surprise(self, outputs: Float[np.ndarray, "n outputs"], among: Any) -> float:
        return len(outputs) / 2 * float(np.log(self.loss(outputs, among) + 1e-300))

    def held_out(self, share: float, rng: np.random.Generator) -> Int[np.ndarray, " n"]:
        count = len(self.matrix)
        return rng.permutation(count)[1:][: int(np.ceil(share * count))]


def label_list(labels: Any, count: int) -> list[Any]:
    """One plain number, truth value or text for each of `count` sequences."""
    array = np.asarray(labels, None if hasattr(labels, "dtype") else object)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.shape != (count,):
        got = f"{len(array)} labels" if array.ndim == 1 else f"labels of shape {array.shape}"
        raise ValueError(f"There are {count} sequences but {got}. Give one label for each.")
    plain = [label.item() if isinstance(label, np.generic) else label for label in array.tolist()]
    for i, label in enumerate(plain):
        if not isinstance(label, str | int | float) or label != label:
            raise ValueError(f"Label {i} is {label!r}; a label is a number or text.")
    return plain


def coded(labels: Any, count: int) -> tuple[tuple[Any, ...], Int[np.ndarray, " sequences"]]:
    """The sorted classes, and each label's place among them."""
    labels = label_list(labels, count)
    classes = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
    if len(classes) == 1:
        raise ValueError(f"Every label is {classes[0]!r}, but at least two classes are needed.")
    if isinstance(classes[0], str) != isinstance(classes[-1], str):
        raise ValueError(f"The labels mix numbers and text: {classes[0]!r} and {classes[-1]!r}.")
    if len(classes) == count:
        raise ValueError("No two labels are the same. For a quantity, use `fit_regressor`.")
    places = {label: i for i, label in enumerate(classes)}
    return tuple(classes), np.array([places[label] for label in labels])


def value_table(values: Any, count: int, each: str = "sequence") -> Float[np.ndarray, "n outputs"]:
    array = np.asarray(checks.floats("The values", values), float)
    if array.ndim not in (1, 2) or len(array) != count or not array.size:
        raise ValueError(
            f"There are {count} {each}s but values of shape {array.shape}. Give one value, or one "
            f"row of values, for each {each}."
        )
    table = array.reshape(count, -1)
    if not (finite := np.isfinite(table).all(axis=1)).all():
        raise ValueError(f"The value of {each} {finite.argmin()} is NaN or infinite. Leave it out.")
    return table

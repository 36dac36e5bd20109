"""Recipes for `fit_classifier` and `fit_regressor`: ways to turn a sequence into a vector."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..core import checks
from ..core.pickling import PicklableByCall, record_call
from ..models.blocks import convolution, dilated, multi_head, residual
from ..models.cells import CellMaker, gru_cell, lstm_cell
from ..models.layers import widths
from .networks import Attending, Padded, Pooled, Swept, Thinned

__all__ = ["Encoder", "attention", "auto", "cnn", "gru", "kernels", "lstm", "tcn"]

Layers = Callable[[int, int, np.random.Generator], list[Any]]
"""From the number of inputs and the length of the longest sequence to the layers."""

POOLING = ("mean", "max")
MOST_TOKENS = 64
LONGEST_SWEEP = 256
"""Longer sequences are thinned by a convolution first: attention costs the square of the length,
and a cell learns nothing across thousands of rows."""


@dataclasses.dataclass(frozen=True, repr=False)
class Encoder(PicklableByCall):
    """A trained network, fixed random kernels, or both."""

    name: str
    network: Callable[[int, int, np.random.Generator], Pooled] | None
    features: int = 0
    """Of the random kernels."""

    def __repr__(self) -> str:
        return f"Encoder({self.name})"


@record_call
def auto() -> Encoder:
    """Both `kernels` and a `tcn`, mixed by how well each predicts unseen sequences."""
    return Encoder("auto", tcn().network, kernels().features)


@record_call
def kernels(features: int = 20_000) -> Encoder:
    """Fixed random convolutions and a ridge readout: quick, and hard to beat on few sequences."""
    return Encoder("kernels", None, checks.count("features", features, most=200_000))


@record_call
def lstm(
    hidden: int | Sequence[int] = 32,
    *,
    bidirectional: bool = False,
    pooling: str | Sequence[str] = POOLING,
) -> Encoder:
    """An LSTM of `hidden` units, or a stack with a number for each layer.

    `pooling` is "mean", "max" or "last", or several of them.
    """
    return _recurrent("lstm", lstm_cell, hidden, bidirectional, pooling)


@record_call
def gru(
    hidden: int | Sequence[int] = 32,
    *,
    bidirectional: bool = False,
    pooling: str | Sequence[str] = POOLING,
) -> Encoder:
    """Gated recurrent units, with the arguments of `lstm`."""
    return _recurrent("gru", gru_cell, hidden, bidirectional, pooling)


@record_call
def cnn(
    hidden: int | Sequence[int] = (32, 32, 32),
    *,
    kernel: int = 5,
    pooling: str | Sequence[str] = POOLING,
) -> Encoder:
    """Plain convolutions of `kernel` rows, with the sequence halved between one and the next."""
    sizes, kernel = _sizes(hidden), checks.count("kernel", kernel, most=checks.MAX_WIDTH)

    def layers(inputs: int, longest: int, rng: np.random.Generator) -> list[Any]:
        pairs = zip((inputs, *sizes), sizes, strict=False)
        stages = [[Thinned(2), _activated(a, b, kernel, rng)] for a, b in pairs]
        return [layer for stage in stages for layer in stage][1:]

    return _pooled("cnn", layers, pooling)


@record_call
def tcn(
    hidden: int = 32,
    *,
    kernel: int = 3,
    gated: bool = False,
    pooling: str | Sequence[str] = POOLING,
) -> Encoder:
    """Residual dilated convolutions, enough of them to see half of the longest sequence."""
    hidden, kernel = (
        checks.count("hidden", hidden, most=checks.MAX_WIDTH),
        checks.count("kernel", kernel, 2, most=checks.MAX_WIDTH),
    )

    activation = "gated" if checks.flag("gated", gated) else "silu"

    def layers(inputs: int, longest: int, rng: np.random.Generator) -> list[Any]:
        factor = -(-longest // 128)
        shapes = dilated(max(longest // factor // 2, 8), kernel)
        blocks = [Padded(residual(hidden, *shape, activation, rng)) for shape in shapes]
        return [*_stem(inputs, hidden, factor, rng), *blocks]

    return _pooled("tcn", layers, pooling)


@record_call
def attention(
    hidden: int = 32, *, heads: int = 4, depth: int = 2, pooling: str | Sequence[str] = POOLING
) -> Encoder:
    """A convolution, then `depth` layers of self-attention, each followed by a perceptron."""
    hidden, depth = (
        checks.count("hidden", hidden, most=checks.MAX_WIDTH),
        checks.count("depth", depth, most=checks.MAX_WIDTH),
    )
    if hidden % checks.count("heads", heads, most=checks.MAX_WIDTH):
        raise ValueError(f"`heads` must divide `hidden`, got {heads} and {hidden}.")

    def layers(inputs: int, longest: int, rng: np.random.Generator) -> list[Any]:
        stack = _stem(inputs, hidden, -(-longest // MOST_TOKENS), rng)
        for _ in range(depth):
            discount = jax.device_put(0.25 ** np.arange(heads))
            stack.append(Attending(multi_head(hidden, rng), discount))
            stack.append(Padded(residual(hidden, 1, 1, "silu", rng)))
        return stack

    return _pooled("attention", layers, pooling)


def _recurrent(
    name: str, make: CellMaker, hidden: Any, bidirectional: bool, pooling: Any
) -> Encoder:
    sizes, bidirectional = _sizes(hidden), checks.flag("bidirectional", bidirectional)

    def layers(inputs: int, longest: int, rng: np.random.Generator) -> list[Any]:
        stack = []
        if longest > LONGEST_SWEEP:
            stack, inputs = _stem(inputs, sizes[0], -(-longest // 128), rng), sizes[0]
        for units in sizes:
            made = [make(inputs, units, 1.0, rng) for _ in range(1 + bool(bidirectional))]
            stack.append(Swept(tuple(cell for cell, _ in made), made[0][1]))
            inputs = units * len(made)
        return stack

    return _pooled(
        "bidirectional " * bool(bidirectional) + name, layers, pooling, bool(bidirectional)
    )


def _sizes(hidden: Any) -> tuple[int, ...]:
    return widths(hidden) or (checks.count("hidden", hidden),)


def _activated(inputs: int, outputs: int, kernel: int, rng: np.random.Generator) -> Padded:
    return Padded(convolution(inputs, outputs, kernel, 1, rng), activated=True)


def _stem(inputs: int, width: int, factor: int, rng: np.random.Generator) -> list[Any]:
    return [_activated(inputs, width, 5, rng), *[Thinned(factor)] * (factor > 1)]


def _pooled(
    name: str, layers: Layers, pooling: str | Sequence[str], both_ways: bool = False
) -> Encoder:
    poolings: Any = tuple(pooling) if isinstance(pooling, list | tuple) else (pooling,)
    for choice in poolings or (None,):
        checks.choice("pooling", choice, dict.fromkeys(["mean", "max", "last"]))
    poolings = tuple("ends" if both_ways and choice == "last" else choice for choice in poolings)
    return Encoder(name, lambda *sizes: Pooled(tuple(layers(*sizes)), poolings))

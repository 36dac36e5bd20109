"""Perceptrons on a delay window."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core import checks
from ..core.pickling import record_call
from ..core.trees import replace
from .delay import Window
from .head import head
from .inputs import Inputs
from .layers import ACTIVATIONS, decoder, hidden_layers, usual_widths, widths
from .recipe import Recipe, Setting


@record_call
def mlp(
    lags: int | None = None,
    hidden: int | Sequence[int] | None = None,
    *,
    activation: str = "tanh",
    coordinates: str = "delays",
) -> Recipe:
    """A perceptron that predicts the next row from the last `lags`, and is fed its own output.

    With `lags=1` on a full state it is the residual network `w[t + dt] = w[t] + g(w[t])`.

    Args:
        hidden: The width of one hidden layer, or a width for each of several.
        activation: tanh, sigmoid, silu, softplus, gelu, relu or sin.
        coordinates: "delays", or "derivatives" for the newest value and its first `lags - 1`
            backward differences.
    """
    return _perceptron("mlp", lags, hidden, activation, coordinates, 1)


@record_call
def multi_output_mlp(
    lags: int | None = None,
    hidden: int | Sequence[int] | None = None,
    outputs: int | None = None,
    *,
    activation: str = "tanh",
) -> Recipe:
    """A perceptron that predicts `outputs` rows at once, by default the training horizon."""
    outputs = checks.optional_count("outputs", outputs, most=checks.MAX_LAGS)
    return _perceptron("multi_output_mlp", lags, hidden, activation, "delays", outputs)


def _perceptron(
    name: str, lags: int | None, hidden: Any, activation: str, coordinates: str, outputs: int | None
) -> Recipe:
    lags, hidden = checks.optional_count("lags", lags, most=checks.MAX_LAGS), widths(hidden)
    checks.choice("activation", activation, ACTIVATIONS)
    derivatives = checks.choice("coordinates", coordinates, {"delays": False, "derivatives": True})

    def build(setting: Setting) -> Iterator[tuple[str, Window]]:
        data, block = setting.data, outputs or setting.horizon
        length = lags or setting.embedding.lags
        basis = setting.embedding.basis(data, length, derivatives) if length > 1 else None
        inputs = Inputs(data, length, basis, block)
        layers = hidden or usual_widths(inputs.size, block * data.channels)
        network = hidden_layers(
            inputs.size,
            layers,
            activation,
            setting.rng,
            bool(data.smooth.all()) and not setting.embedding.noisy,
        )
        # With this many outputs, a line fitted without a penalty would mostly fit the noise.
        trend = block == 1 or not setting.embedding.noisy
        model = Window(
            inputs, head(setting, layers[-1], inputs, block, trend=trend), network, block
        )
        if block > 1 and inputs.known is not None:
            rowwise = decoder(layers[-1], inputs.known.shape, data.channels, setting.rng)
            model = replace(model, decoder=rowwise)
        yield f"{name}(lags={length}, hidden={layers}{f', outputs={block}' * (block > 1)})", model

    def plain(inputs: int, outputs: int, rng: np.random.Generator) -> tuple[Any, int]:
        layers = hidden or usual_widths(inputs, outputs)
        return hidden_layers(inputs, layers, activation, rng, smooth=False), layers[-1]

    return Recipe(name, build, layers=plain)

"""Multilayer Potts perceptrons.

The idea is from J.-M. Wu, "Multilayer Potts perceptrons with Levenberg-Marquardt learning"
(2008). The formulation here is our own, and has not been checked against that paper.
"""

from collections.abc import Iterator

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from ..core import checks
from ..core.fitted import Fitted
from ..core.pickling import record_call
from .delay import Window
from .head import head
from .inputs import Inputs
from .recipe import Recipe, Setting


class PottsLayer(eqx.Module):
    """Projects the input, and softly assigns each projection to the nearest of its knots."""

    weight: Float[Array, "units inputs"]
    knots: Float[Array, "units states"]

    def __call__(self, x: Float[Array, " inputs"]) -> Float[Array, " units*states"]:
        distances = (self.weight @ x)[:, None] - self.knots
        return jax.nn.softmax(-(distances**2) / 2, axis=1).reshape(-1)


@record_call
def potts(lags: int | None = None, hidden: int | None = None, states: int = 4) -> Recipe:
    """A sum of `hidden` projections of the last `lags` rows, each through a learned transfer.

    The transfer of a projection `h` is `sum_k r[k] * softmax_k(-(h - knot[k])² / 2)` over
    `states` knots. With two states it is a tanh unit.
    """
    lags, hidden = (
        checks.optional_count("lags", lags, most=checks.MAX_LAGS),
        checks.optional_count("hidden", hidden, most=checks.MAX_WIDTH),
    )
    states = checks.count("states", states, 2, most=checks.MAX_WIDTH)

    def layer(inputs: int, outputs: int, rng: np.random.Generator) -> tuple[PottsLayer, int]:
        units = hidden or min(max(12, 2 * inputs), 64)
        weight = rng.normal(0, states / 4 / inputs**0.5, (units, inputs))
        knots = np.arange(states) - (states - 1) / 2 + rng.normal(0, 0.3, (units, states))
        return PottsLayer(*jax.device_put((weight, knots))), units * states

    def build(setting: Setting) -> Iterator[tuple[str, Window]]:
        length = lags or setting.embedding.lags
        inputs = Inputs(setting.data, length)
        network, features = layer(inputs.size, setting.data.channels, setting.rng)
        name = f"potts(lags={length}, hidden={features // states}, states={states})"
        yield name, Window(inputs, head(setting, features, inputs, linear=False), network)

    return Recipe("potts", build, layers=layer)


def projections(model: Fitted) -> Float[np.ndarray, "units lags channels"]:
    """The directions that a fitted `potts` model projects on: user's units, newest row first.

    Each has unit length, since its scale and sign belong to the transfer function.
    """
    inner = model.unfiltered.system if isinstance(model, Fitted) else None
    if not (isinstance(inner, Window) and isinstance(inner.network, PottsLayer)):
        raise TypeError("`projections` needs a model fitted from `models.potts`.")
    weight = np.asarray(inner.network.weight)[:, : inner.window * inner.channels]
    weight = weight.reshape(-1, inner.window, inner.channels)
    directions = weight[:, ::-1] / np.asarray(model.scaler.scale)
    return directions / np.linalg.norm(directions, axis=(1, 2), keepdims=True)

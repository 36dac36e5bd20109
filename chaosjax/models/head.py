"""The last layer of every discrete model, and what such models have in common."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from ..core.system import AbstractSystem, State
from ..core.trees import FROZEN, replace
from .coordinates import FAINT
from .inputs import Inputs
from .layers import Dense
from .levels import compute_mean_offsets, find_centered_channels
from .recipe import Setting


class Head(eqx.Module):
    """Turns features into the next rows: a fixed guess, plus `scale` times a trained correction.

    The guess is `carry * y + trend(inputs)`. `carry` is 1 for a smooth channel, so that the head
    predicts its increment, and `trend` is the least-squares line. The correction is linear in
    the features and, through `skip`, in the inputs.
    """

    weight: Float[Array, "outputs features"] | None
    """None if the features are the outputs already."""
    skip: Dense | None
    trend: Dense | None = eqx.field(metadata=FROZEN)
    carry: Float[Array, " outputs"] = eqx.field(metadata=FROZEN)
    scale: Float[Array, " outputs"] = eqx.field(metadata=FROZEN)

    def __call__(
        self,
        features: Float[Array, " features"],
        inputs: Float[Array, " inputs"],
        y: Float[Array, " channels"],
        extra: Float[Array, " outputs"] | float = 0.0,
    ) -> Float[Array, " outputs"]:
        output = extra + (features if self.weight is None else self.weight @ features)
        output = self.scale * (output if self.skip is None else output + self.skip(inputs))
        output = output if self.trend is None else output + self.trend(inputs)
        return self.carry * jnp.tile(y, len(output) // len(y)) + output

    def design(
        self, features: Float[Array, " features"], inputs: Float[Array, " inputs"]
    ) -> Float[Array, " terms"]:
        """Everything that the output is linear in."""
        if self.skip is None:
            return features
        return jnp.concatenate([features, inputs, jnp.ones(1, inputs.dtype)])

    @property
    def terms(self) -> int:
        """The length of `design`."""
        assert self.weight is not None
        return self.weight.shape[1] + (0 if self.skip is None else self.skip.weight.shape[1] + 1)

    def with_coefficients(self, matrix: Float[np.ndarray, "outputs terms"]) -> "Head":
        """This head with the given coefficient for each term of `design`."""
        matrix = matrix.astype(self.scale.dtype)
        if self.skip is None:
            return replace(self, weight=jax.device_put(matrix))
        cut = -1 - self.skip.weight.shape[1]
        weight, skip, bias = jax.device_put((matrix[:, :cut], matrix[:, cut:-1], matrix[:, -1]))
        return replace(self, weight=weight, skip=Dense(skip, bias))


def head(
    setting: Setting,
    features: int | None,
    inputs: Inputs,
    block: int = 1,
    *,
    linear: bool = True,
    trend: bool = True,
) -> Head:
    """A head for `block` rows: by default with a linear path, and starting from a fitted trend."""
    samples, rows = inputs.samples(setting.data, block, 20_000 if trend else 2000)
    centred = find_centered_channels(setting.data, inputs.basis, inputs.lags)
    carry = np.tile((setting.data.smooth & trend) | centred, block).astype(float)
    rest = rows[:, 1:].reshape(len(rows), -1) - carry * np.tile(rows[:, 0], block)
    floor, line = 1e-6 * _size(rest) + 1e-12, None
    if linear and trend and len(samples) > 4 * inputs.size:
        terms = np.c_[samples * (_size(samples) > 10 * FAINT), np.ones(len(samples))]
        coefficients: Any = np.linalg.lstsq(terms, rest, rcond=1e-7)[0].T
        rest, line = rest - terms @ coefficients.T, Dense(coefficients[:, :-1], coefficients[:, -1])
    elif centred.any():  # The guess is then the window's mean, which is steadier than `y`.
        offsets: Any = np.zeros((len(carry), inputs.size))
        to_mean = np.tile(compute_mean_offsets(np.asarray(inputs.basis), centred), (block, 1))
        offsets[:, : to_mean.shape[1]] = to_mean
        rest, line = rest - samples @ offsets.T, Dense(offsets, 0 * offsets[:, 0])
    skip = jax.device_put((np.zeros((len(carry), inputs.size)), np.zeros(len(carry))))
    weight = features and setting.rng.normal(0, 0.1 / features**0.5, (len(carry), features))
    arrays = weight, Dense(*skip) if linear else None, line, carry, np.maximum(_size(rest), floor)
    return Head(*jax.device_put(arrays))


def _size(samples: Float[np.ndarray, "n outputs"]) -> Float[np.ndarray, " outputs"]:
    return np.sqrt(np.mean(samples**2, axis=0))


def stacked(
    older: Float[Array, "rows channels"] | None, y: Float[Array, "*block channels"]
) -> Float[Array, "more channels"]:
    """The rows that a state holds, oldest first."""
    return jnp.atleast_2d(y) if older is None else jnp.concatenate([older, jnp.atleast_2d(y)])


class AbstractModel(AbstractSystem):
    """A learned discrete system, whose `head` turns features into the next rows."""

    inputs: eqx.AbstractVar[Inputs]
    head: eqx.AbstractVar[Head]

    @property
    def window(self) -> int:
        return self.inputs.lags

    def given(self, inputs: Float[Array, "block inputs"]) -> Self:
        return replace(self, inputs=replace(self.inputs, known=inputs))

    def design(self, state: State, memory: PyTree) -> Float[Array, " terms"]:
        """What the head is linear in, in the step from `state` that left `memory`."""
        raise TypeError("This kind of model has no head to solve by least squares.")

    @property
    def channels(self) -> int:
        return self.head.scale.shape[-1] // self.block

    @property
    def initial(self) -> State:
        return self.start(jnp.zeros((self.window, self.channels), self.head.scale.dtype))

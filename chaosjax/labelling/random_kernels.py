"""Fixed random dilated convolutions, summarised by how often and how far they pass thresholds.

The idea is that of the ROCKET family of classifiers (Dempster, Petitjean, Webb and others).
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.trees import FROZEN
from ..models.blocks import Rows
from .networks import Real

KERNEL = 9
THRESHOLDS = 4
STATISTICS = 2
MOST_DILATIONS = 24


class RandomKernels(eqx.Module):
    weights: Float[Array, "dilations kernels taps"] = eqx.field(metadata=FROZEN)
    thresholds: Float[Array, "dilations thresholds kernels"] = eqx.field(metadata=FROZEN)
    dilations: tuple[int, ...] = eqx.field(static=True)

    def __call__(self, rows: Rows, real: Real) -> Float[Array, " features"]:
        dilations, reach = jnp.array(self.dilations), max(self.dilations) * (KERNEL // 2)
        padded = jnp.pad(rows * real[:, None], [(reach, reach), (0, 0)])
        position, length = jnp.arange(len(rows)), real.sum()

        def summary(bank: tuple[Array, Array, Array]) -> Array:
            weight, thresholds, dilation = bank
            shifts = (reach + dilation * (tap - KERNEL // 2) for tap in range(KERNEL))
            taps = [jax.lax.dynamic_slice_in_dim(padded, shift, len(rows)) for shift in shifts]
            excess = (jnp.concatenate(taps, axis=1) @ weight.T)[:, None] - thresholds[None]
            # Half of the kernels skip the ends, where they would read padding.
            edge = jnp.minimum(dilation * (KERNEL // 2), (length - 1) // 2)
            inner = (position >= edge) & (position < length - edge)
            counted = jnp.where(np.arange(len(weight))[None] % 2, inner[:, None], real[:, None])
            share = (counted / counted.sum(axis=0, keepdims=True)).astype(rows.dtype)[:, None]
            often, far = (share * (excess > 0)).sum(0), (share * jnp.maximum(excess, 0)).sum(0)
            return jnp.stack([often, jnp.log(far / (often + 1e-3) + 0.1)])

        return jax.lax.map(summary, (self.weights, self.thresholds, dilations)).reshape(-1)


def random_kernels(
    encoded: list[np.ndarray], channels: int, features: int, rng: np.random.Generator
) -> RandomKernels:
    """About `features` summaries, with thresholds drawn from the responses to training data."""
    inputs, widest = encoded[0].shape[1], max((max(map(len, encoded)) - 1) // (KERNEL - 1), 1)
    dilations = np.geomspace(1, widest + 0.99, MOST_DILATIONS).astype(int)
    count = max(features // (len(dilations) * THRESHOLDS * STATISTICS), 2)
    weights = np.array([[_kernel(inputs, channels, rng) for _ in range(count)] for _ in dilations])
    thresholds = np.zeros((len(dilations), THRESHOLDS, count))
    for weight, own, dilation in zip(weights, thresholds, dilations, strict=True):
        for level in own:
            rows = encoded[rng.integers(len(encoded))]
            centres = rng.integers(len(rows), size=count) + dilation * (KERNEL // 2)
            padded = np.pad(rows, [(dilation * (KERNEL // 2),) * 2, (0, 0)])
            taps = padded[centres[:, None] + dilation * (np.arange(KERNEL) - KERNEL // 2)]
            # A threshold equal to a response would leave a feature to rounding.
            level[:] = (taps.reshape(count, -1) * weight).sum(axis=1) + rng.normal(0, 1e-3, count)
    weights, thresholds = jax.device_put(
        (weights.astype(np.float32), thresholds.astype(np.float32))
    )
    return RandomKernels(weights, thresholds, tuple(dilations.tolist()))


def _kernel(inputs: int, channels: int, rng: np.random.Generator) -> Float[np.ndarray, " taps"]:
    """One shape of zero sum on a few inputs: one view of the values, and any timing."""
    if inputs > 2 * channels and rng.random() < 0.3:
        # A shape of zero sum is blind to what holds for a whole sequence, such as its period.
        return np.eye(1, KERNEL * inputs, KERNEL // 2 * inputs + rng.integers(inputs))[0]
    view = rng.integers(2) * channels
    candidates = np.r_[view : view + channels, 2 * channels : inputs]
    count = int(2 ** rng.uniform(0, np.log2(min(len(candidates), KERNEL) + 1)))
    chosen = np.isin(np.arange(inputs), rng.choice(candidates, count, replace=False))
    shape = rng.permutation(np.repeat([2.0, -1.0], [3, 6]))
    return np.outer(shape, chosen * rng.choice([-1, 1], inputs)).reshape(-1) / count**0.5

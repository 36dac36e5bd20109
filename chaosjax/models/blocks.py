"""Layers that act on all rows of a sequence at once.

A causal block reads `span` earlier rows besides the current one, and pads nothing: its output is
`span` rows shorter than its input. Given `span + 1` rows, it computes one step.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.trees import replace
from .layers import ACTIVATIONS, Dense, dense, sigmoid

Rows = Float[Array, "rows width"]


class Convolution(eqx.Module):
    """A dense layer on `kernel` rows that lie `dilation` apart, oldest first."""

    layer: Dense
    kernel: int = eqx.field(static=True)
    dilation: int = eqx.field(static=True)

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation

    def __call__(self, rows: Rows) -> Float[Array, "rows-span outputs"]:
        count, weights = len(rows) - self.span, jnp.split(self.layer.weight, self.kernel, axis=1)
        # On a CPU, XLA's own dilated convolution is ten times slower than these products.
        taps = (rows[i * self.dilation :][:count] @ weight.T for i, weight in enumerate(weights))
        return sum(taps, self.layer.bias[None])


class Residual(eqx.Module):
    """Adds a convolution to its input, through an activation or WaveNet's gate."""

    convolution: Convolution
    output: Dense
    activation: str = eqx.field(static=True)

    @property
    def span(self) -> int:
        return self.convolution.span

    def __call__(self, rows: Rows) -> Float[Array, "rows-span width"]:
        inner = self.convolution(rows)
        if self.activation == "gated":
            value, gate = jnp.split(inner, 2, axis=1)
            inner = jnp.tanh(value) * sigmoid(gate)
        else:
            inner = ACTIVATIONS[self.activation](inner)
        return rows[self.span :] + self.output.of_rows(inner)


class Attention(eqx.Module):
    """Adds multi-head attention over `rows` to each of the last ones, with biased scores."""

    query: Dense
    key_and_value: Dense
    output: Dense

    def __call__(
        self, rows: Rows, bias: Float[Array, "heads queries rows"]
    ) -> Float[Array, "queries width"]:
        heads, asking = len(bias), rows[-bias.shape[1] :]
        query = self.query.of_rows(asking).reshape(len(asking), heads, -1)
        key, value = jnp.split(self.key_and_value.of_rows(rows).reshape(len(rows), heads, -1), 2, 2)
        scores = jnp.einsum("qhd,rhd->hqr", query, key) / query.shape[2] ** 0.5 + bias
        mixed = jnp.einsum("hqr,rhd->qhd", jax.nn.softmax(scores), value)
        return asking + self.output.of_rows(mixed.reshape(len(asking), -1))


class CausalAttention(eqx.Module):
    """Attention to the last `span` rows and the current one, with a learned bias for each age."""

    attention: Attention
    by_age: Float[Array, "heads span+1"]

    @property
    def span(self) -> int:
        return self.by_age.shape[-1] - 1

    def __call__(self, rows: Rows) -> Float[Array, "rows-span width"]:
        age = np.arange(self.span, len(rows))[:, None] - np.arange(len(rows))
        visible = (age >= 0) & (age <= self.span)
        bias = jnp.where(visible[None], self.by_age[:, age.clip(0, self.span)], -jnp.inf)
        return self.attention(rows, bias)


def convolution(
    inputs: int, outputs: int, kernel: int, dilation: int, rng: np.random.Generator, gain: float = 1
) -> Convolution:
    return Convolution(dense(kernel * inputs, outputs, rng, gain), kernel, dilation)


def residual(
    width: int,
    kernel: int,
    dilation: int,
    activation: str,
    rng: np.random.Generator,
    gain: float = 1.0,
    older: float = 1.0,
) -> Residual:
    """A block whose weights on the earlier rows start `older` times as large as the others."""
    inner = convolution(width, width * (1 + (activation == "gated")), kernel, dilation, rng, gain)
    sizes = np.repeat([older] * (kernel - 1) + [1], width)
    weight = jax.device_put(np.asarray(inner.layer.weight) * sizes)
    inner = replace(inner, layer=replace(inner.layer, weight=weight))
    return Residual(inner, dense(width, width, rng, 0.5), activation)


def multi_head(width: int, rng: np.random.Generator) -> Attention:
    return Attention(
        dense(width, width, rng, 0.5), dense(width, 2 * width, rng), dense(width, width, rng, 0.5)
    )


def dilated(span: int, kernel: int) -> list[tuple[int, int]]:
    """The kernel and dilation of each block, which together see all of `span` earlier rows."""
    shapes, covered = [], 0
    while (left := span - covered) > 0:
        dilation = min(covered + 1, left)
        shapes.append((min(kernel - 1, left // dilation) + 1, dilation))
        covered += (shapes[-1][0] - 1) * dilation
    return shapes

"""Temporal convolutions and attention: parallel under teacher forcing, cached when run free."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core import checks
from ..core.pickling import record_call
from ..core.system import State
from .blocks import CausalAttention, dilated, multi_head, residual
from .head import AbstractModel, Head, head, stacked
from .inputs import Inputs
from .layers import Dense, dense
from .recipe import Recipe, Setting, lags_and_taps

Blocks = Callable[[int, int, float, float, np.random.Generator], list[Any]]


class Causal(AbstractModel):
    """A stack of causal blocks. Its memory holds the recent inputs of each."""

    inputs: Inputs
    head: Head
    stem: Dense
    blocks: tuple[Any, ...]

    @property
    def warmup(self) -> int:
        return sum(block.span for block in self.blocks)

    @property
    def stateful(self) -> bool:
        return False

    @property
    def parallel(self) -> bool:
        return True

    def start(self, rows: Float[Array, "window channels"]) -> State:
        width = self.stem.bias.shape[-1]
        queues = tuple(jnp.zeros((block.span, width), rows.dtype) for block in self.blocks)
        return State(rows[-1], (rows[:-1], queues))

    def step(self, state: State) -> State:
        rows = stacked(state.memory[0], state.y)
        inputs = self.inputs(rows)
        x, queues = self.stem(inputs)[None], []
        for block, queue in zip(self.blocks, state.memory[1], strict=True):
            recent = jnp.concatenate([queue, x])
            x = block(recent)
            queues.append(recent[1:])
        return State(self.head(x[0], inputs, state.y), (rows[1:], tuple(queues)))

    def taught(
        self, rows: Float[Array, "rows channels"], known: Float[Array, "rows inputs"] | None
    ) -> Float[Array, "rows-context channels"]:
        inputs = self.inputs.compute_for_each_step(rows, known)
        x = self.stem.of_rows(inputs)
        for block in self.blocks:
            x = block(x)
        return jax.vmap(self.head)(x, inputs[self.warmup :], rows[self.context - 1 : -1])


@record_call
def tcn(
    lags: int | None = None,
    hidden: int | None = None,
    *,
    kernel: int = 2,
    gated: bool = False,
    taps: int | None = None,
) -> Recipe:
    """A causal dilated convolutional network, whose receptive field is exactly `lags` rows.

    Args:
        hidden: The width of every residual block.
        kernel: The rows that a block reads. Dilations grow by this factor until `lags` is covered.
        gated: Whether blocks use WaveNet's gate, tanh times sigmoid, instead of tanh.
        taps: The rows that the first layer reads, by default as many as determine the next.
    """
    kernel, activation = (
        checks.count("kernel", kernel, 2, most=checks.MAX_WIDTH),
        "gated" if checks.flag("gated", gated) else "tanh",
    )

    def blocks(width: int, span: int, gain: float, older: float, rng: Any) -> list[Any]:
        shapes = dilated(span, kernel)
        shapes += [(1, 1)] * (2 - len(shapes))
        return [residual(width, *shape, activation, rng, gain, older) for shape in shapes]

    return _causal(
        "tcn", blocks, lags, checks.optional_count("hidden", hidden, most=checks.MAX_WIDTH), taps, 1
    )


@record_call
def attention(
    lags: int | None = None, hidden: int | None = None, *, heads: int = 2, taps: int | None = None
) -> Recipe:
    """One causal attention layer over exactly `lags` rows, between two perceptron blocks.

    `hidden` is their width, which `heads` must divide. `taps` is as for `tcn`.
    """
    heads, hidden = (
        checks.count("heads", heads, most=checks.MAX_WIDTH),
        checks.optional_count("hidden", hidden, most=checks.MAX_WIDTH),
    )
    if hidden and hidden % heads:
        raise ValueError(f"`heads` must divide `hidden`, got {heads} and {hidden}.")

    def blocks(width: int, span: int, gain: float, older: float, rng: Any) -> list[Any]:
        # Each head starts with a reach of its own, so that they do not all learn one thing.
        by_age = -np.outer(0.25 ** np.arange(heads), np.arange(span + 1.0))
        by_age[:, 1:] += np.log(older)
        before, after = (residual(width, 1, 1, "tanh", rng, gain) for _ in range(2))
        return [before, CausalAttention(multi_head(width, rng), jax.device_put(by_age)), after]

    return _causal("attention", blocks, lags, hidden, taps, heads)


def _causal(
    name: str, blocks: Blocks, lags: int | None, hidden: int | None, taps: int | None, heads: int
) -> Recipe:
    sizes = lags_and_taps(lags, taps, spare=3)

    def build(setting: Setting) -> Iterator[tuple[str, Causal]]:
        data, found, rng = setting.data, setting.embedding, setting.rng
        length, read = sizes(setting)
        inputs = Inputs(data, read, found.basis(data, read))
        width = hidden or heads * -(-min(max(10, inputs.size), 32) // heads)
        gain = 0.4 if data.smooth.all() and not found.noisy else 1.0
        # Where the first layer sees enough, a model that leans on older rows is often unstable.
        older = 0.01 if read >= found.lags and not found.noisy else 1.0
        layers = (
            dense(inputs.size, width, rng, gain),
            blocks(width, length - read, gain, older, rng),
        )
        model = Causal(inputs, head(setting, width, inputs), layers[0], tuple(layers[1]))
        yield f"{name}(lags={length}, hidden={width}, taps={read})", model

    return Recipe(name, build)

"""What an optimiser minimises."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree, UInt32

from .batch import Batch, Table
from .forcing import Forcing
from .losses import AbstractLoss


class AbstractObjective(eqx.Module):
    """The mean over `examples` of a sum of squares, as a function of a model's trained arrays."""

    examples: eqx.AbstractVar[Int[Array, " examples"]]

    def count_examples(self) -> Any:
        """Return the number of leading `examples` that are not padding."""
        return len(self.examples)

    @property
    def randoms(self) -> int:
        """How many random numbers each example takes in one step."""
        return 0

    def draw(
        self, uniform: Float[Array, "batch randoms"], progress: Float[Array, ""]
    ) -> Float[Array, "batch draws"]:
        """What is random about each example in one step, such as its forcing."""
        return uniform

    def sample(
        self, batch: int, key: PRNGKeyArray, progress: Float[Array, ""]
    ) -> tuple[Int[Array, " batch"], Float[Array, "batch draws"]]:
        """Random examples and their draws, from one call: each more would slow compilation."""
        bits = jax.random.bits(key, (batch, 1 + self.randoms), jnp.uint32)
        uniform = (bits[:, 1:] >> 8).astype(jnp.float32) / 2**24
        return self.examples[bits[:, 0] % self.count_examples()], self.draw(uniform, progress)

    @abc.abstractmethod
    def residuals(
        self, params: PyTree, examples: Int[Array, " batch"], draws: Float[Array, "batch draws"]
    ) -> Float[Array, "batch residuals"]:
        """For each example, numbers whose sum of squares is its loss."""


class Windows(AbstractObjective):
    """A forecaster's loss over the windows whose origins are the examples."""

    fixed: PyTree
    """The rest of the model."""
    loss: AbstractLoss
    table: Table
    examples: Int[Array, " examples"]
    """As `pad_origins` returns them."""
    example_count: UInt32[Array, ""]
    forcing: Forcing
    weights: Float[Array, " steps"]
    reach: Float[Array, " 2"]
    """Over how many of the last steps the forcing applies: at first, and from midway on."""
    parallel: bool = eqx.field(static=True)
    deferred: bool = eqx.field(static=True, default=False)

    def count_examples(self) -> UInt32[Array, ""]:
        return self.example_count

    @property
    def randoms(self) -> int:
        return len(self.weights)

    def draw(
        self, uniform: Float[Array, "batch steps"], progress: Float[Array, ""]
    ) -> Float[Array, "batch steps"]:
        first, last = self.reach
        reach = jnp.round(first * (last / first) ** jnp.minimum(2 * progress, 1))
        return self.forcing.values(uniform, progress, reach)

    def residuals(
        self, params: PyTree, examples: Int[Array, " batch"], draws: Float[Array, "batch steps"]
    ) -> Float[Array, "batch residuals"]:
        batch = Batch(self.table, abs(examples), draws, self.weights, self.parallel, self.deferred)
        residuals = self.loss.residuals(eqx.combine(params, self.fixed), batch)
        return jnp.where(examples[:, None] > 0, residuals, 0)

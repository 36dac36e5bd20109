"""Models that see the last few rows."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ..core.system import State
from .head import AbstractModel, Head, stacked
from .inputs import Inputs
from .layers import Decoder


class Window(AbstractModel):
    """Feeds its inputs to `network`, and predicts `ahead` rows."""

    inputs: Inputs
    head: Head
    network: Callable[[Float[Array, " inputs"]], Float[Array, " features"]]
    ahead: int = eqx.field(static=True, default=1)
    decoder: Decoder | None = None

    @property
    def block(self) -> int:
        return self.ahead

    def start(self, rows: Float[Array, "length channels"]) -> State:
        return self._state(jnp.pad(rows, [(max(self.ahead - self.window, 0), 0), (0, 0)], "edge"))

    def design(self, state: State, memory: PyTree) -> Float[Array, " terms"]:
        inputs = self.inputs(stacked(state.memory, state.y))
        return self.head.design(self.network(inputs), inputs)

    def step(self, state: State) -> State:
        rows = stacked(state.memory, state.y)
        inputs = self.inputs(rows)
        features, known = jnp.ravel(self.network(inputs)), self.inputs.known
        extra = 0.0 if self.decoder is None or known is None else self.decoder(features, known)
        new = self.head(features, inputs, rows[-1], extra)
        # Shifting in place with `.at[].set` is miscompiled on the CPU by some JAX versions.
        return self._state(jnp.concatenate([rows[self.ahead :], new.reshape(self.ahead, -1)]))

    def _state(self, rows: Float[Array, "rows channels"]) -> State:
        memory = rows[: -self.ahead] if len(rows) > self.ahead else None
        return State(rows[-1] if self.ahead == 1 else rows[-self.ahead :], memory)

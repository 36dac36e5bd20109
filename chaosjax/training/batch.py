"""Windows gathered from the training rows, and a model's errors on them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..core.checks import AnyArray
from ..core.compiling import compiled
from ..core.devices import targets_accelerator
from ..core.padding import pad_rows
from ..core.recordings import Recordings
from ..core.recurrence import scan_with_deferred_gradient
from ..core.system import AbstractSystem, State
from ..core.trees import cast
from ..core.unroll import predict
from ..core.wrapper import AbstractWrapper


class Table(eqx.Module):
    """The rows of a `Recordings` on the device, in the user's units."""

    rows: Float[Array, "rows channels"]
    std: Float[Array, " channels"]
    observed: Bool[Array, "rows channels"] | None
    taught: Bool[Array, "rows channels"] | None
    """Both are None if there are no gaps."""
    inputs: Float[Array, "rows inputs"] | None
    gaps: Float[Array, " rows"] | None
    """The time from each row to the next, if uneven."""
    targets: int = eqx.field(static=True)

    def __init__(self, data: Recordings, dtype: np.dtype) -> None:
        gaps = None if data.times is None else np.diff(data.times, append=data.times[-1])
        masks = (None, None) if data.observed.all() else (data.observed, data.taught)
        arrays = cast(
            (data.climate.std, *map(pad_rows, (data.rows, *masks, data.inputs, gaps))), dtype
        )
        self.std, self.rows, self.observed, self.taught, self.inputs, self.gaps = arrays
        self.targets = data.targets

    def errors(
        self,
        model: AbstractSystem,
        origins: Int[AnyArray, " batch"],
        forcing: Float[AnyArray, "batch steps"],
        parallel: bool = False,
        deferred: bool = False,
    ) -> Float[Array, "batch steps channels"]:
        """Prediction minus truth from each origin on, in standard deviations; 0 in a gap.

        `parallel` says that the forcing is 1 throughout, and that the model has `taught`.
        `deferred` asks an accelerator for `scan_with_deferred_gradient`.
        """
        index = origins[:, None] + jnp.arange(-model.context, forcing.shape[1])[None]
        windows, seen = self.rows[index], _gathered(self.taught, origins, forcing.shape[1])
        pull = jnp.asarray(forcing, self.rows.dtype)[..., None] * seen
        inputs = None if self.inputs is None else self.inputs[index]
        deferred = deferred and targets_accelerator()
        if parallel and (deferred or not model.stateful):
            predictions = jax.vmap(model.taught)(windows, inputs)
        elif self.gaps is None:
            scan = scan_with_deferred_gradient if deferred else jax.lax.scan
            predictions = predict(model, windows, pull, inputs, scan)
        else:
            timed = jnp.concatenate([windows, self.gaps[index][..., None]], axis=-1)
            predictions = predict(_Timed(model), timed, pull.min(axis=2, keepdims=True))[..., :-1]
        return seen * (predictions - windows[:, model.context :]) / self.std[None, None]


def _gathered(
    mask: Bool[Array, "rows channels"] | None, origins: Int[AnyArray, " batch"], steps: int
) -> Bool[Array, "#batch #steps #channels"]:
    if mask is None:
        return jnp.ones((1, 1, 1), bool)
    return mask[origins[:, None] + jnp.arange(steps)[None]]


class _Timed(AbstractWrapper):
    """A flow with one more channel, the time to the next row, which is always observed."""

    system: AbstractSystem

    def start(self, rows: Float[Array, "1 channels+1"]) -> State:
        return State(rows[-1])

    def step(self, state: State) -> State:
        y = self.system.advance(State(state.y[:-1]), state.y[-1]).y
        return State(jnp.concatenate([y, state.y[-1:]]))

    def observe(self, state: State, target: Array, forcing: Array) -> State:
        return super().observe(state, target, forcing.at[-1].set(1))


class Batch(eqx.Module):
    """What a loss term is given."""

    table: Table
    origins: Int[Array, " batch"]
    forcing: Float[Array, "batch steps"]
    weights: Float[Array, " steps"]
    """What each step's error is multiplied by."""
    parallel: bool = eqx.field(static=True, default=False)
    deferred: bool = eqx.field(static=True, default=False)
    """Both are as for `Table.errors`."""

    @property
    def states(self) -> Float[Array, "batch channels"]:
        """The last row before each origin."""
        return self.table.rows[self.origins - 1]


@compiled
def step_errors(
    model: AbstractSystem,
    table: Table,
    origins: Int[AnyArray, " batch"],
    forcing: Float[AnyArray, "batch steps"],
) -> Float[Array, " steps"]:
    """The targets' NMSE at each step, in which a run that blew up counts as ten deviations off.

    `origins` may end in the padding of `pad_origins`.
    """
    squares = table.errors(model, abs(origins), forcing) ** 2
    seen = _gathered(table.observed, abs(origins), forcing.shape[1]) & (origins > 0)[:, None, None]
    seen = jnp.broadcast_to(seen, squares.shape)[..., : table.targets]
    squares = jnp.where(squares < 100, squares, 100)[..., : table.targets] * seen
    counts = seen.sum(axis=(0, 2))
    return jnp.where(counts > 0, squares.sum(axis=(0, 2)) / counts, squares.sum() / counts.sum())

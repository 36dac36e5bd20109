"""Filling gaps from the past alone, so that nothing later can change an earlier forecast."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .compiling import compiled
from .series import Rows
from .system import AbstractSystem
from .unroll import predict

STRETCH = 16
"""The rows that one call bridges, unless the model predicts a block."""


def held(rows: Rows, before: Any) -> Rows:
    """Each gap filled with the last value seen, or with `before` if there is none yet."""
    missing = np.isnan(rows)
    if not missing.any():
        return rows
    last = np.maximum.accumulate(np.where(missing, -1, np.arange(len(rows))[:, None]), axis=0)
    return np.where(last >= 0, np.take_along_axis(rows, last, axis=0), before)


def bridged(system: AbstractSystem, rows: Rows, inputs: Rows | None, start: int = 0) -> Rows:
    """The rows from `start` on with each gap replaced by the system's forecast of it.

    Gaps that come before the system has its `lags` rows hold the last value instead, as do all
    gaps for a model that was trained on held values.
    """
    missing = np.isnan(rows).any(axis=1)
    if not missing[start:].any():
        return rows
    mean = np.asarray(system.initial.y if system.climate is None else system.climate.mean)
    filled = held(rows, mean).astype(system.initial.y.dtype)
    if system.holds_gaps:
        return filled
    context, steps = system.context, system.block if system.block > 1 else STRETCH
    gaps = np.flatnonzero(missing)
    # Go back only as far as one gap still lies in the context of the next.
    independent = np.flatnonzero(np.diff(gaps, prepend=-np.inf) > context + steps)
    row = max(int(gaps[independent[gaps[independent] <= gaps[gaps >= start][0]][-1]]), system.lags)
    padding = [(context, steps), (0, 0)]
    source, filled = (np.pad(a, padding, constant_values=np.nan) for a in (rows, filled))
    inputs = None if inputs is None else np.pad(inputs, padding, "edge").astype(filled.dtype)
    while (index := np.searchsorted(gaps, row)) < len(gaps):
        row = int(gaps[index])
        window, ahead = (
            slice(row, row + context + steps),
            slice(row + context, row + context + steps),
        )
        seen = ~np.isnan(source[ahead])
        guess = np.asarray(
            _bridge(system, filled[window], seen, None if inputs is None else inputs[window])
        )
        filled[ahead] = np.where(seen | ~np.isfinite(guess), filled[ahead], guess)
        row += steps
    return filled[context:-steps]


@compiled
def _bridge(
    system: AbstractSystem, window: Any, seen: Any, inputs: Any
) -> Float[Array, "steps channels"]:
    forcing = jnp.asarray(seen, window.dtype)[None]
    return predict(system, window[None], forcing, None if inputs is None else inputs[None])[0]

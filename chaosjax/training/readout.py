"""Solving a model's linear head by least squares."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.compiling import compiled
from ..core.fitted import Fitted
from ..core.padding import round_up_length
from ..core.recordings import Recordings
from ..core.system import State
from ..core.trees import cast, replace
from ..core.unroll import Batched, scan_windows
from ..models.head import AbstractModel
from .defects import find_escape
from .ridge import RIDGES, Chunks, by_cholesky, by_qr
from .trainer import Trainer

MOST_TERMS_FOR_QR = 2500
CHUNK_VALUES = 2**22
MOST_WORK = 3e10
"""Rows times terms squared. Past it, and 20 rows a term, a long series is thinned."""


def solve_readout(
    trainer: Trainer, model: Fitted, ridge: float | None = None, requires_stability: bool = False
) -> Fitted:
    """`model` with its head solved under the penalty `ridge`, or the best on validation."""
    inner = model.system
    assert isinstance(inner, AbstractModel)

    def solved(coefficients: np.ndarray) -> Fitted:
        head = inner.head.with_coefficients(coefficients.T)
        return replace(model, system=replace(inner, head=head))

    terms, data = inner.head.terms, trainer.data
    origins, steps = _stretches(model, data, terms)
    blank, rows = np.zeros((terms, inner.channels)), len(origins) * steps

    def equations(coefficients: np.ndarray) -> Chunks:
        return _chunks(solved(coefficients), data, origins, steps, terms)

    def select_best(candidates: list[np.ndarray]) -> int:
        models = list(map(solved, candidates))
        ranked = np.argsort(list(map(trainer.score, models)), kind="stable").tolist()
        stable = (i for i in ranked if find_escape(trainer, models[i]) is None)
        return next(stable, ranked[0]) if requires_stability else ranked[0]

    if ridge is None and terms <= MOST_TERMS_FOR_QR:
        candidates = by_qr(equations, blank, select_best)
    else:
        candidates = by_cholesky(equations, blank, ridge)
    trainer.spent += 0.3 + rows * terms * (terms * 1e-10 + 5e-8) + len(RIDGES) * model.cost * 1e-5
    return solved(candidates[select_best(candidates)])


def _stretches(model: Fitted, data: Recordings, terms: int) -> tuple[np.ndarray, int]:
    """The origins of the teacher-forced runs that give the equations, and their length."""
    usual = (8 if data.observed.all() else 2) * model.warmup
    steps = max(1, min(usual, (data.longest() - model.context) // 4))
    origins = data.origins(model.context, steps)
    if steps > 1:
        origins = np.union1d(origins[::steps], origins[-1:])
    most = int(max(MOST_WORK / terms**2, 20 * terms)) // steps
    return np.sort(np.random.default_rng(0).permutation(origins)[:most]), steps


def _chunks(model: Fitted, data: Recordings, origins: np.ndarray, steps: int, terms: int) -> Chunks:
    """Design rows, and what the head's output would have to gain to be exact on each."""
    count = math.ceil(len(origins) * steps / max(CHUNK_VALUES // terms, 2 * terms))
    size = round_up_length(math.ceil(len(origins) / count), 3)
    for first in range(0, len(origins), size):
        chunk = origins[first : first + size]
        index = np.resize(chunk, size)[:, None] + np.arange(-model.context, steps)
        inputs = None if data.inputs is None else data.inputs[index]
        arrays = _design(model, *cast((data.rows[index], inputs), model.initial.y.dtype))
        # A held value in a gap is no target, and spoils the rows that follow it.
        whole = data.taught[index[:, model.context :], : data.targets].all(axis=2)
        whole = whole if data.lenient or data.holding else np.cumprod(whole, axis=1) > 0
        whole[len(chunk) :] = False
        kept = slice(None) if whole.all() else whole.T.ravel()
        design, misses = (np.asarray(a, float)[-steps:].reshape(whole.size, -1) for a in arrays)
        yield design[kept], misses[kept]


@compiled
def _design(
    model: Fitted, windows: Float[Array, "batch rows channels"], inputs: Array | None
) -> tuple[Float[Array, "warmup+steps batch terms"], Float[Array, "warmup+steps batch channels"]]:
    """As the scan leaves them: to rearrange a large design would take longer than to make it."""
    inner = model.system
    assert isinstance(inner, AbstractModel)

    def one(model: Any, before: State, after: State) -> tuple[Array, Array]:
        scaled = before._replace(y=model.scaler.to_model(before.y))
        return model.system.design(scaled, after.memory), after.y

    def output(batched: Batched, *states: State) -> tuple[Array, Array]:
        return jax.tree.map(jnp.transpose, batched.mapped(one, *states))

    forcing = jnp.ones_like(windows[:, model.context :])
    design, predictions = scan_windows(model, windows, forcing, inputs, output)
    misses = windows[:, model.window :].swapaxes(0, 1) - predictions
    return design, misses / (model.scaler.scale * inner.head.scale)[None, None]

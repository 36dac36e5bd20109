"""A model of a delay window, measured against the series that it was fitted to."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.spatial import KDTree

from ..analysis.lyapunov import lyapunov
from ..core.compiling import compiled
from ..core.fitted import Fitted
from ..core.simulate import simulate
from ..core.system import flatten, on_vectors
from ..signals.signal import thinned, whole_windows

RUNS, RUN_STEPS = 96, 500
NEIGHBOURS = 16


class Judge:
    """Measures a model against the delay vectors of the series."""

    def __init__(self, x: np.ndarray, stride: int, lags: int, dt: float, dimension: float) -> None:
        self.starts = whole_windows(x, offsets := stride * np.arange(lags))
        self.windows, self.stride, self.dt = x[self.starts[:, None] + offsets], stride, stride * dt
        half, self.tree = len(self.windows) // 2, KDTree(self.windows)
        later = self.windows[thinned(np.arange(half + lags * stride, len(self.windows)), 2000)]
        self.usual = KDTree(self.windows[:half]).query(later)[0] + 1e-9
        self.own = np.flatnonzero(self.starts % stride == self.starts[0] % stride)
        near = self.windows[self.tree.query(self.windows[self.own], NEIGHBOURS)[1]]
        axes = np.linalg.svd(near - near.mean(axis=1, keepdims=True), full_matrices=False)[2]
        # With one axis to spare some true growth is lost, and with two some false growth is kept.
        least = int(np.clip(np.nan_to_num(dimension, nan=lags) + 1.5, 2, lags))
        # A state lists the newest row first.
        self.spans = [np.roll(axes[:, :count], 1, axis=2) for count in (least, least + 1)]

    def along_data(self, model: Fitted) -> tuple[float, float, float]:
        """The mean growth under the Jacobians at the data, its error, and that within the data."""
        jacobians = np.asarray(_jacobians(model, self.windows[self.own]))
        growth = self._growth(jacobians)
        means = [block.mean() for block in np.array_split(growth, min(10, len(growth)))]
        within = [self._growth(jacobians @ s.mT @ s).mean() for s in self.spans]
        return float(growth.mean()), float(np.std(means) / 3), float(np.mean(within))

    def _growth(self, jacobians: np.ndarray) -> Float[np.ndarray, " steps"]:
        """The rates at which a tangent vector grows, once it has settled after each gap."""
        vector, settled, logs = np.ones(self.windows.shape[1]), 0, []
        gaps = np.diff(self.starts[self.own], prepend=-1)
        for jacobian, gap in zip(jacobians, gaps, strict=True):
            length = np.linalg.norm(vector := jacobian @ vector + 1e-100)
            vector, settled = vector / length, (settled + 1) * (gap == self.stride)
            logs.append((np.log(length), settled))
        growth, settled = np.array(logs).T
        return growth[settled >= min(len(vector), np.median(settled))] / self.dt

    def free_running(self, model: Fitted) -> tuple[float, bool]:
        picked = np.linspace(0, len(self.windows) - 1, RUNS).astype(int)
        exponents, runs = map(np.asarray, _free_runs(model, self.windows[picked]))
        if not (finite := np.isfinite(exponents) & np.isfinite(runs).all(axis=1)).mean() > 0.9:
            return np.nan, False
        visited = np.lib.stride_tricks.sliding_window_view(runs[finite], self.windows.shape[1], 1)
        visited = visited.reshape(-1, self.windows.shape[1])
        reach, index = 2.5 * np.quantile(self.usual, 0.98), np.arange(len(visited))
        strays = self.tree.query(visited[thinned(index, 3000)], distance_upper_bound=reach)[0]
        exponent = float(np.median(exponents[finite])) / self.dt
        if np.isinf(strays).mean() > 0.02:
            return exponent, False
        unvisited = KDTree(visited[thinned(index, 10_000)]).query(self.windows[picked])[0]
        return exponent, bool(unvisited.mean() < 1.5 * self.usual.mean())


@compiled
def _jacobians(model: Fitted, windows: Any) -> Float[Array, "n size size"]:
    jacobian = jax.jacfwd(on_vectors(model.step, model.initial))
    return jax.vmap(lambda rows: jacobian(flatten(model.start(rows[:, None]))[0]))(windows)


@compiled
def _free_runs(model: Fitted, windows: Any) -> tuple[Array, Array]:
    def run(rows: Array) -> tuple[Any, Any]:
        start = {"x0": rows[:, None], "transient": 100}
        exponent = lyapunov(model, RUN_STEPS, 1, **start).exponents[0]
        return exponent, simulate(model, RUN_STEPS, **start).values[:, 0]

    return jax.vmap(run)(windows)

"""How the error of simple forecasts grows with the time ahead."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .signal import Cloud, Signal, thinned, whole_windows

LINEAR_LAGS = 40


class Predictability(NamedTuple):
    """Mean square errors over the variance, `ahead` rows on, of rows that were not fitted."""

    ahead: Int[np.ndarray, " horizons"]
    linear: Float[np.ndarray, " horizons"]
    neighbours: Float[np.ndarray, " horizons"]

    @property
    def far(self) -> float:
        """The better of the two at the furthest horizons."""
        return float(min(self.linear[-3:].mean(), self.neighbours[-3:].mean()))

    @property
    def lasting(self) -> bool:
        """Whether the series is mostly predictable, and about as much so far ahead as near."""
        steady = self.neighbours[-3:].mean() < 3 * self.neighbours[:3].max() + 1e-12
        flat = self.linear[-3:].mean() < 1.5 * min(self.linear[0], self.neighbours[0]) + 1e-9
        return bool((steady and self.neighbours[-3:].mean() < 0.1) or (flat and self.far < 0.7))


def natural_step(signal: Signal) -> int:
    """The rows in which the series, or its slope, changes about as much as a map does in one."""
    x = signal.x[-100_000:] if np.isfinite(signal.x[-100_000:]).sum() > 1000 else signal.x
    steps = np.unique(np.geomspace(1, max(len(x) // 200, 1), 200).astype(int))
    for step in steps:
        change = x[step:] - x[:-step]
        pairs = change[step:] * change[:-step]
        if np.isnan(pairs).all():
            continue
        size = np.nanmean(change**2)
        if size > 0.5 or (step > 1 and size > 0.05 and np.nanmean(pairs) < 0.5 * size):
            return int(step)
    return int(steps[-1])


def predictability(signal: Signal, step: int) -> Predictability:
    """From `step` rows ahead to an eighth of the series, or 2,000 steps."""
    furthest = min(len(signal.x) // 8, 2000 * step)
    ahead = np.unique(np.r_[step * np.arange(1, 4), np.geomspace(step, furthest, 20).astype(int)])
    cloud = Cloud(signal, min(8, len(signal.x) // (20 * step)) or 1, step)
    own = thinned(cloud.starts, 1500)
    others, x = cloud.nearest(own, 4), np.r_[signal.x, np.nan]
    errors = []
    for rows in cloud.offsets[-1] + ahead:
        guesses = np.ma.masked_invalid(x.take(others + rows, mode="clip")).mean(axis=1)
        squares = np.ma.masked_invalid((guesses - x.take(own + rows, mode="clip")) ** 2)
        errors.append(squares.mean() if squares.count() else 1.0)
    return Predictability(ahead, linear_errors(signal.x, step, ahead), np.array(errors))


def linear_errors(x: np.ndarray, step: int, ahead: np.ndarray) -> Float[np.ndarray, " horizons"]:
    """Of a regression on past rows for each horizon, fitted to every other tenth of the series."""
    lags, padded = min(LINEAR_LAGS, len(x) // (10 * step)) or 1, np.r_[x, np.nan]
    while len(starts := whole_windows(x, step * np.arange(lags))) < 30 * lags and lags > 1:
        lags //= 2
    starts = thinned(starts, 5000)
    design = np.c_[x[starts[:, None] + step * np.arange(lags)], np.ones(len(starts))]
    errors, odd = [], np.arange(len(starts)) * 10 // len(starts) % 2 == 1
    for rows in (lags - 1) * step + ahead:
        wanted = padded.take(starts + rows, mode="clip")
        fitted, checked = ~np.isnan(wanted) & ~odd, ~np.isnan(wanted) & odd
        weights = np.linalg.lstsq(design[fitted], wanted[fitted], rcond=1e-9)[0]
        misses = design[checked] @ weights - wanted[checked]
        errors.append(np.mean(misses**2) if len(misses) else 1.0)
    return np.array(errors)

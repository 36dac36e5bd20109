"""The largest exponent from how fast neighbouring stretches of a series part."""

from typing import Any

import numpy as np
from jaxtyping import Float

from ..core import checks
from ..core.display import AbstractResult
from .embedding import chosen
from .signal import Cloud, signal_of, thinned

HEADROOM = 1.3
"""The fit ends this far, in log distance, below the size of the attractor."""


class NeighbourDivergence(AbstractResult):
    """The mean log distance of nearest neighbours in time, and the line fitted to it."""

    times: Float[np.ndarray, " points"]
    curve: Float[np.ndarray, " points"]
    ceiling: float
    """The same for unrelated vectors."""
    fitting_range: tuple[float, float]
    exponent: float
    intercept: float
    scaling: bool
    """Whether the curve has a stretch of steady growth. If not, `exponent` is no sign of chaos."""
    dimension: int
    delay: int

    def describe(self) -> str:
        start, end = self.fitting_range
        warning = "\nThere is no range of steady growth, so this is no sign of chaos."
        return (
            f"Exponent {self.exponent:.4g} per unit time, fitted from {start:g} to {end:g}, in "
            f"{self.dimension} dimension(s) at a delay of {self.delay}"
            + warning
            * (not self.scaling)
        )


def neighbour_divergence(
    series: Any,
    dimension: int | None = None,
    delay: int | None = None,
    *,
    fitting_range: tuple[float, float] | None = None,
    channel: Any = 0,
) -> NeighbourDivergence:
    """Rosenstein's estimate of the largest exponent, per unit time.

    The line is fitted from where the neighbours have left the rows that they were chosen by, to
    where they near the size of the attractor; or over `fitting_range`, in units of time.
    """
    signal = signal_of(series, channel)
    dimension, delay = chosen(signal, dimension, delay)
    cloud = Cloud(signal, dimension, delay, ahead=1)
    own = thinned(cloud.starts, 3000)
    other, padded = cloud.nearest(own)[:, 0], np.r_[cloud.x, np.nan]

    def log_distance(first: np.ndarray, second: np.ndarray) -> float:
        a, b = (padded.take(rows[:, None] + cloud.offsets, mode="clip") for rows in (first, second))
        squares = ((a - b) ** 2).sum(axis=1)
        squares = squares[~np.isnan(squares)]
        return float(np.log(squares + 1e-20).mean() / 2) if len(squares) else np.nan

    ceiling = log_distance(own, np.random.default_rng(0).permutation(other))
    longest = max(2 * dimension * delay, 8)
    while 2 * longest < len(signal.x) // 4 and not (
        log_distance(own + longest, other + longest) > ceiling - 0.6 * HEADROOM
    ):
        longest *= 2
    if fitting_range is not None:
        if len(ends := checks.point("fitting_range", fitting_range).tolist()) != 2:
            raise ValueError(f"`fitting_range` must be two times, got {fitting_range!r}.")
        longest = max(longest, min(int(ends[1] / signal.dt) + 1, len(signal.x)))
    lags = np.unique(np.linspace(0, longest, 129).round().astype(int))
    curve = np.array([log_distance(own + lag, other + lag) for lag in lags])
    lags, curve = lags[~np.isnan(curve)], curve[~np.isnan(curve)]
    times, (fitted, scaling) = lags * signal.dt, _steady(lags, curve, ceiling, dimension * delay)
    if fitting_range is not None:
        fitted = (times >= fitting_range[0] - 1e-9) & (times <= fitting_range[1] + 1e-9)
        if fitted.sum() < 2:
            raise ValueError(f"`fitting_range` holds under two of the times 0 to {times[-1]:g}.")
    slope, intercept = np.polyfit(times[fitted], curve[fitted], 1).tolist()
    used = float(times[fitted][0]), float(times[fitted][-1])
    return NeighbourDivergence(
        times, curve, ceiling, used, slope, intercept, scaling, dimension, delay
    )


def _steady(lags: np.ndarray, curve: np.ndarray, ceiling: float, span: int) -> tuple[Any, bool]:
    """Which points to fit, and whether they show growth."""
    below = np.maximum.accumulate(curve) < ceiling - HEADROOM
    for first in span, span // 2:
        fitted = below & (lags >= first)
        if fitted.sum() >= 3 and np.ptp(curve[fitted]) > 0.7:
            straight = np.corrcoef(lags[fitted], curve[fitted])[0, 1] > 0.95
            return fitted, bool(straight and not below[-1])
    return lags >= min(span, lags[-2]), False

"""Taking outliers, a trend, cycles and brief gaps out of a series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ..core.frequency import DAY, YEAR
from ..core.series import Series
from .signal import thinned

HARMONICS = 12
CHUNK = 50_000


def calendar_cycles(series: Series) -> list[float]:
    """The day and the year, in seconds, where dated rows sample them and cover them twice."""
    cycles = [p for p in (DAY, YEAR) if 2 * series.dt <= p <= len(series) * series.dt / 1.95]
    return cycles if series.timeline.dated else []


def without_cycles(
    x: Float[np.ndarray, " rows"], times: Float[np.ndarray, " rows"], periods: Sequence[float]
) -> Float[np.ndarray, " rows"]:
    """Less the harmonics of each period, whose shape the next longer one may change."""
    step = float(np.median(np.diff(times)))

    def waves(rows: np.ndarray, period: float, most: int) -> np.ndarray:
        orders = np.arange(1, min(most, int(period / step / 2)) + 1)
        phases = 2 * np.pi * np.outer(times[rows] % period / period, orders)
        return np.c_[np.ones(len(rows)), np.sin(phases), np.cos(phases)]

    def terms(rows: np.ndarray) -> np.ndarray:
        each = [waves(rows, period, HARMONICS) for period in periods]
        for short, long in zip(each, sorted(periods)[1:], strict=False):
            each = [
                *each,
                (short[:, :, None] * waves(rows, long, 2)[:, None]).reshape(len(rows), -1),
            ]
        return np.concatenate(each, axis=1)

    periods, seen = sorted(periods), thinned(np.flatnonzero(~np.isnan(x)), CHUNK)
    design = terms(seen)
    weights = np.linalg.lstsq(design, x[seen], rcond=1e-6)[0]
    # A term that only fits the rest of the series would add a cycle to it instead.
    rest = x[seen] - design @ weights
    kept = np.abs(weights) * np.linalg.norm(design, axis=0) > 3.5 * rest.std()
    kept[0], weights[:] = True, 0
    weights[kept] = np.linalg.lstsq(design[:, kept], x[seen], rcond=1e-6)[0]
    chunks = np.array_split(np.arange(len(x)), len(x) // CHUNK + 1)
    return x - np.concatenate([terms(rows) @ weights for rows in chunks])


def without_trend(x: Float[np.ndarray, " rows"], degree: int) -> Float[np.ndarray, " rows"]:
    rows, seen = np.linspace(-1, 1, len(x)), ~np.isnan(x)
    return x - np.polyval(np.polyfit(rows[seen], x[seen], degree), rows)


def strongest_period(x: Float[np.ndarray, " rows"]) -> float:
    """In rows: that of the sine which explains the most."""
    from scipy import optimize

    seen = thinned(np.flatnonzero(~np.isnan(x)), CHUNK)
    values = np.nan_to_num(x - x[seen].mean())
    peak = np.abs(np.fft.rfft(values, 4 * len(x)))[8:].argmax() + 8

    def misfit(offset: float) -> float:
        phases = 2 * np.pi * (peak + offset) / (4 * len(x)) * seen
        terms = np.c_[np.ones(len(seen)), np.sin(phases), np.cos(phases)]
        return float(np.var(x[seen] - terms @ np.linalg.lstsq(terms, x[seen], rcond=1e-6)[0]))

    best: Any = optimize.minimize_scalar(misfit, bounds=(-1, 1))
    return max(4 * len(x) / (peak + best.x), 2.0)


def without_outliers(x: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """Values ten whole ranges from all but a few others, such as a stray -9999, become gaps."""
    low, high = np.nanquantile(x, [0.01, 0.99])
    reach = 10 * (high - low) or np.inf
    return np.where((x < low - reach) | (x > high + reach), np.nan, x)


def without_brief_gaps(x: Float[np.ndarray, " rows"], longest: int) -> Float[np.ndarray, " rows"]:
    """Gaps of up to `longest` rows filled by a cubic, which a finely sampled series allows."""
    seen, missing = np.flatnonzero(~np.isnan(x)), np.flatnonzero(np.isnan(x))
    missing = missing[(missing > seen[0]) & (missing < seen[-1])]
    brief = missing[np.diff(seen)[np.searchsorted(seen, missing) - 1] <= longest + 1]
    if len(brief):
        from scipy.interpolate import Akima1DInterpolator

        x = x.copy()
        x[brief] = Akima1DInterpolator(seen, x[seen])(brief)
    return x

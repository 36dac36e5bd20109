"""Simple forecasts that a model has to beat. Each reads only the rows before its origin."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from ..core.bounds import has_floor_at_zero
from ..core.frequency import DAY, YEAR
from ..core.gaps import held
from ..core.series import Series

Baseline = Callable[[np.ndarray], Float[np.ndarray, "origins horizon channels"]]
"""From origins at or after the end of the training rows to their forecasts."""


def usual_period(series: Series, training: int) -> int | None:
    """Rows in a day or a year for a dated series; otherwise the autocorrelation's peak."""
    times = series.time[:training]
    for cycle in (DAY, YEAR) if series.timeline.dated else ():
        # Counted, since a year has fewer working days than `dt` implies.
        counts = np.searchsorted(times, times + cycle - series.dt / 2) - np.arange(training)
        if 2 <= (rows := int(np.median(counts[: -(-training // 2)]))) <= training // 2:
            return rows
    centred = np.nan_to_num(series.values[:training] - np.nanmean(series.values[:training], axis=0))
    power = np.abs(np.fft.rfft(centred / centred.std(axis=0), 2 * training, axis=0)) ** 2
    correlation = np.fft.irfft(power.sum(axis=1))[: training // 3]
    correlation = np.where(np.cumsum(correlation < 0) > 0, correlation / correlation[0], 0)
    return int(correlation.argmax()) if correlation.max() > 0.3 else None


def fit_seasonal_persistence(series: Series, training: int, horizon: int, period: int) -> Baseline:
    """The latest observed value at the same point of the cycle."""
    cycles = -(-len(series) // period)
    rows = np.pad(
        series.values, [(0, cycles * period - len(series)), (0, 0)], constant_values=np.nan
    )
    fallback = np.tile(np.nanmean(series.values[:training], axis=0), period)
    latest = held(rows.reshape(cycles, -1), fallback).reshape(rows.shape)
    return lambda origins: latest[origins[:, None] - period + np.arange(horizon) % period]


def fit_climatology(series: Series, training: int, horizon: int, period: int | None) -> Baseline:
    """The training mean at the same point of the cycle and, for hourly rows, the same month."""
    slots = [np.zeros(len(series), int), np.arange(len(series)) % (period or 1)]
    if series.timeline.dated and series.dt < DAY:
        slots.append(slots[1] * 12 + series.timestamps.month.to_numpy() - 1)
    means = np.zeros_like(series.values)
    for slot in slots:  # from coarse to fine, each where it has data
        for channel, values in enumerate(series.values[:training].T):
            seen = ~np.isnan(values)
            sums, counts = (
                np.bincount(slot[:training][seen], w, slot.max() + 1) for w in (values[seen], None)
            )
            means[:, channel] = np.where(
                counts[slot] >= 3, (sums / counts.clip(1))[slot], means[:, channel]
            )
    return lambda origins: means[origins[:, None] + np.arange(horizon)]


def fit_autoregression(series: Series, training: int, horizon: int, period: int | None) -> Baseline:
    """For each channel and step ahead, least squares on the channel's own last values."""
    lags = max(1, min(max(3 * (period or 0), 12), 72, (training - horizon) // 16))
    means = np.nanmean(series.values[:training], axis=0, dtype=float)
    rows = held(series.values, means) - means
    most = int(np.clip(2**23 // horizon, 2000, 50_000))
    fitted = np.arange(lags, max(training - horizon, lags) + 1)[-most:]

    def build_design(channel: int, origins: np.ndarray) -> np.ndarray:
        return np.c_[
            rows[origins[:, None] - np.arange(1, lags + 1), channel], np.ones(len(origins))
        ]

    def solve(channel: int) -> np.ndarray:
        known, observed = build_design(channel, fitted), series.values[:training, channel]
        targets = observed.take(fitted[:, None] + np.arange(horizon), mode="clip") - means[channel]
        weights = np.linalg.pinv(known, 1e-12) @ np.nan_to_num(targets)
        gram = known.T @ known
        for step in np.flatnonzero(np.isnan(targets).any(axis=0)):
            # Taking a step's gaps out of the normal equations is far cheaper than solving afresh.
            gaps, moments = (
                known[np.isnan(targets[:, step])],
                np.nan_to_num(targets[:, step]) @ known,
            )
            weights[:, step] = np.linalg.lstsq(gram - gaps.T @ gaps, moments)[0]
        return weights

    weights = list(map(solve, range(series.channels)))
    floors = [0 if has_floor_at_zero(values) else -np.inf for values in series.values[:training].T]

    def predict(origins: np.ndarray) -> np.ndarray:
        forecasts = [build_design(i, origins) @ own for i, own in enumerate(weights)]
        return np.maximum(np.stack(forecasts, axis=-1) + means, floors)

    return predict

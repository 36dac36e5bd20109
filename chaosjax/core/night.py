"""Hours of the day that are never observed, as night is for sunlight."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from .bounds import get_zero_tolerance
from .checks import is_traced
from .frequency import DAY
from .series import Series

RECENT_ROWS = 2000

Nights = tuple[tuple[int, ...], ...]
"""For each target, the hours at which it is forecast to be zero."""


def dark_rows(series: Series) -> Bool[np.ndarray, " rows"]:
    """Those at an hour of the day that is all but never observed."""
    if not series.timeline.dated or series.dt > DAY / 2 or len(series) * series.dt < 7 * DAY:
        return np.zeros(len(series), bool)
    hour = _hours(series.time)
    missing = np.bincount(hour, np.isnan(series.values).any(axis=1))
    return (missing > 0.9 * np.bincount(hour))[hour]


def nights_of(parts: Sequence[Series]) -> Nights:
    """The unobserved hours of each channel that, like sunlight, fades towards zero beside them."""
    if not any(dark_rows(part).any() for part in parts):
        return ()
    hours = np.concatenate([_hours(part.time) for part in parts])
    sampled, nights = np.unique(hours), []
    for values in np.concatenate([part.values for part in parts]).T:
        seen = np.bincount(hours, ~np.isnan(values))[sampled]
        means = np.bincount(hours, np.nan_to_num(values))[sampled] / seen.clip(1)
        dark = seen < 0.1 * np.bincount(hours)[sampled]
        edges = ~dark & (np.roll(dark, 1) | np.roll(dark, -1))
        never_negative = np.nanmin(values) >= -get_zero_tolerance(values)
        fades = edges.any() and (means[edges] < 0.4 * means.max()).all()
        nights.append(tuple(sampled[dark & never_negative & fades].tolist()))
    return tuple(nights) if any(nights) else ()


def zero_at_night(model: Any, forecasts: Any, times: Any, history: Series) -> Any:
    """The model itself holds the value at dusk overnight.

    An hour that `history` does observe is left alone: it may come from another place.
    """
    if not (nights := getattr(model, "nights", ())) or not history.timeline.dated:
        return forecasts
    xp = jnp if is_traced(forecasts, times, history) else np
    recent = slice(-RECENT_ROWS, None)
    at_hour = _hours(history.time[recent])[None] == np.arange(24)[:, None]
    seen = at_hour.astype(int) @ ~xp.isnan(history.values[recent])
    dark = np.array([np.isin(np.arange(24), own) for own in nights]).T
    dark = dark & (seen <= 0.1 * at_hour.sum(axis=1, keepdims=True))
    return xp.where(xp.asarray(dark)[_hours(times)], 0, forecasts)


def _hours(times: Any) -> Any:
    return (times % DAY // 3600).astype(int)

"""Which calendar cycles a model is told of, and whether they follow the local clock or the sun."""

import dataclasses
from typing import Any

import numpy as np

from ..core.frequency import DAY, YEAR
from ..core.roles import Roles
from ..core.series import Series

_MIN_SPANS = {DAY: 7 * DAY, DAY / 2: 7 * DAY, 7 * DAY: 140 * DAY, YEAR: 0.99 * YEAR}
"""For each cycle, the seconds of data from which it can be learned."""

CLOCKS = {"local": {True}, "utc": {False}}


def add_calendar(roles: Roles, series: Series, clock: Any) -> Roles:
    """Return `roles` with the cycles that `series` resolves, on `clock` if that is in `CLOCKS`."""
    line = series.timeline
    if not line.dated or line.uneven:
        return roles
    span = series.time[-1] - series.time[0] + line.dt
    periods = [p for p, needed in _MIN_SPANS.items() if 3 * line.dt <= p and span >= needed]
    if line.zone in (None, "UTC") or DAY not in periods:
        return dataclasses.replace(roles, periods=tuple(periods))
    local = line.get_local_seconds()
    clocks = CLOCKS.get(clock) or {
        _follows_local_clock(values, series.time, local) for values in series.values.T
    }
    # Targets that differ, such as a load and a solar panel, get the day on both clocks.
    cycles = [(p, is_local) for is_local in sorted(clocks) for p in periods if p <= DAY]
    cycles += [(p, max(clocks)) for p in periods if p > DAY]
    periods, is_local = zip(*cycles, strict=True)
    return dataclasses.replace(roles, periods=periods, is_local=is_local, zone=line.zone)


def _follows_local_clock(values: np.ndarray, utc: np.ndarray, local: np.ndarray) -> bool:
    """Decide by the better fit if a week lies on each side of a clock change, or else by shape."""
    seen = ~np.isnan(values)
    offsets = np.round((local - utc) / 60)[seen]
    days = [len(np.unique(utc[seen][offsets == offset] // DAY)) for offset in np.unique(offsets)]
    if sum(count >= 7 for count in days) < 2:
        return not _resembles_sunlight(np.nan_to_num(values), local)

    def compute_error(seconds: np.ndarray) -> float:
        phases = 2 * np.pi * np.outer(seconds[seen] % DAY / DAY, np.arange(1, 5))
        design = np.c_[np.sin(phases), np.cos(phases), np.ones(len(phases))]
        return float(np.var(values[seen] - design @ np.linalg.lstsq(design, values[seen])[0]))

    return compute_error(local) < compute_error(utc)


def _resembles_sunlight(values: np.ndarray, local: np.ndarray) -> bool:
    """Return whether the mean day is zero at night, fades towards it, and is centred near noon."""
    hours, codes = np.unique(local % DAY // 3600, return_inverse=True)
    means = np.bincount(codes, values) / np.bincount(codes)
    if means.max() <= 0:
        return False
    is_dark = np.abs(means) < 0.02 * means.max()
    is_edge = ~is_dark & (np.roll(is_dark, 1) | np.roll(is_dark, -1))
    centre = np.average(hours, weights=means.clip(0))
    fades = (means[is_edge] < 0.5 * means.max()).all()
    return bool(is_dark.mean() > 0.15 and fades and 10 <= centre <= 14.5)

"""What `diagnose` takes out of a series before it judges it, with a reason for each."""

from typing import Any

import numpy as np

from ..core import checks
from ..core.frequency import DAY, YEAR
from ..core.series import Series
from ..signals.cycles import (
    calendar_cycles,
    strongest_period,
    without_cycles,
    without_outliers,
    without_trend,
)
from ..signals.signal import FEWEST, join_with_gaps, signal_of

MOST_CYCLES = 3


def adjusted(
    values: np.ndarray, series: Series, periods: Any
) -> tuple[np.ndarray, list[str], float]:
    """Less outliers, cycles and a trend where they matter; what was done; and the cycles' share."""
    periods = calendar_cycles(series) if periods is None else list(np.ravel(periods))
    periods = [_period(period, series) for period in periods]
    x, reasons, cyclic = signal_of(without_outliers(values)).x, [], 0.0
    if (outliers := (np.isnan(x) & ~np.isnan(values)).sum()) > 0:
        reasons.append(f"{outliers:,} value(s) lie far outside all others, and count as gaps.")
    if (gaps := np.isnan(values).sum()) > 0:
        reasons.append(f"{gaps:,} of the rows are gaps; no stretch spans a long one.")
    if periods and (share := _share(x, rest := without_cycles(x, series.time, periods))) > 0.05:
        names = {DAY: "a day", YEAR: "a year"} if series.timeline.dated else {}
        cycles = " and ".join(names.get(period, f"{period:g}") for period in periods)
        reasons.append(
            f"Cycles of {cycles} explain {share:.0%} of the variance, and are taken out."
        )
        x, cyclic = rest, share
    for degree, kind, least in (1, "straight trend", 0.5), (3, "slow drift", 0.1):
        share = _share(x, rest := without_trend(x, degree))
        if share > least and np.nanvar(x) > 1e-12 and not signal_of(x).oscillates:
            reasons.append(f"A {kind} explains {share:.0%} of the variance, and is taken out.")
            x = rest
    return x, reasons, cyclic


def adjust_each(parts: list[Series], periods: Any) -> tuple[np.ndarray, list[str], float]:
    """Return `adjusted` for several recordings, whose cycles and trends are each their own."""
    pieces, reasons, shares, remainders = [], [], [], []
    for i, part in enumerate(parts):
        pieces.append(values := np.asarray(part.values[:, 0], float))
        if (~np.isnan(values)).sum() >= FEWEST and np.nanmin(values) < np.nanmax(values):
            x, own, share = adjusted(values, part, periods)
            kept = values[~np.isnan(x)]
            pieces[-1], reasons = (
                kept.mean() + kept.std() * x,
                reasons + [f"Series {i}: {r}" for r in own],
            )
            shares, remainders = [*shares, share], [*remainders, np.nanvar(x)]
    x = signal_of(join_with_gaps(pieces)).x
    return x * max(remainders, default=1.0) ** 0.5, reasons, min(shares, default=0.0)


def without_strongest_cycles(x: np.ndarray) -> tuple[np.ndarray, str]:
    """Less the few cycles that stand out, and the reason that says so."""
    rest, periods, rows = x, [], np.arange(len(x), dtype=float)
    for _ in range(MOST_CYCLES):
        less = without_cycles(rest, rows, [period := strongest_period(rest)])
        if periods and _share(rest, less) < 0.3:
            break
        rest, periods = less, [*periods, f"{period:.5g}"]
    found = f"Cycles of {' and '.join(periods)} rows explain {_share(x, rest):.0%} of the variance"
    return rest, f"{found}, and are taken out."


def _share(x: np.ndarray, rest: np.ndarray) -> float:
    return float(1 - np.nanvar(rest) / max(np.nanvar(x), 1e-300))


def _period(given: Any, series: Series) -> float:
    """In the units of `dt`, which for dates are seconds."""
    try:
        period = float(str(given))
    except (TypeError, ValueError):
        import pandas as pd

        if not series.timeline.dated:
            raise TypeError(f"`periods` must be numbers, without dates; got {given!r}.") from None
        period = pd.to_timedelta(given).total_seconds()
    if checks.positive("periods", period) < 2 * series.dt:
        advice = ' For dates it is in seconds, or a span such as "7D".' * series.timeline.dated
        raise ValueError(f"A period of {given} is under two steps of {series.dt:g}.{advice}")
    return period

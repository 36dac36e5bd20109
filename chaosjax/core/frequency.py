"""The step between dated rows, as a pandas offset, and finding it from timestamps."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from . import checks

DAY = 86_400.0
YEAR = 365.2425 * DAY
MONTH = YEAR / 12

TOLERANCE = 0.05
"""The fraction of a step by which a time may miss its grid: a logger's jitter, or rounding."""

MONTH_TOLERANCE = 4 * DAY
"""A holiday beside a weekend moves a monthly date by up to this many seconds."""

MAX_SPARSITY = 20
"""A grid with more than this many rows for each observed one is not the series' own."""

_FIXED_STEPS = {"Nano": 1, "Micro": 1000, "Day": 86_400 * 10**9}
_MONTHLY = "MonthBegin", "MonthEnd", "BusinessMonthBegin", "BusinessMonthEnd"
_WEEKDAYS = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])


@dataclasses.dataclass(frozen=True)
class Frequency:
    """The offset `pandas.offsets.<name>(n, **keywords)`, as plain data that a model can store."""

    name: str
    n: int = 1
    keywords: tuple[tuple[str, Any], ...] = ()
    is_local: bool = True
    """Whether the steps follow the wall clock through a clock change, rather than UTC."""

    @classmethod
    def from_offset(cls, offset: Any) -> "Frequency":
        import pandas as pd

        if isinstance(offset, pd.offsets.Tick) and not isinstance(offset, pd.offsets.Day):
            return cls.from_nanoseconds(offset.nanos)
        keywords = {k: _to_plain(v) for k, v in offset.kwds.items() if k != "calendar" and v != ()}
        keywords.pop("offset", None)  # A business day's shift is in the timestamps already.
        return cls(type(offset).__name__, offset.n, tuple(keywords.items()))

    @classmethod
    def from_nanoseconds(cls, step: int, is_local: bool = False) -> "Frequency":
        name = "Nano" if step % 1000 else "Micro"
        return cls(name, step // _FIXED_STEPS[name], is_local=is_local)

    @classmethod
    def from_seconds(cls, dt: float) -> "Frequency":
        if (months := dt / MONTH) > 0.5 and abs(months - round(months)) < 1e-6:
            return cls("DateOffset", round(months), (("months", 1),))
        return cls.from_nanoseconds(round(dt * 1e9) if dt < 1e-3 else 1000 * round(dt * 1e6))

    @property
    def offset(self) -> Any:
        import pandas as pd

        classes = {name: getattr(pd.offsets, name) for name in pd.offsets.__all__}
        return checks.choice("frequency", self.name, classes)(self.n, **dict(self.keywords))

    @property
    def dt(self) -> float:
        """The usual step in seconds. A working day counts as a day, and a month as 1/12 year."""
        return _compute_usual_step(self)

    def generate_timestamps(self, first: Any, count: int) -> Any:
        """Return `count` timestamps in the zone of `first`, from the grid point nearest to it."""
        import pandas as pd

        offset, start = self.offset, first.tz_localize(None) if self.is_local else first
        if self.name not in _FIXED_STEPS:
            start = min(offset.rollback(start), offset.rollforward(start), key=_distance_to(start))
        unit = "ns" if self.name == "Nano" else first.unit
        grid = pd.date_range(start, periods=count, freq=offset, unit=unit)
        if not self.is_local:
            return grid
        return grid.tz_localize(
            first.tz, ambiguous=np.ones(count, bool), nonexistent="shift_forward"
        )


class GridFit(NamedTuple):
    """Where times lie on a grid. The order of the fields ranks the better fit first."""

    is_inexact: bool
    row_count: int
    deviation: float
    indices: Int[np.ndarray, " rows"]


def infer_frequency(index: Any) -> tuple[Frequency, Int[np.ndarray, " rows"]] | None:
    """Return the frequency of increasing timestamps and each one's row on it, or None if uneven.

    Unlike `pandas.infer_freq`, this allows for missing rows and for jitter.
    """
    if index.freq is not None and index.freq.n > 0:
        return Frequency.from_offset(index.freq), np.arange(len(index))
    if len(index) < 2:
        return None
    steps, tick_length = np.diff(index.asi8), _get_tick_length(index)
    step = int(steps.min()) * tick_length
    if steps.min() == steps.max() and step < DAY / 2 * 1e9:  # No calendar can fit better.
        return Frequency.from_nanoseconds(step), np.arange(len(index))
    candidates = _list_candidates(index, int(_get_usual(steps)) * tick_length)
    fits = {frequency: fit_grid(frequency, index) for frequency in candidates}
    fits = {frequency: fit for frequency, fit in fits.items() if fit is not None}
    if fits:
        best = min(fits, key=lambda frequency: fits[frequency][:3])
        return best, fits[best].indices
    if (found := fit_equal_steps(steps, TOLERANCE)) is None:
        return None
    return Frequency.from_seconds(found[0] * tick_length / 1e9), found[1]


def fit_equal_steps(steps: Any, tolerance: float) -> tuple[float, Int[np.ndarray, " rows"]] | None:
    """Return the step of which all `steps` are multiples, and the row of each time, or None."""
    if steps.max() - steps.min() <= 1e-9 * steps.min():
        return float(f"{steps.mean():.9g}"), np.arange(len(steps) + 1)
    counts = np.maximum(np.round(steps / _get_usual(steps)), 1)
    step = float(f"{steps.sum() / counts.sum():.9g}")
    if np.abs(steps - step * counts).max() > tolerance * step or _is_sparse(counts.sum(), steps):
        return None
    return step, np.r_[0, np.cumsum(counts)].astype(int)


def fit_grid(frequency: Frequency, index: Any) -> GridFit | None:
    """Return where `index` lies on `frequency`, or None if some timestamp is off that grid."""
    index = index.tz_localize(None) if frequency.is_local else index
    tick_length, ticks = _get_tick_length(index), index.asi8 - index.asi8[0]
    if frequency.name in _FIXED_STEPS:
        step = max(frequency.n * _FIXED_STEPS[frequency.name] // tick_length, 1)
        indices = (ticks + step // 2) // step
        deviations = np.abs(ticks - step * indices)
    else:
        count = int(1.2 * ticks[-1] * tick_length / 1e9 / frequency.dt) + 2
        if _is_sparse(count, index):
            return None
        grid = frequency.generate_timestamps(index[0], count).asi8 - index.asi8[0]
        indices = np.searchsorted(grid[:-1] + np.diff(grid) // 2, ticks)
        deviations = np.abs(ticks - grid[indices])
    is_monthly = frequency.dt >= MONTH and frequency.name not in _FIXED_STEPS
    tolerance = MONTH_TOLERANCE if is_monthly else TOLERANCE * min(frequency.dt, DAY)
    tolerance = 1.1 * DAY if frequency.name == "Week" else tolerance  # moved by a holiday
    is_on_grid = deviations.max() * (tick_length / 1e9) <= tolerance
    if not is_on_grid or (np.diff(indices) < 1).any() or _is_sparse(indices[-1], index):
        return None
    return GridFit(bool(deviations.any()), indices[-1] + 1, deviations.mean(), indices)


def _list_candidates(index: Any, step: int) -> Iterator[Frequency]:
    """Yield the frequencies near `step` nanoseconds. Of those that fit equally, the first wins."""
    local, days = index.tz_localize(None), round(step / 1e9 / DAY)
    if days >= 26:
        months, last_day = round(days * DAY / MONTH), int(local.day.max())
        names = _MONTHLY if local.day_of_week.max() < 5 else _MONTHLY[:2]
        yield from (Frequency(name, months) for name in names)
        yield Frequency("DateOffset", months, (("months", 1), ("day", last_day)))
    if days:
        yield Frequency("Day", days)
    yield Frequency.from_nanoseconds(step)
    if days >= 26:
        yield from _list_monthly_weekdays(local, round(days * DAY / MONTH))
    elif days >= 13:
        yield from (Frequency("SemiMonthBegin"), Frequency("SemiMonthEnd"))
        yield Frequency("SemiMonthBegin", 1, (("day_of_month", 16),))
    elif not days and index.tz is not None and step > 3600 * 10**9:
        yield Frequency.from_nanoseconds(step, is_local=True)
    if days >= 6 and days % 7 in (0, 1, 6):
        weekday = int(np.bincount(local.day_of_week).argmax())
        yield Frequency("Week", round(days / 7), (("weekday", weekday),))
    if 1 <= days <= 14 or step == 3600 * 10**9:
        yield from _list_business_frequencies(local, is_hourly=not days)


def _list_monthly_weekdays(local: Any, months: int) -> Iterator[Frequency]:
    if local.day_of_week.nunique() == 1:
        weekday, week = ("weekday", int(local[0].day_of_week)), min((local[0].day - 1) // 7, 3)
        yield Frequency("WeekOfMonth", months, (("week", week), weekday))
        yield Frequency("LastWeekOfMonth", months, (weekday,))


def _list_business_frequencies(local: Any, is_hourly: bool) -> Iterator[Frequency]:
    counts = np.bincount(local.day_of_week, minlength=7)
    if is_hourly:
        start, end = local.hour.min(), local.hour.max() + 1
        crosses_weekend = (np.diff(local.day_of_week) < 0).any()
        if not counts[5:].any() and end < 24 and (crosses_weekend or (start, end) == (9, 17)):
            hours = (f"{hour:02}:{local[0].minute:02}" for hour in (start, end))
            yield Frequency("BusinessHour", 1, tuple(zip(("start", "end"), hours, strict=True)))
        return
    if not counts[5:].any():
        dates = local.to_numpy().astype("datetime64[D]")
        yield Frequency(
            "BusinessDay", max(int(_get_usual(np.busday_count(dates[:-1], dates[1:]))), 1)
        )
    # A weekday that is absent for three weeks is no gap by chance.
    is_frequent = counts >= max(counts.max() / 2, 3)
    if 1 < is_frequent.sum() < 7:
        yield Frequency("CustomBusinessDay", 1, (("weekmask", " ".join(_WEEKDAYS[is_frequent])),))


@functools.lru_cache(maxsize=256)
def _compute_usual_step(frequency: Frequency) -> float:
    import pandas as pd

    if frequency.name in _FIXED_STEPS:
        return frequency.n * _FIXED_STEPS[frequency.name] / 1e9
    grid = frequency.generate_timestamps(pd.Timestamp("2001-01-01").as_unit("us"), 13)
    steps = np.diff(grid.asi8) / 1e6
    follows_months = steps.min() > 12 * DAY and (np.ptp(steps) > 0 or steps.min() > 1460 * DAY)
    if follows_months and frequency.name != "BusinessDay":
        return round(2 * steps.mean() / MONTH) * MONTH / 2
    return frequency.n * DAY if frequency.name.endswith("BusinessDay") else float(steps.min())


def _get_usual(steps: Any) -> Any:
    """Return a step that gaps do not lengthen."""
    return np.quantile(steps, 0.25, method="lower")


def _is_sparse(row_count: float, observed: Any) -> bool:
    return row_count > MAX_SPARSITY * len(observed) + 10_000


def _get_tick_length(index: Any) -> int:
    """Return the nanoseconds in one unit of `index`."""
    return int(np.timedelta64(1, index.unit) / np.timedelta64(1, "ns"))


def _distance_to(target: Any) -> Any:
    return lambda timestamp: abs(timestamp - target)


def _to_plain(value: Any) -> Any:
    """Return an offset's keyword as numbers and strings that pandas accepts in its place."""
    if isinstance(value, tuple | list):
        return tuple(map(_to_plain, value))
    if hasattr(value, "strftime"):
        return value.strftime("%H:%M")
    if hasattr(value, "weekday"):
        return value.weekday
    return str(value) if isinstance(value, np.datetime64) else np.asarray(value).item()

"""When the rows of a series were observed."""

from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from . import checks
from .frequency import (
    DAY,
    MONTH,
    TOLERANCE,
    YEAR,
    Frequency,
    fit_equal_steps,
    fit_grid,
    infer_frequency,
)
from .trees import replace
from .zones import apply_utc_offsets, get_zone_name

Indices = Int[np.ndarray, " rows"] | None
"""The row of each given time once missing times have become gaps, or None if none is missing."""

_BUSINESS_UNITS = {
    "BusinessDay": "working day",
    "CustomBusinessDay": "working day",
    "BusinessHour": "working hour",
}


class Timeline(eqx.Module):
    """A step `dt`, and the time of each row if known."""

    dt: float = eqx.field(static=True)
    times: Float[np.ndarray, " rows"] | None = None
    """Dates are seconds since 1970: on the wall clock if `frequency` follows it, or else in UTC."""
    uneven: bool = eqx.field(static=True, default=False)
    ticks: Int[np.ndarray, " rows"] | None = None
    """The exact dates, as a count of `unit` since 1970 in UTC."""
    unit: str = eqx.field(static=True, default="us")
    zone: str | None = eqx.field(static=True, default=None)
    frequency: Frequency | None = eqx.field(static=True, default=None)
    row_numbers: Int[np.ndarray, " rows"] | None = None
    """The integer index of the pandas object that the rows came from."""

    @classmethod
    def from_timestamps(cls, index: Any, dt: float, frequency: Frequency | None) -> "Timeline":
        """Return the timeline of a `DatetimeIndex` that has no missing rows."""
        clock = index.tz_localize(None) if frequency is not None and frequency.is_local else index
        seconds = clock.asi8 / (np.timedelta64(1, "s") / np.timedelta64(1, index.unit))
        return cls(dt, seconds, False, index.asi8, index.unit, get_zone_name(index.tz), frequency)

    def __getitem__(self, rows: slice) -> "Timeline":
        names, stride, frequency = ("times", "ticks", "row_numbers"), rows.step or 1, self.frequency
        arrays = {name: array[rows] for name in names if (array := getattr(self, name)) is not None}
        frequency = frequency and replace(frequency, n=frequency.n * stride)
        return replace(self, dt=self.dt * stride, frequency=frequency, **arrays)

    @property
    def dated(self) -> bool:
        return self.ticks is not None

    @property
    def timestamps(self) -> Any:
        """A pandas index, or None without dates."""
        if self.ticks is None:
            return None
        import pandas as pd

        ticks = np.asarray(self.ticks, np.int64)
        index = pd.DatetimeIndex(ticks.view(f"datetime64[{self.unit}]"), name="time")
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(self.zone)

    def get_local_seconds(self, default_zone: str | None = None) -> Float[np.ndarray, " rows"]:
        """Return the wall clock's seconds since 1970, with `default_zone` in place of UTC."""
        index = replace(self, zone=default_zone or "UTC") if self.zone == "UTC" else self
        return index.timestamps.tz_localize(None).as_unit("us").asi8 / 1e6

    def get_following(self, steps: int, dt: float) -> "Timeline":
        """Return the `steps` rows after these: on their frequency, or else `dt` apart."""
        ahead = np.arange(1, steps + 1)
        if checks.is_traced(self):
            return Timeline(dt)
        if self.dated:
            frequency = self.frequency or Frequency.from_seconds(dt)
            index = frequency.generate_timestamps(self[-1:].timestamps[0], steps + 1)[1:]
            return Timeline.from_timestamps(index, dt, frequency)
        if self.times is not None:
            # Without this rounding, 0.1 + 0.2 would print as 0.30000000000000004.
            decimals = 14 - int(np.floor(np.log10(abs(self.times[-1]) + dt * steps)))
            times = self.times[-1] + dt * ahead
            return Timeline(dt, times.round(decimals) if dt > 10.0 ** (6 - decimals) else times)
        if self.row_numbers is None or len(strides := np.unique(np.diff(self.row_numbers))) > 1:
            return Timeline(dt)
        stride = strides[0] if len(strides) else 1
        return Timeline(dt, row_numbers=self.row_numbers[-1] + stride * ahead)

    def concatenate(self, later: "Timeline") -> "Timeline":
        """Return these rows followed by those of `later`, which must begin at the next step."""
        if self.times is None or later.times is None:
            return Timeline(later.dt)
        if later[:1].find_rows(self.get_following(1, later.dt))[0] < 0:
            raise ValueError("`history` must end on the row just before the test series begins.")
        if not self.dated:
            return replace(later, times=np.r_[self.times, later.times])
        index = replace(self, zone=later.zone).timestamps.append(later.timestamps)
        return Timeline.from_timestamps(index, later.dt, self.frequency or later.frequency)

    def find_rows(self, other: "Timeline") -> Int[np.ndarray, " other_rows"]:
        """Return the row of this timeline at each time of `other`, or -1 where there is none."""
        import pandas as pd

        if self.dated != other.dated or (self.zone is None) != (other.zone is None):
            raise ValueError(
                f"Cannot match {self._describe_kind()} with {other._describe_kind()}. "
                "Give both the same kind of times."
            )
        if not self.dated:
            own, others = pd.Index(self.times), pd.Index(other.times)
            return own.get_indexer(others, "nearest", tolerance=other.dt / 4)
        units = {self.unit, other.unit}
        own, others = (
            line.timestamps.as_unit("ns" if "ns" in units else "us") for line in (self, other)
        )
        step = other.dt if other.frequency is None else other.frequency.dt
        return own.get_indexer(
            others, "nearest", tolerance=pd.Timedelta(seconds=min(step, MONTH) / 4)
        )

    def match_rows(self, other: "Timeline") -> Int[np.ndarray, " other_rows"] | None:
        """Return `find_rows`, or the same by row number, or None if the two share neither."""
        if self.times is not None and other.times is not None:
            return self.find_rows(other)
        if self.row_numbers is None or other.row_numbers is None:
            return None
        import pandas as pd

        if not (index := pd.Index(self.row_numbers)).is_unique:
            if np.array_equal(self.row_numbers, other.row_numbers):
                return np.arange(len(index))
            raise ValueError(f"The index holds {index[index.duplicated()][0]} more than once.")
        return index.get_indexer(pd.Index(other.row_numbers))

    def with_frequency(self, frequency: Frequency) -> tuple["Timeline", Indices] | None:
        """Return the same dates on `frequency`, or None if some date is off it."""
        if (fit := fit_grid(frequency, index := self.timestamps)) is None:
            return None
        return _fill_dates(index, frequency, fit.indices)

    def describe_step(self) -> str:
        """Return `dt` in calendar units."""
        if self.frequency is not None and self.frequency.name in _BUSINESS_UNITS:
            count = self.frequency.n
            return f"{count} {_BUSINESS_UNITS[self.frequency.name]}{'s' * (count > 1)}"
        units = {"year": YEAR, "month": MONTH, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
        for name, size in units.items() if self.dated else ():
            if (count := self.dt / size) > 0.5 and abs(count - round(count)) < 1e-6:
                return f"{round(count)} {name}{'s' * (round(count) > 1)}"
        return f"{self.dt:g}"

    def _describe_kind(self) -> str:
        zone = "without a time zone" if self.zone is None else f"in {self.zone}"
        return f"dates {zone}" if self.dated else "times that are plain numbers"


def build_timeline(times: Any, row_count: int, *, fill: bool = False) -> tuple[Timeline, Indices]:
    """Return the timeline of `times`, and the row of each on it.

    Dates that are missing from a regular grid always become gaps; plain numbers only with `fill`.
    """
    if times is None:
        return Timeline(1.0), None
    if np.shape(times) != (row_count,):
        raise ValueError(
            f"Expected one time for each of {row_count} rows, got shape {np.shape(times)}."
        )
    kind = getattr(times, "dtype", np.dtype(object)).kind
    if kind == "M" or (row_count > 0 and hasattr(next(iter(times)), "year")):
        return _build_from_dates(to_timestamps(times))
    if kind == "m":
        times, fill = np.asarray(times) / np.timedelta64(1, "s"), True
    times = np.asarray(checks.floats("`times`", times), float)
    _require_increasing(times, np.isfinite(times))
    if row_count < 2:
        return Timeline(1.0, times), None
    steps = np.diff(times)
    rounding = 2 * np.spacing(np.abs(times).max()) / steps.min()
    found = fit_equal_steps(steps, TOLERANCE if fill else min(1e-6 + rounding, TOLERANCE))
    if found is None or (found[1][-1] >= row_count and not fill):
        return Timeline(float(np.median(steps)), times, uneven=True), None
    dt, indices = found
    if indices[-1] < row_count:
        return Timeline(dt, times), None
    return Timeline(dt, np.interp(np.arange(indices[-1] + 1), indices, times)), indices


def to_timestamps(dates: Any) -> Any:
    """Return a `DatetimeIndex` in microseconds, or nanoseconds if needed. A period is its start."""
    import pandas as pd

    if isinstance(getattr(dates, "dtype", None), pd.PeriodDtype) or (
        len(dates) and isinstance(next(iter(dates)), pd.Period)
    ):
        dates = pd.PeriodIndex(dates).to_timestamp()
    elif getattr(dates, "dtype", np.dtype(object)).kind == "O":
        zones = {getattr(date, "tzinfo", None) is None for date in dates}
        local = [date.replace(tzinfo=None) if zones == {False} else date for date in dates]
        local = pd.DatetimeIndex(np.array(local, "datetime64[us]"))
        if zones == {False} and len({str(date.tzinfo) for date in dates}) > 1:
            dates = apply_utc_offsets(local, pd.TimedeltaIndex([d.utcoffset() for d in dates]))
        elif zones == {True}:
            dates = local
    index: Any = pd.DatetimeIndex(dates)
    return index if index.unit == "ns" and (index.asi8 % 1000).any() else index.as_unit("us")


def _build_from_dates(index: Any) -> tuple[Timeline, Indices]:
    _require_increasing(index.asi8, index.notna())
    if (found := infer_frequency(index)) is not None:
        return _fill_dates(index, *found)
    line = Timeline.from_timestamps(index, 1.0, None)
    if len(index) > 1:
        line = replace(line, dt=(index[1:] - index[:-1]).median().total_seconds(), uneven=True)
    return line, None


def _fill_dates(index: Any, frequency: Frequency, indices: np.ndarray) -> tuple[Timeline, Indices]:
    if not len(index) or indices[-1] < len(index):
        return Timeline.from_timestamps(index, frequency.dt, frequency), None
    import pandas as pd

    grid = pd.Series(frequency.generate_timestamps(index[0], indices[-1] + 1))
    if not frequency.is_local:  # Interpolation follows a clock that drifts.
        ticks = np.interp(np.arange(len(grid)), indices, index.asi8 - index.asi8[0]).round()
        grid = pd.Series(index[0] + pd.TimedeltaIndex(ticks.astype(f"timedelta64[{index.unit}]")))
    grid.iloc[indices] = index
    return Timeline.from_timestamps(pd.DatetimeIndex(grid), frequency.dt, frequency), indices


def _require_increasing(times: np.ndarray, valid_mask: np.ndarray) -> None:
    if len(times) and not (is_later := np.r_[True, times[1:] > times[:-1]] & valid_mask).all():
        raise ValueError(
            f"Times must increase, but row {is_later.argmin()} is not later than the one before."
        )

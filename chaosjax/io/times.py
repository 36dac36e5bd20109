"""Which columns hold the time, and the time of each row."""

import contextlib
import re
from typing import Any

import numpy as np

from ..core.frequency import DAY
from ..core.status import warn_caller
from .dates import is_date, is_time_of_day, parse_clocks, parse_timestamps, require_valid
from .numbers import parse_numbers

_PARTS = ("year", "month", "day", "doy", "week", "quarter", "hour", "minute", "second")
_ALIASES = {"yr": "year", "yyyy": "year", "mo": "month", "dy": "day", "hr": "hour", "min": "minute"}
_ALIASES |= {"sec": "second"}
_UNITS = "[mµun]?s|sec(ond)?s?|min(ute)?s?|h(ou)?r?s?|d(ays?)?|y(ea)?rs?|utc"
_UNIT = rf"([\s_/]*[(\[].*|[\s_/]+(in )?({_UNITS}))?"
_TIME_NAME = re.compile(rf"((elapsed.?|date.?)?time(.?stamp)?|date|year|seconds|m?jd){_UNIT}")
_POSSIBLE_TIME_NAME = re.compile(
    rf"(t|elapsed|(second|minute|hour|day|week|month)s?|ts|epoch|.*time.*){_UNIT}"
)
_COMPACT_DATES = (
    (r"(\d{4})(\d\d)(\d\d)", 0, r"\1-\2-\3"),
    (r"(\d{4})(\d{2,3})", 0, r"\1-\2"),
    (r"(\d{4})(\d\d)", 0, r"\1-W\2"),
    (r"(\d{4})\.(\d\d)", 2, r"\1-\2"),
    (r"(\d{4})([1-4])", 0, r"\1Q\2"),
    (r"(\d{4})\.([1-4])", 1, r"\1Q\2"),
    (r"(\d\d)(\d\d)(\d\d)", 0, r"20\1-\2-\3"),
    (r"(\d\d?)\.(\d{4})", 4, r"\2-\1"),
)
"""Dates that pass for numbers: their pattern, their decimals, and a spelling that is no number."""


def find_time_columns(columns: list[Any]) -> list[int]:
    """Return the indices of the columns that hold the time by their cells or by their names."""
    labels = list(map(_get_label, columns))
    samples = [[str(cell).strip() for cell in c[:1000].dropna()[:20]] for c in columns]

    def select(is_match: Any) -> list[int]:
        return [i for i, cells in enumerate(samples) if 2 * sum(map(is_match, cells)) > len(cells)]

    clocks = select(lambda cell: is_time_of_day(cell) and not re.fullmatch(r"\d+\.?\d*", cell))
    named = [i for i, label in enumerate(labels) if _TIME_NAME.fullmatch(label)]
    dates = sorted(select(is_date), key=lambda i: i in clocks and labels[i] != "date")
    compact = [*named, 0] if _has_usual_step(columns[0]) else named
    if dates := dates or [i for i in compact if _parse_compact(columns[i][:1000]) is not None]:
        hours = [i for i, label in enumerate(labels) if label in ("hour", "time") and i != dates[0]]
        extra = [i for i in (*clocks, *hours) if i != dates[0] and _refines(columns, dates[:1], i)]
        has_clock = re.search(r"\d:\d", re.sub(r"[ T]0?0:00\S*", "", " ".join(samples[dates[0]])))
        extra += [i for i in hours if i in clocks]
        return dates[:1] + extra[: not has_clock]
    if "year" in labels and {"month", "doy", "quarter", "week", "day"} & set(labels):
        parts = [labels.index("year")]
        for i in (labels.index(part) for part in _PARTS[1:] if part in labels):
            parts += [i] * _refines(columns, parts, i)
        return parts
    named += [i for i, c in enumerate(columns) if i == 0 in clocks or _behaves_as_time(c)]
    return named[:1] if len(columns) > 1 else []


def parse_times(columns: list[Any], decimal: Any, dayfirst: bool | None, has_zone: bool) -> Any:
    """Return the time of each row from its time columns: a `DatetimeIndex`, or else numbers."""
    import pandas as pd

    for column in columns:
        require_valid(column.notna(), column, "is no time. Mend or delete the line")
    first, clocks = columns[0], columns[1] if len(columns) > 1 else None
    if _get_label(first) == "quarter" and first.dtype.kind == "O":
        first = first.str.replace(r"^(\d{4})\D(\d)$", r"\1Q\2", regex=True)
    if len(columns) < 3 and is_date(cell := str(first.iloc[0]).strip()):
        return parse_timestamps(first, clocks, dayfirst, has_zone)
    if len(columns) < 3 and (timestamps := _parse_compact(first, clocks)) is not None:
        return timestamps
    if clocks is not None:
        return _combine_parts(columns)
    if "days" in (cell := str(first.iloc[0]).strip()):
        return pd.to_timedelta(first).dt.total_seconds().to_numpy()
    if is_time_of_day(cell) and not re.fullmatch(r"\d+\.?\d*", cell):
        seconds = parse_clocks(first)[0] / np.timedelta64(1, "s")
        return seconds if seconds.max() > DAY else np.unwrap(seconds, period=DAY)
    times = parse_numbers(first, decimal, [])
    if re.match(r"date|time.utc", _get_label(first)) and 15_000 < times[0] < 60_000:
        warn_caller(f"Column {first.name!r} may be a spreadsheet's dates, but is read as numbers.")
    return times


def _get_label(column: Any) -> str:
    return _ALIASES.get(label := column.name.casefold()) or label


def _refines(columns: list[Any], coarser: list[int], index: int) -> bool:
    """Return whether a column may be a finer part of the time: if it is needed, or is constant."""
    keys = list(zip(*(columns[i][:1000].dropna().tolist() for i in coarser), strict=False))
    return len(set(keys)) < 0.9 * len(keys) or columns[index][:1000].nunique() == 1


def _has_usual_step(column: Any) -> bool:
    """Return whether a column of numbers mostly changes by one amount."""
    with contextlib.suppress(IndexError, TypeError, ValueError):
        steps = np.diff(parse_numbers(column[:1000].dropna(), None, []))
        return bool(np.mean(np.abs(steps - np.sort(steps)[len(steps) // 2]) < 1e-6) >= 0.5)
    return False


def _behaves_as_time(column: Any) -> bool:
    """Return whether a name such as t or T, which may be a temperature, has a time's values."""
    with contextlib.suppress(IndexError, ValueError):
        if (
            _POSSIBLE_TIME_NAME.fullmatch(_get_label(column))
            and len(cells := column[:1000].dropna()) > 1
        ):
            usual = np.median(steps := np.diff(parse_times([cells], None, None, True)))
            is_even = np.mean(np.abs(steps - usual) < 0.05 * abs(usual)) >= 0.5
            if column.name.startswith("t"):
                return bool(is_even or np.mean(steps >= 0) >= 0.9)
            return bool(is_even and steps.min() > 0)
    return False


def _parse_compact(column: Any, clocks: Any = None) -> Any:
    """Return the timestamps in a column of numbers such as 202412, or None if it holds none."""
    import pandas as pd

    column, first = column.dropna(), re.sub(r"\D", "", str(next(iter(column.dropna()), "")))
    if column.dtype.kind not in "fiuO" or not re.match(r"\d{5}", first):
        return None
    with contextlib.suppress(ValueError):
        numbers = parse_numbers(column, ".", [])
        scale = 100 ** max(len(f"{numbers[0]:.0f}") // 2 - 4, 0)  # the digits of a time of day
        codes, days = pd.factorize(numbers // scale if scale > 1 else numbers)
        if scale > 1:
            clocks = pd.Series(numbers % scale * (10**6 // scale), column.index, name=column.name)
        # Even steps such as 200001, 200002 are a count, unless the column is named as dates.
        is_named = re.search("date|month|week|quarter|period|yy", _get_label(column))
        if days[0] < 10**7 and not is_named and (np.abs(np.diff(numbers, 2)) < 1e-6).all():
            return None
        for pattern, decimals, spelling in _COMPACT_DATES:
            if spelling.startswith("20") and not is_named:
                continue
            if (days.round(decimals) == days).all() and re.fullmatch(
                pattern, f"{days[0]:.{decimals}f}"
            ):
                texts = [re.sub(f"^{pattern}$", spelling, f"{day:.{decimals}f}") for day in days]
                dates = pd.Series(pd.array(texts, str).take(codes), column.index, name=column.name)
                with contextlib.suppress(ValueError):
                    if (
                        1600
                        <= (parsed := parse_timestamps(dates, clocks, None, True))[0].year
                        < 2200
                    ):
                        return parsed
    return None


def _combine_parts(columns: list[Any]) -> Any:
    """Return the dates from year, month, day and so on: by their names, or else in that order."""
    labels = list(map(_get_label, columns))
    labels = labels if set(labels) <= set(_PARTS) else [*_PARTS[:3], *_PARTS[6:]][: len(columns)]
    if "year" not in labels or not set(labels) & set(_PARTS[1:6]):
        raise ValueError(f"Time split over columns needs the year and the month, got {labels}.")
    texts = (column.astype(str).str.strip().str.removesuffix(".0") for column in columns)
    parts = {label: text.str.zfill(2) for label, text in zip(labels, texts, strict=False)}
    if "month" in parts:
        days = parts["month"] + " " + parts.get("day", "1")
    elif "week" in parts or "quarter" in parts:
        days = "W" + parts["week"] if "week" in parts else "Q" + parts["quarter"].str[-1]
    else:
        days = parts["doy" if "doy" in parts else "day"].str.zfill(3)
    clocks = parts.get("hour")
    if clocks is not None and "minute" in parts:
        clocks = (clocks + ":" + parts["minute"] + ":" + parts.get("second", "00")).rename("hour")
    return parse_timestamps((parts["year"] + " " + days).rename("year"), clocks, None, True)

"""Cells as dates and times of day, without guessing."""

import datetime
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.zones import apply_utc_offsets

_MONTHS = "january february march april may june july august september october november december"
_WORDS = {name[:n]: i for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_WORDS |= {f"q{quarter}": 3 * quarter - 2 for quarter in range(1, 5)} | {"h1": 1, "h2": 7}
_FILLER = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|m)(?![a-z])|[年月日]|(?<=-\d\d)/\d{4}-.*"
)
_FIELD_ORDERS = {
    **{"Ynn": "Ymd", "nnY": "dmY mdY", "nnn": "dmy mdy ymd", "Yn": "Ym", "nY": "mY", "Yj": "Yj"},
    **{"nbY": "dmY", "bnY": "mdY", "Ybn": "Ymd", "nbn": "dmy", "bnn": "mdy"},
    **{"Yb": "Ym", "bY": "mY", "bn": "my", "Yw": "Yw", "Ywn": "Ywd"},
}
"""The fields that each sequence of tokens may hold. A token is a year of four digits (Y), three
digits (j), one or two digits (n), a month or a quarter by name (b), or a week (w)."""

_CLOCK = (
    r"(?P<hour>\d{1,3})(?:(?P<mark>[:.h])(?P<minute>[0-5]\d)(?:(?P=mark)(?P<second>[0-5]\d)"
    r"(?:[.,](?P<fraction>\d+))?)?|(?= ?[AaPp]\.?[Mm]))(?: ?(?P<half>[AaPp])\.?[Mm]\.?)?"
    r"(?: ?(?P<zone>Z|[A-Z]{3,5}))?(?: ?(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
_EMBEDDED_CLOCK = re.compile(
    rf"(?:[ T_]|^(?=\d+:))({_CLOCK}|(?<=\dT)\d+Z?|(?<=-\d\d )\d\d$)(?![\w./-])"
)
CHUNK_ROW_COUNT = 2**16
_NO_OFFSET, _NAMED_ZONE = 10**6, 10**6 + 1


def is_date(cell: str) -> bool:
    """Return whether `cell` is spelled as a date, with or without a time of day."""
    return _tokenize(_split_timestamp(cell)[0])[0] in _FIELD_ORDERS


def is_time_of_day(cell: str) -> bool:
    return bool(re.fullmatch(rf"(\d+ days )?{_CLOCK}|\d{{4}} ?(UTC|Z)", cell))


def require_valid(valid_mask: Any, column: Any, complaint: str) -> None:
    """Raise an error that names the first cell of `column` outside `valid_mask`."""
    if not np.all(valid_mask):
        line, cell = next(column.iloc[[np.argmin(valid_mask)]].items())
        raise ValueError(f"Line {line}: {str(cell)!r} in column {column.name!r} {complaint}.")


def parse_timestamps(dates: Any, clocks: Any, dayfirst: bool | None, has_zone: bool) -> Any:
    """Return a `DatetimeIndex` from a column of dates, and one of times of day or None."""
    import pandas as pd

    if dates.dtype.kind == "M":
        if clocks is None:
            return pd.DatetimeIndex(dates)
        dates = dates.dt.strftime("%Y-%m-%d")
    (day_codes, days), embedded = _split_column(dates)
    if (arrow := sys.modules.get("pyarrow")) is not None:  # It keeps what pandas' text once took.
        arrow.default_memory_pool().release_unused()
    column = dates if clocks is None else clocks
    elapsed, offsets = parse_clocks(column, embedded if clocks is None else None)
    require_valid(elapsed <= np.timedelta64(1, "D"), column, "is no time of day")
    complaint = "abbreviates its time zone. Give `timezone`, such as 'Europe/Rome'"
    require_valid((offsets != _NAMED_ZONE) | has_zone, column, complaint)
    has_offset = offsets < _NO_OFFSET
    require_valid(has_offset == has_offset[0], column, "differs from the first row in its zone")
    local = _select_reading(days, lambda each: each[day_codes] + elapsed, dates, dayfirst)
    local = pd.DatetimeIndex(local, copy=False)
    return apply_utc_offsets(local, pd.to_timedelta(offsets, "min")) if has_offset[0] else local


def parse_clocks(column: Any, factorized: Any = None) -> tuple[Any, np.ndarray]:
    """Return the time since midnight and the minutes ahead of UTC in `column`, or in its part."""
    codes, cells = factorized or column.factorize()
    cells = [str(cell).strip().removesuffix(".0" * isinstance(cell, float)) for cell in cells]
    digits = [re.fullmatch(r"(\d{1,6})( ?(?:UTC|Z))?", cell) for cell in cells]
    if all(digits):  # Hours, or 930 for 9:30, or 93000 for 9:30:00.
        parts = [match.groups("") for match in digits if match]
        width = max(len(n) + len(n) % 2 + 2 * (24 < int(n) < 100) for n, _ in parts)
        padded = ((number.zfill(width).ljust(6, "0"), zone) for number, zone in parts)
        cells = [f"{n[:2]}:{n[2:4]}:{n[4:]}{zone}" for n, zone in padded]
    nanoseconds, offsets = np.array(list(map(_parse_clock, cells)), np.int64).T
    offsets = offsets.astype(np.int32)
    require_valid((nanoseconds >= 0)[codes], column, "is no time of day")
    elapsed = nanoseconds.astype("timedelta64[ns]")
    return (elapsed if (nanoseconds % 1000).any() else elapsed.astype("timedelta64[us]"))[
        codes
    ], offsets[codes]


def _parse_clock(cell: str) -> tuple[int, int]:
    if not (match := re.fullmatch(_CLOCK, cell or "0:00")):
        return -1, 0
    hour, minute, second, hours, minutes = (
        int(match[name] or 0) for name in ("hour", "minute", "second", "hours", "minutes")
    )
    hour = hour % 12 + 12 * (match["half"] in "Pp") if match["half"] else hour
    fraction = int((match["fraction"] or "").ljust(9, "0")[:9])
    offset = (60 * hours + minutes) * (-1 if match["sign"] == "-" else 1)
    if not match["sign"] and match["zone"] not in ("Z", "UTC", "GMT"):
        offset = _NAMED_ZONE if match["zone"] else _NO_OFFSET
    return ((hour * 60 + minute) * 60 + second) * 10**9 + fraction, offset


def _split_column(column: Any) -> list[tuple[np.ndarray, list[str]]]:
    """Return the days and the times of day as codes and their few distinct values."""
    codes, distinct = np.empty((2, len(column)), np.int32), ({}, {})
    for start in range(0, len(column), CHUNK_ROW_COUNT):
        cells = column.iloc[start : start + CHUNK_ROW_COUNT].astype(str)
        day, clock = _split_timestamp(first := cells.iloc[0])
        if clock and first.startswith(day) and cells.str.match(rf".{{{len(day)}}}[ T_]\d").all():
            parts = cells.str.slice(0, len(day)), cells.str.slice(len(day) + 1)
        else:
            parts = map(type(cells), zip(*map(_split_timestamp, cells.tolist()), strict=True))
        for own, seen, part in zip(codes, distinct, parts, strict=True):
            indices, values = part.factorize()
            numbers = [seen.setdefault(value, len(seen)) for value in values.tolist()]
            own[start : start + len(part)] = np.take(numbers, indices)
    return list(zip(codes, map(list, distinct), strict=True))


def _split_timestamp(cell: str) -> tuple[str, str]:
    if not (match := _EMBEDDED_CLOCK.search(cell)):
        return cell, ""
    day = cell[: match.start()] + cell[match.end() :]
    return f"{day[:4]}-{day[4:6]}-{day[6:]}" if len(day) == 8 and day.isdigit() else day, match[1]


def _tokenize(day: str) -> tuple[str, list[int]]:
    """Return the kinds of the tokens in `day`, as in `_FIELD_ORDERS`, and their numbers."""
    kinds, numbers = "", []
    if re.fullmatch(r"\s*[-+.]?\d*[.,]?\d*\s*", day):  # a plain number
        return kinds, numbers
    day = re.sub(r"^([1-4])q", r"q\1 ", day.strip()[:40].lower())
    for token in re.findall(r"[qwh]?\d+|[^-/.,\s\d]+", _FILLER.sub(" ", day)):
        digits = token.removeprefix("w")
        if token in _WORDS or not digits.isdecimal():
            kinds, numbers = kinds + "?b"[token in _WORDS], [*numbers, _WORDS.get(token, 0)]
        else:
            kind = "w" if token != digits else "nnjY?"[min(len(token), 5) - 1]
            kinds, numbers = kinds + kind, [*numbers, int(digits)]
    return kinds, numbers


def _select_reading(
    days: list[str], expand: Callable[[Any], Any], column: Any, dayfirst: bool | None
) -> np.ndarray:
    """Return the one reading of `days` that fits every row, which `expand` maps to the rows."""
    tokens = list(map(_tokenize, days))
    orders = _FIELD_ORDERS.get(tokens[0][0], "Ymd").split()
    # Dates with points between their parts are never written month first.
    dayfirst = True if dayfirst is None and "." in days[0] else dayfirst
    if len(orders) > 1:
        orders = [
            o
            for o in orders
            if dayfirst in (None, o[0] == "d") and (o[0] != "y" or "." not in days[0])
        ]
    if (
        orders == ["Ym"]
        and len(days) > 2
        and all((n[0] + 1) % 100 == n[-1] for _, n in tokens if n)
    ):
        tokens = [
            (kinds, [numbers[0], 1] if numbers else []) for kinds, numbers in tokens
        ]  # 2000/01
    readings = [expand(_build_days(tokens, order)) for order in orders]
    if not (complete := [reading for reading in readings if not np.isnat(reading).any()]):
        valid_mask = max((~np.isnat(reading) for reading in readings), key=np.argmin)
        require_valid(
            valid_mask, column, f"is no date spelled like {days[0]!r}. Mend or delete the line"
        )
    if orders == ["my"] and len({numbers[0] for _, numbers in tokens}) == 1:
        require_valid([False], column, "may end in a day or in a year. Write the year in full")
    best, *others = sorted(complete, key=_compute_irregularity) if complete[1:] else complete
    for other in others:
        if not _compute_irregularity(other) > 10 * _compute_irregularity(best):
            complaint = "may have the day or the month first. Give dayfirst=True or dayfirst=False"
            require_valid(other == best, column, complaint)
    return best


def _compute_irregularity(timestamps: np.ndarray) -> float:
    """Return the longest step over the shortest, or infinity if the rows go both ways."""
    steps = np.diff(timestamps) / np.timedelta64(1, "D")
    steps = steps[steps != 0] if (steps != 0).any() else np.ones(1)
    return (
        np.inf if min(steps.max(), -steps.min()) > 1 else np.abs(steps).max() / np.abs(steps).min()
    )


def _build_days(tokens: list[tuple[str, list[int]]], order: str) -> np.ndarray:
    """Return the date of each of `tokens` with its fields in `order`, or NaT if there is none."""
    fields = [
        dict(zip(order, numbers, strict=True))
        if order in _FIELD_ORDERS.get(kinds, "").split()
        else {}
        for kinds, numbers in tokens
    ]
    if "y" in order:  # The years run on through a century, and end at most ten years from now.
        years = np.unwrap([field.get("y", 0) for field in fields], period=100).astype(int)
        years += (datetime.date.today().year + 10 - years.max()) // 100 * 100
        fields = [
            field and field | {"Y": year}
            for field, year in zip(fields, years.tolist(), strict=True)
        ]
    return np.array(list(map(_build_day, fields)), "datetime64[D]")


def _build_day(field: dict[str, int]) -> datetime.date | None:
    try:
        if "w" in field:
            return datetime.date.fromisocalendar(field["Y"], field["w"], field.get("d", 1))
        day = datetime.date(field["Y"], field.get("m", 1), field.get("d", 1))
        day += datetime.timedelta(field.get("j", 1) - 1)
    except (KeyError, OverflowError, ValueError):
        return None
    return day if day.year == field["Y"] else None

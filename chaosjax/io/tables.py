"""Reading a measured series from a file."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core import checks
from ..core.frames import insert_gaps
from ..core.series import Series
from ..core.status import warn_caller
from ..core.timeline import build_timeline
from .formats import load_tables
from .numbers import NUMBER, parse_numbers
from .ordering import order_rows
from .text import Table
from .times import find_time_columns, parse_times

Column = str | int
Columns = Column | Sequence[Column] | None


class ColumnError(ValueError):
    """A file has no column of the name or position given."""


def read_series(
    path: str | os.PathLike[str],
    columns: Columns = None,
    *,
    time: Columns = None,
    covariates: Columns = None,
    known: Columns = None,
    missing: Any = None,
    dt: float | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    key: str | None = None,
) -> Any:
    """Read a series from a file. Where it could mean two things, the error says what to add.

    The suffix gives the format: .xlsx, .parquet, .npy, .npz, .mat, .wav, or else a text table,
    which may be compressed as .gz, .bz2 or .xz. An array that holds several recordings gives a
    list of series. A column is given by its name, or by its position from 0.

    Args:
        columns: What to forecast; by default every column of numbers that has no other use.
        time: One column, a date and a time of day, or year, month, day, hour and so on. By
            default any evident ones; `[]` for none. Missing times become gaps.
        covariates: Columns that are known only up to the present.
        known: Columns that are also known ahead.
        missing: A marker for a missing value, or several. Blanks and NA always are.
        timezone: The zone of local times, such as "Europe/Rome".
        dayfirst, decimal, separator, encoding, header: Only needed where the file leaves them open.
        key: The sheet of a workbook, or the array of a .npz or .mat file.
    """
    if decimal is not None:
        checks.choice("decimal", decimal, {".": None, ",": None})
    if separator is not None and len(separator) != 1:
        raise ValueError(f"`separator` must be one character, got {separator!r}.")
    dayfirst, header = checks.flag("dayfirst", dayfirst), checks.flag("header", header)
    keys = [_to_list(given) for given in (columns, covariates, known, time)]
    # Clipped audio is at the limit of its integers, which are not markers there.
    if missing is not None or Path(path).suffix.lower() == ".wav":
        missing = _to_list(missing)

    def build_series(table: Table) -> Series:
        *groups, clock = ([_find_column(table.names, key) for key in group] for group in keys)
        cells = [table.cells[i].rename(name) for i, name in enumerate(table.names)]
        used = {index for group in groups for index in group}
        if time is None and len(clock := find_time_columns(cells)) == 1 and clock[0] in used:
            clock = []
        if clock and cells[clock[0]].hasnans:
            cells = [column[table.cells.notna().any(axis=1)] for column in cells]
        elif not clock and table.empty_line is not None and "" not in (missing or []):
            raise ValueError(
                f"Line {table.empty_line} is blank, which without times may be a gap or nothing. "
                "Give missing='' if it is a gap, or else delete it."
            )
        groups[0] = groups[0] or _find_number_columns(cells, used | set(clock))
        selected = [cells[i].rename(table.names[i] or f"x{i}") for group in groups for i in group]
        times = [cells[i] for i in clock]
        times = parse_times(times, table.decimal, dayfirst, bool(timezone)) if clock else None
        values, line = _parse_columns(selected, table.decimal, missing), None
        if times is not None:
            times, values = order_rows(times, values, cells[0].index, timezone)
            line, rows = build_timeline(times, len(times), fill=True)
            values = insert_gaps(values, rows)
        names, (count, past) = [c.name for c in selected], np.cumsum(list(map(len, groups[:2])))
        pairs, step = list(zip(names, values.T, strict=True)), table.dt if dt is None else dt
        extras: Any = {"covariates": dict(pairs[count:past]), "known": dict(pairs[past:])}
        return Series(values[:, :count], step, names[:count], times=line, **extras)

    options = {"encoding": encoding, "separator": separator, "decimal": decimal, "header": header}
    try:
        table = load_tables(Path(path), key, [name for group in keys for name in group], **options)
        return build_series(table) if isinstance(table, Table) else list(map(build_series, table))
    except ValueError as error:
        kind = ColumnError if isinstance(error, ColumnError) else ValueError
        raise kind(f"{path}: {error}") from None


read_csv = read_series


def _to_list(given: Any) -> list[Any]:
    return [] if given is None else [given] if np.ndim(given) == 0 else list(given)


def _parse_columns(columns: list[Any], decimal: str | None, missing: Any) -> np.ndarray:
    if len(names := {column.name for column in columns}) < len(columns):
        repeated = max(names, key=[column.name for column in columns].count)
        raise ValueError(f"The column name {repeated!r} is used twice.")
    return np.column_stack([parse_numbers(column, decimal, missing) for column in columns])


def _find_column(names: list[str], key: Column) -> int:
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return int(key) % len(names)
    for normalize in str, lambda name: unicodedata.normalize("NFKC", str(name)).strip().casefold():
        matches = [i for i, n in enumerate(names) if normalize(n or f"x{i}") == normalize(key)]
        if len(matches) > 1:
            raise ValueError(f"Columns {matches} are all called {key!r}. Give one's position.")
        if matches:
            return matches[0]
    if isinstance(key, str) and key.isdecimal() and int(key) < len(names):
        return int(key)
    advice = f"it has no header, so give a position from 0 to {len(names) - 1}"
    advice = f"its columns are {list(filter(None, names))}" if any(names) else advice
    raise ColumnError(f"There is no column {key!r}: {advice}.")


def _find_number_columns(columns: list[Any], used: set[int]) -> list[int]:
    """Return the unused columns that mostly hold numbers, and warn of the others."""
    selected, omitted = [], []
    for i, column in enumerate(columns):
        sample = column.iloc[:: max(len(column) // 200, 1)].dropna()
        cells = [str(cell).strip() for cell in (sample if len(sample) else column.dropna()[:200])]
        is_numeric = 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)
        is_index = re.fullmatch(r"(?i)no\.?|id|index|#|row", column.name or "#" * (i == 0))
        if is_index and any(other.name for other in columns[1:]):
            is_numeric &= not all(re.fullmatch(r"\d+(\.0)?", cell) for cell in cells)
        if i not in used and (cells or column.name):
            (selected if is_numeric else omitted).append(i)
    if not selected:
        raise ValueError("No column of numbers is left to forecast. Name one as `columns`.")
    if omitted:
        warn_caller(
            f"The columns {[columns[i].name or i for i in omitted]} hold text, row numbers or "
            "nothing, and are left out. Give `columns` to choose."
        )
    return selected

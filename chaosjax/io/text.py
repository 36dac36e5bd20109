"""A text file as a table of cells, parsed by pandas."""

import bz2
import gzip
import io
import lzma
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from bs4.dammit import UnicodeDammit

from ..core.status import warn_caller
from .layout import COMMENT, find_header, find_separator, is_value, split_rows
from .numbers import BLANKS, find_decimal_mark

MAX_BYTES = 2**30
SAMPLE_LINE_COUNT, SAMPLE_BYTES = 400, 2**22
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class Table(NamedTuple):
    cells: Any
    """A data frame of numbers, dates or text, with NaN for blanks. Its index is the line number."""
    names: list[str]
    """The name of each column, or "" if it has none."""
    decimal: str | None = "."
    empty_line: int | None = None
    """The first line between the rows whose cells are all empty, which may or may not be a gap."""
    dt: float | None = None


def require_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise ValueError(f"It holds more than the limit of {MAX_BYTES:,} bytes. Split it.")


def read_text(
    path: Path, keys: list[Any], encoding: Any, separator: Any, decimal: Any, header: bool | None
) -> Table:
    """Return the table below any title. Its header is the line that names most of `keys`."""
    open_file = _OPENERS.get(path.suffix.lower(), open)
    with open_file(path, "rb") as file:
        if len(head := file.read(SAMPLE_BYTES)) == SAMPLE_BYTES:  # Cut between two characters.
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 & ~1]
        file.seek(MAX_BYTES)  # This also limits what a compressed file expands to.
        require_size(MAX_BYTES + len(file.read(1)))
    encodings = ["utf-8", "cp1252", "latin-1"]
    encoding = encoding or UnicodeDammit(head or b" ", user_encodings=encodings).original_encoding
    if "\0" in (head := head.decode(encoding).removeprefix("\ufeff")):
        raise ValueError("It is not text in a usual encoding. Save it as CSV, or give `encoding`.")
    lines = re.split(r"\r\n?|\n", head, maxsplit=SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT]
    if match := re.fullmatch(r'"?sep=(.)"?', lines[0]):  # Excel's hint
        lines[0], separator = "", separator or match[1]
    separator = separator or find_separator(lines, decimal)
    first, names = find_header(rows := split_rows(lines, separator), header, keys)
    rows = [row for row in rows[first:] if not re.match(COMMENT, ",".join(row))]
    width = max(map(len, [names, *rows]))
    sample = [[r[i] for r in rows if len(r) > i and r[i] not in BLANKS] for i in range(width)]
    decimal = decimal or find_decimal_mark(sample, separator in ", ")

    def read_all() -> str:
        with open_file(path, "rt", encoding=encoding, errors="replace") as file:
            return re.sub(rf"\n{COMMENT}.*", "\n#", file.read()).rstrip("\x1a")

    options = {"encoding": encoding, "encoding_errors": "replace", "decimal": decimal or "."}
    options |= {"skiprows": first, "sep": r"\s+" if separator == " " else separator}
    cells = _read_cells(path, read_all, sample if decimal else [["?"]] * width, options)
    cells.index += first + 1
    cells, empty_line = _drop_non_rows(cells, read_all, separator)
    if names and (is_beyond := cells.iloc[:, len(names) :].notna().any(axis=1)).any():
        raise ValueError(
            f"Line {is_beyond.idxmax()} has more cells than the header's {len(names)}, with "
            f"{separator!r} between them. Quote cells that contain it, or give `separator`."
        )
    names = [re.sub(r"^'(?='* *[-=+@])", "", name) for name in names]  # See `write_csv`.
    return Table(cells, names + [""] * (width - len(names)), decimal, empty_line)


def _read_cells(path: Path, read_all: Any, sample: list[list[str]], options: Any) -> Any:
    """Parse the columns that `sample` shows to be plain. If one is not, return all as text."""
    import pandas as pd

    def select(pattern: str) -> list[int]:
        return [i for i, cells in enumerate(sample) if all(re.fullmatch(pattern, c) for c in cells)]

    dates: Any = [i for i in select(r"\d{4}-\d\d-\d\d([ T][\d:.]+Z?)?") if sample[i]]
    floats = {*select(rf"[-+]?\d*\{options['decimal']}?\d+([eE][-+]?\d+)?")}
    floats -= {i for i in select(r"[0-2]?\d\.[0-5]\d") if sample[i]}  # 22.30 may be a clock.
    types: Any = {i: float if i in floats else str for i in range(len(sample)) if i not in dates}
    options |= {"header": None, "names": range(len(sample)), "skipinitialspace": True}
    options |= {"na_values": list(BLANKS), "keep_default_na": False, "skip_blank_lines": False}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
        options["float_precision"] = "round_trip"
    try:
        return pd.read_csv(path, dtype=types, parse_dates=dates, date_format="ISO8601", **options)
    except ValueError:
        text = io.BytesIO(read_all().encode())
    try:
        return pd.read_csv(text, dtype=str, **options | {"encoding": "utf-8"})
    except pd.errors.ParserError as error:
        raise ValueError(
            f"The rows do not form a table ({str(error).strip()}). Mend it, or give `separator`."
        ) from None


def _drop_non_rows(cells: Any, read_all: Any, separator: str) -> tuple[Any, int | None]:
    """Return `cells` without comments, blank lines and a footer, and `Table.empty_line`."""
    is_short = cells.iloc[:, -1].isna() if cells.shape[1] > 1 else np.ones(len(cells), bool)
    short = cells.iloc[np.flatnonzero(is_short)] if is_short.any() else cells[:0]
    is_comment = short[0].dtype.kind == "O" and short[0].astype(object).str.match(COMMENT, na=False)
    empty = short.index[short.isna().all(axis=1) | is_comment]
    text = dict(enumerate(read_all().split("\n"), 1)) if len(empty) else {}
    blank = [line for line in empty if not text.get(line, "").strip(f"# \t{separator}")]
    filled = cells.index.difference(blank) if blank else cells.index
    for line in filled[:-6:-1] if cells.shape[1] > 1 else ():
        first = str(cells.at[line, 0]).strip()
        is_note = cells.loc[line, 1:].isna().all() and not re.match(r"\W*\d", first)
        if is_value(first) or not (is_note or re.match(r"(?i)(totals?|sum|mean|average)\b", first)):
            break
        warn_caller(f"Line {line}, which begins {first!r}, is a footer and is left out.")
        filled = filled[:-1]
    if not len(filled):
        raise ValueError("It has no rows of values.")
    inner = [line for line in blank if filled[0] < line < filled[-1] and text[line] != "#"]
    is_single = cells.shape[1] == 1 and len(inner) != len(filled) - 1  # unless double-spaced
    gaps = [line for line in inner if is_single or separator in text[line].replace(" ", "")]
    is_whole = len(filled) == len(cells)
    return cells if is_whole else cells.loc[filled.union(gaps)], min(gaps, default=None)

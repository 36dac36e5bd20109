"""Finding the table in the first lines of a text: its separator and its header."""

import collections
import csv
import functools
import itertools
import re
from typing import Any

import numpy as np

from ..core.status import warn_caller
from .dates import is_date, is_time_of_day
from .numbers import BLANKS, NUMBER

COMMENT = r"[ \t]*(#(?![A-Z/0]+[!?]|N/A|[,;\t|]|#{2,15}\s*([,;\t|\n]|$))|```)"
_FAULT = re.compile(r"#[A-Z/0]+[!?]|#+|ERR(OR)?|FAIL(ED)?|OVER|OVF|BDL|N\.?D\.?")
_UNIT = re.compile(
    r"[\[(].*[\])]|-?|%|[°º]\s?[CFK]?|deg(rees)?\s?[CFK]?|[hk]?Pa|mb(ar)?|[mµ]?[msAV]|pp[mb]v?|kWh?"
    r"|UTC|(\w?[WJgm]|km|mol)\s?/\s?(m\^?[23²³]|s|h)"
)
Row = list[str]


def split_rows(lines: list[str], separator: str) -> list[Row]:
    if separator == " ":
        lines = [" ".join(line.split()).replace("# ", "#", 1) for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


@functools.lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    """Return whether `cell` belongs among the data rather than in a header."""
    is_number = cell in BLANKS or NUMBER.fullmatch(cell) or _FAULT.fullmatch(cell)
    return bool(is_number) or is_date(cell) or is_time_of_day(cell)


def find_separator(lines: list[str], decimal: str | None) -> str:
    """Return the first separator that splits most of the lines that hold numbers."""
    numeric = [line for line in lines if re.search(r"\d", line) and not re.match(COMMENT, line)]
    for separator in "\t;|, ":
        widths = [len(row) for row in split_rows(numeric, separator)]
        is_decimal = separator == decimal and not any('"' in line for line in numeric[1:])
        if is_decimal or 2 * widths.count(1) >= len(widths):
            continue
        is_pair = all(re.fullmatch(r"\s*-?[\d.]*,?\d+\s*", line) for line in numeric[1:])
        if separator != "," or not is_pair or decimal == ".":
            return separator
        # A line such as 12,5 is two columns or one number, and only a header can tell.
        titles = list(itertools.takewhile(lambda s: not is_value(s), filter(str.strip, lines)))
        if titles or 1 in widths:
            return "," if titles and "," in titles[-1] else ";"
        if any(re.search(r"\.\d{1,2},|\.\d{4,},", line) for line in lines):
            return ","
        raise ValueError(
            f"{numeric[0].strip()!r} may be two columns or one number. "
            "Give separator=',' for two, or decimal=',' for one."
        )
    return ";"  # A single column, whose commas can only be part of its numbers.


def find_header(rows: list[Row], header: bool | None, keys: list[Any]) -> tuple[int, Row]:
    """Return the index of the first row of data, and the names above it, which may hold `keys`."""
    comments = {i: row for i, row in enumerate(rows) if row and re.match(COMMENT, ",".join(row))}
    rows = [[] if i in comments else row for i, row in enumerate(rows)]
    if not (numeric := [row for row in rows if any(map(is_value, set(row) - BLANKS))]):
        raise ValueError(f"There are no numbers in the first {len(rows)} lines.")
    width = collections.Counter(map(len, numeric[::-1])).most_common(1)[0][0]
    typical = [row for row in numeric if len(row) == width]
    columns = [i for i in range(width) if 2 * sum(is_value(r[i]) for r in typical) > len(typical)]

    def is_data(row: Row, share: float) -> bool:
        cells = [row[i] for i in columns] if len(row) >= width else []
        return bool(set(cells) - {"", "-"}) and sum(map(is_value, cells)) >= share * len(cells)

    first = next((i for i, row in enumerate(rows) if is_data(row, 1)), rows.index(typical[0]))
    # A damaged first row is still a row: it is reported, and not taken for the header.
    while (
        first
        and not header
        and (is_data(row := rows[first - 1], 0.5) or is_data(row[:1] * width, 1))
    ):
        is_below_header = first > 1 and len(rows[first - 2]) >= width and all(rows[first - 2][:2])
        if not re.search(r"\d", row[columns[0]]) and not (is_below_header and "." in str(row)):
            break
        first -= 1
    titles = {}
    for i, row in enumerate(rows[:first]):
        if i in comments:  # `numpy.savetxt` writes its header as a comment.
            words = re.split(r"[\s,]+", " ".join(comments[i]).lstrip("# "))
            splits = [comments[i][0].lstrip("# "), *comments[i][1:]], words
            row = next((s for s in splits if len(s) == width and not re.search("`|:", s[0])), [])
        is_units = i - 1 in titles and 2 * sum(bool(_UNIT.fullmatch(c)) for c in row) > width
        if (
            2 * sum(map(bool, row)) >= max(len(columns), 1)
            and len(row) > (width > 2)
            and not is_units
        ):
            titles[i] = row
    if header is False or not titles:
        is_header = header or (header is None and _is_default_header(rows[first:], first + 1))
        return (first + 1, rows[first]) if is_header else (first, [])
    expected = {str(key).casefold() for key in keys}
    mentions = {i: len(expected & set(map(str.casefold, row))) for i, row in titles.items()}
    index = max(reversed(mentions), key=mentions.__getitem__)
    if width > 1:
        return first, titles[index]
    above = titles.get(index - 1, [""])
    if not (mentions[index] or header) and (above[0].isidentifier() or above == titles[index]):
        raise ValueError(
            f"Line {index} or line {index + 1} may be the header. Name the column as `columns`, "
            "or give header=True for the later one."
        )
    return min([first, *(i for i in titles if i > index)]), titles[index]


def _is_default_header(rows: list[Row], line: int) -> bool:
    """Return whether the first of `rows` is 0, 1, 2, as pandas calls columns without names."""
    labels = rows[0][1:] if rows[0][0] == "" else rows[0]
    if not labels or labels != list(map(str, range(len(labels)))):
        return False
    # Among small whole numbers, such a row is nothing unusual.
    unlike_count = sum(bool(re.search(r"\d[.\d]\d", str(row[-1:]))) for row in rows)
    if labels != rows[0] or unlike_count < (len(rows) - 1) * 0.9:
        return labels != rows[0]
    times = [float(row[0]) for row in rows if row and re.fullmatch(r"\d+(\.\d*)?", row[0])]
    is_header = len(labels) > 1 and not (len(times) > 2 and (np.diff(times) > 0).all())
    warn_caller(f"Line {line} may be a header or values, and is read as header={is_header}.")
    return is_header

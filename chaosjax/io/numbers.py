"""Cells of text as numbers, without guessing."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

_BLANK_WORDS = "", "na", "n/a", "nan", "null", "none", "#n/a", "-", "--", "?", "NaN", "NaT", "<NA>"
BLANKS = frozenset(form(word) for word in _BLANK_WORDS for form in (str, str.upper, str.title))

NUMBER = re.compile(
    r"[-+−\uff0d<>(~$€£¥ ]*[.,]?\d[\d\s.,\uff0e'’]*([eEdD][-+]?\d+)?\s?[-%$€£¥)*]?|-?[Ii]nf"
)
"""What a person would call a number, whether or not `parse_numbers` can read it."""

_MARKER = re.compile(r"-?9{2,}(\.9+)?|-(1|9|200|1000|6999|7999|8888|32767|32768)|32767|65535")


def find_decimal_mark(columns: list[list[str]], is_point_usual: bool) -> str | None:
    """Return the mark that the unambiguous numbers in `columns` use, or None if in doubt."""
    sample = "\n".join(texts := ["\n".join(cells) for cells in columns])
    if any(map(_may_be_thousands, texts)):
        return None

    def is_used(mark: str, other: str) -> bool:
        # Three digits after a mark could be a group of thousands, unless 0 or four digits precede.
        grouped = rf"[1-9]\d{{0,2}}([\{other} \xa0\u202f']\d{{3}})+\{mark}\d+"
        plain = rf"\d*\{mark}(\d{{1,2}}|\d{{4,}}|\d+[eE][-+]?\d+)|(0?|\d{{4,}})\{mark}\d{{3}}"
        return bool(re.search(rf"(?m)^[-+−$€£¥ ]*({grouped}|{plain})[%$€£¥\s]*$", sample))

    if is_used(",", "."):
        return ","
    return "." if is_used(".", ",") or (is_point_usual and "," not in sample) else None


def parse_numbers(
    cells: Any, decimal: str | None, missing: Sequence[Any] | None
) -> Float[np.ndarray, " rows"]:
    """Return a column's values, with NaN for its blanks and for the markers in `missing`."""
    markers = [str(marker).strip() for marker in missing or ()]
    if cells.dtype.kind in "fiub":
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        text = cells.dropna().astype(str).str.strip()
        text = text[~text.isin([*BLANKS, *markers])]
        numbers = zip(_normalize(text, decimal), text.items(), strict=True)
        values = np.full(len(cells), np.nan)
        values[cells.index.get_indexer(text.index)] = [
            _parse_number(number, cells.name, *cell) for number, cell in numbers
        ]
    if numeric := [m for m in markers if re.fullmatch(r"-?\d*[.,]?\d+(e[-+]?\d+)?", m)]:
        values = np.where(
            np.isin(values, [float(m.replace(",", ".")) for m in numeric]), np.nan, values
        )
    for extreme in (reduce(values, initial=np.nan) for reduce in (np.fmin.reduce, np.fmax.reduce)):
        if np.isnan(extreme):
            raise ValueError(f"Column {cells.name!r} has no values.")
        if np.isinf(extreme):
            _parse_number("", cells.name, cells.index[values == extreme][0], str(extreme))
        if missing != [] and _MARKER.fullmatch(f"{extreme:.10g}"):
            _require_no_marker(extreme, values, cells)
    return values


def _may_be_thousands(text: str) -> bool:
    """Return whether numbers like 1.250 stand beside whole ones, which have no decimals to pad."""
    return bool(
        re.search(r"(?m)^[1-9]\d?\d?[.,]\d\d0$", text) and re.search(r"(?m)^\d\d\d?$", text)
    )


def _normalize(cells: Any, decimal: str | None) -> list[str]:
    """Return the cells in the spelling that `float` reads."""
    text = unicodedata.normalize("NFKC", "\n".join(c.replace("\n", " ") for c in cells.tolist()))
    decimal = decimal or find_decimal_mark([[text]], False)
    if decimal is None and ("," in text or _may_be_thousands(text)):
        line = cells.str.contains("[.,]").idxmax()
        if NUMBER.fullmatch(cells[line]):
            raise ValueError(
                f"Line {line}: {cells[line]!r} in column {cells.name!r} has either a decimal mark "
                "or a mark for thousands. Give decimal=',' or decimal='.'."
            )
    for unit in "%$€£¥":  # Only a unit that every cell has can be left out.
        text = re.sub(rf" ?\{unit} ?", "", text) if text.count(unit) == len(cells) else text
    marks = ". '’" if decimal == "," else ", '’"
    grouped = rf"(?m)^[-+−]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+(?![\deE{marks}])"
    text = re.sub(grouped, lambda match: re.sub(f"[{marks}]", "", match[0]), text)
    text = re.sub(r"(?m)^(.+)-$", r"-\1", text).translate(str.maketrans("−_Dd", "-?ee"))
    # Any other point in a column of decimal commas is a mistake, which `?` makes unreadable.
    text = text.replace(".", "?").replace(",", ".") if decimal == "," and "," in text else text
    return text.split("\n") if len(cells) else []


def _parse_number(number: str, name: str, line: int, cell: str) -> float:
    try:
        return float(number)
    except ValueError:
        raise ValueError(
            f"Line {line}: column {name!r} has {cell[:40]!r}, which is not a finite number. "
            f"Mend or delete the line or, if it marks a gap, give missing={cell[:40]!r}."
        ) from None


def _require_no_marker(value: float, values: np.ndarray, cells: Any) -> None:
    """Refuse an extreme `value` that is spelled like a marker, if it stands apart from the rest."""
    rest, counts = np.unique(values[(values != value) & ~np.isnan(values)], return_counts=True)
    if len(rest) < 2:
        return
    lines = cells.index[values == value]
    is_apart = np.abs(rest - value).min() > np.ptp(rest) and abs(value) > 9
    is_frequent = len(rest) > 10 and len(lines) > 3 * counts[0]
    if is_apart or (value < 0 <= rest[0] and (value < -9 or is_frequent)):
        raise ValueError(
            f"Line {lines[0]}: {value:g} in column {cells.name!r} looks like a marker for a gap "
            f"({len(lines)} rows; the rest lie from {rest[0]:g} to {rest[-1]:g}). Give "
            f"missing={value:g} if it is one, or missing=[] if not."
        )

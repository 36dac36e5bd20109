"""Writing a series or a result as a table, in full precision."""

import json
import os
import re
from typing import Any

from ..core.files import OutputError, replacing


def write_csv(table: Any, path: str | os.PathLike[str]) -> None:
    """Write a series or a result in full precision. An older file survives any failure."""
    if not hasattr(table, "to_pandas"):
        raise TypeError(f"A {type(table).__name__} is not a series or a result that makes a table.")
    require_text_suffix(path)
    with replacing(path) as file:
        escape_names(table.to_pandas()).to_csv(file)


def require_text_suffix(path: str | os.PathLike[str]) -> None:
    if match := re.search(r"(?i)\.(gz|bz2|xz|zip|xlsx?|parquet|np[yz]|mat|wav)$", os.fspath(path)):
        raise OutputError(f"Tables are written as plain text, so {path} cannot end in {match[0]}.")


def escape_names(frame: Any) -> Any:
    """Put an apostrophe before each name that a spreadsheet would run. Reading removes it."""
    return frame.rename(columns=lambda name: re.sub(r"^(?='* *[-=+@\t\r])", "'", str(name)))


def format_json(frame: Any) -> str:
    """Return a list with an object for each row. Dates are ISO 8601, and a gap is null."""

    def convert(cell: Any) -> Any:
        if isinstance(cell, float):
            return cell if abs(cell) < float("inf") else None
        return cell.isoformat() if hasattr(cell, "isoformat") else cell

    rows = frame.reset_index(allow_duplicates=True).to_dict("records")
    lines = (json.dumps({name: convert(cell) for name, cell in row.items()}) for row in rows)
    return "[\n" + ",\n".join(lines) + "\n]\n"

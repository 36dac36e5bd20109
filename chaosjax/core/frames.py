"""Reading pandas objects, whose rows are matched by index and never by position."""

from typing import Any

import numpy as np

from .channels import as_rows, channel_indices
from .timeline import Indices, Timeline, to_timestamps


def is_pandas(value: Any) -> bool:
    return hasattr(value, "iloc")


def take_columns(frame: Any, *extras: Any) -> tuple[Any, ...]:
    """Return `frame` less the columns that `extras` name, and then each of `extras`."""
    taken = []
    for extra in extras:
        if isinstance(extra, str | list | tuple):
            labels = [extra] if isinstance(extra, str) else list(extra)
            channel_indices(tuple(frame.columns), labels)
            frame, extra = frame.drop(columns=labels), frame[labels]
        taken.append(extra)
    return frame, *taken


def get_names(frame: Any) -> list[str] | None:
    labels = list(frame.columns) if frame.ndim == 2 else [frame.name]
    return labels if all(isinstance(label, str) for label in labels) else None


def get_times(index: Any) -> Any:
    """Return `index` if it holds times, or else None."""
    is_time = _is_dated(index) or index.inferred_type == "timedelta64" or index.name == "time"
    return index if is_time else None


def get_row_numbers(index: Any) -> np.ndarray | None:
    return index.to_numpy(np.int64) if index.dtype.kind in "iu" and not index.hasnans else None


def insert_gaps(values: np.ndarray, indices: Indices) -> np.ndarray:
    """Return an array with `values` at `indices`, and NaN in the rows between."""
    if indices is None:
        return values
    result = np.full((indices[-1] + 1, *values.shape[1:]), np.nan, values.dtype)
    result[indices] = values
    return result


def take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `values[rows]`, with NaN where `rows` is -1."""
    result = np.full((len(rows), *values.shape[1:]), np.nan, values.dtype)
    result[rows >= 0] = values[rows[rows >= 0]]
    return result


def list_columns(columns: Any) -> dict[str, Any]:
    """Return the columns of a mapping or a pandas object by name."""
    if columns is None:
        return {}
    columns = columns.to_frame() if hasattr(columns, "to_frame") else columns
    if not hasattr(columns, "keys"):
        raise TypeError("Covariates are matched by name: give a dict of columns or a data frame.")
    return {str(name): columns[name] for name in columns}


def align_column(
    name: str, column: Any, line: Timeline, indices: Indices, index: Any, row_count: int
) -> np.ndarray:
    """Return `column` for each row of `line`.

    Args:
        indices: The rows of `line` that hold the `row_count` given values.
        index: The pandas index of those values, or None.
    """
    values = as_rows(column, f"Covariate {name!r}")
    if is_pandas(column) and not (index is not None and column.index.equals(index)):
        if line.dated and _is_dated(column.index):
            return take_rows(values, _find_dates(name, column.index, line))[:, 0]
        if index is not None:
            values = take_rows(values, _find_labels(name, column.index, index))
        elif not column.index.is_monotonic_increasing:
            raise ValueError(
                f"The index of covariate {name!r} does not increase, and the values have no index "
                "to match it with. Give the values as a pandas object, or use `to_numpy()`."
            )
    if values.shape != (row_count, 1):
        raise ValueError(f"Covariate {name!r} needs {row_count} values, got shape {values.shape}.")
    return insert_gaps(values, indices)[:, 0]


def _find_dates(name: str, index: Any, line: Timeline) -> np.ndarray:
    _require_unique(name, index := to_timestamps(index))
    order = index.argsort()
    rows = Timeline.from_timestamps(index[order], line.dt, None).find_rows(line)
    if (rows < 0).all():
        raise ValueError(f"Covariate {name!r} has none of the dates of the values.")
    return np.where(rows < 0, -1, order[rows])


def _find_labels(name: str, index: Any, expected: Any) -> np.ndarray:
    _require_unique(name, index)
    if ((rows := index.get_indexer(expected)) < 0).any():
        raise ValueError(
            f"Covariate {name!r} is matched by index, but has no row {expected[rows.argmin()]}. "
            "Give it the index of the values or, to match by position, use `to_numpy()`."
        )
    return rows


def _require_unique(name: str, index: Any) -> None:
    if not index.is_unique:
        repeated = index[index.duplicated()][0]
        raise ValueError(f"The index of covariate {name!r} holds {repeated} more than once.")


def _is_dated(index: Any) -> bool:
    return index.inferred_type in ("datetime64", "datetime", "date", "period")

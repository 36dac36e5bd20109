"""Matching the future values of known covariates to the rows of a forecast."""

from typing import Any

import numpy as np

from . import frames
from .channels import as_rows
from .series import Series
from .timeline import Timeline

MATCH_ROW_COUNT = 64
"""The last rows of a history that are looked for in a `known` that has no index."""


def align_known(
    known: Any, names: tuple[str, ...], history: Series, ahead: Timeline, steps: int
) -> dict[str, np.ndarray]:
    """Return the columns `names` of `known` at the `steps` rows that follow `history`."""
    if known is None:
        raise ValueError(f"The model needs the future values of {names}: pass them as `known`.")
    is_mapping = isinstance(known, dict) or frames.is_pandas(known)
    columns = frames.list_columns(known) if is_mapping else Series(known).by_name
    aligned = {}
    for name in (name for name in names if name in columns):
        column: Any = columns[name]
        if not len(values := as_rows(column, f"Covariate {name!r}")[:, 0]):
            raise ValueError(f"`known` has no rows, but the {steps} ahead are needed.")
        if frames.is_pandas(column):
            column = Series(column.sort_index() if _has_times(column) else column)
            values, line = column.values[:, 0], column.timeline
        else:
            line = known.timeline if isinstance(known, Series) else Timeline(1.0)
        rows = _match_rows(line, ahead)
        if rows is None:
            has_index = frames.is_pandas(columns[name])
            rows = _count_rows(
                values, history.by_name.get(name), line if has_index else None, steps
            )
        aligned[name] = frames.take_rows(values, rows)
        if not np.isfinite(aligned[name]).all():
            raise ValueError(
                f"`known` has no value of {name!r} for some of the {steps} rows ahead."
            )
    return aligned


def _has_times(column: Any) -> bool:
    return frames.get_times(column.index) is not None


def _match_rows(line: Timeline, ahead: Timeline) -> np.ndarray | None:
    rows, numbers = line.match_rows(ahead), line.row_numbers
    # A new data frame of the future alone is numbered from 0, and ends before the history does.
    return (
        None
        if rows is not None and rows[0] < 0 and numbers is not None and numbers[0] == 0
        else rows
    )


def _count_rows(values: np.ndarray, past: Any, index: Timeline | None, steps: int) -> np.ndarray:
    """Return the first `steps` rows of `values`, or those after the history if they hold it."""
    first = _find_end(past, values) if len(values) > steps and isinstance(past, np.ndarray) else 0
    if len(values) > steps and not first and index is not None and _is_whole_column(index):
        raise ValueError(
            f"`known` has {len(values)} rows, and an index that the history's does not match. "
            f"Give both the same kind of index, or pass only the {steps} rows ahead."
        )
    rows = first + np.arange(steps)
    return np.where(rows < len(values), rows, -1)


def _find_end(past: np.ndarray, values: np.ndarray) -> int:
    """Return the row of `values` after the first copy of `past`, or 0 if there is none."""
    if np.nanmin(past) < np.nanmax(past) and np.array_equal(values[: len(past)], past, True):
        return len(past)
    tail = past[-MATCH_ROW_COUNT:]
    if len(np.unique(tail)) < 5 and np.count_nonzero(np.diff(tail)) < 16:  # It may recur by chance.
        return 0
    ends = np.arange(len(tail), len(values) + 1)
    for age, value in enumerate(tail[::-1], 1):
        ends = ends if np.isnan(value) else ends[values[ends - age] == value]
    # The future of a cycle holds its past too, and goes on from there as from its own start.
    is_cycle = (
        len(ends) and ends[0] < len(values) and (values[ends[0] :] == values[: -ends[0]]).all()
    )
    return 0 if is_cycle or not len(ends) else int(ends[0])


def _is_whole_column(index: Timeline) -> bool:
    """Return whether `index` is not evidently a slice that the user cut at the origin."""
    numbers = index.row_numbers
    return numbers is None or numbers[0] == 0 or bool((np.diff(numbers) < 0).any())

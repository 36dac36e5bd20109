"""A collection of whole series, of any lengths and at any times."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ..core import checks
from ..core.channels import as_rows, channel_names
from ..core.series import Series
from ..core.trees import replace


class Observations(NamedTuple):
    """The rows of one sequence that hold a value, and their times from the first of them."""

    values: Float[np.ndarray, "rows channels"]
    times: Float[np.ndarray, " rows"]
    timed: bool
    """False if the times only count rows."""


class Sequences:
    """Series to be labelled. Rows without any value are dropped, so padding leaves no trace.

    Args:
        values: An array of shape (sequences, rows) or (sequences, rows, channels), or a list of
            arrays, series or data frames. NaN is a missing value. Channels with times of their
            own come as a dict for each sequence: `{"g": (times, values), "r": (times, values)}`.
            One that a dict lacks was not observed.
        times: Numbers or dates: one list for all sequences, or one for each.
        mask: False where a row, or a single value, is padding or missing.
    """

    def __init__(self, values: Any, times: Any = None, mask: Any = None) -> None:
        given = _several(values)
        bands = {name: ([], []) for one in given if isinstance(one, Mapping) for name in one}
        given = [bands | dict(one) if isinstance(one, Mapping) else one for one in given]
        times, mask = (a.to_numpy() if hasattr(a, "columns") else a for a in (times, mask))
        shared = np.iterable(times) and np.ndim(next(iter(times), [])) == 0
        times = _one_each("times", [times] * len(given) if shared else times, len(given))
        mask = _one_each("mask", mask, len(given))
        self.banded = bool(bands)
        self.items: list[Observations] = []
        self.names: tuple[str, ...] = ()
        for i, parts in enumerate(zip(given, times, mask, strict=True)):
            try:
                item, names = _observations(*parts)
                self.names = self.names or names
                self.items.append(in_order(item, names, self.names))
            except (TypeError, ValueError) as error:
                raise type(error)(f"Sequence {i}: {error}") from None

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> "Sequences":
        """Those picked by a slice, by positions or by a mask."""
        picked = np.atleast_1d(np.arange(len(self))[index])
        return replace(self, items=[self.items[i] for i in picked])

    def __repr__(self) -> str:
        lengths = [len(item.values) for item in self.items] or [0]
        rows = f"{min(lengths):,} to {max(lengths):,} rows"
        return f"{len(self):,} sequences of {rows}, with the channels {', '.join(self.names)}"


def as_sequences(data: Any) -> Sequences:
    sequences = data if isinstance(data, Sequences) else Sequences(data)
    _several(sequences.items)
    return sequences


def in_order(item: Observations, names: tuple[str, ...], wanted: tuple[str, ...]) -> Observations:
    """`item` with the channels `wanted`: by name if both sides have names, else by position."""
    if set(names) == set(wanted):
        return item._replace(values=item.values[:, [names.index(name) for name in wanted]])
    if len(names) != len(wanted):
        raise ValueError(
            f"Expected {len(wanted)} channel(s), got {len(names)}. Each sequence has the shape "
            "(rows, channels); transpose any that has its channels first, and put a single "
            "sequence in a list."
        )
    if channel_names(None, len(names)) not in (names, wanted) and len(names) > 1:
        raise ValueError(f"Expected the channels {wanted}, got {names}.")
    return item


def _several(values: Any) -> list[Any]:
    if checks.is_traced(values):
        raise TypeError("Sequences are sorted and checked on the host, outside jit, vmap and grad.")
    if hasattr(values, "iloc") or hasattr(values, "device"):
        values = np.asanyarray(values)
    if isinstance(values, Series | Mapping | str) or not np.iterable(values):
        raise TypeError("Expected several sequences. Put a single one in a list.")
    if not (given := list(values)):
        raise ValueError("There are no sequences.")
    if np.isscalar(given[0]):
        raise ValueError("Expected several sequences, got numbers. Put a single one in a list.")
    return given


def _one_each(name: str, parts: Any, count: int) -> list[Any]:
    parts = [None] * count if parts is None else checks.items(name, parts, "arrays")
    if len(parts) != count:
        raise ValueError(f"`{name}` has {len(parts)} entries for {count} sequences.")
    return parts


def _observations(values: Any, times: Any, mask: Any) -> tuple[Observations, tuple[str, ...]]:
    names = None
    if isinstance(values, Mapping):
        if times is not None or mask is not None:
            raise ValueError("a dict of (times, values) takes neither `times` nor `mask`.")
        names, (values, times) = list(values), _interleaved(values)
    elif isinstance(values, Series) or hasattr(values, "iloc"):
        series, own = _with_own_times(values)
        values, names, times = series.values, series.names, own if times is None else times
    elif isinstance(values, tuple) and len(values) == 2 and np.ndim(values[0]) == 1:
        raise ValueError("it is a pair of arrays. Give times as in `Sequences(values, times=...)`.")
    rows = _masked(as_rows(values, "it").astype(float), mask)
    clock = np.arange(len(rows), dtype=float) if times is None else _seconds(times, len(rows))
    kept = ~np.isnan(rows).all(axis=1)
    rows, clock = rows[kept], clock[kept]
    if not len(rows):
        raise ValueError("it is empty: no value is left once padding and NaN are dropped.")
    if np.isinf(rows).any():
        raise ValueError("it holds infinity. Mark a missing value with NaN.")
    _require_sorted(clock)
    rows, clock = _merged(rows, clock)
    item = Observations(rows, clock - clock[0], times is not None)
    return item, channel_names(names, rows.shape[1])


def _with_own_times(values: Any) -> tuple[Series, Any]:
    """A data frame's times are its column "time", or an index of dates or of floats."""
    if isinstance(values, Series):
        return values, values.time
    if "time" in getattr(values, "columns", ()):
        return Series(values.drop(columns="time").reset_index(drop=True)), values["time"]
    if (series := Series(values)).timeline.times is not None:
        return series, series.time
    return series, values.index if values.index.dtype.kind == "f" else None


def _masked(rows: np.ndarray, mask: Any) -> np.ndarray:
    if mask is None:
        return rows
    mask = np.asarray(mask)
    if mask.shape not in (rows.shape, rows.shape[:1]) or not np.isin(mask, (0, 1)).all():
        raise ValueError(f"its mask must be booleans of shape {rows.shape[:1]} or {rows.shape}.")
    return np.where(mask[:, None] if mask.ndim == 1 else mask, rows, np.nan)


def _seconds(times: Any, rows: int) -> np.ndarray:
    """Times as numbers; dates become seconds."""
    clock = np.asarray(times)
    if clock.dtype.kind in "MO" and clock.size:
        import pandas as pd

        clock = pd.to_datetime(clock, utc=True).tz_localize(None).to_numpy() - np.datetime64(0, "s")
    clock = clock / np.timedelta64(1, "s") if clock.dtype.kind == "m" else clock
    if clock.shape != (rows,):
        raise ValueError(f"it has {rows} rows, but times of shape {clock.shape}.")
    return checks.floats("its times", clock).astype(float)


def _require_sorted(clock: np.ndarray) -> None:
    if not np.isfinite(clock).all():
        raise ValueError("a value has no finite time.")
    if (back := np.diff(clock) < 0).any():
        first, second = clock[back.argmax() :][:2]
        raise ValueError(f"its times are not sorted: {second:g} follows {first:g}. Sort its rows.")


def _interleaved(channels: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """One row for each observation of any channel, in the order of time."""
    blocks: list[np.ndarray] = [np.zeros((0, max(len(channels), 1)))]
    clocks: list[np.ndarray] = [np.zeros(0)]
    for column, (name, pair) in enumerate(channels.items()):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"channel {name!r} must be a pair (times, values).")
        values = checks.floats(f"channel {name!r}", pair[1]).reshape(-1)
        clocks.append(_seconds(pair[0], len(values)))
        _require_sorted(clocks[-1])
        blocks.append(np.where(np.arange(len(channels)) == column, values[:, None], np.nan))
    order = np.argsort(np.concatenate(clocks), kind="stable")
    return np.concatenate(blocks)[order], np.concatenate(clocks)[order]


def _merged(rows: np.ndarray, clock: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of one time as one row, which needs them to observe different channels."""
    starts = np.flatnonzero(np.diff(clock, prepend=-np.inf))
    if len(starts) == len(clock):
        return rows, clock
    if (twice := np.add.reduceat(~np.isnan(rows), starts, dtype=int).max(axis=1) > 1).any():
        raise ValueError(f"a channel has two values at time {clock[starts][twice][0]:g}.")
    return np.fmax.reduceat(rows, starts), clock[starts]

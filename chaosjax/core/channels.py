"""Naming, picking and checking the columns of a series."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import checks


def channel_names(names: str | Sequence[str] | None, channels: int) -> tuple[str, ...]:
    """One distinct name for each channel: x0, x1, ... unless given."""
    if names is None:
        return tuple(f"x{i}" for i in range(channels))
    labels = (
        (names,)
        if isinstance(names, str)
        else tuple(map(str, checks.items("names", names, "texts")))
    )
    if len(labels) != channels or len(set(labels)) != channels:
        raise ValueError(f"Expected {channels} distinct channel names, got {labels}.")
    return labels


def channel_indices(names: tuple[str, ...], key: Any) -> list[int]:
    """Positions of the channels that `key` picks: names, positions or a slice."""
    if isinstance(key, slice):
        return list(range(len(names))[key])
    known: dict[Any, int] = {i: i % len(names) for i in range(-len(names), len(names))}
    known |= {name: i for i, name in enumerate(names)}
    keys = key if isinstance(key, list | tuple) else [key]
    if not keys:
        raise ValueError(f"No channel is picked; the channels are {names}.")
    if missing := [k for k in keys if not np.isscalar(k) or k not in known]:
        raise ValueError(f"There is no channel {missing[0]!r}; the channels are {names}.")
    return [known[k] for k in keys]


def channel_index(names: tuple[str, ...], key: Any) -> int:
    if len(picked := channel_indices(names, key)) != 1:
        raise ValueError(f"`channel` must pick one of {names}, got {key!r}.")
    return picked[0]


def as_rows(values: Any, role: str = "A series") -> Any:
    """`values` as floats of shape (rows, channels)."""
    if hasattr(values, "iloc"):
        frame = values if values.ndim == 2 else values.to_frame()
        if text := [str(name) for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub"]:
            raise TypeError(
                f"{role} must hold real numbers, but column {text[0]!r} does not. Leave it out "
                "or, if it holds the dates, make it the index."
            )
        values = frame.astype(float)
    rows = checks.floats(role, values)
    if rows.ndim not in (1, 2) or rows.shape[1:] == (0,):
        raise ValueError(
            f"{role} has shape (rows,) or (rows, channels), got {rows.shape}. "
            "This call takes one trajectory at a time."
        )
    return rows[:, None] if rows.ndim == 1 else rows

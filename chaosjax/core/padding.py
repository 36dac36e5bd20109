"""Rounding lengths up to a few sizes, so that a series that grows reuses its compiled programs."""

from typing import Any

import numpy as np
from jaxtyping import Int


def round_up_length(length: int, significant_bits: int = 2) -> int:
    """Return the next number with `significant_bits`, which for 2 is at most a half more."""
    unit = 1 << max(int(length).bit_length() - significant_bits, 0)
    return -(-length // unit) * unit


def pad_rows(rows: Any) -> Any:
    """Return `rows`, or None, with its last row repeated up to a power of two."""
    if rows is None:
        return None
    padding = [(0, round_up_length(len(rows), 1) - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    return np.pad(rows, padding, "edge")


def pad_origins(
    origins: Int[np.ndarray, " origins"], significant_bits: int = 2
) -> Int[np.ndarray, " padded"]:
    """Return `origins` followed by negated copies, which are run like the rest but not scored."""
    padding = round_up_length(len(origins), significant_bits) - len(origins)
    return np.r_[origins, -np.resize(origins, padding)].astype(np.int32)

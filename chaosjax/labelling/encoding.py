"""What a network reads of each row of a sequence: its values twice over, and its timing."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..core.checks import AnyArray
from ..core.trees import FROZEN
from .periodogram import rhythm
from .sequences import Observations, Sequences, in_order

MAX_ROWS = 2**20
SQUASH = 3.0
"""Beyond about this many typical deviations, a value counts by its logarithm."""


class Encoding(eqx.Module):
    """Each channel on the scale of the whole training set, and standardised within its sequence.

    The first keeps a sequence's level, and the second shows its shape at any level. If the
    training times were `uneven`, the gap before each row, its time and the sequence's `rhythm`
    follow. If channels were `staggered`, so do whether each was observed, and its change and wait
    since it last was.
    """

    centre: tuple[float, ...] = eqx.field(static=True)
    scale: tuple[float, ...] = eqx.field(static=True)
    step: float = eqx.field(static=True)
    duration: float = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)
    timed: bool = eqx.field(static=True)
    uneven: bool = eqx.field(static=True)
    staggered: bool = eqx.field(static=True)

    def __init__(self, sequences: Sequences) -> None:
        items = sequences.items
        rows = np.concatenate([item.values for item in items])
        gaps = np.concatenate([np.diff(item.times) for item in items])
        if not len(gaps):
            raise ValueError(
                f"Every sequence is one row of {rows.shape[1]} channel(s). Each has the shape "
                "(rows, channels); does it need transposing?"
            )
        if (unseen := np.isnan(rows).all(axis=0)).any():
            raise ValueError(f"Channel {sequences.names[unseen.argmax()]!r} is never observed.")
        low, centre, high = np.nanquantile(rows, [0.16, 0.5, 0.84], axis=0)
        scale = np.where(high > low, (high - low) / 2, np.nanstd(rows, axis=0))
        self.centre, self.scale = tuple(centre.tolist()), tuple((scale + (scale == 0)).tolist())
        self.step = float(np.median(gaps))
        self.duration = max(float(np.mean([item.times[-1] for item in items])), self.step)
        self.names, self.timed = sequences.names, any(item.timed for item in items)
        self.staggered = bool(np.isnan(rows).any())
        self.uneven = self.staggered or bool(np.ptp(gaps) > 0.01 * self.step)

    def __call__(self, sequences: Sequences) -> list[Float[np.ndarray, "rows features"]]:
        return [self._features(item) for item in self.aligned(sequences)]

    def aligned(self, sequences: Sequences) -> list[Observations]:
        """With the channels and the unit of time of the training set."""
        absent = [name for name in self.names if name not in sequences.names]
        if not (sequences.banded and set(sequences.names) < set(self.names)):
            absent = []
        names, blank = (*sequences.names, *absent), [(0, 0), (0, len(absent))]
        items = (
            item._replace(values=np.pad(item.values, blank, constant_values=np.nan))
            for item in sequences.items
        )
        return [self._timed(in_order(item, names, self.names)) for item in items]

    def grid(self, item: Observations) -> Float[np.ndarray, " rows"]:
        """Evenly spaced times across `item`."""
        if (rows := round(item.times[-1] / self.step) + 1) > MAX_ROWS:
            raise ValueError(
                f"A sequence spans {rows:,} steps of {self.step:g}; the limit is {MAX_ROWS:,}."
            )
        return np.linspace(0, item.times[-1], rows)

    def _timed(self, item: Observations) -> Observations:
        if item.timed == self.timed or len(item.times) == 1:
            return item
        if self.timed and self.uneven:
            raise ValueError(
                "The model learns from uneven times. Give each sequence its own, as in "
                "`Sequences(values, times=...)`."
            )
        unit = np.median(np.diff(item.times)) if item.timed else 1
        return item._replace(times=item.times * (self.step / unit))

    def _features(self, item: Observations) -> Float[np.ndarray, "rows features"]:
        times = item.times if self.uneven else self.grid(item)
        values = interpolated(item, times, self.centre)
        own = standardised(values)
        columns = [SQUASH * np.arcsinh((values - self.centre) / self.scale / SQUASH), own]
        if not self.uneven:
            return np.column_stack(columns).astype(np.float32)
        seen = ~np.isnan(item.values)
        gaps = np.diff(times, prepend=-self.step)
        columns += [np.log(gaps / self.step + 0.01), np.arcsinh(2 * times / self.duration - 1)]
        columns += [rhythm(times / self.step, own, seen, self.duration / self.step)]
        if self.staggered:
            latest = np.maximum.accumulate(seen * np.arange(len(seen))[:, None])
            before = np.concatenate([latest[:1], latest[:-1]])
            waits = np.log1p((times[:, None] - times[before]) / self.step)
            columns += [seen, seen * (own - np.take_along_axis(own, before, 0)), seen * waits]
        return np.column_stack(columns).astype(np.float32)


def interpolated(
    item: Observations, times: np.ndarray, otherwise: tuple[float, ...]
) -> Float[np.ndarray, "rows channels"]:
    """Each channel at `times`, or its entry of `otherwise` if it is never observed."""
    whole = len(times) == len(item.times) and not np.isnan(item.values).any()
    if whole and np.allclose(times, item.times, 1e-9, 0):
        return item.values
    columns = []
    for values, usual in zip(item.values.T, otherwise, strict=True):
        seen = ~np.isnan(values)
        known = (item.times[seen], values[seen]) if seen.any() else ([0.0], [usual])
        columns.append(np.interp(times, *known))
    return np.column_stack(columns)


def unobserved(item: Observations, times: np.ndarray) -> Bool[np.ndarray, "rows channels"]:
    """Which of the evenly spaced `times` lie in a gap of each channel, not just between samples."""
    columns, step = [], times[-1] / max(len(times) - 1, 1) or 1.0
    for seen in ~np.isnan(item.values.T):
        own = item.times[seen]
        if len(own) < 2:
            columns.append(np.zeros(len(times), bool))
            continue
        regular = np.allclose(own / step, np.round(own / step), 0, 0.01)
        after = np.searchsorted(own, times).clip(1, len(own) - 1)
        long = np.diff(own)[after - 1] > (1.5 if regular else 4) * np.median(np.diff(own))
        nearest = np.minimum(np.abs(times - own[after - 1]), np.abs(own[after] - times))
        columns.append(long & (nearest > step / 2))
    return np.column_stack(columns)


def standardised(values: Float[np.ndarray, "rows channels"]) -> Float[np.ndarray, "rows channels"]:
    """A constant channel becomes zero, not its rounding error enlarged."""
    mean, std = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    return (values - mean) / np.where(std > 1e-12 * np.abs(mean), std, np.inf)


class Ragged(eqx.Module):
    """Encoded sequences laid end to end, from which padded batches are gathered."""

    rows: Float[Array, "rows features"] = eqx.field(metadata=FROZEN)
    starts: Int[Array, " sequences"]
    lengths: Int[Array, " sequences"]
    longest: int = eqx.field(static=True)

    def __init__(self, encoded: list[np.ndarray]) -> None:
        lengths = np.array([len(rows) for rows in encoded], np.int32)
        self.rows, self.lengths = jnp.asarray(np.concatenate(encoded)), jnp.asarray(lengths)
        self.starts, self.longest = jnp.asarray(np.cumsum(lengths) - lengths), int(lengths.max())

    def padded(
        self, example: Int[AnyArray, ""]
    ) -> tuple[Float[Array, "longest features"], Bool[Array, " longest"]]:
        """One sequence followed by zeros, and which of those rows are real."""
        real = jnp.arange(self.longest) < self.lengths[example]
        rows = self.rows[self.starts[example] + real * jnp.arange(self.longest)]
        return rows * real[:, None], real

"""Recognising the rows that a model was trained on, in any series that holds some of them."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

BLOCK_COUNT = 1024
"""The blocks that the trajectories of one fit are divided into, if they have four rows for each."""

MAX_BLOCK_COUNT = 16 * BLOCK_COUNT
"""The most blocks that a model keeps over repeated fits. The oldest are dropped."""

MIN_EVIDENCE = 25.0
"""The negative logarithm of the probability of a match by chance."""

MAX_VOTE_COUNT = 2**21
MAX_SPAN_COUNT = 64

Rows = Float[np.ndarray, "rows channels"]


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """A weighted mean of each block of one channel of one trajectory."""

    means: tuple[float, ...]
    block_length: int
    row_count: int
    resolution: float
    """The unit of the last digit to which the values were rounded, or 0."""
    channel: int = 0
    is_update: bool = False
    """Whether the model only saw the rows in `update`, which barely lowers its errors on them."""


def build_fingerprints(trajectories: Sequence[Rows]) -> tuple[Fingerprint, ...]:
    length = max(4, sum(map(len, trajectories)) // BLOCK_COUNT)
    fingerprints = []
    for rows in trajectories:
        own, channel = max(4, min(length, len(rows) // 8)), _select_channel(rows)
        blocks = np.nan_to_num(rows[: len(rows) // own * own, channel].astype(float))
        means = tuple((blocks.reshape(-1, own) @ _get_weights(own)).tolist())
        resolution = _find_resolution(rows[:, channel])
        fingerprints.append(Fingerprint(means, own, len(rows), resolution, channel))
    return limit_fingerprints(fingerprints)


def limit_fingerprints(fingerprints: Sequence[Fingerprint]) -> tuple[Fingerprint, ...]:
    newer_counts = np.cumsum([len(fingerprint.means) for fingerprint in reversed(fingerprints)])
    return tuple(fingerprints[int((newer_counts > MAX_BLOCK_COUNT).sum()) :])


class RowMatcher:
    """Finds fingerprints in `rows`, which may be rounded, cut, extended or revised in part."""

    def __init__(self, rows: Rows) -> None:
        self.rows = np.asarray(rows, float)
        self.sorted_means: dict[tuple[int, int], tuple[np.ndarray, np.ndarray, float]] = {}

    def find_rows(self, fingerprints: Sequence[Fingerprint]) -> Bool[np.ndarray, " rows"]:
        """Return which rows belong to any of `fingerprints`."""
        mask = np.zeros(len(self.rows), bool)
        for fingerprint in fingerprints:
            previous = -np.inf
            for start, stop in sorted(self._find_spans(fingerprint)):
                # A block or two between two spans held a row that was deleted or inserted.
                start = previous if 0 < start - previous <= 2 * fingerprint.block_length else start
                mask[max(int(start), 0) : (previous := stop)] = True
        return mask

    def _find_spans(self, fingerprint: Fingerprint) -> Iterator[tuple[int, int]]:
        """Yield the start and the stop of each stretch of rows that matches at one offset."""
        expected, length = np.array(fingerprint.means), fingerprint.block_length
        if len(self.rows) < length or len(expected) < 3 or not np.ptp(expected):
            return
        means, order, resolution = self._sort_means(fingerprint.channel, length)
        spread = np.ptp(np.quantile(np.unique(expected), [0.15, 0.85]))
        is_alike = np.isclose(resolution, fingerprint.resolution, atol=0)
        rounding = 0 if is_alike else max(resolution, fingerprint.resolution) / 2
        tolerance = min(rounding + 2e-7 * np.abs(expected).max(), 0.02 * spread)
        starts, ordered = length * np.arange(len(expected)), means[order]
        low, high = (ordered.searchsorted(expected + shift) for shift in (-tolerance, tolerance))
        _, codes, repeats = np.unique(expected, return_inverse=True, return_counts=True)
        chances = np.maximum((high - low - 1) / len(means), (repeats[codes] - 1) / len(expected))
        # The log-likelihood ratio of a match, if half of a copy's blocks are intact.
        gains = np.log(0.5 / np.maximum(chances, tolerance / spread)).clip(1e-3)
        is_unused = np.ones(len(expected), bool)

        def compute_errors(offset: int) -> tuple[np.ndarray, np.ndarray]:
            blocks = np.flatnonzero((starts + offset >= 0) & (starts + offset < len(means)))
            return blocks, np.abs(means[starts[blocks] + offset] - expected[blocks])

        def compute_misfit(offset: int) -> np.float32:
            return compute_errors(offset)[1].clip(1e-6 * tolerance, tolerance).mean().astype("f4")

        for _ in range(MAX_SPAN_COUNT):
            if not len(leaders := _vote_for_offsets(order, low, high, starts, is_unused)):
                return
            blocks, errors = compute_errors(offset := min(leaders, key=compute_misfit))
            scores = np.where((errors <= tolerance) & is_unused[blocks], gains[blocks], -np.log(2))
            first, last, evidence = _find_best_run(scores)
            # A series that repeats exactly has little evidence in each block, but matches in all.
            if evidence < MIN_EVIDENCE and (last + 1 - first < len(expected) or offset):
                return
            is_unused[blocks[first : last + 1]] = False
            start = offset + (0 if first < 3 else starts[blocks[first]])
            stop = (
                starts[blocks[last]] + length if last + 3 < len(blocks) else fingerprint.row_count
            )
            yield int(start), int(offset + stop)

    def _sort_means(self, channel: int, length: int) -> tuple[np.ndarray, np.ndarray, float]:
        if (channel, length) not in self.sorted_means:
            values = self.rows[:, channel]
            means = np.correlate(np.nan_to_num(values), _get_weights(length), "valid")
            self.sorted_means = {
                (channel, length): (means, means.argsort(), _find_resolution(values))
            }
        return self.sorted_means[channel, length]


def _vote_for_offsets(order: Any, low: Any, high: Any, starts: Any, is_unused: Any) -> list[int]:
    """Return the likeliest offsets, nearest to 0 first, since a periodic series has several.

    Each block votes for the rows `order[low:high]` that have its mean, and a rare mean counts most.
    """
    counts = (high - low) * is_unused
    blocks = np.argsort(counts)
    blocks = blocks[(np.cumsum(counts[blocks]) <= MAX_VOTE_COUNT) & (counts[blocks] > 0)]
    if not len(blocks):
        return []
    offsets = np.concatenate([order[low[i] : high[i]] - starts[i] for i in blocks])
    votes = np.bincount(offsets - offsets.min(), np.repeat(1 / counts[blocks], counts[blocks]))
    leaders = np.flatnonzero(votes > 0.95 * votes.max()) + offsets.min()
    return sorted(leaders.tolist(), key=abs)[:64]


def _find_best_run(scores: np.ndarray) -> tuple[int, int, float]:
    """Return the first and the last index of the run of `scores` with the largest sum, and that."""
    sums = np.r_[0, np.cumsum(scores)]
    stop = max(int(np.argmax(sums - np.minimum.accumulate(sums))), 1)
    start = int(np.argmin(sums[:stop]))
    return start, stop - 1, float(sums[stop] - sums[start])


def _select_channel(rows: Rows) -> int:
    """Return the channel that repeats itself least: a clean cycle would match any later rows."""
    sample = np.nan_to_num(rows[:2000].astype(float))
    rounded = (sample / (np.ptp(sample, axis=0) + 1e-300)).round(6)
    return int(np.argmax([len(np.unique(np.diff(column).round(5))) for column in rounded.T]))


def _get_weights(length: int) -> Float[np.ndarray, " length"]:
    """Return unequal weights, so that whole numbers in another order have another mean."""
    weights = 1 + 0.5 * np.cos(np.arange(length) ** 2.0)
    return weights / weights.sum()


def _find_resolution(values: np.ndarray) -> float:
    sample = np.abs(values[:: max(len(values) // 2000, 1)].astype(float))
    if not len(sample := sample[sample > 1e-300]):
        return 0.0
    magnitudes = 10.0 ** np.floor(np.log10(sample))
    for digits in range(7):
        scaled = sample / magnitudes * 10**digits
        if np.abs(scaled - scaled.round()).max() < 1e-8:
            return float(magnitudes.max() / 10**digits)
    return 0.0

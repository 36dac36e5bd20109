"""One checked channel of a series, its delay vectors, and their nearest neighbours."""

import dataclasses
import functools
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from ..core import checks
from ..core.adaptation import are_unlike
from ..core.channels import channel_index
from ..core.history import require_no_infinity
from ..core.series import Series, list_trajectories

FEWEST = 100
MAX_DIMENSION = 64
LONGEST_EXCLUSION = 1000


@dataclasses.dataclass(frozen=True)
class Signal:
    """Standardised values, in which NaN is a gap."""

    x: Float[np.ndarray, " rows"]
    dt: float
    name: str

    @functools.cached_property
    def autocorrelation(self) -> Float[np.ndarray, " lags"]:
        """Up to a quarter of the length, over the pairs that are observed; NaN without any."""
        from scipy import fft

        size, seen = fft.next_fast_len(len(self.x) * 5 // 4 + 1), ~np.isnan(self.x)
        sums, counts = (
            np.fft.irfft(np.abs(np.fft.rfft(part, size)) ** 2, size)[: len(self.x) // 4]
            for part in (np.nan_to_num(self.x), seen)
        )
        return sums / np.where(counts > 0.5, counts, np.nan) / np.nanmean(self.x**2)

    def decorrelation(self, level: float = np.e**-1) -> int:
        """The first lag at which the autocorrelation is below `level`."""
        return int(np.argmax(np.r_[self.autocorrelation, -1] < level))

    @property
    def oscillates(self) -> bool:
        """Whether it comes and goes several times, as a slow drift does not."""
        return self.decorrelation(0) <= len(self.x) // 10

    @functools.cached_property
    def untied(self) -> Float[np.ndarray, " rows"]:
        """With rounding undone at random, so that no two vectors are at distance zero."""
        steps = np.diff(np.unique(self.x[~np.isnan(self.x)]))
        rounded = len(steps) > 3 and np.median(steps) < 1.01 * steps.min()
        size = max(steps.min() * rounded, 1e-12)
        return self.x + size * np.random.default_rng(0).uniform(-0.5, 0.5, len(self.x))


def signal_of(series: Any, channel: Any = 0) -> Signal:
    if isinstance(series, Signal):
        return series
    values, series = one_channel(series, channel)
    values = values - np.nanmedian(values)
    values = values / np.nanmax(np.abs(values))
    return Signal((values - np.nanmean(values)) / np.nanstd(values), series.dt, series.names[0])


def one_channel(series: Any, channel: Any) -> tuple[Float[np.ndarray, " rows"], Series]:
    if checks.is_traced(series):
        raise TypeError("The methods on data decide as they go, so they cannot run under jit.")
    parts = list_channel_series(series, channel)
    values, series = (
        join_with_gaps([np.asarray(part.values[:, 0], float) for part in parts]),
        parts[0],
    )
    if len(parts) > 1:
        series = Series(values, series.dt, series.names)
    if (count := int((~np.isnan(values)).sum())) < FEWEST:
        raise ValueError(f"The series is too short: {count} values, but {FEWEST} are needed.")
    if np.nanmin(values) == np.nanmax(values):
        raise ValueError(
            f"{series.names[0]!r} is constant. At least {FEWEST} varying values are needed."
        )
    return values, series


def list_channel_series(data: Any, channel: Any) -> list[Series]:
    """Return `channel` of a series, or of each in a list, checked for even steps of one length."""
    parts = [Series(part) for part in list_trajectories(data) or [data]]
    parts = [part[:, channel_index(part.names, channel)] for part in parts]
    for i, part in enumerate(parts):
        require_no_infinity(part, "series")
        if part.timeline.uneven:
            raise ValueError(
                "The rows are unevenly spaced. Resample them, leaving NaN in the gaps."
            )
        if not np.isclose(part.dt, parts[0].dt, rtol=1e-4, atol=0):
            raise ValueError(f"Series {i} has dt = {part.dt:g}, the first dt = {parts[0].dt:g}.")
    return parts


def join_with_gaps(parts: list[np.ndarray]) -> Float[np.ndarray, " rows"]:
    """Return recordings end to end, in common units, with gaps that no delay vector spans."""
    parts = [part for part in parts if not np.isnan(part).all()] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    # Where the units agree, standardising each would only pull their attractors apart.
    if are_unlike([part[:, None] for part in parts]):
        parts = [(part - np.nanmean(part)) / (np.nanstd(part) or np.inf) for part in parts]
    longest = max(parts, key=len)
    signal = Signal(longest - np.nanmean(longest), 1.0, "")
    gap = np.full(min(len(longest), 20 + 10 * signal.decorrelation()), np.nan)
    return np.concatenate([piece for part in parts for piece in (gap, part)][1:])


def whole_windows(x: np.ndarray, offsets: Int[np.ndarray, " n"]) -> Int[np.ndarray, " starts"]:
    """The rows from which every one of `offsets` leads to a value."""
    count, seen = max(len(x) - int(offsets.max()), 0), ~np.isnan(x)
    whole = np.ones(count, bool)
    for offset in () if seen.all() else offsets:
        whole &= seen[offset:][:count]
    return np.flatnonzero(whole)


def thinned(rows: Int[np.ndarray, " rows"], most: int) -> Int[np.ndarray, " fewer"]:
    """At random, since an even stride can lock onto a cycle; but the same at every call."""
    return (
        rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, False))
    )


class Cloud:
    """The delay vectors that have `ahead` more rows after them, in a tree."""

    def __init__(self, signal: Signal, dimension: int, delay: int, ahead: int = 0) -> None:
        dimension = checks.count("dimension", dimension, most=MAX_DIMENSION)
        self.x, self.offsets = signal.untied, checks.count("delay", delay) * np.arange(dimension)
        self.starts = whole_windows(self.x, np.r_[self.offsets, self.offsets[-1] + ahead])
        if len(self.starts) < FEWEST // 2:
            raise ValueError(
                f"Only {len(self.starts)} stretches of {dimension} values, {delay} rows apart, are "
                f"free of gaps; {FEWEST // 2} are needed. Lower `dimension` or `delay`."
            )
        self.tree = KDTree(self.vectors(self.starts), 16, compact_nodes=False, balanced_tree=False)
        # Rows close in time are near without the orbit having returned (Theiler's window).
        close = self.offsets[-1] + 2 * signal.decorrelation()
        self.exclusion = int(min(close, len(self.starts) // 10, LONGEST_EXCLUSION))

    def vectors(self, starts: Int[np.ndarray, "*n"]) -> Float[np.ndarray, "*n dimension"]:
        return self.x[starts[..., None] + self.offsets]

    def nearest(self, starts: Int[np.ndarray, " n"], k: int = 1) -> Int[np.ndarray, "n k"]:
        """The `k` nearest vectors to each that lie outside the exclusion."""
        found, left, asked = np.zeros((len(starts), k), int), np.arange(len(starts)), 2 * k + 2
        while len(left):
            places = self.tree.query(self.vectors(starts[left]), min(asked, len(self.starts)))[1]
            others = self.starts[places]
            close = np.abs(others - starts[left, None]) <= self.exclusion
            found[left] = np.take_along_axis(others, close.argsort(kind="stable")[:, :k], axis=1)
            left, asked = left[(~close).sum(axis=1) < k], 4 * asked
        return found

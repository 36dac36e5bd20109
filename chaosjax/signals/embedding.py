"""Choosing a delay by mutual information, and a dimension by false neighbours."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from ..core import checks
from ..core.display import AbstractResult, table
from .signal import FEWEST, MAX_DIMENSION, Cloud, Signal, signal_of, thinned, whole_windows

BINS = 128
FALSE_GROWTH = 15.0
FALSE_DISTANCE = 2.0
FEW_FALSE = 0.02


class MutualInformation(AbstractResult):
    """What a value tells of the one `lags` rows later, in nats, and the `delay` chosen."""

    lags: Int[np.ndarray, " lags"]
    information: Float[np.ndarray, " lags"]
    delay: int
    reason: str

    def describe(self) -> str:
        return f"Delay: {self.delay} row(s), {self.reason}"


class FalseNeighbours(AbstractResult):
    """For 1, 2, ... dimensions, the share of nearest neighbours that one more coordinate parts."""

    shares: Float[np.ndarray, " dimensions"]
    delay: int

    @property
    def unfolded(self) -> bool:
        """Whether some dimension leaves under 2% false. Noise never does."""
        return bool(self.shares.min() < FEW_FALSE)

    @property
    def dimension(self) -> int:
        """The first that unfolds the attractor, or else the first that is about as good as any."""
        enough = FEW_FALSE if self.unfolded else self.shares.min() + FEW_FALSE
        return int(np.argmax(self.shares < enough)) + 1

    def describe(self) -> str:
        rows = [[i, f"{share:.1%}"] for i, share in enumerate(self.shares, 1)]
        note = "" if self.unfolded else ", though none removes the false neighbours"
        body = table(rows, ["dimension", "false neighbours"])
        return f"Dimension: {self.dimension} at a delay of {self.delay}{note}\n{body}"


def mutual_information(
    series: Any, most: int | None = None, *, channel: Any = 0
) -> MutualInformation:
    """The delay at the first minimum of the mutual information (Fraser and Swinney).

    A series that jumps from row to row, as a map does, gets a delay of 1. Lags go up to `most`,
    by default four times the correlation time.
    """
    signal = signal_of(series, channel)
    usual = min(max(4 * signal.decorrelation(), 12), len(signal.x) // 4)
    longest = usual if most is None else checks.count("most", most, 2, len(signal.x) // 2)
    lags = np.arange(1, longest + 1, -(-longest // 200))
    lags = lags[~np.isnan(signal.autocorrelation.take(lags, mode="clip"))]
    if len(lags) < 2:
        raise ValueError(f"The gaps leave too few pairs of values within {longest} rows.")
    values = _information(signal.untied, lags)
    rising = np.flatnonzero(np.diff(values) > 0)
    first, second = signal.autocorrelation[1:3]
    if first < 0.5 or (first < 0.8 and second > 2 * first - 1):
        delay, reason = 1, "since successive rows already differ"
    elif len(rising) and values[rising[0]] > 0.02 * values[0]:
        delay, reason = int(lags[rising[0]]), "at the first minimum"
    else:
        delay = min(signal.decorrelation(), longest)
        reason = "where the correlation falls to 1/e, since there is no clear minimum"
    return MutualInformation(lags, values, delay, reason)


def _information(x: np.ndarray, lags: np.ndarray) -> Float[np.ndarray, " lags"]:
    """From a joint histogram of ranks, smoothed so that its bins add no minima; so a little low."""
    edges = np.nanquantile(x, np.linspace(0, 1, BINS + 1)[1:-1])
    bins = np.where(np.isnan(x), BINS, np.searchsorted(edges, x))
    starts, values = thinned(np.arange(len(x) - lags[-1]), 50_000), []
    blur = np.exp(-0.5 * (np.subtract.outer(np.arange(BINS), np.arange(BINS)) / 1.2) ** 2)
    blur /= blur.sum(axis=0)
    for lag in lags:
        counts = np.bincount(bins[starts] * (BINS + 1) + bins[starts + lag], None, (BINS + 1) ** 2)
        joint = blur @ counts.reshape(BINS + 1, -1)[:-1, :-1] @ blur + 1e-12
        joint /= joint.sum()
        values.append((joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum())
    return np.array(values)


def false_neighbours(
    series: Any, delay: int | None = None, most: int = 8, *, channel: Any = 0
) -> FalseNeighbours:
    """Kennel's test, from one dimension until none are left or `most` is reached.

    A neighbour is false if the next coordinate makes it 15 times as far, or further than two
    standard deviations. `delay` is by default that of `mutual_information`.
    """
    signal, shares = signal_of(series, channel), []
    delay = mutual_information(signal).delay if delay is None else checks.count("delay", delay)
    for dimension in range(1, checks.count("most", most, most=MAX_DIMENSION) + 1):
        if shares and len(whole_windows(signal.x, delay * np.arange(dimension + 1))) < FEWEST:
            break
        cloud = Cloud(signal, dimension, delay, ahead=delay)
        own = thinned(cloud.starts, 1500)
        other, added = cloud.nearest(own)[:, 0], dimension * delay
        near = np.linalg.norm(cloud.vectors(own) - cloud.vectors(other), axis=1)
        extra = np.abs(cloud.x[own + added] - cloud.x[other + added])
        false = (extra > FALSE_GROWTH * near.clip(1e-9)) | (np.hypot(near, extra) > FALSE_DISTANCE)
        shares.append(false.mean())
        if shares[-1] < FEW_FALSE / 4:
            break
    return FalseNeighbours(np.array(shares), delay)


def chosen(signal: Signal, dimension: int | None, delay: int | None) -> tuple[int, int]:
    """The dimension and the delay, each as given or else by the methods above."""
    delay = mutual_information(signal).delay if delay is None else checks.count("delay", delay)
    if dimension is None:
        return false_neighbours(signal, delay).dimension, delay
    return checks.count("dimension", dimension), delay

"""Long-run statistics of trajectories, and distances between them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ..core.series import Rows

JOINT_BINS = 16


class Ruler(NamedTuple):
    """The scales, taken from the reference, on which every run is measured."""

    std: Float[np.ndarray, " channels"]
    edges: Float[np.ndarray, "bins+1 channels"]
    """Quantiles of the reference, so that each bin of the joint law holds equal mass."""
    lags: int
    """The longest lag of the autocorrelation."""
    delay: int
    """T in the joint law of (w[t], w[t + T])."""
    segment: int
    """The length of a segment of the power spectrum."""


class Statistics(NamedTuple):
    """What one run looks like in the long term. Each field ends with the channel axis."""

    quantiles: Float[np.ndarray, "levels channels"]
    autocorrelation: Float[np.ndarray, "lags channels"]
    joint: Float[np.ndarray, "bins bins channels"]
    power: Float[np.ndarray, "frequencies channels"]


def ruler(reference: Rows, rows: int) -> Ruler:
    """Scales that suit `reference`, for runs of `rows` rows."""
    correlation = autocorrelation(reference, max(rows // 8, 2))
    # A quarter of a period for an oscillation, and one step for most maps.
    delay = int(np.cumprod(correlation[:, reference.std(axis=0) > 0].mean(axis=1) > 0.2).sum())
    delay = int(np.clip(delay, 1, max(rows // 32, 1)))
    lags = min(max(20 * delay, 32), max(rows // 8, 2))
    bins = int(np.clip((rows / 30) ** 0.5, 3, JOINT_BINS))
    edges = np.quantile(reference, np.linspace(0, 1, bins + 1), axis=0)
    return Ruler(reference.std(axis=0), edges, lags, delay, min(2 * lags, rows))


def statistics(run: Rows, scales: Ruler) -> Statistics:
    from scipy.signal import welch

    bins = len(scales.edges) - 1
    joint = []
    for values, edges in zip(run.T, scales.edges.T, strict=True):
        cell = np.searchsorted(edges[1:-1], values)
        pairs = cell[: -scales.delay] * bins + cell[scales.delay :]
        joint.append(np.bincount(pairs, minlength=bins**2).reshape(bins, bins) / len(pairs))
    return Statistics(
        np.quantile(run, (np.arange(1000) + 0.5) / 1000, axis=0),
        autocorrelation(run, scales.lags),
        np.stack(joint, axis=-1),
        welch(run, nperseg=scales.segment, axis=0)[1],
    )


def autocorrelation(run: Rows, lags: int) -> Float[np.ndarray, "lags channels"]:
    """At lags 0 to `lags - 1`. A constant channel counts as perfectly correlated."""
    from scipy.signal import fftconvolve

    centred = run - run.mean(axis=0)
    sums = fftconvolve(centred, centred[::-1], axes=0)[len(run) - 1 :][:lags]
    return np.divide(sums, sums[:1], out=np.ones_like(sums), where=sums[:1] > 0)


def distances(
    a: Statistics, b: Statistics, scales: Ruler
) -> dict[str, Float[np.ndarray, " channels"]]:
    """For each channel, four distances between two runs, all free of units."""
    shares = [run.power / np.maximum(run.power.sum(axis=0), 1e-300) for run in (a, b)]
    return {
        # Wasserstein's distance is the mean gap between quantiles.
        "density": np.abs(a.quantiles - b.quantiles).mean(axis=0) / scales.std,
        "autocorrelation": np.sqrt(np.mean((a.autocorrelation - b.autocorrelation) ** 2, axis=0)),
        "joint law": np.abs(a.joint - b.joint).sum(axis=(0, 1)) / 2,
        "spectrum": np.sqrt(((np.sqrt(shares[0]) - np.sqrt(shares[1])) ** 2).sum(axis=0) / 2),
    }

"""The correlation dimension of Grassberger and Procaccia."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from ..core.display import AbstractResult
from .embedding import chosen
from .signal import Cloud, signal_of, thinned

FEWEST_PAIRS = 200
RADII_A_DECADE = 8


class CorrelationDimension(AbstractResult):
    """The share of pairs within each radius, in standard deviations, and its slope in logs."""

    radii: Float[np.ndarray, " radii"]
    sums: Float[np.ndarray, " radii"]
    fitting_range: tuple[float, float]
    value: float
    dimension: int
    delay: int

    def describe(self) -> str:
        low, high = self.fitting_range
        warning = "\nIt nearly fills the embedding, as noise does. Try a higher `dimension`."
        return (
            f"Correlation dimension {self.value:.3g}, fitted from radius {low:.3g} to {high:.3g}, "
            f"in {self.dimension} dimension(s) at a delay of {self.delay}"
            f"{warning * (self.value > 0.8 * self.dimension)}"
        )


def correlation_dimension(
    series: Any, dimension: int | None = None, delay: int | None = None, *, channel: Any = 0
) -> CorrelationDimension:
    """The slope of the correlation sum, over the decade of radii where it is steadiest.

    `dimension` is that of the embedding, by default one more than `false_neighbours` finds.
    """
    signal, spare = signal_of(series, channel), dimension is None
    dimension, delay = chosen(signal, dimension, delay)
    cloud = Cloud(signal, dimension + spare, delay)
    own = thinned(cloud.starts, 2000)
    vectors = cloud.vectors(own)
    strangers = np.linalg.norm(
        vectors[:, None] - cloud.vectors(thinned(cloud.starts[1:], 50)), axis=2
    )
    # The count costs as much as the pairs that it finds, so a long series stops at smaller radii.
    largest = max(np.quantile(strangers, min(0.05, 2e4 / len(cloud.starts))), 1e-3)
    radii = largest * 10 ** np.linspace(-4, 0, 4 * RADII_A_DECADE + 1)
    counts = KDTree(vectors).count_neighbors(cloud.tree, radii, cumulative=False)
    pairs, valid = len(own) * len(cloud.starts), np.zeros(len(signal.x) + 1, bool)
    valid[cloud.starts] = True
    for shift in range(-cloud.exclusion, cloud.exclusion + 1):
        close = valid.take(own + shift, mode="clip") & (own + shift >= 0)
        distances = np.linalg.norm(vectors[close] - cloud.vectors(own[close] + shift), axis=1)
        counts = counts - np.bincount(np.searchsorted(radii, distances), None, len(radii) + 1)[:-1]
        pairs -= close.sum()
    counts = np.cumsum(counts)
    kept = (counts >= FEWEST_PAIRS) | (np.arange(len(radii)) >= len(radii) - 3)
    radii, sums = radii[kept], counts[kept].clip(1) / pairs
    slopes = np.diff(np.log(sums)) / np.diff(np.log(radii))
    windows = np.lib.stride_tricks.sliding_window_view(slopes, min(RADII_A_DECADE, len(slopes)))
    fitted = slice(first := int(windows.std(axis=1).argmin()), first + windows.shape[1] + 1)
    slope = float(np.polyfit(np.log(radii[fitted]), np.log(sums[fitted]), 1)[0])
    ends = float(radii[fitted][0]), float(radii[fitted][-1])
    return CorrelationDimension(radii, sums, ends, slope, dimension + spare, delay)

"""Is a series more than linear noise seen through a fixed distortion?"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from ..core import checks
from ..core.display import AbstractResult
from ..core.series import Series, list_trajectories
from .signal import FEWEST, Cloud, one_channel, signal_of, thinned, whole_windows

ITERATIONS = 50
MOST_TESTED = 20_000


class SurrogateTest(AbstractResult):
    """A statistic of the series, and the same of each surrogate."""

    statistic: float
    surrogates: Float[np.ndarray, " surrogates"]
    two_sided: bool

    @property
    def p_value(self) -> float:
        """By rank: of a value so low or, for your own statistic, so extreme."""
        low, high = (self.surrogates <= self.statistic), (self.surrogates >= self.statistic)
        rank = 2 * (1 + min(low.sum(), high.sum())) if self.two_sided else 1 + low.sum()
        return min(float(rank / (len(self.surrogates) + 1)), 1.0)

    def describe(self) -> str:
        return (
            f"Statistic {self.statistic:.4g}, against {self.surrogates.min():.4g} to "
            f"{self.surrogates.max():.4g} in {len(self.surrogates)} surrogates: "
            f"p = {self.p_value:.3g}"
        )


def surrogates(series: Any, count: int = 19, *, seed: int = 0, channel: Any = 0) -> list[Any]:
    """Shuffles of a channel that keep its values, its gaps and nearly its spectrum.

    This is Schreiber and Schmitz's iterated amplitude-adjusted Fourier transform, IAAFT. A list
    of series gives a list of surrogates for each.
    """
    if (parts := list_trajectories(series)) is not None:
        return [surrogates(p, count, seed=seed + i, channel=channel) for i, p in enumerate(parts)]
    values, series = one_channel(series, channel)
    checks.output_size(checks.count("count", count), len(values))
    rng = np.random.default_rng(checks.seed(seed))
    return [
        Series(_shuffled(values, rng), names=series.names, times=series.timeline)
        for _ in range(count)
    ]


def _shuffled(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    seen = np.flatnonzero(~np.isnan(values))
    filled = np.interp(np.arange(len(values)), seen, values[seen])
    amplitudes, ranked = np.abs(np.fft.rfft(filled)), np.sort(filled)
    shuffled = rng.permutation(filled)
    for _ in range(ITERATIONS):
        spectrum = np.fft.rfft(shuffled)
        smooth = np.fft.irfft(spectrum * amplitudes / (np.abs(spectrum) + 1e-300), len(values))
        shuffled[np.argsort(smooth)] = ranked
    result = np.full(len(values), np.nan)
    result[seen[np.argsort(shuffled[seen])]] = np.sort(values[seen])
    return result


def surrogate_test(
    series: Any,
    count: int = 39,
    statistic: Callable[[np.ndarray], float] | None = None,
    *,
    seed: int = 0,
    channel: Any = 0,
) -> SurrogateTest:
    """Rank a `statistic` of the values among those of `count` IAAFT surrogates.

    By default it is the error of forecasting by nearest neighbours, and only a low one counts.
    A small p shows that the series is nonlinear or not stationary, which is less than chaos. The
    last 20,000 rows are used, trimmed so that their ends meet.
    """
    values = one_channel(series, channel)[0]
    values = values[: np.flatnonzero(~np.isnan(values))[-1] + 1][-MOST_TESTED:]
    values = _with_matching_ends(values)
    signal, two_sided = signal_of(values), statistic is not None
    delay = min(signal.decorrelation(0.6), max(len(values) // 100, 1))
    while delay > 1 and len(whole_windows(values, delay * np.arange(5))) < FEWEST:
        delay //= 2
    measure = (
        checks.function("statistic", statistic)
        if two_sided
        else functools.partial(_forecast_error, delay=delay)
    )
    others = [measure(other.values[:, 0]) for other in surrogates(values, count, seed=seed)]
    own = float(measure(values))
    if not np.isfinite([own, *others]).all():
        raise ValueError("The statistic is not finite. Gaps reach it as NaN.")
    return SurrogateTest(own, np.array(others, float), two_sided)


def _with_matching_ends(values: np.ndarray) -> np.ndarray:
    """A jump between the ends adds high frequencies to every surrogate, and not to the series."""
    spare = min(len(values) // 10, 300, max(int((~np.isnan(values)).sum()) - 100, 0) // 2)
    if spare < 4:
        return values
    first, last = (np.c_[part[:-1], part[1:]] for part in (values[:spare], values[-spare:]))
    jumps = np.nan_to_num(((first[:, None] - last) ** 2).sum(axis=2), nan=np.inf)
    start, end = np.unravel_index(jumps.argmin(), jumps.shape)
    return values[start : len(values) - spare + end]


def _forecast_error(values: np.ndarray, delay: int) -> float:
    cloud = Cloud(signal_of(values), 4, delay, ahead=delay)
    own = thinned(cloud.starts, 1000)
    guesses = cloud.x[cloud.nearest(own, 3) + 4 * delay].mean(axis=1)
    return float(np.abs(guesses - cloud.x[own + 4 * delay]).mean())

"""A quick look at how many past rows predict the next, by polynomial regression."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ..core import checks
from ..core.recordings import Recordings
from .chebyshev import chebyshev, feature_count
from .coordinates import (
    Basis,
    after_faint_rows,
    differences,
    in_basis,
    pooling,
    whitening,
    window_samples,
)
from .levels import center_basis

LAGS = (*range(1, 13), 14, 16, 20, 24, 32, 48, 72)
MOST_FEATURES = 500
HIGHEST_DEGREE = 24

EXACT = 1e-10
CLEAN = 1e-5
"""Bounds on `Trial.unexplained`: as good as the survey can tell, and free of noise."""


class Trial(NamedTuple):
    """A delay polynomial and its one-step error on rows that it was not fitted to."""

    lags: int
    degree: int
    features: int
    error: float
    """The mean square, on scaled data."""
    unexplained: float
    """The same, as a share of a linear fit's. Any smooth series has a small `error`, but only
    a window that holds the whole state makes this small."""


class Embedding(NamedTuple):
    lags: int
    noisy: bool
    nonlinear: bool
    """Whether a polynomial predicts far better than any line does."""

    def basis(self, data: Recordings, lags: int, derivatives: bool = False) -> Basis | None:
        """The coordinates for a network on `lags` rows. With noise no row is redundant."""
        data.require_length(lags, 1)
        checks.output_size(lags * data.channels, lags * data.channels)
        needed = lags if self.noisy else min(self.lags, lags)
        if derivatives:
            newest = differences(data, needed)
        else:
            newest = pooling(data, needed) if self.noisy else whitening(data, needed)
        return center_basis(after_faint_rows(newest, data.channels, needed, lags), data, lags)


def survey(data: Recordings, lags: int | None = None) -> list[Trial]:
    """Trials of every affordable degree, for `lags` or for a growing number of them."""
    trials: list[Trial] = []
    for length in LAGS if lags is None else (lags,):
        inputs = length * data.channels
        if trials and (len(data.origins(length, 1)) < 6 * (inputs + 1) or inputs > MOST_FEATURES):
            break
        trials += _trials(data, length)
        if min(trial.unexplained for trial in trials) < EXACT:
            break
    return trials


def embedding(trials: list[Trial]) -> Embedding:
    """The fewest rows that predict about as well as any number does."""
    least = min(trial.unexplained for trial in trials)
    if least < CLEAN:
        # More lags would mostly make up for a low degree, which a network does not need.
        enough = [trial for trial in trials if trial.unexplained <= max(30 * least, 1e-8)]
    else:
        best = min(trial.error for trial in trials)
        enough = [trial for trial in trials if trial.error <= 1.05 * best]
    line = min(trial.error for trial in trials if trial.degree == 1)
    nonlinear = min(trial.error for trial in trials) < 0.5 * line
    return Embedding(min(trial.lags for trial in enough), least >= CLEAN, nonlinear)


def front(trials: list[Trial], gain: float) -> list[Trial]:
    """By size, the trials whose error is below `gain` times that of the one chosen before."""
    chosen: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: trial.features):
        if not chosen or trial.error < gain * chosen[-1].error:
            chosen.append(trial)
    return chosen


def _trials(data: Recordings, lags: int) -> list[Trial]:
    inputs, targets = window_samples(data, lags, most=4000)
    inputs = in_basis(inputs, whitening(data, lags))
    targets = targets[..., : data.targets]
    fitted = np.arange(len(inputs)) % 4 != 3
    checked = ~fitted if len(inputs) > 3 else fitted
    most = MOST_FEATURES if lags <= 16 else 0
    sizes = [feature_count(inputs.shape[1], d) for d in range(1, HIGHEST_DEGREE + 1)]
    sizes = sizes[:1] + [n for n in sizes[1:] if n <= min(most, fitted.sum() / 3)]
    columns: Any = np.ascontiguousarray(inputs.T)
    features = np.asarray(chebyshev(inputs, len(sizes))(columns))
    linear = features[: sizes[0]].T
    # With the linear part taken out first, the normal equations' rounding is relative to the rest.
    rest = targets[:, 0] - linear @ np.linalg.lstsq(linear[fitted], targets[fitted, 0])[0]
    train, check = features[:, fitted], features[:, checked]
    gram = train @ train.T
    lower = np.linalg.cholesky(gram + 1e-15 * np.trace(gram) * np.eye(len(gram)))
    # Features are ordered by degree, so each leading block of the factor solves a lower degree.
    projected = scipy.linalg.solve_triangular(lower, train @ rest[fitted], lower=True)
    weights = (scipy.linalg.solve_triangular(lower[:n, :n].T, projected[:n]) for n in sizes)
    errors = [float(np.mean((check[: len(w)].T @ w - rest[checked]) ** 2)) for w in weights]
    return [
        Trial(lags, degree, n, error, error / max(errors[0], 1e-16))
        for degree, (n, error) in enumerate(zip(sizes, errors, strict=True), 1)
    ]

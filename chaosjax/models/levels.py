"""Models that read each window relative to its own mean, and so follow a level that moves."""

from typing import Any

import numpy as np
from jaxtyping import Bool

from ..core.bounds import has_floor_at_zero
from ..core.recordings import Recordings
from .coordinates import Basis

LEVEL_LAGS = 12
"""The fewest rows that such a model reads by default, so that their mean is a steady level."""

MARGIN = 0.75
"""The validation error of a centred linear forecast must fall to this fraction of a plain one's."""


def find_moving_levels(data: Recordings, horizon: int) -> Bool[np.ndarray, " channels"]:
    """Return the targets that a linear model forecasts far better from centred windows."""
    lags, log_ratios = get_level_lags(data), []
    for steps in {1, horizon}:
        training, validation = (
            data.windows(lags, steps, held_out=held_out, most=2000) for held_out in (False, True)
        )
        if len(training) < 2 * lags or not len(validation):
            return np.zeros(data.channels, bool)
        errors = [
            [
                _compute_error(training[..., i], validation[..., i], lags, centred)
                for i in range(data.targets)
            ]
            for centred in (True, False)
        ]
        # An error this small is that of an exact law, which the plain model has found as well.
        log_ratios.append(np.log(np.add(errors[0], 1e-6) / np.add(errors[1], 1e-6)))
    is_moving: Any = np.array(log_ratios).mean(axis=0) < np.log(MARGIN)
    # A floor fixes the level: what changes above it, as sunlight does by season, is a scale.
    for i in np.flatnonzero(is_moving):
        is_moving[i] = not has_floor_at_zero(data.rows[data.observed[:, i], i])
    return np.pad(is_moving, (0, data.channels - data.targets))


def get_level_lags(data: Recordings) -> int:
    return int(np.clip(data.longest() // 8, 2, LEVEL_LAGS))


def center_basis(basis: Basis | None, data: Recordings, lags: int) -> Basis | None:
    """Return `basis`, applied after each moving level is subtracted from its window."""
    if data.moving_levels is None or lags == 1:
        return basis
    centering = np.eye(lags * data.channels)
    centering -= np.kron(np.full((lags, lags), 1 / lags), np.diag(data.moving_levels))
    return centering if basis is None else basis @ centering


def find_centered_channels(
    data: Recordings, basis: Any, lags: int
) -> Bool[np.ndarray, " channels"]:
    """Return the channels whose level `center_basis` has taken out of `basis`."""
    if data.moving_levels is None or basis is None:
        return np.zeros(data.channels, bool)
    columns = np.asarray(basis).reshape(-1, lags, data.channels)
    is_blind = np.abs(columns.sum(axis=1)).max(axis=0) <= 1e-6 * np.abs(columns).max(axis=(0, 1))
    return data.moving_levels & is_blind


def compute_mean_offsets(basis: Basis, centred: Bool[np.ndarray, " channels"]) -> np.ndarray:
    """Return the weights that give each centred channel's window mean, less its newest value."""
    return -np.linalg.pinv(basis, rcond=1e-9)[-len(centred) :] * centred[:, None]


def _compute_error(training: np.ndarray, validation: np.ndarray, lags: int, centred: bool) -> float:
    if centred:
        training, validation = (
            w - w[:, :lags].mean(axis=1, keepdims=True) for w in (training, validation)
        )
    known, asked = (np.c_[w[:, :lags], np.ones(len(w))] for w in (training, validation))
    weights = np.linalg.lstsq(known, training[:, lags:], rcond=1e-9)[0]
    return float(np.mean((asked @ weights - validation[:, lags:]) ** 2))

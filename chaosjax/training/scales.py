"""Bringing trajectories of unlike levels and scales to common units."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float

from ..core.adaptation import are_unlike, compute_moments
from ..core.recordings import Recordings
from ..core.system import Climate
from ..models.chebyshev import chebyshev, feature_count

MAX_LAW_NMSE = 0.01
"""Above this one-step error, a nonlinear law cannot be told from a difference in scale."""


def rescale_if_unlike(data: Recordings) -> Recordings:
    """Return `rescale_trajectories`, unless the differences between them are one system's own."""
    if (
        data.recording[-1] == 0
        or data.times is not None
        or not are_unlike(_split_training_rows(data))
    ):
        return data
    rescaled = rescale_trajectories(data, None)
    plain_error, rescaled_error = (
        min(_compute_error(rows, lags) for lags in (1, 2, 4) if lags < data.longest() // 2)
        for rows in (data, rescaled)
    )
    # The full state of a flow may lie on several attractors, which only its own units tell apart.
    is_flow = data.targets > 1 and data.smooth.all()
    margin = 1.2 if plain_error > MAX_LAW_NMSE and not is_flow else 0.3
    return rescaled if rescaled_error < margin * plain_error else data


def rescale_trajectories(data: Recordings, climate: Climate | None) -> Recordings:
    """Give each trajectory's targets the mean and spread of `climate`, or else of the last one."""
    mean, std = compute_moments(_split_training_rows(data))
    reference = np.flatnonzero((std > 0).all(axis=1)).max(initial=0)
    mean, std = np.nan_to_num(mean), np.where(std > 0, std, 1)
    centre, spread = (
        (mean[reference], std[reference])
        if climate is None
        else (np.asarray(p)[: data.targets] for p in climate[:2])
    )
    rows = data.rows.copy()
    rows[:, : data.targets] -= mean[data.recording]
    rows[:, : data.targets] = centre + rows[:, : data.targets] * spread / std[data.recording]
    return dataclasses.replace(data, rows=rows, is_rescaled=True)


def _split_training_rows(data: Recordings) -> list[Float[np.ndarray, "rows targets"]]:
    """Return the training rows of each trajectory, or all rows of one that is held out whole."""
    rows = np.where(data.observed, data.rows, np.nan)[:, : data.targets]
    cuts = np.flatnonzero(np.diff(data.recording)) + 1
    pairs = zip(np.split(rows, cuts), np.split(data.held_out, cuts), strict=True)
    return [part if held_out.all() else part[~held_out] for part, held_out in pairs]


def _compute_error(data: Recordings, lags: int) -> float:
    """Return a delay polynomial's one-step NMSE, in geometric mean over the trajectories."""
    origins = data.origins(lags, 1, most=5000)
    rows = (data.rows - np.asarray(data.climate.mean)) / np.asarray(data.climate.std)
    inputs = rows[origins[:, None] - np.arange(lags, 0, -1)].reshape(len(origins), -1)
    limit = min(300, len(origins) / 10)
    degree = max(d for d in range(1, 6) if d == 1 or feature_count(inputs.shape[1], d) <= limit)
    columns: Any = np.ascontiguousarray(inputs.T)
    design, targets = (
        np.asarray(chebyshev(inputs, degree)(columns)).T,
        rows[origins, : data.targets],
    )
    residuals = targets - design @ np.linalg.lstsq(design, targets)[0]
    std = (
        compute_moments(_split_training_rows(data))[1]
        / np.asarray(data.climate.std)[: data.targets]
    )
    is_varying = (std > 0).all(axis=1)[recording := data.recording[origins]]
    squares = np.mean((residuals[is_varying] / std[recording[is_varying]]) ** 2, axis=1)
    codes = np.unique(recording[is_varying], return_inverse=True)[1]
    return float(np.exp(np.log(np.bincount(codes, squares) / np.bincount(codes) + 1e-12).mean()))

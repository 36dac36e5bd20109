"""Time derivatives of sampled trajectories."""

import numpy as np
from jaxtyping import Float

from ..core.recordings import Recordings


def estimate_rates(data: Recordings) -> Float[np.ndarray, "rows channels"]:
    """The slope of a seventh-degree spline through each trajectory.

    Training and validation rows get separate splines, so that neither shapes the other.
    """
    from scipy.interpolate import make_interp_spline

    times = np.arange(len(data.rows)) * data.dt if data.times is None else data.times
    whole = data.observed.all(axis=1)
    cuts = (
        np.flatnonzero((np.diff(data.recording) != 0) | np.diff(data.held_out) | np.diff(whole)) + 1
    )
    rates = np.zeros_like(data.rows)
    for piece in np.split(np.arange(len(times)), cuts):
        if len(piece) > 1:
            degree = min(7, len(piece) - 1)
            spline = make_interp_spline(times[piece], data.rows[piece], k=degree)
            rates[piece] = spline(times[piece], nu=1)
    return rates

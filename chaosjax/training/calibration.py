"""What a fit learns from its model's errors: the widths of intervals, and any floor at zero."""

import numpy as np

from ..analysis.conformal import Sample, calibration
from ..analysis.rolling import Runs, run_from_origins
from ..core.adaptation import Units
from ..core.bounds import Bounds, get_zero_tolerance, has_floor_at_zero, parse_bounds
from ..core.fitted import Calibration, Fitted
from ..core.recordings import Recordings
from ..core.trees import replace
from .work import affordable_origins


def calibrate_on_validation(
    model: Fitted, data: Recordings, horizon: int
) -> tuple[Calibration | None, Bounds]:
    """Error sizes from the training rows, which show every season, ranked on the held-out rows."""
    bounds = get_stated_bounds(model)
    if data.times is not None or data.rates is not None:
        return None, bounds
    truth = np.where(data.observed, data.rows, np.nan)[:, : data.targets]
    most = min(200_000 // (horizon * data.targets), max(affordable_origins(model), 256))
    most, samples = int(np.clip(most, 200, 2000)), []
    for held_out in False, True:
        origins = data.origins(model.context, horizon, held_out=held_out, most=most)
        runs = run_from_origins(model, data.rows, data.inputs, origins, horizon)
        samples.append((Runs(*runs, Units()), truth[origins[:, None] + np.arange(horizon)]))
    if not data.is_rescaled:  # Otherwise the rows are not in the units that the bounds are in.
        bounds = _add_floor(bounds, truth, samples[1])
        samples = [
            (runs._replace(forecasts=bounds.clip(runs.forecasts, np.inf)), actual)
            for runs, actual in samples
        ]
    return calibration(model, *samples), bounds


def get_stated_bounds(model: Fitted) -> Bounds:
    return parse_bounds(None, model.targets) if model.bounds is None else model.bounds.keep_stated()


def _add_floor(bounds: Bounds, truth: np.ndarray, validation: Sample) -> Bounds:
    """Add a floor where the data show one, and it improves a validation forecast or interval."""
    forecasts, actual = validation[0].forecasts, validation[1]
    errors = np.ma.masked_invalid(np.abs(forecasts - actual)).mean(axis=0).filled(0)
    has_floor = (forecasts < 2 * errors).any(axis=(0, 1)) & np.isneginf(bounds.lower)
    for i in np.flatnonzero(has_floor):
        has_floor[i] = has_floor_at_zero(truth[:, i])
    tolerances = [
        get_zero_tolerance(truth[:, i]) if is_set else np.inf for i, is_set in enumerate(has_floor)
    ]
    return replace(
        bounds, lower=np.where(has_floor, 0, bounds.lower), contradiction=-np.array(tolerances)
    )

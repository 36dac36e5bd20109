"""Forecasts with prediction intervals."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float

from ..core import checks
from ..core.adaptation import Units
from ..core.devices import select_devices_automatically
from ..core.display import AbstractResult, table
from ..core.fitted import Fitted
from ..core.forecast import forecast_run, lowest
from ..core.frequency import DAY
from ..core.history import clip_to_bounds
from ..core.series import Series, pair_trajectories
from ..core.system import require_system
from ..core.trees import replace
from .conformal import calibration
from .rolling import (
    MOST_ORIGINS,
    RollingForecaster,
    Runs,
    get_first_origin,
    joined,
    spaced_origins,
    take_targets,
)
from .widths import IntervalWidths

MAX_LEAD = 2000
"""A longer gap at the end of a history widens the intervals no further."""

MAX_SAMPLE_VALUES = 2**22


class Intervals(AbstractResult):
    """A forecast, and for each level the bounds that should hold the truth that often."""

    forecast: Series
    lower: Float[np.ndarray, "levels steps targets"]
    upper: Float[np.ndarray, "levels steps targets"]
    levels: tuple[float, ...] = eqx.field(static=True)

    def to_pandas(self) -> Any:
        frame = self.forecast.to_pandas()
        for channel, name in enumerate(self.forecast.names):
            for level, lower, upper in zip(self.levels, self.lower, self.upper, strict=True):
                frame[f"{name}_lower_{100 * level:g}"] = lower[:, channel]
                frame[f"{name}_upper_{100 * level:g}"] = upper[:, channel]
        return frame

    def describe(self) -> str:
        frame = self.to_pandas()
        return table(frame.reset_index().astype(object).to_numpy(), ["time", *frame.columns])


@select_devices_automatically
def intervals(
    model: Fitted,
    history: Any,
    steps: int,
    levels: float | Sequence[float] = (0.5, 0.9),
    *,
    known: Any = None,
) -> Any:
    """`forecast`, with prediction intervals at each of `levels`.

    `fit` calibrates them on its validation rows, as far ahead as its horizon. Further ahead, they
    grow as the model's errors on `history` do. A history that goes well beyond the training data
    also adapts them to its recent errors.
    """
    if (parts := pair_trajectories(history, known=known)) is not None:
        return [intervals(model, part, steps, levels, known=own) for part, own in parts]
    levels = parse_levels("levels", levels)
    series, middle, spreads, units = forecast_run(
        require_system(model), history, steps, known, True
    )
    runs = Runs(middle.values[None], np.asarray(spreads)[None, :, : middle.channels], units)
    origins = np.array([len(series)])
    widths = IntervalWidths(model, series, origins, steps, levels, _count_leads(model, series))
    widths = np.maximum.accumulate(widths.compute(runs, origins)[:, 0])
    lower, upper = (
        clip_to_bounds(model, middle.values + w, lowest(series)) for w in (-widths, widths)
    )
    return Intervals(middle, lower, upper, levels)


def parse_levels(name: str, levels: Any) -> tuple[float, ...]:
    return tuple(sorted({checks.fraction(name, p) for p in np.ravel(levels).tolist() or [[]]}))


def _count_leads(model: Fitted, series: Series) -> np.ndarray:
    """Return the gaps at the end of each target, across which its errors have grown already."""
    leads = np.isnan(series.values[::-1]).argmin(axis=0).clip(max=MAX_LEAD)
    # Blank nights were among the errors that calibrated the model.
    return leads * (leads * series.dt >= DAY) if model.holds_gaps else leads


@select_devices_automatically
def calibrate(model: Fitted, data: Any, horizon: int, *, history: Any = None) -> Fitted:
    """`model` with intervals calibrated afresh on the rows of `data` that it was not fitted to."""
    if not isinstance(model, Fitted):
        raise TypeError(f"`calibrate` needs a fitted model, got {type(model).__name__}.")
    horizon, samples = checks.count("horizon", horizon), []
    parts = pair_trajectories(data, history=history) or [(data, history)]
    for part, past in parts:
        series, start = joined(model, past, part)
        first = max(start, get_first_origin(model, series))
        if len(parts) > 1 and len(series) < first + horizon:
            continue
        most = int(np.clip(MAX_SAMPLE_VALUES // (horizon * series.channels), 200, MOST_ORIGINS))
        origins = spaced_origins(
            first, len(series), horizon, None, start=start, most=-(-most // len(parts))
        )
        seen = np.r_[0, np.cumsum(model.history.find_training_rows(series.values))]
        if len(origins := origins[seen[origins + horizon] == seen[origins]]):
            runs = RollingForecaster(model.bare, series, origins[0], horizon).run(origins)
            rows = runs.forecasts, take_targets(series.values, origins, horizon)
            samples.append([*map(runs.units.to_model, rows), runs.spreads])
    if not samples:
        raise ValueError(f"`data` has no {horizon} rows on end that the model was not fitted to.")
    forecasts, actual, spreads = map(np.concatenate, zip(*samples, strict=True))
    sample = Runs(forecasts, spreads, Units()), actual
    return replace(model, calibration=calibration(model, sample, sample))

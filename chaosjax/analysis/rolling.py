"""Free runs from many origins in one series."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..core import checks
from ..core.adaptation import MIN_SCALE_ROW_COUNT, UnitEstimator, Units, rescales_history
from ..core.devices import move_to_default_device, targets_accelerator
from ..core.equations import AbstractEquations
from ..core.error_control import refine_for
from ..core.forecast import run_after
from ..core.history import clip_to_bounds, complete_rows, padded, series_for
from ..core.night import zero_at_night
from ..core.placement import use_fastest_device_for
from ..core.series import Rows, Series
from ..core.simulate import compiled_warm
from ..core.system import AbstractSystem
from ..core.trees import replace
from ..core.unroll import Batched
from ..core.wrapper import inside

BATCH = 256
ACCELERATOR_BATCH = 1024
MOST_ORIGINS = 2000

CHUNK_VALUES = 2**21
"""About how many forecast values exist at once, however many origins there are."""

Cube = Float[np.ndarray, "origins horizon targets"]


class Runs(NamedTuple):
    """The targets' forecasts, and how far an ensemble's members disagree about them."""

    forecasts: Cube
    spreads: Cube
    """In the model's units."""
    units: Units


def joined(model: AbstractSystem, history: Any, test: Any) -> tuple[Series, int]:
    """The history and the test series as one, and the row at which the test begins."""
    test = series_for(model, test, "test series")
    if not len(test):
        raise ValueError("The test series has no rows.")
    if history is None or not len(past := series_for(model, history, "history")):
        return test, 0

    def both(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        return {name: np.r_[first[name], second[name]] for name in second if name in first}

    covariates, known = both(past.covariates, test.covariates), both(past.known, test.known)
    values, line = (
        np.concatenate([past.values, test.values]),
        past.timeline.concatenate(test.timeline),
    )
    series = Series(values, names=test.names, times=line, covariates=covariates, known=known)
    return series, len(past)


def get_first_origin(model: AbstractSystem, series: Series) -> int:
    """Return the first row of `series` that has enough rows before it for a forecast."""
    if not rescales_history(model):
        return model.lags
    counts = np.cumsum(~np.isnan(series.values), axis=0).min(axis=1)
    return max(model.lags, int(np.searchsorted(counts, MIN_SCALE_ROW_COUNT)) + 1)


def spaced_origins(
    first: int,
    rows: int,
    horizon: int,
    stride: int | None,
    *,
    start: int = 0,
    most: int = MOST_ORIGINS,
) -> Int[np.ndarray, " origins"]:
    """Origins from row `first`, as far as `horizon` rows follow them."""
    if rows - horizon < first:
        raise ValueError(
            f"Scoring {horizon} steps ahead needs a test series of at least "
            f"{first + horizon - start} rows, got {rows - start}. Shorten the horizon, or pass the "
            "rows before it as `history`."
        )
    if (stride := checks.optional_count("stride", stride)) is None:
        stride = math.ceil((rows - horizon - first + 1) / most)
        # A stride that divides a day would start every forecast at the same few hours.
        stride = next(s for s in range(stride, stride + 6) if math.gcd(s, 6) == 1)
    return np.arange(first, rows - horizon + 1, stride)


def split_origins(origins: np.ndarray, values_per_origin: int) -> Iterator[np.ndarray]:
    """Yield `origins` in chunks of a power of two, each of about `CHUNK_VALUES` values."""
    size = _get_chunk_size(values_per_origin)
    return (origins[i : i + size] for i in range(0, len(origins), size))


def take_targets(values: Rows, origins: np.ndarray, horizon: int) -> Cube:
    """Return the `horizon` rows of `values` from each origin, with NaN past their end."""
    index = origins[:, None] + np.arange(horizon)
    rows = values.take(index, axis=0, mode="clip").astype(float, copy=False)
    rows[index >= len(values)] = np.nan
    return rows


class RollingForecaster:
    """Forecasts a checked series from origins at or after `first`, each from the rows before it."""

    def __init__(self, model: AbstractSystem, series: Series, first: int, horizon: int) -> None:
        self.series, self.first, self.horizon = series, first, horizon
        self.estimator = UnitEstimator(model, series.values)
        # Gaps are bridged once, in the units of the first origin.
        found = self.estimator.estimate(np.array([first]))
        units = Units() if found is None else Units(*(part[0] for part in found))
        adapted = replace(series, values=units.to_model(series.values))
        rows, self.inputs = complete_rows(model, adapted, "series", max(first - model.context, 0))
        self.rows = np.c_[units.to_user(rows[:, : series.channels]), rows[:, series.channels :]]
        self.lowest = np.fmin.accumulate(series.values, axis=0)
        if self.inputs is None and inside(model, AbstractEquations) is not None:
            state = compiled_warm(model, padded(model, rows[:first], model.context))
            model = refine_for(model, state, horizon)
        self.model = model

    def run(self, origins: np.ndarray) -> Runs:
        units, model, series = self.estimator.estimate(origins), self.model, self.series
        forecasts, spreads = run_from_origins(
            model, self.rows, self.inputs, origins, self.horizon, units
        )
        forecasts = forecasts if units is None else units.to_user(forecasts)
        forecasts = clip_to_bounds(model, forecasts, self.lowest[origins - 1, None])
        if getattr(model, "nights", ()):
            times = series.time.take(origins[:, None] + np.arange(self.horizon), mode="clip")
            forecasts = zero_at_night(model, forecasts, times, series[: self.first])
        return Runs(forecasts, spreads, units or Units())

    def run_in_chunks(self, origins: np.ndarray) -> Iterator[tuple[np.ndarray, Runs]]:
        values = (self.horizon + self.model.context) * self.series.channels
        return ((chunk, self.run(chunk)) for chunk in split_origins(origins, values))


def run_from_origins(
    model: AbstractSystem,
    rows: Rows,
    inputs: Rows | None,
    origins: np.ndarray,
    horizon: int,
    units: Units | None = None,
) -> tuple[Cube, Cube]:
    """Return the forecasts and spreads, in the model's units, from `rows` that have no gaps."""
    checks.output_size(2 * len(origins) * horizon, rows.shape[1])
    targets, context, dtype = len(model.targets), model.context, model.initial.y.dtype
    padded(model, None, context)  # This refuses a system whose state a history does not show.
    results = []
    with use_fastest_device_for(model, len(origins), context + horizon):
        batched = Batched(move_to_default_device(model))
        size = 1 if len(origins) == 1 else ACCELERATOR_BATCH if targets_accelerator() else BATCH
        size = min(size, _get_chunk_size((horizon + context) * targets))
        for batch in np.resize(np.arange(len(origins)), (math.ceil(len(origins) / size), size)):
            index = origins[batch, None] + np.arange(-context, horizon)
            history = rows.take(index[:, :context], axis=0, mode="clip")
            if units is not None:
                own = Units(*(part[batch] for part in units))
                history[..., :targets] = own.to_model(history[..., :targets])
            history[index[:, :context] < 0] = np.nan
            given = None if inputs is None else inputs.take(index, axis=0, mode="clip")
            history, given = (
                None if part is None else part.astype(dtype).transpose(1, 2, 0)
                for part in (history, given)
            )
            runs = run_after(batched, horizon, history, given, True)[1:]
            results.append([np.asarray(part)[:, :targets].transpose(2, 0, 1) for part in runs])
    forecasts, spreads = (
        np.concatenate(parts)[: len(origins)] for parts in zip(*results, strict=True)
    )
    return forecasts, spreads


def _get_chunk_size(values_per_origin: int) -> int:
    return 1 << max(CHUNK_VALUES // values_per_origin, 8).bit_length() - 1

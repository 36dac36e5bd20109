"""The widths of prediction intervals: a model's calibration, extended and adapted on a history."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from ..core import checks
from ..core.fitted import Fitted
from ..core.series import Series
from ..core.system import AbstractSystem
from .conformal import LEVELS, compute_terms
from .rolling import RollingForecaster, Runs, get_first_origin, spaced_origins, take_targets

RECENT = 5 * np.arange(256)
"""How long before an origin the forecasts ended whose errors adapt its interval."""

MIN_RECENT_COUNT = 64
ADAPTATION_INTERVAL = 40
"""The rows for which one adaptation holds."""

MAX_ADAPTATION_STEPS = 48
"""Of a longer horizon, this many evenly spaced steps are used to adapt."""

MIN_GROWTH_COUNT = 10
"""The fewest errors at one step ahead that show how errors grow past the calibrated horizon."""


class IntervalWidths:
    """How far the intervals at `levels` reach, for runs from `origins` in `series`.

    Args:
        leads: For each target, the missing rows between its last observation and the origin.
    """

    def __init__(
        self,
        model: AbstractSystem,
        series: Series,
        origins: Int[np.ndarray, " origins"],
        steps: int,
        levels: Sequence[float],
        leads: Int[np.ndarray, " targets"] | int = 0,
    ) -> None:
        if not isinstance(model, Fitted) or model.calibration is None:
            raise ValueError(
                f"The model is not calibrated. Use `calibrate(model, unseen_rows, {steps})`."
            )
        self.model, self.series, self.levels = model, series, levels
        self.steps, self.reach = steps, len(model.calibration.scale)
        self.scale = np.asarray(model.calibration.scale)
        self.scores = np.stack(
            [_select_scores(level, np.asarray(model.calibration.scores)) for level in levels]
        )
        self.targets = np.arange(series.channels)
        self.ahead = np.arange(steps)[:, None] + leads + 0 * self.targets
        if np.isinf(self.scores[:, : self.ahead.max() + 1]).any():
            raise ValueError(
                f"Too few calibration runs stayed finite for a level of {max(levels):g}. Lower "
                "it, or use `calibrate` on a longer series."
            )
        self.growth = self._estimate_growth(origins[0], int(self.ahead.max()) + 1)
        self.anchors, self.factors = self._adapt(origins)

    def compute(
        self, runs: Runs, origins: np.ndarray
    ) -> Float[np.ndarray, "levels origins steps targets"]:
        factors = self.factors[:, np.searchsorted(self.anchors, origins, "right") - 1, None]
        return (
            factors
            * self._compute_calibrated(runs, self.ahead)
            * self.growth[self.ahead, self.targets]
        )

    def _compute_calibrated(self, runs: Runs, ahead: np.ndarray) -> np.ndarray:
        index = np.minimum(ahead, self.reach - 1), self.targets
        sizes = sum(
            t * self.scale[index][..., i] for i, t in enumerate(compute_terms(self.model, runs))
        )
        return self.scores[:, None, *index] * (sizes * runs.units.scale)

    def _estimate_growth(self, end: int, steps: int) -> Float[np.ndarray, "steps targets"]:
        """Return the error at each step over that at the last calibrated one, before row `end`."""
        growth, measured = np.ones((steps, self.series.channels)), self.reach
        if steps <= self.reach:
            return growth
        history = self.series[max(end - self.model.context - 3 * steps - 2000, 0) : end]
        if (first := get_first_origin(self.model, history)) + self.reach + MIN_GROWTH_COUNT <= len(
            history
        ):
            origins = spaced_origins(first, len(history), self.reach, None, most=256)
            sums = np.zeros((2, *growth.shape))
            for chunk, runs in RollingForecaster(
                self.model.bare, history, first, steps
            ).run_in_chunks(origins):
                errors = np.abs(runs.forecasts - take_targets(history.values, chunk, steps))
                is_finite = np.isfinite(errors)
                sums += np.where(is_finite, errors, 0).sum(axis=0), is_finite.sum(axis=0)
            # A block's last step may be its most or its least accurate, so its last few are pooled.
            last = sums[:, -(-3 * self.reach // 4) - 1 : self.reach].sum(axis=1)
            with np.errstate(invalid="ignore", divide="ignore"):
                ratios = np.where(
                    sums[1] >= MIN_GROWTH_COUNT, sums[0] / sums[1] * last[1] / last[0], np.nan
                )
            measured = (
                int(np.flatnonzero(np.isfinite(ratios).all(axis=1)).max(initial=self.reach - 1)) + 1
            )
            growth[self.reach :] = np.fmax.accumulate(np.fmax(ratios[self.reach :], 1))
        if self.steps > 2 * measured:
            raise ValueError(
                f"Intervals are calibrated {self.reach} steps ahead, and the history is too short "
                f"to extend them to {self.steps}. Give more, or fit with horizon={self.steps}."
            )
        # Past what was measured, errors are taken to grow as a random walk's do.
        return growth * np.sqrt(np.maximum(np.arange(1, steps + 1) / measured, 1))[:, None]

    def _adapt(
        self, origins: np.ndarray
    ) -> tuple[np.ndarray, Float[np.ndarray, "levels anchors targets"]]:
        """Return the rows at which widths are rescaled by recent errors, and the factors."""
        series, steps = self.series, min(self.steps, self.reach)
        seen = self.model.history.find_training_rows(series.values, include_updates=False)
        first = max(np.flatnonzero(seen).max(initial=-1) + 1, get_first_origin(self.model, series))
        start = first + steps + RECENT[MIN_RECENT_COUNT - 1]
        anchors = np.unique(
            origins[origins >= start] - (origins[origins >= start] - start) % ADAPTATION_INTERVAL
        )
        factors = np.ones((len(self.levels), 1 + len(anchors), series.channels))
        if not len(anchors):
            return np.zeros(1, int), factors
        earliest = int(max(first, anchors[0] - steps - RECENT[-1]))
        forecaster = RollingForecaster(self.model.bare, series, earliest, steps)
        for group in np.array_split(np.arange(len(anchors)), -(-len(anchors) // 128)):
            recent = anchors[group, None] - steps - RECENT
            earlier = np.unique(recent[recent >= first])
            ratios = np.concatenate(
                [self._compute_ratios(*run) for run in forecaster.run_in_chunks(earlier)], axis=2
            )
            for i, own in zip(group, recent, strict=True):
                factors[:, 1 + i] = self._select_quantiles(
                    ratios[:, :, np.searchsorted(earlier, own[own >= first])]
                )
        return np.r_[0, anchors], factors

    def _compute_ratios(
        self, origins: np.ndarray, runs: Runs
    ) -> Float[np.ndarray, "levels targets origins steps"]:
        steps = runs.forecasts.shape[1]
        ahead = np.unique(np.linspace(0, steps - 1, MAX_ADAPTATION_STEPS).round().astype(int))
        runs = runs._replace(forecasts=runs.forecasts[:, ahead], spreads=runs.spreads[:, ahead])
        errors = np.abs(runs.forecasts - self.series.values[origins[:, None] + ahead])
        with np.errstate(over="ignore"):
            ratios = errors / np.maximum(self._compute_calibrated(runs, ahead[:, None]), 1e-300)
            return np.moveaxis(ratios, -1, 1).astype(np.float32, order="C")

    def _select_quantiles(self, ratios: np.ndarray) -> Float[np.ndarray, "levels targets"]:
        """Return the factors on the widths that would have held each level of the errors."""
        ordered = np.sort(ratios.reshape(*ratios.shape[:2], -1))
        counts = np.isfinite(ordered).sum(axis=2, keepdims=True)
        ranks = np.ceil(np.array(self.levels)[:, None, None] * (counts - 1)).astype(int)
        return np.where(counts >= MIN_RECENT_COUNT, np.take_along_axis(ordered, ranks, 2), 1)[
            ..., 0
        ]


def _select_scores(level: float, scores: np.ndarray) -> Float[np.ndarray, "horizon targets"]:
    if checks.fraction("level", level) > LEVELS[-1]:
        raise ValueError(f"A level is limited to {LEVELS[-1]}, got {level}.")
    return scores[np.searchsorted(LEVELS, level - 1e-9)]

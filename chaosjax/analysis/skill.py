"""Forecast skill per step ahead, over rolling origins."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int

from ..core import checks
from ..core.devices import select_devices_automatically
from ..core.display import AbstractResult, table
from ..core.fitted import Fitted
from ..core.frames import take_rows
from ..core.gaps import held
from ..core.history import series_for
from ..core.outcome import escaped, flat
from ..core.series import Series, pair_trajectories
from ..core.status import ModelWarning, warn_caller
from ..core.system import AbstractSystem, Climate, require_system
from ..core.trees import replace
from .intervals import parse_levels
from .lyapunov import lyapunov
from .rolling import (
    MOST_ORIGINS,
    RollingForecaster,
    get_first_origin,
    joined,
    spaced_origins,
    take_targets,
)
from .scores import Scorer, Scores, pool_scores
from .widths import IntervalWidths


class Skill(AbstractResult):
    """A model's scores, whose fields read directly from here, beside two naive forecasts."""

    model: Scores
    persistence: Scores
    """The last observed row, repeated."""
    mean: Scores
    """The mean of the training data or, for a true system, of the rows before the origin."""
    origins: Int[np.ndarray, " origins"]
    """The first forecast row of each run, counted in the test series."""
    blew_up: Bool[np.ndarray, " origins"]
    went_flat: Bool[np.ndarray, " origins"]
    coverage: Float[np.ndarray, "*levels horizon"] | None
    """The share of observed values inside the interval, for each `level` that was given."""
    in_sample: Bool[np.ndarray, " origins"]
    """Whether each run forecasts any row that the model was fitted to."""
    series_indices: Int[np.ndarray, " origins"]
    """The series of a list that each origin lies in."""
    dated: bool = eqx.field(static=True)

    rmse = property(lambda self: self.model.rmse)
    channel_rmse = property(lambda self: self.model.channel_rmse)
    overall_rmse = property(lambda self: self.model.overall_rmse)
    nmse = property(lambda self: self.model.nmse)
    r2 = property(lambda self: self.model.r2)
    r2_horizon = property(lambda self: self.model.r2_horizon)
    r2_horizon_lt = property(lambda self: self.model.r2_horizon_lt)
    valid_time = property(lambda self: self.model.valid_time)
    valid_time_lt = property(lambda self: self.model.valid_time_lt)

    def describe(self) -> str:
        horizon = len(self.rmse)
        steps = np.unique(np.geomspace(1, horizon, 7).round().astype(int))
        curves = self.rmse, self.nmse, self.r2, self.persistence.rmse, self.mean.rmse
        rows = [[step, *(float(curve[step - 1]) for curve in curves)] for step in steps]
        headers = ["steps ahead", "RMSE", "NMSE", "R²", "persistence RMSE", "mean RMSE"]
        reach = [
            [name, *_reach(getattr(self, name), self.dated)]
            for name in ("model", "persistence", "mean")
        ]
        notes = [f"{len(self.origins):,} origins"]
        notes += [f"{self.blew_up.sum()} free runs blew up"] * bool(self.blew_up.any())
        notes += [f"{self.went_flat.sum()} free runs went flat"] * bool(self.went_flat.any())
        if self.coverage is not None:
            shares = np.nanmean(np.atleast_2d(self.coverage), axis=1)
            notes.append(f"the intervals cover {' and '.join(f'{s:.1%}' for s in shares)}")
        notes += [f"{self.in_sample.sum():,} runs are of training rows"] * bool(
            self.in_sample.any()
        )
        tables = (
            table(rows, headers),
            table(
                reach,
                ["", "overall RMSE", "R² horizon (steps)", "valid time" + " (steps)" * self.dated],
            ),
        )
        return "\n\n".join([*tables, "; ".join(notes)])


def _reach(scores: Scores, dated: bool) -> list[str]:
    cells = [f"{scores.overall_rmse:.4g}"]
    for steps, unit in (
        (scores.r2_horizon, 1),
        (np.median(scores.valid_steps), 1 if dated else scores.dt),
    ):
        cell = "at least " * int(steps == len(scores.rmse)) + f"{steps * unit:.4g}"
        lyapunov_times = steps * scores.dt * (scores.exponent or 0)
        cells.append(cell + f" ({lyapunov_times:.1f} LT)" * bool(scores.exponent))
    return cells


@select_devices_automatically
def evaluate(
    model: AbstractSystem,
    test: Any,
    horizon: int | None = None,
    *,
    history: Any = None,
    truth: Any = None,
    exponent: float | AbstractSystem | None = None,
    stride: int | None = None,
    level: float | Sequence[float] | None = None,
) -> Skill:
    """Forecast from many origins in `test`, and score each step ahead.

    Args:
        test: A series, or a list of them whose scores are pooled. `history` and `truth` are then
            lists too. Rows that the model was fitted to are scored, with a warning.
        horizon: The steps ahead to score; by default 100, or a quarter of a short series.
        history: The rows just before `test`. With them, the origins begin at its first row.
        truth: What to score against, if not `test` itself: the clean copy of a noisy series.
        exponent: The true largest exponent, or the true system, for results in Lyapunov times.
        stride: Rows between origins; by default as few as keeps them under 2,000.
        level: Also report how often the interval at this level, or each of several, holds.
    """
    require_system(model)
    if checks.is_traced(model, test):
        raise TypeError("`evaluate` runs outside jit, vmap and grad; `forecast` runs inside them.")
    parts = pair_trajectories(test, history=history, truth=truth) or [(test, history, truth)]
    spans = [_prepare_span(model, *part) for part in parts]
    longest = max(len(span.target) for span in spans)
    horizon = checks.optional_count("horizon", horizon) or max(1, min(100, longest // 4))
    levels, rate = (
        () if level is None else parse_levels("level", level),
        _largest_exponent(exponent),
    )
    firsts = [_find_first_origin(model, span, horizon) for span in spans]
    rooms = np.array(
        [len(span.series) - horizon - first + 1 for span, first in zip(spans, firsts, strict=True)]
    )
    used = np.flatnonzero(rooms > 0) if rooms.max() > 0 else [rooms.argmax()]
    if len(used) < len(spans) and rooms.max() > 0:
        warn_caller(
            f"Series {np.flatnonzero(rooms <= 0).tolist()} are too short for horizon={horizon}."
        )
    skills = []
    for i in used:
        most = max(1, round(MOST_ORIGINS * rooms[i] / max(rooms[used].sum(), 1)))
        origins = spaced_origins(
            firsts[i], len(spans[i].series), horizon, stride, start=spans[i].start, most=most
        )
        skills.append(_score_span(model, spans[i], origins, horizon, rate, levels, int(i)))
    skill = _pool_skills(skills)
    if skill.in_sample.any():
        warn_caller(
            f"{skill.in_sample.sum():,} of the {len(skill.origins):,} runs forecast rows that the "
            "model was fitted to, so their scores flatter it.",
            ModelWarning,
        )
    return (
        replace(skill, coverage=skill.coverage[0])
        if skill.coverage is not None and not np.iterable(level)
        else skill
    )


class _Span(NamedTuple):
    series: Series
    """The history and the test rows."""
    start: int
    target: Float[np.ndarray, "rows channels"]
    """What the rows from `start` on are scored against."""


def _prepare_span(model: AbstractSystem, test: Any, history: Any, truth: Any) -> _Span:
    series, start = joined(model, history, test)
    if truth is None:
        return _Span(series, start, series.values[start:])
    truth, line = series_for(model, truth, "truth"), series_for(model, test, "test series").timeline
    if (rows := truth.timeline.match_rows(line)) is not None:
        if (rows < 0).all() or (line.times is None and (rows < 0).any()):
            raise ValueError("`truth` is matched by index, but lacks rows of the test series.")
        return _Span(series, start, take_rows(truth.values, rows))
    if len(truth) != len(series) - start:
        raise ValueError(
            f"`truth` has {len(truth)} rows, but the test series has {len(series) - start}."
        )
    return _Span(series, start, truth.values)


def _find_first_origin(model: AbstractSystem, span: _Span, horizon: int) -> int:
    settled = min(model.context, (len(span.series) - horizon) // 2)
    return max(span.start, get_first_origin(model, span.series), settled)


def _score_span(
    model: AbstractSystem,
    span: _Span,
    origins: np.ndarray,
    horizon: int,
    exponent: float | None,
    levels: tuple[float, ...],
    index: int,
) -> Skill:
    series, start, target = span
    climate = climate_of(target, series.names)
    if model.climate is not None:
        climate = Climate(*(np.asarray(part)[: series.channels] for part in model.climate))
    scorer = Scorer(target, origins - start, horizon, model.dt, exponent)
    widths = IntervalWidths(model, series, origins, horizon, levels) if levels else None
    naive, inside, fates = naive_forecasts(series, origins), 0, []
    for chunk, runs in RollingForecaster(model.bare, series, origins[0], horizon).run_in_chunks(
        origins
    ):
        actual = take_targets(target, chunk - start, horizon)
        last, mean = naive[:, np.searchsorted(origins, chunk)]
        mean = mean if model.climate is None else runs.units.to_user(climate.mean[None, None])
        for name, guess in {"model": runs.forecasts, "last": last, "mean": mean}.items():
            scorer.add(name, guess, actual)
        if widths is not None:
            inside += (np.abs(actual - runs.forecasts) <= widths.compute(runs, chunk)).sum(
                axis=(1, 3)
            )
        own, true = runs.units.to_model(runs.forecasts), runs.units.to_model(actual)
        fates.append([escaped(climate, own), flat(climate, own) & ~flat(climate, true)])
    scores = [scorer.get_scores(name) for name in ("model", "last", "mean")]
    seen = np.zeros(len(series), bool)
    if isinstance(model, Fitted):
        seen = model.history.find_training_rows(series.values)
    seen = np.r_[0, np.cumsum(seen)]
    blew_up, went_flat = np.concatenate(fates, axis=1)
    return Skill(
        model=scores[0],
        persistence=scores[1],
        mean=scores[2],
        origins=origins - start,
        blew_up=blew_up,
        went_flat=went_flat,
        coverage=inside / scores[0].counts.sum(axis=1) if levels else None,
        in_sample=seen[origins + horizon] > seen[origins],
        series_indices=np.full(len(origins), index),
        dated=series.timeline.dated,
    )


def _pool_skills(skills: list[Skill]) -> Skill:
    def collect(name: str) -> list[Any]:
        return [getattr(skill, name) for skill in skills]

    fields: dict[str, Any] = {
        name: pool_scores(collect(name)) for name in ("model", "persistence", "mean")
    }
    for name in "origins", "blew_up", "went_flat", "in_sample", "series_indices":
        fields[name] = np.concatenate(collect(name))
    if skills[0].coverage is not None:
        counts = np.array([skill.model.counts.sum(axis=1) for skill in skills])[:, None]
        fields["coverage"] = np.nansum(counts * collect("coverage"), axis=0) / counts.sum(axis=0)
    return replace(skills[0], **fields)


def climate_of(rows: np.ndarray, names: tuple[str, ...]) -> Climate:
    """Of the observed values of a test series, which must vary."""
    rows = rows.astype(float)
    if (still := ~(np.fmax.reduce(rows) > np.fmin.reduce(rows))).any():
        raise ValueError(
            f"Channel {names[still.argmax()]!r} of the test series is constant or all gaps (NaN)."
        )
    return Climate.of(rows)


def naive_forecasts(
    series: Series, origins: np.ndarray
) -> Float[np.ndarray, "2 origins 1 channels"]:
    """The last observed value before each origin, and the mean of all before it."""
    seen = np.cumsum(~np.isnan(series.values), axis=0)[origins - 1]
    mean = np.nancumsum(series.values, axis=0, dtype=float)[origins - 1] / np.maximum(seen, 1)
    return np.stack([held(series.values, 0.0)[origins - 1], mean])[:, :, None]


def _largest_exponent(exponent: float | AbstractSystem | None) -> float | None:
    if isinstance(exponent, AbstractSystem):
        exponent = float(lyapunov(exponent, k=1).exponents[0])
    return None if exponent is None else checks.positive("exponent", exponent)

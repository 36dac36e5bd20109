"""Several models beside the baselines, over the same rolling origins."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from ..analysis import baselines
from ..analysis.intervals import parse_levels
from ..analysis.rolling import get_first_origin, split_origins, take_targets
from ..analysis.scores import Scorer, Scores, pool_scores
from ..analysis.skill import evaluate
from ..core import checks
from ..core.devices import select_devices_automatically
from ..core.display import AbstractResult, table
from ..core.fitted import Fitted
from ..core.history import series_for
from ..core.series import Series, list_trajectories
from ..core.system import AbstractSystem
from ..training.fit import fit_part


class Comparison(AbstractResult):
    """`comparison["name"]` gives the `Scores` of one model or baseline."""

    scores: dict[str, Scores]
    models: dict[str, AbstractSystem]
    origins: np.ndarray
    coverage: dict[str, dict[float, Float[np.ndarray, " horizon"]]]
    """For each model and each of `levels`, the share of observed values inside its interval."""

    def __getitem__(self, name: str) -> Scores:
        return checks.choice("name", name, self.scores)

    def to_pandas(self) -> Any:
        """The RMSE of each forecaster at each step ahead."""
        import pandas as pd

        frame = pd.DataFrame({name: scores.rmse for name, scores in self.scores.items()})
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="steps ahead"))

    def describe(self) -> str:
        horizon = len(self["persistence"].rmse)
        steps = np.unique(np.geomspace(1, horizon, 4).round().astype(int))
        ranked = sorted(self.scores.items(), key=lambda item: item[1].overall_rmse)
        rows = [
            [name, s.overall_rmse, *s.rmse[steps - 1].tolist(), float(np.nanmean(s.r2))]
            for name, s in ranked
        ]
        headers = ["", "RMSE", *(f"at step {step}" for step in steps), "mean R²"]
        notes = [
            f"The {level:.0%} intervals of {name} cover {np.nanmean(shares):.1%}."
            for name, levels in self.coverage.items()
            for level, shares in levels.items()
        ]
        return "\n".join([table(rows, headers), f"{len(self.origins):,} origins", *notes])


@select_devices_automatically
def backtest(
    models: Any,
    series: Any,
    horizon: int,
    *,
    split: float = 0.8,
    stride: int | None = None,
    period: int | None = None,
    levels: Any = None,
    allow_training_rows: bool = False,
    **fit_options: Any,
) -> Comparison:
    """Forecast the rows after `split` from rolling origins, and rank the models and baselines.

    Args:
        models: A recipe or a fitted model, or several by name. Recipes are fitted to the rows
            before `split`, with `fit_options`.
        series: One series, or a list of which each is split and whose scores are pooled.
        split: A fraction, or a number of rows.
        stride: Rows between origins.
        period: The rows in a season; by default a day or a year, or the series' own cycle.
        levels: Those of the prediction intervals whose coverage is to be measured.
        allow_training_rows: Whether to score a fitted model on rows that it was fitted to. That
            flatters it, and is refused by default.
    """
    horizon = checks.count("horizon", horizon)
    named = dict(models) if isinstance(models, Mapping) else {"model": models}
    if not named:
        raise ValueError("`backtest` needs at least one model.")
    levels, first = (
        () if levels is None else parse_levels("levels", levels),
        next(iter(named.values())),
    )
    parts = [
        series_for(first, part, "series") if isinstance(first, AbstractSystem) else Series(part)
        for part in list_trajectories(series) or [series]
    ]
    trains, tests = zip(*(part.split(split) for part in parts), strict=True)
    period, shortest = checks.optional_count("period", period), min(map(len, trains))
    if period is not None and period > shortest:
        raise ValueError(
            f"A period of {period} rows needs as many before the split, got {shortest}."
        )
    if not checks.flag("allow_training_rows", allow_training_rows):
        for (name, model), (part, train) in itertools.product(
            named.items(), zip(parts, trains, strict=True)
        ):
            _require_unseen(name, model, part, len(train))
    fitted = {
        name: model
        if isinstance(model, AbstractSystem)
        else fit_part(str(i), model, list(trains), horizon=horizon, **fit_options)
        for i, (name, model) in enumerate(named.items())
    }
    needed = max(max(m.context, get_first_origin(m, trains[0])) for m in fitted.values())
    if needed > shortest:
        raise ValueError(
            f"The models read {needed} rows of history, but only {shortest} precede the split."
        )
    skills = {
        name: evaluate(m, tests, horizon, history=trains, stride=stride, level=levels or None)
        for name, m in fitted.items()
    }
    any_skill = next(iter(skills.values()))
    origins = np.array(list(map(len, trains)))[any_skill.series_indices] + any_skill.origins
    each = [
        _score_baselines(
            parts[i], len(trains[i]), origins[any_skill.series_indices == i], horizon, period
        )
        for i in np.unique(any_skill.series_indices)
    ]
    shared = [name for name in each[0] if all(name in own for own in each)]
    scores = {name: pool_scores([own[name] for own in each]) for name in shared}
    scores["persistence"] = any_skill.persistence
    skills = {f"{name} (model)" if name in scores else name: s for name, s in skills.items()}
    coverage = {
        name: dict(zip(levels, s.coverage, strict=True))
        for name, s in skills.items()
        if s.coverage is not None
    }
    return Comparison(
        {name: s.model for name, s in skills.items()} | scores, fitted, origins, coverage
    )


def _require_unseen(name: str, model: Any, series: Series, cut: int) -> None:
    if not isinstance(model, Fitted):
        return
    seen = np.flatnonzero(
        model.history.find_training_rows(series_for(model, series, "series").values)
    )
    if len(seen) and seen[-1] >= cut:
        raise ValueError(
            f"{name!r} was fitted to rows {seen[0]} to {seen[-1]} of the series, but the test rows "
            f"begin at {cut}. Pass a recipe, or a model that was fitted to the rows before `split`."
        )


def _score_baselines(
    series: Series, cut: int, origins: np.ndarray, horizon: int, period: int | None
) -> dict[str, Scores]:
    period = period or baselines.usual_period(series, cut)
    forecasters = {
        "climatology": baselines.fit_climatology(series, cut, horizon, period),
        "linear autoregression": baselines.fit_autoregression(series, cut, horizon, period),
    }
    if period is not None:
        seasonal = baselines.fit_seasonal_persistence(series, cut, horizon, period)
        forecasters["seasonal persistence"] = seasonal
    scorer = Scorer(series.values[cut:], origins - cut, horizon, series.dt, None)
    for chunk in split_origins(origins, horizon * series.channels):
        actual = take_targets(series.values, chunk, horizon)
        for name, predict in forecasters.items():
            scorer.add(name, predict(chunk), actual)
    return {name: scorer.get_scores(name) for name in forecasters}

"""Fine-tuning a fitted model on a series that has gained rows."""

import dataclasses
from typing import Any

import numpy as np

from ..core import checks
from ..core.adaptation import rescales_history
from ..core.devices import select_devices_automatically
from ..core.fingerprints import RowMatcher
from ..core.fitted import Fitted
from ..core.recordings import Recordings
from ..core.trees import parameter_count, replace
from . import forcing
from .arguments import usual_dtype
from .build import NOISY_NMSE, begin, finish
from .calibration import get_stated_bounds
from .data import recordings, usual_horizon
from .fit import VALIDATION
from .losses import multi_step
from .plan import SECOND_ORDER_PARAMETERS
from .scales import rescale_trajectories
from .trainer import Options, Trainer
from .work import Task


@select_devices_automatically
def update(
    model: Fitted, data: Any, *, budget: float = 2.0, seed: int = 0, progress: bool | None = None
) -> Fitted:
    """Fine-tune `model` briefly on all rows of `data`: the earlier ones, and those that are new.

    Unlike `fit(model, data)`, this holds out none of the newest rows. The result is kept only as
    far as it forecasts the last rows better, and keeps the intervals and bounds of `model`.

    Args:
        budget: The work allowed, in nominal seconds on two CPU cores.
    """
    if not isinstance(model, Fitted):
        raise TypeError(f"`update` needs a fitted model, got {type(model).__name__}.")
    budget, rng = checks.positive("budget", budget), np.random.default_rng(checks.seed(seed))
    rows = recordings(data, VALIDATION, model)
    earlier = _drop_contained_fingerprints(model, rows)
    fingerprints = tuple(dataclasses.replace(f, is_update=True) for f in rows.fingerprints)
    rows = dataclasses.replace(rows, refitting=True, fingerprints=fingerprints)
    rows = rescale_trajectories(rows, model.climate) if rescales_history(model) else rows
    rows = dataclasses.replace(rows, lenient=not rows.observed.all())
    horizon = usual_horizon(rows) if model.calibration is None else len(model.calibration.scale)
    options = Options(
        horizon,
        usual_dtype(model),
        penalty=model.history.penalty,
        progress=checks.flag("progress", progress),
    )
    trainer = begin(model, rows, options, rng)
    trainer.earlier = earlier
    trainer.calibration = model.calibration, model.bounds or get_stated_bounds(model)
    _run_stage(trainer, budget)
    return finish(trainer)


def _drop_contained_fingerprints(model: Fitted, rows: Recordings) -> Any:
    """Return the report of `model` without the earlier updates whose rows all lie in `rows`."""
    matcher = RowMatcher(np.where(rows.observed, rows.rows, np.nan))

    def is_contained(fingerprint: Any) -> bool:
        return (
            fingerprint.is_update
            and matcher.find_rows([fingerprint]).sum() >= fingerprint.row_count
        )

    kept = tuple(f for f in model.history.fingerprints if not is_contained(f))
    return replace(model.history, fingerprints=kept)


def _run_stage(trainer: Trainer, budget: float) -> None:
    model = trainer.model
    if not parameter_count(model):
        raise ValueError("The model has no floating-point arrays to train.")
    is_precise = trainer.errors(model)[0] < NOISY_NMSE
    steps = trainer.scored_steps(1)
    if model.observation_noise is not None:
        steps = model.context - model.unfiltered.context
    task = Task("update", multi_step(), forcing.teacher(), steps, 1)
    if is_precise and parameter_count(model) <= SECOND_ORDER_PARAMETERS:
        trainer.least_squares(task, budget)
    else:
        trainer.descend(task, budget, rate=2e-3, most=1000)

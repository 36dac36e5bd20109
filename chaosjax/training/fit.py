"""The public calls that train: `fit` and `filtered`."""

import inspect
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import optax

from ..core import checks
from ..core.devices import select_devices_automatically
from ..core.fitted import Fitted
from ..core.parallel import Devices
from ..core.recordings import Recordings
from ..core.series import list_trajectories
from ..core.status import DynamicsWarning, warn_caller
from ..core.system import AbstractSystem, require_system
from ..core.trees import replace
from ..models.recipe import Auto, Recipe, Several
from . import forcing as forcings
from .arguments import inspect_rows, options_and_plan, rows_of, usual_dtype
from .auto import Search
from .build import begin, finish, setting_for
from .committee import fit_several
from .crowd import run_together
from .data import recordings, usual_horizon
from .estimation import fit_system
from .interruption import INTERRUPTED, attach_best_on_interrupt
from .losses import AbstractLoss
from .noise import with_filter
from .plan import require_converged
from .stability import train_stable_model
from .trainer import Options, Trainer

DIVERGED = "Training diverged. This is the best model from before that."
VALIDATION = 0.15


@select_devices_automatically
def fit(
    recipe: Recipe | Auto | Several | AbstractSystem,
    data: Any,
    *,
    horizon: int | None = None,
    forcing: str | float | forcings.Forcing | None = None,
    optimizer: optax.GradientTransformation | str | None = None,
    loss: AbstractLoss | None = None,
    seed: int = 0,
    budget: float | None = None,
    steps: int | None = None,
    batch_size: int = 128,
    validation: float = VALIDATION,
    patience: float | None = None,
    clip: float | None = None,
    penalty: float = 0.0,
    calendar: bool | str | None = None,
    bounds: Any = None,
    rescale: bool | None = None,
    dtype: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    devices: Devices = None,
) -> Fitted:
    """Train a model, and return the version of it that forecast the validation rows best.

    Args:
        recipe: One of `chaosjax.models`, a fitted model to train further, or a system whose
            parameters are to be estimated.
        data: A series or an array, a list of them, or `Pairs`.
        horizon: The steps ahead to train and validate on: by default 16 to 64, by how smooth the
            series is.
        forcing: "teacher", "free", "scheduled", "sparse", "soft", "filter", or a scheme from
            `chaosjax.forcing`. By default free running, behind a filter if that helps.
        optimizer: Any Optax optimiser, which runs as one stage. By default stages of Adam and,
            for small models, Levenberg-Marquardt; "adam" and "lm" use one of them alone.
        loss: Terms from `chaosjax.losses`; by default the multi-step error.
        budget: The work allowed, in nominal seconds on two CPU cores (25). It is counted in
            operations, so it never makes a result depend on the clock.
        steps: The most steps in each stage, in place of a share of the budget.
        validation: The share of each trajectory, from its end, that is held out.
        patience: Checks without progress before a stage stops. `math.inf` never stops early.
        clip: The largest norm of a gradient, by default 1. `math.inf` never clips, which is the
            default for an optimiser that reads the loss, such as `optax.lbfgs()`.
        penalty: Weight decay in first-order stages: this times each weight joins its gradient.
        calendar: Whether a new model is told the time of day, week and year, as far as the
            timestamps span them. By default only `auto` is. For dates in a time zone, "local"
            or "utc" says which clock the day follows, which the data decide otherwise.
        bounds: The range that forecasts are clipped to, such as `(0, None)`, or a dict of such
            pairs by channel. By default there is only a floor at zero, where the data show one.
        rescale: Whether each series, and each history later, is scaled by its own mean and
            standard deviation. By default they are if a list's series are unlike in those.
        dtype: "float64" or "float32"; by default JAX's, or that of the model given.
        progress: Whether to show a progress bar; by default, on a terminal or in a notebook.
        checkpoint: A file that records the progress. The same call, made again, resumes from it
            and gives the same model.
        devices: A list from `jax.devices()`, or "all", among which each batch is divided; or, for
            an ensemble, its members.

    Ctrl-C raises `KeyboardInterrupt` as usual, with the best model so far as its `best`.
    """
    given = dict(locals())
    options, plan = options_and_plan(given, rows := rows_of(given))
    rng = np.random.default_rng(checks.seed(seed))
    rows = inspect_rows(recipe, rows, options, rng)

    def build_best() -> Fitted | None:
        best = min(options.started, key=Trainer.score, default=None)
        return best and _finish_interrupted(best, calibrate=True)

    with attach_best_on_interrupt(options.journal, build_best):
        if isinstance(recipe, Auto):
            trainer = Search(rows, options, plan, rng).run()
        elif isinstance(recipe, Several):
            trainer = fit_several(recipe, rows, options, plan, rng)
        elif isinstance(recipe, Recipe):
            trainer = train_stable_model(recipe, rows, options, plan, rng)
        else:
            return fit_system(begin(recipe, rows, options, rng), plan)
        return finish(trainer)


def _finish_interrupted(trainer: Trainer, calibrate: bool) -> Fitted:
    trainer.notes.append(INTERRUPTED)
    return finish(trainer, calibrate)


def fit_part(name: str, recipe: Any, data: Any, **arguments: Any) -> Fitted:
    """One of a call's several fits. It has a checkpoint of its own."""
    if (checkpoint := arguments.get("checkpoint")) is not None:
        arguments["checkpoint"] = f"{os.fspath(checkpoint)}.{name}"
    return fit(recipe, data, **arguments)


@select_devices_automatically
def fit_many(
    recipe: Recipe | AbstractSystem, data: Any, seeds: Iterable[int] | None = None, **arguments: Any
) -> list[Fitted]:
    """Fit a model for each of `seeds` or, without them, for each series in the list `data`.

    Those of one shape train as one vmapped program, and `stack` lets them run as one. The other
    arguments are those of `fit`. The models share the `budget`, and `devices` share the models.
    Their stages are planned by the first, and they are not calibrated for `intervals`. One that
    diverges is named in a warning, and keeps its best weights from before that.
    """
    if not isinstance(recipe, Recipe | AbstractSystem):
        raise TypeError(
            f"Expected one recipe, such as `models.mlp()`, or a system, got {recipe!r}."
        )
    bound = inspect.signature(fit).bind(recipe, data, **arguments)
    bound.apply_defaults()
    given = bound.arguments
    parts = (seeds is None and list_trajectories(data)) or [data]
    seeds = [given["seed"]] if seeds is None else checks.items("seeds", seeds, "whole numbers")
    if len(parts) * len(seeds) < 1 + (len(seeds) == 1 and parts[0] is data):
        raise ValueError("`fit_many` needs `seeds`, such as range(8), or a list of series.")
    every, members = [rows_of(given | {"data": part}) for part in parts], []
    if given["horizon"] is None:
        given["horizon"] = min(map(usual_horizon, every))
    options, plan = options_and_plan(given | {"seed": (seeds, [r.rows for r in every])}, every[0])
    for rows in every:
        generators = [np.random.default_rng(checks.seed(seed)) for seed in seeds]
        rows = inspect_rows(recipe, rows, options, generators[0])
        setting = setting_for(rows, options, generators[0])
        for rng in generators:
            members.append(begin(recipe, rows, options, rng, setting := replace(setting, rng=rng)))

    def build_best() -> list[Fitted] | None:
        has_models = all(member.stages for member in members)
        return [_finish_interrupted(m, calibrate=False) for m in members] if has_models else None

    with attach_best_on_interrupt(options.journal, build_best):
        run_together(members, plan)
    if diverged := [i for i, member in enumerate(members) if member.diverged]:
        if len(diverged) == len(members):
            require_converged(members[0])
        warn_caller(f"Models {diverged}: {DIVERGED}", DynamicsWarning)
    for member in members:
        member.notes += [DIVERGED] * member.diverged
    return [finish(member, calibrate=False) for member in members]


@select_devices_automatically
def filtered(model: AbstractSystem, data: Any) -> Fitted:
    """A model or a true system whose forecasts start from a filtered state, for noisy histories.

    The noise levels are estimated from `data`; see the result's `observation_noise`. The dynamics
    are left as they are.
    """
    require_system(model)
    rows: Recordings = recordings(data, VALIDATION, model)
    options = Options(usual_horizon(rows), dtype=usual_dtype(model))
    trainer = begin(model, rows, options, np.random.default_rng(0))
    trainer.model = with_filter(trainer)
    return finish(trainer)

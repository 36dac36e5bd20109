"""The arguments of `fit`, checked and sorted into data, options and a plan."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..core import checks
from ..core.adaptation import rescales_history
from ..core.bounds import Bounds, get_zero_tolerance, parse_bounds
from ..core.parallel import mesh_of
from ..core.recordings import Recordings
from ..core.system import AbstractSystem
from ..models.levels import find_moving_levels
from ..models.recipe import Auto, Recipe, Several
from . import forcing as forcings
from .build import setting_for
from .calendar import CLOCKS
from .data import recordings, usual_horizon
from .journal import Journal
from .losses import AbstractLoss
from .plan import Plan
from .scales import rescale_if_unlike, rescale_trajectories
from .trainer import Options

BUDGET = 25.0
MAX_BATCH = 2**20


def rows_of(given: dict[str, Any]) -> Recordings:
    recipe, calendar = given["recipe"], given["calendar"]
    if isinstance(calendar, str):
        checks.choice("calendar", calendar, CLOCKS)
    else:
        checks.flag("calendar", calendar)
    if not isinstance(recipe, Recipe | Auto | Several | AbstractSystem):
        raise TypeError(
            f"Expected a recipe such as `models.mlp()`, or a system, got {recipe!r}. Your own "
            "module goes in through `models.window` or `models.recurrent`."
        )
    system = recipe if isinstance(recipe, AbstractSystem) else None
    dated = isinstance(recipe, Auto) if calendar is None else calendar
    rows = recordings(given["data"], given["validation"], system, dated)
    if calendar and not rows.roles.periods:
        raise ValueError("`calendar` needs a new model, and timestamps that span a week or more.")
    if given["bounds"] is not None:
        rows = dataclasses.replace(rows, bounds=_parse_bounds_of(rows, given["bounds"]))
    rescale = checks.flag("rescale", given["rescale"])
    if system is None:
        return (
            rescale_if_unlike(rows)
            if rescale is None
            else rescale_trajectories(rows, None)
            if rescale
            else rows
        )
    if rescale and not rescales_history(system):
        raise ValueError("`rescale` needs a new model: a system keeps the units that it has.")
    return rescale_trajectories(rows, system.climate) if rescales_history(system) else rows


def _parse_bounds_of(rows: Recordings, given: Any) -> Bounds:
    bounds = parse_bounds(given, rows.names[: rows.targets])
    for i, values in enumerate(rows.rows.T[: rows.targets]):
        # A sensor's offset may cross a true bound by a little.
        excess = np.maximum(bounds.lower[i] - values, values - bounds.upper[i])
        if excess.max() > 20 * get_zero_tolerance(values):
            raise ValueError(
                f"{rows.names[i]!r} is {values[excess.argmax()]:g} at row {excess.argmax()}, "
                f"outside its `bounds` of {bounds.lower[i]:g} to {bounds.upper[i]:g}."
            )
    return bounds


def options_and_plan(given: dict[str, Any], rows: Recordings) -> tuple[Options, Plan]:
    recipe, clip, patience, dtype = (given[n] for n in ("recipe", "clip", "patience", "dtype"))
    _check_choices(given["forcing"], given["optimizer"], given["loss"])
    mesh_of(given["devices"])
    options = Options(
        horizon=checks.optional_count("horizon", given["horizon"], most=checks.MAX_LAGS)
        or usual_horizon(rows),
        steps=checks.optional_count("steps", given["steps"], most=2**31 - 1),
        batch_size=checks.count("batch_size", given["batch_size"], most=MAX_BATCH),
        clip=None if clip is None else checks.positive("clip", clip, or_inf=True),
        patience=None if patience is None else checks.positive("patience", patience, or_inf=True),
        penalty=checks.positive("penalty", given["penalty"], or_zero=True),
        dtype=checks.precision(usual_dtype(recipe) if dtype is None else dtype),
    )
    budget = getattr(recipe, "budget", BUDGET) if given["budget"] is None else given["budget"]
    plan = Plan(
        given["forcing"], given["optimizer"], given["loss"], checks.positive("budget", budget)
    )
    arrays = eqx.filter((recipe, plan.loss, vars(rows)), eqx.is_array)
    named = isinstance(plan.optimizer, str) and plan.optimizer
    choices = repr(options), plan.budget, plan.forcing, named, given["seed"]
    journal = Journal(given["checkpoint"], arrays, choices)
    shown = {
        "progress": checks.flag("progress", given["progress"]),
        "devices": given["devices"],
        "journal": journal,
    }
    return dataclasses.replace(options, **shown), plan


def inspect_rows(
    recipe: Any, rows: Recordings, options: Options, rng: np.random.Generator
) -> Recordings:
    """Return `rows` with what their noise implies for gaps, and with any levels that move."""
    if not isinstance(recipe, AbstractSystem) and rows.times is None and rows.rates is None:
        moving = find_moving_levels(rows, options.horizon)
        if moving.any() and setting_for(rows, options, rng).embedding.noisy:
            rows = dataclasses.replace(rows, moving_levels=moving)
    if rows.observed.all():
        return rows
    return dataclasses.replace(rows, lenient=setting_for(rows, options, rng).embedding.noisy)


def usual_dtype(system: Any) -> np.dtype:
    known = isinstance(system, AbstractSystem)
    return np.dtype(system.initial.y.dtype if known else jax.dtypes.canonicalize_dtype(float))


def _check_choices(forcing: Any, optimizer: Any, loss: Any) -> None:
    if forcing is not None:
        forcings.resolve(forcing)
    if isinstance(optimizer, str):
        checks.choice("optimizer", optimizer, {"adam": None, "lm": None})
    elif optimizer is not None and not all(hasattr(optimizer, m) for m in ("init", "update")):
        raise TypeError(
            f"`optimizer` must be like optax.adam(1e-3), 'adam' or 'lm', got {optimizer}."
        )
    if not isinstance(loss, AbstractLoss | None):
        raise TypeError(f"`loss` must come from `chaosjax.losses`, such as `custom`, got {loss!r}.")

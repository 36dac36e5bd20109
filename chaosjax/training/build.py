"""From a recipe, a system or a fitted model to the model that training starts from."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from ..core.adaptation import Adaptation
from ..core.error_control import refine_for
from ..core.fingerprints import Fingerprint, limit_fingerprints
from ..core.fitted import Fitted, Scaler
from ..core.flow import remove_adjoints
from ..core.history import padded
from ..core.recordings import Recordings
from ..core.report import Report
from ..core.simulate import compiled_warm
from ..core.system import AbstractSystem
from ..core.trees import cast, parameter_count, replace
from ..models.recipe import Recipe, Setting
from ..models.rings import Lattice
from .calibration import calibrate_on_validation, get_stated_bounds
from .defects import find_defects, find_escape
from .interruption import INTERRUPTED
from .readout import solve_readout
from .trainer import Options, Trainer

ROWS_PER_ESTIMATE = 10
"""With more values than this for each parameter, a system is estimated rather than learned."""

MAX_EARLIER_STAGES = 50
"""The stages of earlier fits that a report keeps, so that repeated refits do not enlarge it."""

NOISY_NMSE = 0.02
"""Above this one-step error, a history beyond the training range is taken as a new level."""


def begin(
    source: Recipe | AbstractSystem,
    data: Recordings,
    options: Options,
    rng: np.random.Generator,
    setting: Setting | None = None,
    *,
    requires_stability: bool = False,
) -> Trainer:
    """A trainer whose model is ready for its stages. A linear head is solved already.

    With `requires_stability`, its penalty is the best at which long free runs do not escape.
    """
    if isinstance(source, AbstractSystem):
        trainer = Trainer(_adopted(source, data, options), data, options, rng)
        if isinstance(source, Fitted):
            trainer.earlier = source.history
            trainer.stages = list(source.history.stages[-MAX_EARLIER_STAGES:])
            trainer.notes = [note for note in source.history.notes if note != INTERRUPTED]
            trainer.caution = 0.1
        elif data.training_rows.size > ROWS_PER_ESTIMATE * parameter_count(source):
            trainer.first_model = trainer.model
        return trainer
    setting = setting or setting_for(data, options, rng)
    scaler = _scaler(data.climate.mean, data.climate.std)
    builds = source.build(setting)
    models = ((name, _wrapped(inner, scaler, data, options)) for name, inner in builds)
    first = next(models)
    trainer = Trainer(first[1], data, options, rng)
    if not source.linear:
        trainer.notes.append(first[0])
        return trainer
    solved = {}
    for name, model in itertools.chain([first], models):
        solved[name] = (
            model
            if isinstance(model.system, Lattice)
            else solve_readout(trainer, model, source.ridge, requires_stability)
        )
        if trainer.errors(solved[name])[0] < 100 * np.finfo(options.dtype).eps ** 2:
            break
    scores = {name: trainer.score(model) for name, model in solved.items()}
    if requires_stability:
        stable = (name for name, model in solved.items() if find_escape(trainer, model) is None)
        scores = {name: scores[name] for name in stable} or scores
    # Where only rounding tells them apart, the first is the simplest.
    enough = min(scores.values()) * (4 if min(scores.values()) < 1e-24 else 1)
    name = next(name for name, score in scores.items() if score <= enough)
    trainer.offer("least squares", solved[name], margin=np.inf)
    trainer.notes.append(name)
    return trainer


def setting_for(data: Recordings, options: Options, rng: np.random.Generator) -> Setting:
    """The scaled data that recipes size themselves from."""
    data.require_length(1, options.horizon)
    mean, std = np.asarray(data.climate.mean), np.asarray(data.climate.std)
    inputs = None
    if (scaler := _input_scaler(data)) is not None and data.inputs is not None:
        inputs = (data.inputs - np.asarray(scaler.shift)) / np.asarray(scaler.scale)
    scaled = dataclasses.replace(data, rows=(data.rows - mean) / std, inputs=inputs)
    return Setting(scaled, options.horizon, rng, (mean, std))


def _input_scaler(data: Recordings) -> Scaler | None:
    """Known covariates are scaled as their channels are, and calendar phases are left alone."""
    if data.inputs is None:
        return None
    first, phases = data.channels - len(data.roles.known), 2 * len(data.roles.periods)
    mean, std = data.climate.mean[first:], data.climate.std[first:]
    return _scaler(np.r_[mean, np.zeros(phases)], np.r_[std, np.ones(phases)])


def _scaler(shift: Any, scale: Any) -> Scaler:
    """From NumPy arrays, which go to the device when the model is cast."""
    return Scaler(shift, scale)


def finish(trainer: Trainer, calibrate: bool = True) -> Fitted:
    """The trained model, with its report and a state warmed on the end of the data."""
    model, data = remove_adjoints(trainer.model), trainer.data
    lengths = np.bincount(data.recording)
    last = np.flatnonzero(lengths >= model.lags)[-1]
    index = np.flatnonzero(data.recording == last)[: None if lengths.max() > 2 else 1][
        -model.context :
    ]
    history = data.rows[index], None if data.inputs is None else data.inputs[index]
    state = compiled_warm(model, *(padded(model, part, model.context) for part in history))
    if trainer.calibration is None and calibrate:
        trainer.calibration = calibrate_on_validation(model, data, trainer.options.horizon)
    sizes, bounds = trainer.calibration or (None, get_stated_bounds(model))
    has_floor = np.isfinite(np.asarray(bounds.contradiction))
    report = Report(
        tuple(trainer.stages),
        tuple(dict.fromkeys([*trainer.notes, *_describe_treatment(data, has_floor)])),
        defects=find_defects(trainer),
        fingerprints=_merge_fingerprints(trainer),
        penalty=trainer.options.penalty,
        read_options=trainer.earlier.read_options,
    )
    # An exact law, or a known input, may rightly take a series out of its training range.
    is_plain = not (
        data.roles.known or model.continuous or trainer.is_estimating or data.rates is not None
    )
    is_plain = is_plain and model.observation_noise is None
    is_noisy = is_plain and trainer.compute_forecast_errors(trainer.model)[0] > NOISY_NMSE
    adaptation = Adaptation(np.array(data.is_rescaled), is_noisy & ~has_floor)
    bounds, adaptation = cast((bounds, adaptation), trainer.options.dtype)
    return replace(
        model, state=state, calibration=sizes, bounds=bounds, adaptation=adaptation, history=report
    )


def _describe_treatment(data: Recordings, has_floor: np.ndarray) -> list[str]:
    def list_names(mask: Any) -> str:
        return ", ".join(data.names[i] for i in np.flatnonzero(mask))

    notes = []
    if names := list_names(has_floor):
        notes.append(f"Forecasts of {names} stop at zero, where the data keep turning back.")
    if names := list_names(data.moving_levels):
        notes.append(f"The level of {names} moves, so windows are read relative to their mean.")
    if data.is_rescaled:
        notes.append("Each series and history is scaled by its own mean and standard deviation.")
    if clocks := {"the local clock" if is_local else "UTC" for is_local in data.roles.is_local}:
        notes.append(f"The calendar follows {' and '.join(sorted(clocks))}.")
    return notes


def _merge_fingerprints(trainer: Trainer) -> tuple[Fingerprint, ...]:
    earlier = trainer.earlier.fingerprints
    return limit_fingerprints(
        [*earlier, *(f for f in trainer.data.fingerprints if f not in earlier)]
    )


def _adopted(system: AbstractSystem, data: Recordings, options: Options) -> Fitted:
    if not isinstance(system, Fitted):
        system = refine_for(system, system.initial, options.horizon)
        identity = _scaler(np.zeros(data.channels), np.ones(data.channels))
        return _wrapped(system, identity, data, options)
    # The weights belong with the old scaler, but the model now knows both sets of data.
    new = data.climate
    low, high = np.minimum(new.low, system.climate.low), np.maximum(new.high, system.climate.high)
    model = replace(system.bare, data_range=new._replace(low=low, high=high), nights=data.nights)
    model = replace(model, bounds=data.bounds or model.bounds)
    return _checked(model, data, options)


def _wrapped(system: AbstractSystem, scaler: Scaler, data: Recordings, options: Options) -> Fitted:
    fields = data.dt, data.names, data.roles, _input_scaler(data), data.holding
    model = Fitted(system, scaler, data.climate, system.initial, *fields, nights=data.nights)
    model = replace(model, frequency=data.frequency, bounds=data.bounds)
    return _checked(model, data, options)


def _checked(model: Fitted, data: Recordings, options: Options) -> Fitted:
    data.require_length(model.context, max(options.horizon, model.block))
    if data.times is not None and not model.continuous:
        raise ValueError(
            "The rows are unevenly spaced, which only a flow such as `neural_ode` can learn from. "
            "Resample the series, or pass its unbroken stretches as a list."
        )
    climate = model.climate
    rounding = np.abs(climate.mean) * np.finfo(options.dtype).eps
    if (is_unresolved := rounding > 1e-3 * np.asarray(climate.std)).any():
        remedy = "Use float64" if options.dtype != np.float64 else "Leave it out if it is constant"
        raise ValueError(
            f"Channel {data.names[is_unresolved.argmax()]!r} varies too little around its mean for "
            f"{options.dtype} to resolve. {remedy}, or subtract the mean."
        )
    return cast(model, options.dtype)

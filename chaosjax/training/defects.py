"""Checking a trained model against baselines, and in long free runs."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from ..analysis.baselines import fit_autoregression
from ..core.compiling import compiled
from ..core.fitted import Fitted
from ..core.flow import remove_adjoints
from ..core.forecast import run_after
from ..core.padding import pad_rows, round_up_length
from ..core.placement import use_fastest_device_for
from ..core.recordings import Recordings
from ..core.series import Series
from ..core.trees import trainable
from ..core.unroll import Batched
from ..core.validity import EXTRAPOLATION_MARGIN
from .batch import Table
from .trainer import Trainer

BASELINE_ROW_COUNT = 5000
BASELINE_MARGIN = 0.97
"""A model beats the baselines if, at some step ahead, its error is below this share of theirs."""

PRECISE_NMSE, FAIR_NMSE, POOR_NMSE = 1e-6, 0.1, 0.5

FREE_RUN_COUNT, FREE_RUN_WORK = 16, 5e7
FREE_RUN_LENGTHS = 200, 10_000
"""Within these bounds, the free runs are as long as the data, or as their multiplications allow."""


def find_defects(trainer: Trainer) -> tuple[str, ...]:
    """Return a sentence for each reason to distrust the dynamics of the trainer's model."""
    if trainer.data.rates is not None:
        return ()
    errors = trainer.compute_forecast_errors(trainer.model)
    if trainer.is_estimating:
        misfit = ["The equations forecast worse than a linear model does."] * has_misfit(trainer)
        return (*misfit, *_describe_zero_gradients(trainer))
    defects = []
    if errors.min() > POOR_NMSE:
        defects.append(f"The model's validation NMSE is {errors.min():.2f} at best.")
    if not beats_baselines(trainer):
        defects.append("The model is no better than persistence, the mean or a linear forecast.")
    if (row := find_escape(trainer, trainer.model)) is not None:
        defects.append(f"The model's free run leaves the range of its data after {row:,} rows.")
    return tuple(defects)


def compute_baseline_errors(trainer: Trainer) -> Float[np.ndarray, " horizon"]:
    """Return the least NMSE of persistence, the mean and autoregression at each step ahead."""
    origins = trainer.validation_origins(trainer.model, include_training=False)
    if (key := origins.tobytes()) not in trainer.baseline_errors:
        trainer.baseline_errors[key] = _score_baselines(
            trainer.data, origins, trainer.options.horizon
        )
    return trainer.baseline_errors[key]


def _score_baselines(data: Recordings, origins: np.ndarray, horizon: int) -> np.ndarray:
    first = max(origins[0] - BASELINE_ROW_COUNT, 0)
    mean, std = (np.asarray(part)[: data.targets] for part in data.climate[:2])
    held = (data.rows[first:, : data.targets] - mean) / std
    rows, origins = np.where(data.observed[first:, : data.targets], held, np.nan), origins - first
    truth = rows[origins[:, None] + np.arange(horizon)]
    linear = fit_autoregression(Series(held), origins[0], horizon, None)(origins)
    squares = np.stack([truth - held[origins - 1, None], truth, truth - linear]) ** 2
    return np.ma.masked_invalid(squares).mean(axis=(1, 3)).min(axis=0).filled(1.0)


def beats_baselines(trainer: Trainer) -> bool:
    errors = trainer.compute_forecast_errors(trainer.model)
    if errors.max() < PRECISE_NMSE:
        return True
    return bool((errors < BASELINE_MARGIN * compute_baseline_errors(trainer)).any())


def find_escape(trainer: Trainer, model: Fitted) -> int | None:
    """Return the first row at which a free run from within the data leaves their range, if any."""
    if trainer.data.roles.driven or trainer.data.moving_levels is not None:
        return None
    if trainer.last_escape is None or trainer.last_escape[0] is not model:
        trainer.last_escape = model, _find_escape(trainer, model)
    return trainer.last_escape[1]


def _find_escape(trainer: Trainer, model: Fitted) -> int | None:
    data = trainer.data
    affordable = min(len(data.rows), FREE_RUN_WORK * model.block / (FREE_RUN_COUNT * model.cost))
    row_count = int(np.clip(affordable, *FREE_RUN_LENGTHS))
    origins = np.r_[
        np.resize(data.origins(model.context, 1, most=FREE_RUN_COUNT - 1), FREE_RUN_COUNT - 1),
        data.origins(model.context, 1, held_out=True)[-1] + 1,
    ]
    histories = data.rows[origins + np.arange(-model.context, 0)[:, None]].transpose(0, 2, 1)
    with use_fastest_device_for(model, FREE_RUN_COUNT, model.context + row_count):
        batched = Batched(remove_adjoints(model.bare))
        histories = histories.astype(trainer.options.dtype)
        runs = run_after(batched, round_up_length(row_count), histories, None)[1]
    low, high = data.rows.min(axis=0), data.rows.max(axis=0)
    # A model may continue the trend of its data.
    halves = np.array_split(data.rows, 2)
    trend = np.abs(halves[1].mean(axis=0) - halves[0].mean(axis=0)) / len(halves[0])
    margin = EXTRAPOLATION_MARGIN * (high - low) + 2 * trend * np.arange(row_count)[:, None]
    distance = np.abs(np.asarray(runs)[:row_count] - (low + high)[:, None] / 2).max(axis=2)
    is_outside = ~(distance <= (high - low) / 2 + margin).all(axis=1)
    return int(is_outside.argmax()) + 1 if is_outside.any() else None


def compute_misfit(trainer: Trainer) -> float:
    """Return the one-step error over the baselines', or 0 for equations that forecast well.

    Behind a filter, the right equations predict the next row at least as well as any baseline.
    """
    errors = trainer.compute_forecast_errors(trainer.model)
    if errors.mean() < FAIR_NMSE:
        return 0.0
    return float(errors[0] / (compute_baseline_errors(trainer)[0] + 1e-30))


def has_misfit(trainer: Trainer) -> bool:
    # Without a filter, the noise of the row that a forecast starts from adds to its error.
    return compute_misfit(trainer) > (3 if trainer.model.observation_noise is None else 1.25)


def _describe_zero_gradients(trainer: Trainer) -> list[str]:
    if trainer.first_model is None or not trainer.stages:
        return []
    before, after = (_get_parameters(model) for model in (trainer.first_model, trainer.model))
    if not any((np.asarray(before[name]) == np.asarray(after[name])).any() for name in after):
        return []
    model = remove_adjoints(trainer.model.tracking)
    origins = trainer.data.origins(model.context, 1, most=20_000)
    gradients = _get_parameters(_compute_gradients(model, trainer.table, pad_rows(origins)))
    names = []
    for name, gradient in gradients.items():
        indices = np.argwhere(np.asarray(gradient) == 0).tolist()
        is_whole = len(indices) == gradient.size
        names += [name] if is_whole else [f"{name[:-1]}{index}`" for index in indices]
    message = (
        f"The gradient of the error is zero for {', '.join(names)}, which kept the initial value. "
        "The data do not depend on it, or it enters through a jump, which tanh would smooth."
    )
    return [message] if names else []


def _get_parameters(model: PyTree) -> dict[str, jax.Array]:
    """Return the trained arrays by their paths inside `params`, which wrappers do not change."""
    leaves = jax.tree.leaves_with_path(eqx.filter(model, trainable(model)))
    paths = (jax.tree_util.keystr(path) for path, _ in leaves)
    names = (f"`{path[max(path.rfind('.params'), 0) + 1 :]}`" for path in paths)
    return dict(zip(names, (leaf for _, leaf in leaves), strict=True))


@compiled
def _compute_gradients(model: Fitted, table: Table, origins: np.ndarray) -> PyTree:
    """Return the gradient of a sum of the predictions, which is not zero at a minimum."""

    def sum_predictions(model: Fitted) -> jax.Array:
        errors = table.errors(model, origins, jnp.ones((len(origins), 1)))
        return jnp.vdot(errors, jnp.cos(jnp.arange(errors.size, dtype=errors.dtype)))

    return eqx.filter_grad(sum_predictions)(model)

"""Estimating the noise levels that a Kalman filter needs, from the data."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.checks import AnyArray
from ..core.compiling import compiled
from ..core.fitted import Fitted
from ..core.flow import remove_adjoints
from ..core.kalman import Filtered, Tracker
from ..core.padding import pad_rows
from ..core.simulate import orbit_states
from ..core.trees import cast, replace
from . import work
from .trainer import Trainer

RATIOS = np.geomspace(1e-4, 10, 11)
"""Candidates for the model's noise over the observation noise, which alone sets the gain."""

MEDIAN_OF_CHI_SQUARE = 0.4549


def filter_length(trainer: Trainer) -> int:
    """The steps to filter over, as far as the data allow. Below 2 there is no room for one."""
    model, horizon = trainer.model.unfiltered, trainer.options.horizon
    room = (trainer.data.longest() - model.context - horizon) // 4
    affordable = max(800 // model.state_size, 32)
    return min(max(4 * horizon, 32), 256, affordable, room) // model.block


def with_filter(trainer: Trainer) -> Fitted:
    """The trainer's model behind a filter whose noise levels suit the training rows.

    The ratio of the two noises is the one that forecasts best. Their size in each channel is
    then scaled until the filter's errors are as large as it expects them to be.
    """
    model = remove_adjoints(trainer.model.unfiltered)
    data, length = trainer.data, filter_length(trainer)
    if data.roles.driven:
        raise ValueError("A filter takes neither the calendar nor covariates that are known ahead.")
    if length < 2 or data.times is not None:
        needed = model.context + trainer.options.horizon + 8 * model.block
        raise ValueError(f"A filter needs at least {needed} evenly spaced training rows in a row.")
    scale = np.asarray(model.scaler.scale, float)
    std = np.asarray(data.climate.std) / scale
    hidden_spread = None
    if model.hidden:
        hidden_spread = np.asarray(orbit_states(model.system, 2000)).std(axis=0)[len(std) :]

    def filtered(noise: np.ndarray, ratio: float) -> Fitted:
        spread = noise.mean(keepdims=True) if hidden_spread is None else hidden_spread
        seen, own, spread = cast((noise, ratio * noise, spread), trainer.options.dtype)
        return replace(model, system=Filtered(model.system, seen, own, spread, length))

    known = trainer.model.observation_noise
    trainer.spent += work.COMPILATION * (known is None)
    noise = 0.03 * std if known is None else np.asarray(known) / scale
    windows = data.windows(filtered(noise, 1).context, 1, most=512)
    windows = ((windows - np.asarray(model.scaler.shift)) / scale).astype(trainer.options.dtype)
    ratio = 1.0
    for _ in range(2 if known is None else 1):
        ratio = min(RATIOS, key=lambda r: trainer.score(filtered(noise, r), held_out=False))
        for _ in range(3):
            surprise = np.asarray(_surprise(filtered(noise, ratio).system, pad_rows(windows)))
            surprise = surprise[: len(windows)]
            factor = np.median(np.nan_to_num(surprise, nan=1e4), axis=0) / MEDIAN_OF_CHI_SQUARE
            noise = np.clip(noise * factor**0.5, 1e-10 * std, std)
        trainer.spent += (len(RATIOS) + 3) * work.filter_pass(model, len(windows) * length)
    return filtered(noise, ratio)


def trusting(model: Fitted, factor: float) -> Fitted:
    """`model` with a filter that takes it to be `factor` times as accurate."""
    return eqx.tree_at(lambda m: m.system.model_noise, model, replace_fn=lambda q: q / factor)


@compiled
def _surprise(
    system: Any, windows: Float[AnyArray, "batch context+1 channels"]
) -> Float[Array, "batch channels"]:
    """Each squared one-step error over the variance that the filter expected."""

    def one(rows: Array) -> Array:
        tracker = Tracker(system)
        predicted = tracker.step(system.estimate(rows[:-1]))
        return (jnp.atleast_2d(predicted.y)[0] - rows[-1]) ** 2 / tracker.expected_error(predicted)

    return jax.vmap(one)(jnp.asarray(windows))

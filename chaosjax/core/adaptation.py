"""Bringing a history of another scale or level into the units that a model was trained in."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .checks import AnyArray, is_traced
from .system import AbstractSystem

MIN_SCALE_ROW_COUNT = 20
"""The fewest rows of a history from which its mean and standard deviation are taken."""

MIN_LEVEL_ROW_COUNT = 12
"""The fewest rows whose median is taken as a new level."""

FULL_SHIFT_EXCESS = 2.0
"""The standard deviations beyond the training range from which a level is followed in full."""


class Adaptation(eqx.Module):
    """How a model adapts to a history. These are arrays, so that unlike models still stack."""

    rescales: Bool[AnyArray, ""]
    """Whether each history is brought to the mean and standard deviation of the training data."""
    follows_level: Bool[AnyArray, " targets"]
    """Whether a history whose recent median has left the training range is shifted back into it."""


class Units(NamedTuple):
    """The user's value is `shift + scale * value` for a value in the model's units."""

    shift: Any = 0.0
    scale: Any = 1.0

    @property
    def is_identity(self) -> bool:
        return isinstance(self.scale, float)

    def to_model(self, rows: Any) -> Any:
        return rows if self.is_identity else (rows - self.shift) / self.scale

    def to_user(self, rows: Any) -> Any:
        return rows if self.is_identity else rows * self.scale + self.shift


def rescales_history(model: AbstractSystem) -> bool:
    adaptation = getattr(model, "adaptation", None)
    return adaptation is not None and not is_traced(adaptation) and bool(adaptation.rescales)


def compute_moments(
    parts: list[Float[np.ndarray, "rows targets"]],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of each of `parts`, or NaN without any value."""
    masked = [np.ma.masked_invalid(part) for part in parts]
    means, stds = (
        [method(part, axis=0).filled(np.nan) for part in masked]
        for method in (np.ma.mean, np.ma.std)
    )
    return np.array(means), np.array(stds)


def are_unlike(parts: list[Float[np.ndarray, "rows targets"]]) -> bool:
    """Return whether `parts` differ in level or in scale far more than the halves of each do."""
    varies = (compute_moments(parts)[1] > 0).all(axis=1)
    long = [
        p
        for p, is_varying in zip(parts, varies, strict=True)
        if is_varying and len(p) >= MIN_SCALE_ROW_COUNT // 2
    ]
    if len(long) < 2:
        return False
    mean, std = compute_moments(long)
    first, second = (
        np.array(compute_moments([np.array_split(part, 2)[i] for part in long])) for i in (0, 1)
    )
    chance = 4 * np.sqrt(np.mean(np.nan_to_num((first - second) / std) ** 2, axis=1))
    between = np.ptp(mean, axis=0) / np.median(std, axis=0), np.ptp(np.log(std), axis=0)
    return bool((np.array(between) > np.maximum(chance, 0.3)).any())


class UnitEstimator:
    """Gives the `Units` of one series at any origins, from the rows before each alone."""

    def __init__(self, model: AbstractSystem, values: Float[AnyArray, "rows targets"]) -> None:
        self.adaptation: Any = getattr(model, "adaptation", None)
        self.xp: Any = jnp if is_traced(model, values) else np
        if self.adaptation is None or model.climate is None or not len(values):
            self.adaptation = None
            return
        may_adapt = [
            is_traced(flag) or np.asarray(flag).any() for flag in vars(self.adaptation).values()
        ]
        if not any(may_adapt):
            self.adaptation = None
            return
        xp, self.window = self.xp, max(MIN_LEVEL_ROW_COUNT, model.context)
        self.mean, self.std, self.low, self.high = (
            xp.asarray(part)[None, : values.shape[1]] for part in model.climate
        )
        # Each channel's observed values come first, so that no gap counts as a value.
        self.observed = xp.take_along_axis(
            values, xp.argsort(xp.isnan(values), axis=0, stable=True), 0
        )
        self.counts = xp.cumsum(~xp.isnan(values), axis=0)
        self.moments = None
        if may_adapt[0]:  # The first row is subtracted, so that the squares do not cancel.
            centred = values - self.observed[:1]
            self.moments = [self.counts, *(xp.nancumsum(p, axis=0) for p in (centred, centred**2))]

    def estimate(self, origins: Int[np.ndarray, " origins"]) -> Units | None:
        """Return arrays of shape (origins, 1, targets), or None if the units are the model's."""
        if self.adaptation is None:
            return None
        xp, counts = self.xp, self.counts[origins - 1]
        index = counts[:, None] - np.arange(self.window, 0, -1)[None, :, None]
        recent = xp.take_along_axis(self.observed[None], index.clip(0), axis=1)
        level, last = xp.median(recent, axis=1), recent[:, -1]
        # The last value must be at the new level too. A new record by a little may be a season's
        # peak, so the shift sets in gradually.
        excess = xp.maximum(self.low - xp.maximum(level, last), xp.minimum(level, last) - self.high)
        excess = excess / (FULL_SHIFT_EXCESS * self.std)
        has_moved = (excess > 0) & (counts >= self.window)
        has_moved &= xp.asarray(self.adaptation.follows_level)[None]
        shift = xp.where(has_moved, xp.minimum(excess, 1) * (level - self.mean), 0)
        scale = xp.ones_like(level)
        if self.moments is not None:
            count, total, squares = (moment[origins - 1] for moment in self.moments)
            if xp is np and count.min() < MIN_SCALE_ROW_COUNT:
                raise ValueError(
                    "The model takes its scale from the history, which therefore needs "
                    f"{MIN_SCALE_ROW_COUNT} observed rows, got {count.min()}."
                )
            variance = squares / count - (total / count) ** 2
            own = xp.sqrt(xp.maximum(variance / self.std**2, 1e-30))
            rescales = xp.asarray(self.adaptation.rescales)
            shift = xp.where(rescales, self.observed[:1] + total / count - own * self.mean, shift)
            scale = xp.where(rescales, own, scale)
        elif xp is np and not has_moved.any():
            return None
        return Units(shift[:, None], scale[:, None])

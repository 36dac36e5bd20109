"""The range that forecasts are clipped to: as the user states it, or a floor that the data show."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .channels import channel_indices
from .checks import AnyArray, is_traced

MIN_RETURN_COUNT = 3
"""How often each half of a series must have come down to zero and risen again for a floor."""


class Bounds(eqx.Module):
    """The least and the greatest forecast of each target. An infinite bound clips nothing."""

    lower: Float[AnyArray, " targets"]
    upper: Float[AnyArray, " targets"]
    contradiction: Float[AnyArray, " targets"]
    """A history with a value below this lifts `lower`. It is -inf for a bound that is stated."""

    def clip(self, forecasts: Any, lowest_seen: Any) -> Any:
        """Clip the finite `forecasts`, given the least value of each target in their history."""
        xp = jnp if is_traced(self, forecasts, lowest_seen) else np
        parts = self.lower, self.upper, self.contradiction, lowest_seen
        lower, upper, limit, lowest = (xp.broadcast_to(part, forecasts.shape) for part in parts)
        clipped = xp.clip(forecasts, xp.where(lowest < limit, -np.inf, lower), upper)
        return xp.where(xp.isfinite(forecasts), clipped, forecasts).astype(forecasts.dtype)

    def keep_stated(self) -> "Bounds":
        """Return these bounds without any floor that was learned."""
        is_stated = np.isneginf(self.contradiction)
        lower = np.where(is_stated, self.lower, -np.inf)
        return Bounds(lower, np.asarray(self.upper), np.full_like(lower, -np.inf))


def parse_bounds(bounds: Any, names: tuple[str, ...]) -> Bounds:
    """Return the `Bounds` for None, a pair (lower, upper), or a dict of pairs by target."""
    limits = np.tile([-np.inf, np.inf], (len(names), 1))
    pairs: Any = (
        bounds
        if isinstance(bounds, Mapping)
        else dict.fromkeys(names * (bounds is not None), bounds)
    )
    for name, pair in pairs.items():
        try:
            lower, upper = pair
            pair = (
                -np.inf if lower is None else float(lower),
                np.inf if upper is None else float(upper),
            )
        except (TypeError, ValueError):
            raise TypeError(
                f"`bounds` must be a pair such as (0, None), or a dict of pairs, got {bounds!r}."
            ) from None
        if not pair[0] < pair[1]:
            raise ValueError(f"`bounds` must have the lower bound first, got {pair} for {name!r}.")
        limits[channel_indices(names, name)] = pair
    return Bounds(limits[:, 0], limits[:, 1], np.full(len(names), -np.inf))


def get_zero_tolerance(values: Float[np.ndarray, " rows"]) -> float:
    """Return how far below zero a sensor's offset may read. Outliers do not enlarge it."""
    return 0.005 * float(np.ptp(np.nanquantile(values, [0.1, 0.9])))


def has_floor_at_zero(values: Float[np.ndarray, " rows"]) -> bool:
    """Return whether `values` keep coming down to zero, and turn back there every time."""
    values = values[~np.isnan(values)]
    if not len(values) or values.min() < -(tolerance := get_zero_tolerance(values)):
        return False
    near, far = 20 * tolerance, max(np.median(values), 60 * tolerance)
    for half in np.array_split(values, 2):
        is_far = half[(half <= near) | (half > far)] > far
        if (is_far[1:] & ~is_far[:-1]).sum() < MIN_RETURN_COUNT:
            return False
    return True

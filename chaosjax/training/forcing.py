"""How much of the truth a model is fed while it trains.

Every scheme is a value of one class, so changing between them compiles nothing.
"""

import numbers
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core import checks

__all__ = ["Forcing", "free", "scheduled", "soft", "sparse", "teacher"]


def _traced(value: float) -> np.float32:
    """Compiled code takes an array as data, and a plain number as a constant."""
    return np.float32(value)


class Forcing(eqx.Module):
    """Every `period` steps, with some chance, the prediction is pulled by `strength`."""

    strength: Any = eqx.field(default=1.0, converter=_traced)
    first_chance: Any = eqx.field(default=1.0, converter=_traced)
    last_chance: Any = eqx.field(default=1.0, converter=_traced)
    period: Any = eqx.field(default=1.0, converter=_traced)

    @property
    def name(self) -> str:
        if self.strength < 1:
            return "soft" if self.strength else "free"
        if min(self.first_chance, self.last_chance) < 1:
            return "scheduled"
        return "teacher" if self.period == 1 else "sparse"

    def values(
        self, uniform: Float[Array, "batch steps"], progress: Float[Array, ""], reach: Array
    ) -> Float[Array, "batch steps"]:
        """The forcing after each prediction. All but the last `reach` are warm-up: fully forced."""
        chance = self.first_chance + (self.last_chance - self.first_chance) * progress
        drawn, steps = uniform < chance, uniform.shape[1]
        ahead = (jnp.arange(1, steps + 1) - (steps - reach))[None]
        return jnp.where(ahead > 0, self.strength * drawn * (ahead % self.period == 0), 1)


def teacher() -> Forcing:
    """Always feed the true row."""
    return Forcing()


def free() -> Forcing:
    """Always feed the model its own prediction."""
    return Forcing(strength=0)


def scheduled(start: float = 1.0, end: float = 0.0) -> Forcing:
    """Feed the true row with a chance that goes from `start` to `end` as training proceeds."""
    return Forcing(first_chance=_fraction("start", start), last_chance=_fraction("end", end))


def sparse(every: int = 4) -> Forcing:
    """Feed the true row once in `every` steps."""
    return Forcing(period=checks.count("every", every))


def soft(strength: float = 0.3) -> Forcing:
    """Feed a blend: `strength` of the true row, and the rest of the prediction."""
    return Forcing(strength=_fraction("strength", strength))


def resolve(forcing: Any) -> Forcing:
    """A forcing from its name, or from a number as a soft one."""
    if isinstance(forcing, Forcing):
        return forcing
    if isinstance(forcing, numbers.Real):
        return soft(float(forcing))
    schemes: dict[str, Any] = {f.__name__: f for f in (teacher, free, scheduled, sparse, soft)}
    return checks.choice("forcing", forcing, schemes | {"filter": free})()


def _fraction(name: str, value: float) -> float:
    if checks.positive(name, value, or_zero=True) > 1:
        raise ValueError(f"`{name}` must lie between 0 and 1, got {value}.")
    return value

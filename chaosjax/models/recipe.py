"""A model before it has seen data."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..core import checks
from ..core.pickling import PicklableByCall
from ..core.recordings import Recordings
from ..core.system import AbstractSystem
from .levels import get_level_lags
from .survey import Embedding, Trial, embedding, survey


@dataclasses.dataclass(frozen=True)
class Setting:
    """What a recipe sizes itself from."""

    data: Recordings
    """Scaled to zero mean and unit variance."""
    horizon: int
    rng: np.random.Generator
    units: tuple[np.ndarray, np.ndarray]
    """Each channel's mean and standard deviation before it was scaled."""
    max_lags: int = checks.MAX_LAGS
    """A limit on the rows that are taken to hold the state."""

    @functools.cached_property
    def trials(self) -> list[Trial]:
        return survey(self.data)

    @property
    def embedding(self) -> Embedding:
        found = embedding(self.trials)
        least = 1 if self.data.moving_levels is None else get_level_lags(self.data)
        return found._replace(lags=min(max(found.lags, least), self.max_lags))

    def key(self) -> PRNGKeyArray:
        """A fresh JAX key, for modules that initialise themselves."""
        return jax.random.key(self.rng.integers(2**31))


@dataclasses.dataclass(frozen=True, repr=False)
class Recipe(PicklableByCall):
    """How to build untrained models, with a description of each, once the data are known."""

    name: str
    build: Callable[[Setting], Iterable[tuple[str, AbstractSystem]]]
    linear: bool = False
    """Whether only the head is trained, by least squares. Validation picks among the builds."""
    ridge: float | None = None
    """The penalty of that fit, unless validation is to choose it."""
    layers: Callable[[int, int, np.random.Generator], tuple[Any, int]] | None = None
    """For `approximate`: from inputs and outputs to the hidden layers and their last width."""

    def __repr__(self) -> str:
        return f"Recipe({self.name})"


def lags_and_taps(
    lags: int | None, taps: int | None, spare: int
) -> Callable[[Setting], tuple[int, int]]:
    """The rows that a network sees in all, by default `spare` more than it needs, and at once."""
    lags, taps = (
        checks.optional_count("lags", lags, most=checks.MAX_LAGS),
        checks.optional_count("taps", taps, most=checks.MAX_LAGS),
    )
    if taps and lags and taps > lags:
        raise ValueError(f"`taps` cannot exceed `lags`, got {taps} and {lags}.")

    def sizes(setting: Setting) -> tuple[int, int]:
        least = max(setting.embedding.lags, taps or 1)
        length = lags or max(least, min(least + spare, setting.data.longest() // 4))
        return length, taps or min(setting.embedding.lags, length)

    return sizes


@dataclasses.dataclass(frozen=True)
class Auto:
    """A request that `fit` choose the recipe itself."""

    budget: float


def auto(budget: float = 65.0) -> Auto:
    """Let validation on multi-step forecasts choose the lags, family, size and forcing.

    `budget` is the training allowed over all candidates, in nominal seconds on two CPU cores.
    Print the fitted model to see what was tried, what was chosen and why.
    """
    return Auto(checks.positive("budget", budget))


@dataclasses.dataclass(frozen=True)
class Several:
    """A request that `fit` train a recipe several times."""

    recipe: Recipe
    members: int


def ensemble(recipe: Recipe, members: int = 8) -> Several:
    """The mean of `members` fits of `recipe` from different random starts, which share the budget.

    They run as one `vmap`, and their disagreement widens the prediction intervals.
    """
    if not isinstance(recipe, Recipe):
        raise TypeError(f"Expected a recipe such as `models.mlp()`, got {recipe!r}.")
    return Several(recipe, checks.count("members", members, 2, most=checks.MAX_WIDTH))

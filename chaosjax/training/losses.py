"""Loss terms, which combine with `+` and `*`: `multi_step() + 0.1 * jacobian(system)`.

A term gives residuals, and its loss is their mean square. Least-squares optimisers need that
form, and gradient descent loses nothing by it.
"""

import abc
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core import checks
from ..core.fitted import Fitted
from ..core.padding import pad_rows
from ..core.recordings import Recordings
from ..core.system import AbstractSystem, State, require_system
from ..core.trees import cast, replace
from .batch import Batch
from .derivatives import estimate_rates

__all__ = ["AbstractLoss", "custom", "derivative", "jacobian", "multi_step"]

COVARIATE_WEIGHT = 0.03
"""A free run must forecast its covariates too, but they are not what is asked for."""


class AbstractLoss(eqx.Module):
    @abc.abstractmethod
    def residuals(self, model: Fitted, batch: Batch) -> Float[Array, "batch residuals"]:
        """For each window, numbers whose sum of squares is its loss."""

    def prepared(self, model: AbstractSystem, data: Recordings) -> "AbstractLoss":
        """This loss once it has seen the data, or an error if it does not suit the model."""
        return self

    @property
    def unrolls(self) -> bool:
        """Whether the horizon and the forcing matter to it."""
        return False

    def __add__(self, other: "AbstractLoss") -> "AbstractLoss":
        if not isinstance(other, AbstractLoss):
            return NotImplemented
        return _Sum((self, other), np.ones(2))

    def __mul__(self, weight: float) -> "AbstractLoss":
        return _Sum((self,), np.array([checks.positive("weight", weight, or_zero=True)]))

    __rmul__ = __mul__


class _Sum(AbstractLoss):
    terms: tuple[AbstractLoss, ...]
    weights: Float[np.ndarray, " terms"]

    def residuals(self, model: Fitted, batch: Batch) -> Float[Array, "batch residuals"]:
        parts = zip(self.terms, jnp.sqrt(self.weights).astype(batch.weights.dtype), strict=True)
        return jnp.concatenate([w * term.residuals(model, batch) for term, w in parts], axis=1)

    def prepared(self, model: AbstractSystem, data: Recordings) -> AbstractLoss:
        return _Sum(tuple(term.prepared(model, data) for term in self.terms), self.weights)

    @property
    def unrolls(self) -> bool:
        return any(term.unrolls for term in self.terms)


class _MultiStep(AbstractLoss):
    def residuals(self, model: Fitted, batch: Batch) -> Float[Array, "batch residuals"]:
        errors = batch.table.errors(
            model.tracking, batch.origins, batch.forcing, batch.parallel, batch.deferred
        )
        channels, targets = errors.shape[2], batch.table.targets
        shares = np.where(np.arange(channels) < targets, 1, COVARIATE_WEIGHT) * channels / targets
        weights = batch.weights[:, None] * np.sqrt(shares)[None].astype(errors.dtype)
        return _averaged(errors * weights[None])

    @property
    def unrolls(self) -> bool:
        return True


class _Derivative(AbstractLoss):
    reference: AbstractSystem | None
    rates: Float[Array, "rows channels"] | None = None
    scale: Float[Array, " channels"] | None = None

    def prepared(self, model: AbstractSystem, data: Recordings) -> AbstractLoss:
        if not model.continuous or not (self.reference is None or self.reference.continuous):
            raise ValueError("Derivative matching needs a flow, such as `neural_ode`.")
        _require_full_state(model, self.reference)
        if self.reference is not None:
            rates = np.asarray(jax.vmap(self.reference.drift)(State(jnp.asarray(data.rows))).y)
        else:
            rates = estimate_rates(data) if data.rates is None else data.rates
        scale = np.sqrt(np.mean(rates[~data.held_out] ** 2, axis=0))
        arrays = cast((pad_rows(rates), np.where(scale > 0, scale, 1)), model.initial.y.dtype)
        return _Derivative(None, *arrays)

    def residuals(self, model: Fitted, batch: Batch) -> Float[Array, "batch residuals"]:
        assert self.rates is not None and self.scale is not None
        learned = jax.vmap(lambda y: model.drift(State(y)).y)(batch.states)
        return _averaged((learned - self.rates[batch.origins - 1]) / self.scale[None])


class _Jacobian(AbstractLoss):
    reference: AbstractSystem

    def prepared(self, model: AbstractSystem, data: Recordings) -> AbstractLoss:
        _require_full_state(model, self.reference)
        reference = cast(self.reference, model.initial.y.dtype)
        same = math.isclose(reference.dt, model.dt, rel_tol=1e-6)
        return replace(self, reference=reference if same else reference.with_dt(model.dt))

    def residuals(self, model: Fitted, batch: Batch) -> Float[Array, "batch residuals"]:
        fields = model.continuous and self.reference.continuous

        def gap(y: Array) -> Array:
            if fields:
                return model.dt * (model.drift(State(y)).y - self.reference.drift(State(y)).y)
            return model.step(State(y)).y - self.reference.step(State(y)).y

        std = batch.table.std
        return _averaged(jax.vmap(jax.jacfwd(gap))(batch.states) * (std[None] / std[:, None])[None])


class _Custom(AbstractLoss):
    function: Callable[[AbstractSystem, Array], Any]

    def prepared(self, model: AbstractSystem, data: Recordings) -> AbstractLoss:
        if model.roles.driven:
            raise ValueError("A custom loss is not given the calendar or known covariates.")
        return self

    def residuals(self, model: Fitted, batch: Batch) -> Float[Array, "batch residuals"]:
        index = batch.origins[:, None] + jnp.arange(-model.context, 1)[None]
        return _averaged(jax.vmap(lambda rows: self.function(model, rows))(batch.table.rows[index]))


def multi_step() -> AbstractLoss:
    """The error of each prediction over the horizon, in standard deviations of the data."""
    return _MultiStep()


def derivative(system: AbstractSystem | None = None) -> AbstractLoss:
    """The gap between a flow's field and that of `system`, or else derivatives of the data."""
    return _Derivative(None if system is None else require_system(system))


def jacobian(system: AbstractSystem) -> AbstractLoss:
    """The gap between the Jacobians of a full-state model and of the simulator `system`."""
    return _Jacobian(require_system(system))


def custom(
    residuals: Callable[[AbstractSystem, Float[Array, "rows channels"]], Any],
) -> AbstractLoss:
    """The mean square of `residuals(model, rows)`, both in the user's units.

    `rows` is one history of `model.context` rows, followed by the row that came next.
    """
    if not callable(residuals):
        raise TypeError(f"Expected a function of a model and rows, got {residuals!r}.")
    return _Custom(residuals)


def _averaged(residuals: Float[Array, "batch *shape"]) -> Float[Array, "batch residuals"]:
    flat = residuals.reshape(len(residuals), -1)
    return flat / flat.shape[1] ** 0.5


def _require_full_state(model: AbstractSystem, reference: AbstractSystem | None) -> None:
    for system in (model,) if reference is None else (model, reference):
        state = system.initial
        if state.memory is not None or state.y.shape != (len(model.names),):
            raise ValueError(
                f"This loss needs a model and a system whose whole state is the channels "
                f"{model.names}: use `mlp(lags=1)` or `neural_ode` on every coordinate."
            )

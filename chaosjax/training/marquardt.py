"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna, 2012).

Optimistix has the plain method, but holds the whole Jacobian and has no acceleration.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from ..core.devices import targets_accelerator
from ..core.parallel import in_groups, summed
from .objective import AbstractObjective
from .optimizers import AbstractOptimizer

MAX_PARAMETERS = 10_000
CHUNK_VALUES = 2**19
ACCELERATOR_CHUNK_VALUES = 2**22
"""About how many entries of the Jacobian exist at once: a CPU's must fit in its cache."""

PROBE = 0.1
"""The share of a step at which the residuals' curvature is measured."""

STUCK = 1e3


class LevenbergMarquardt(AbstractOptimizer):
    """Damped Gauss-Newton steps on all examples at once. Its state is the relative damping."""

    damping: Float[Array, ""]

    def init(self, params: PyTree) -> Float[Array, ""]:
        return self.damping

    def finished(self, state: Float[Array, ""]) -> Bool[Array, ""]:
        return state > STUCK

    def step(
        self,
        objective: AbstractObjective,
        params: PyTree,
        state: Float[Array, ""],
        key: PRNGKeyArray,
        progress: Float[Array, ""],
    ) -> tuple[PyTree, Float[Array, ""], Float[Array, ""]]:
        theta, unravel = ravel_pytree(params)
        draws = objective.sample(len(objective.examples), key, progress)[1]

        @jax.jit  # so that it is traced once for each shape, not for each use
        def residuals(theta: Array, examples: Array, draws: Array) -> Array:
            return objective.residuals(unravel(theta), examples, draws)

        problem = Problem(residuals, theta, objective.examples, draws, self.mesh)
        hessian, gradient, loss = problem.normal_equations()
        unit = jnp.trace(hessian) / len(theta) * jnp.eye(len(theta), dtype=theta.dtype)

        def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            damping = carry[0]
            factor = jax.scipy.linalg.cho_factor(hessian + damping * unit, lower=True)
            velocity = -jax.scipy.linalg.cho_solve(factor, gradient)
            acceleration = -jax.scipy.linalg.cho_solve(factor, problem.curvature(velocity))
            trial = theta + velocity + acceleration / 2
            trial_loss = problem.loss(trial)
            # A failed factorisation gives NaN, which is rejected like any other bad step.
            return jnp.where(trial_loss < loss, damping / 2, damping * 4), trial, trial_loss

        def rejected(carry: tuple[Array, Array, Array]) -> Bool[Array, ""]:
            return ~(carry[2] < loss) & (carry[0] <= STUCK)

        damping, trial, trial_loss = jax.lax.while_loop(rejected, attempt, (state, theta, loss))
        better = trial_loss < loss
        damping = jnp.maximum(damping, jnp.finfo(theta.dtype).eps)
        mean_loss = jnp.where(better, trial_loss, loss) / objective.count_examples()
        return unravel(jnp.where(better, trial, theta)), damping, mean_loss


class Problem:
    """Sums over all examples, taken chunk by chunk so that memory does not grow with the data."""

    def __init__(
        self,
        residuals: Callable[[Array, Array, Array], Float[Array, "batch outputs"]],
        theta: Float[Array, " n"],
        examples: Int[Array, " examples"],
        draws: Float[Array, "examples draws"],
        mesh: Mesh | None,
    ) -> None:
        self._residuals, self.theta, self.mesh = residuals, theta, mesh
        self.outputs = jax.eval_shape(self._residuals, self.theta, examples, draws).shape[1]
        chunk_values = ACCELERATOR_CHUNK_VALUES if targets_accelerator() else CHUNK_VALUES
        size = max(chunk_values // len(self.theta), 256) // self.outputs
        grouped, real = in_groups((examples, draws), max(size, 1), mesh)
        self.chunks = *grouped, real

    def residuals(self, theta: Array, chunk: tuple[Array, ...]) -> Float[Array, " residuals"]:
        examples, draws, real = chunk
        return jnp.where(real[:, None], self._residuals(theta, examples, draws), 0).reshape(-1)

    def total(self, term: Callable[[tuple[Array, ...]], Any]) -> Any:
        shapes = jax.eval_shape(term, jax.tree.map(lambda x: x[0], self.chunks))

        def add(total: Any, chunk: tuple[Array, ...]) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, total, term(chunk)), None

        def over(chunks: tuple[Array, ...]) -> Any:
            return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), chunks)[0]

        return summed(over, self.chunks, self.mesh)

    def loss(self, theta: Float[Array, " n"]) -> Float[Array, ""]:
        return self.total(lambda chunk: (self.residuals(theta, chunk) ** 2).sum())

    def normal_equations(self) -> tuple[Float[Array, "n n"], Float[Array, " n"], Float[Array, ""]]:
        """JᵀJ, Jᵀr and rᵀr."""
        jacobian_of = jax.jacrev if self.outputs < len(self.theta) else jax.jacfwd

        def one_example(example: tuple[Array, ...]) -> tuple[Array, Array]:
            chunk = jax.tree.map(lambda x: x[None], example)
            return jacobian_of(lambda t: (self.residuals(t, chunk),) * 2, has_aux=True)(self.theta)

        def term(chunk: tuple[Array, ...]) -> tuple[Array, Array, Array]:
            jacobian, r = jax.vmap(one_example)(chunk)
            jacobian, r = jacobian.reshape(r.size, -1), r.reshape(-1)
            return jnp.matmul(jacobian.T, jacobian, precision="highest"), r @ jacobian, r @ r

        return self.total(term)

    def curvature(self, velocity: Float[Array, " n"]) -> Float[Array, " n"]:
        """Jᵀ times the residuals' second derivative along `velocity`."""

        def term(chunk: tuple[Array, ...]) -> Array:
            r, pull_back = jax.vjp(lambda theta: self.residuals(theta, chunk), self.theta)
            probes = jnp.stack([self.theta + PROBE * velocity, self.theta - PROBE * velocity])
            ahead, behind = jax.lax.map(lambda theta: self.residuals(theta, chunk), probes)
            return pull_back(((ahead - r) + (behind - r)) / PROBE**2)[0]

        return self.total(term)

"""Neural ordinary differential equations."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core import checks
from ..core.flow import Flow
from ..core.pickling import record_call
from ..core.trees import replace
from .head import Head, head
from .inputs import Inputs
from .layers import ACTIVATIONS, hidden_layers, widths
from .recipe import Recipe, Setting

MOST_MULTIPLIED = 12
LONGEST_MOVE = 0.75
"""How many standard deviations the state may move in one substep, by default."""


class Field(eqx.Module):
    """A learned vector field."""

    network: Callable[[Float[Array, " channels"]], Float[Array, " features"]]
    head: Head


class WithProducts(eqx.Module):
    """A network's features, followed by the products of its inputs in pairs."""

    network: Callable[[Float[Array, " channels"]], Float[Array, " features"]]

    def __call__(self, x: Float[Array, " channels"]) -> Float[Array, " more"]:
        return jnp.concatenate([self.network(x), *(x[i] * x[i:] for i in range(len(x)))])


def learned_field(x: Float[Array, " channels"], field: Field) -> Float[Array, " channels"]:
    return field.head(field.network(x), x, x)


@record_call
def neural_ode(
    hidden: int | Sequence[int] | None = None,
    *,
    activation: str = "tanh",
    products: bool = True,
    solver: diffrax.AbstractSolver | None = None,
    substeps: int | None = None,
    adjoint: str | diffrax.AbstractAdjoint | None = None,
) -> Recipe:
    """A perceptron as the vector field of the full state. Rows may be unevenly spaced.

    Args:
        products: Whether the last layer also sees the pairwise products of up to 12 coordinates.
            Most physical fields contain them, and tanh units imitate them badly off the data.
        solver: Any Diffrax solver, RK4 by default.
        substeps: Solver steps from one row to the next; by default, by how far the data move.
        adjoint: "checkpoint", "backsolve" or a Diffrax adjoint. Training then stores one state
            for each row instead of every stage of every substep, and takes longer.
    """
    hidden, substeps = (
        widths(hidden),
        checks.optional_count("substeps", substeps, most=checks.MAX_WIDTH),
    )
    products = checks.flag("products", products)
    checks.choice("activation", activation, ACTIVATIONS)
    if not isinstance(adjoint, diffrax.AbstractAdjoint | None):
        known = {
            "checkpoint": diffrax.RecursiveCheckpointAdjoint,
            "backsolve": diffrax.BacksolveAdjoint,
        }
        adjoint = checks.choice("adjoint", adjoint, known)()

    def build(setting: Setting) -> Iterator[tuple[str, Flow]]:
        channels = setting.data.channels
        layers = hidden or (max(16, 2 * channels),) * 2
        network: Any = hidden_layers(channels, layers, activation, setting.rng, smooth=True)
        features = layers[-1]
        if products and channels <= MOST_MULTIPLIED:
            network, features = WithProducts(network), features + channels * (channels + 1) // 2
        flow = learned_flow(setting, network, features, solver=solver, substeps=substeps)
        name = f"neural_ode(hidden={layers}, substeps={flow.substeps})"
        yield name, replace(flow, adjoint=adjoint)

    return Recipe("neural_ode", build)


def learned_flow(
    setting: Setting,
    network: Any,
    features: int,
    *,
    linear_path: bool = True,
    solver: diffrax.AbstractSolver | None = None,
    substeps: int | None = None,
) -> Flow:
    """A flow whose field is a head on `network`, scaled to the speed of the data."""
    data = setting.data
    if data.channels == 1:
        raise ValueError(
            "A flow in one coordinate cannot oscillate, let alone be chaotic. Give every "
            "coordinate, or embed this one with `series.embed(3, delay)`."
        )
    if data.inputs is not None:
        raise ValueError("A flow takes neither the calendar nor covariates that are known ahead.")
    origins = data.origins(1, 1)
    moves = data.rows[origins] - data.rows[origins - 1]
    gaps = data.dt if data.times is None else np.diff(data.times)[origins - 1, None]
    speed = np.sqrt(np.mean((moves / gaps) ** 2, axis=0))
    last = head(setting, features, Inputs(data, 1), linear=linear_path)
    last = replace(last, trend=None, carry=jax.device_put(0 * speed), scale=jax.device_put(speed))
    substeps = substeps or math.ceil(np.quantile(np.abs(moves).max(axis=1), 0.999) / LONGEST_MOVE)
    field, x0 = Field(network, last), data.rows[0]
    return Flow(learned_field, x0, data.dt, field, substeps=max(substeps, 1), solver=solver)

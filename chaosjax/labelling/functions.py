"""Plain function approximation with the forecasters' networks."""

import math
import os
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from ..core import checks
from ..core.channels import as_rows
from ..core.compiling import compiled
from ..core.devices import select_devices_automatically, use_fastest_device
from ..core.fitted import Scaler
from ..core.parallel import Devices, mesh_of
from ..core.report import Report
from ..core.trees import FROZEN, cast, parameter_count, replace, trainable
from ..models.layers import Dense, dense
from ..models.recipe import Recipe
from ..training.journal import Journal
from ..training.loop import Schedule
from ..training.marquardt import LevenbergMarquardt
from ..training.objective import AbstractObjective
from ..training.optimizers import descent
from ..training.plan import SECOND_ORDER_PARAMETERS
from .course import Course
from .predictors import AbstractPredictor
from .targets import Values, value_table


class Approximation(AbstractPredictor):
    """A fitted function. Call it on points; it works under `jit`, `vmap` and `grad`."""

    network: Any
    head: Dense
    inputs: Scaler = eqx.field(metadata=FROZEN)
    outputs: Scaler = eqx.field(metadata=FROZEN)
    flat: bool = eqx.field(static=True)
    history: Report = eqx.field(static=True)

    @select_devices_automatically
    def __call__(self, points: Any) -> Float[Array, "*points outputs"]:
        """For points of shape (..., inputs). A function of one input also takes plain numbers."""
        points, size = checks.floats("The points", points), self.inputs.shift.size
        points = points[..., None] if size == 1 and points.shape[1:][-1:] != (1,) else points
        if points.shape[-1:] != (size,):
            raise ValueError(f"Expected points of shape (..., {size}), got {points.shape}.")
        with use_fastest_device(points.size // size, parameter_count(self), 1):
            values = _evaluate(self, points.reshape(-1, size))
        values = values.reshape(*points.shape[:-1], self.outputs.shift.size)
        return values[..., 0] if self.flat else values

    def scaled(self, points: Float[Array, "n inputs"]) -> Float[Array, "n outputs"]:
        return jax.vmap(lambda x: self.head(self.network(x)))(self.inputs.to_model(points))

    def probe(self) -> np.ndarray:
        return np.asarray(self(self.inputs.shift[None]))


@compiled
def _evaluate(function: Approximation, points: Any) -> Array:
    return function.outputs.to_user(function.scaled(points))


class _Points(AbstractObjective):
    fixed: PyTree
    points: Float[Array, "n inputs"]
    wanted: Float[Array, "n outputs"]
    examples: Int[Array, " examples"]

    def residuals(self, params: PyTree, examples: Array, draws: Array) -> Array:
        outputs = eqx.combine(params, self.fixed).scaled(self.points[examples])
        return jax.vmap(Values.residuals)(outputs, self.wanted[examples])


@select_devices_automatically
def approximate(
    recipe: Recipe,
    points: Any,
    values: Any,
    *,
    seed: int = 0,
    budget: float = 10.0,
    validation: float = 0.15,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    devices: Devices = None,
) -> Approximation:
    """Fit `models.mlp(hidden=...)` or `models.potts(hidden=...)` to `values` at `points`.

    `points` has shape (n, inputs), and `values` (n,) or (n, outputs). A random share of them is
    held out, and the other arguments are those of `fit`.
    """
    if not isinstance(recipe, Recipe) or recipe.layers is None:
        raise TypeError(f"Expected `models.mlp()` or `models.potts()`, got {recipe!r}.")
    points = value_table(as_rows(points, "The points"), len(points), "point")
    table = value_table(values, checks.count("number of points", len(points), 5), "point")
    rng = np.random.default_rng(checks.seed(seed))
    held = Values(table).held_out(checks.fraction("validation", validation), rng)[:10_000]
    learning = rng.permutation(np.setdiff1d(np.arange(len(points)), held))
    network, width = recipe.layers(points.shape[1], table.shape[1], rng)
    inputs, outputs = _scaler(points[learning]), _scaler(table[learning])
    head, flat = dense(width, table.shape[1], rng, 0.1), np.ndim(values) == 1
    dtype = jax.dtypes.canonicalize_dtype(float)
    model = Approximation(
        network=network, head=head, inputs=inputs, outputs=outputs, flat=flat, history=Report()
    )
    model = cast(model, dtype)
    params, fixed = eqx.partition(model, trainable(model))
    known, wanted = cast((points, (table - outputs.shift[None]) / outputs.scale[None]), dtype)

    def validate(params: PyTree) -> float:
        errors = np.asarray(_evaluate(eqx.combine(params, fixed), points[held])) - table[held]
        return float(np.mean((errors / np.asarray(outputs.scale)) ** 2))

    size, budget = parameter_count(model), checks.positive("budget", budget)
    small, fitted = size <= SECOND_ORDER_PARAMETERS, learning[: max(9000, 4 * size)]
    first_order = (0.1 if small else 1) * budget / (3e-5 + size * 5e-8)
    adam = descent(None, 128, 1e-2, math.inf, 0, devices)
    plan: list[Any] = [("Adam", adam, learning, min(first_order, 2e4), 100)]
    if small:
        steps = 0.9 * budget / (3e-4 + len(fitted) * table.shape[1] * size * (2e-9 + size * 2e-11))
        marquardt = LevenbergMarquardt(jnp.asarray(1e-3, dtype), mesh=mesh_of(devices))
        plan.append(("LM", marquardt, fitted, min(steps, 2e3), 5))
    course = Course(params, validate, Journal(checkpoint, points, table, seed, budget, validation))

    def build_model(*notes: str) -> Approximation:
        report = Report(tuple(course.stages), (recipe.name, *notes))
        return replace(eqx.combine(course.params, fixed), history=report)

    with course.handle_interrupt(build_model):
        for name, optimizer, examples, steps, every in plan:
            objective = _Points(
                fixed=fixed, points=known, wanted=wanted, examples=jnp.asarray(examples)
            )
            schedule = Schedule(name, max(int(steps), 5), every, 15, 1.0, seed % 2**31, progress)
            course.run(
                objective, optimizer, schedule, getattr(optimizer, "batch_size", len(examples))
            )
    return build_model()


def _scaler(rows: Any) -> Scaler:
    return Scaler(rows.mean(axis=0), rows.std(axis=0) + (np.ptp(rows, axis=0) == 0))

"""Fitting one scorer: a network by the shared training loop, or random kernels by ridge."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from ..core.parallel import Devices
from ..core.report import Stage
from ..core.status import DivergenceError
from ..core.trees import cast, parameter_count, trainable
from ..models.layers import Dense, dense
from ..training.journal import Journal
from ..training.loop import Schedule
from ..training.objective import AbstractObjective
from ..training.optimizers import descent
from .course import Course
from .encoding import Ragged
from .networks import Pooled, Scorer, Swept, Thinned, each
from .random_kernels import random_kernels
from .targets import AbstractTargets, Classes

MOST_FOR_RIDGE = 4000
MOST_VALIDATED = 512
MOST_BATCH_ROWS = 2**15
DROPOUT = 0.2


@dataclasses.dataclass(frozen=True)
class Job:
    """Encoded sequences, what they are to be given, and the arguments of the fit."""

    encoded: list[np.ndarray]
    channels: int
    targets: AbstractTargets
    held_out: Int[np.ndarray, " validation"]
    rng: np.random.Generator
    optimizer: Any
    budget: float
    steps: int | None
    batch_size: int
    progress: bool | None
    journal: Journal
    devices: Devices


class Member(NamedTuple):
    scorer: Scorer
    unseen: Float[np.ndarray, "validation outputs"]
    """Its outputs for the held-out sequences, from before it was fitted to them."""
    stages: tuple[Stage, ...]
    notes: tuple[str, ...] = ()


class Labelled(AbstractObjective):
    """A scorer's loss on sequences. What it draws is the dropout of the pooled features."""

    fixed: PyTree
    data: Ragged
    wanted: Float[Array, "sequences outputs"]
    examples: Int[Array, " examples"]
    kind: type[AbstractTargets] = eqx.field(static=True)
    features: int = eqx.field(static=True)

    @property
    def randoms(self) -> int:
        return self.features

    def draw(self, uniform: Array, progress: Array) -> Float[Array, "batch kept"]:
        keep = 1 - DROPOUT * (self.kind is Classes)
        return (uniform < keep).astype("float32") / keep

    def residuals(self, params: PyTree, examples: Array, draws: Array) -> Array:
        scorer: Scorer = eqx.combine(params, self.fixed)

        def one(example: Array, kept: Array) -> Array:
            outputs = scorer.head(kept * scorer.encoder(*self.data.padded(example)))
            return self.kind.residuals(outputs, self.wanted[example])

        return jax.vmap(one)(examples, draws)


def trained_network(job: Job, build: Any, build_model: Callable[[Member], Any]) -> Member:
    """Trained as far as validation improves, and then a little further on every sequence."""
    data, everything = Ragged(job.encoded), np.arange(len(job.encoded), dtype=np.int32)
    encoder = cast(build(data.rows.shape[1], data.longest, job.rng), np.float32)
    features = eqx.filter_eval_shape(encoder, *data.padded(np.array(0))).size
    head = cast(dense(features, job.targets.matrix.shape[1], job.rng, 0.1), np.float32)
    params, fixed = eqx.partition(Scorer(encoder, head), trainable(Scorer(encoder, head)))
    wanted, checked = cast(job.targets.matrix, np.float32), [job.encoded[i] for i in job.held_out]
    batch = min(job.batch_size, max(MOST_BATCH_ROWS // data.longest, 1))
    affordable = job.budget / _step_seconds(encoder, data.longest, batch)
    steps = job.steps or int(np.clip(min(affordable, 400 * len(everything) / batch), 50, 10_000))
    is_recurrent = any(isinstance(layer, Swept) for layer in encoder.layers)
    loop_length = data.longest if is_recurrent else 1

    def outputs(params: PyTree) -> np.ndarray:
        return each(eqx.combine(params, fixed), checked)

    course = Course(params, lambda p: job.targets.loss(outputs(p), job.held_out), job.journal)

    def stage(name: str, examples: Any, rate: float, steps: int, slack: float) -> Stage:
        examples = jax.device_put(np.resize(examples, len(everything) * 8))
        objective = Labelled(
            fixed=fixed,
            data=data,
            wanted=wanted,
            examples=examples,
            kind=type(job.targets),
            features=features,
        )
        optimizer = descent(
            job.optimizer, batch, rate, 1.0, 1e-4, job.devices, full_precision=not is_recurrent
        )
        seed, every = int(job.rng.integers(2**31)), -(-steps // (25 if slack < math.inf else 3))
        schedule = Schedule(name, steps, every, math.inf, slack, seed, job.progress)
        return course.run(
            objective, optimizer, schedule, batch * data.longest // loop_length, loop_length
        )

    # A few held-out sequences would stop training by chance, so a later model gets some slack.
    slack, unseen = 1 + 3 / len(checked) ** 0.5, None

    def build_member(*notes: str) -> Member:
        held_out = outputs(course.params) if unseen is None else unseen
        return Member(eqx.combine(course.params, fixed), held_out, tuple(course.stages), notes)

    with course.handle_interrupt(lambda note: build_model(build_member(note))):
        first = stage("network", np.setdiff1d(everything, job.held_out), 5e-3, steps, slack)
        if not math.isfinite(first.loss[-1]):
            raise DivergenceError(
                "Training diverged: the loss is not finite. Lower the learning rate."
            )
        unseen = outputs(course.params)
        if job.optimizer is None:
            good = np.flatnonzero(first.validation <= slack * np.min(first.validation))
            stage(
                "validation sequences too",
                everything,
                1e-3,
                first.steps[good[-1]] // 3 + 1,
                math.inf,
            )
    return build_member()


def _step_seconds(encoder: Pooled, rows: int, batch: int) -> float:
    """Nominal, as in `training/work.py`."""
    work = 0
    for layer in encoder.layers:
        # A cell multiplies small matrices one row after another, at a fraction of the speed.
        work += rows * (parameter_count(layer) + 2000) * (1 + len(getattr(layer, "cells", ())))
        rows = -(-rows // layer.factor) if isinstance(layer, Thinned) else rows
    return 3e-4 + batch * work * 1e-10


def ridge_on_kernels(job: Job, features: int) -> Member:
    """The penalty is the one with the least leave-one-out error, which has a closed form."""
    others = job.rng.permutation(np.setdiff1d(np.arange(len(job.encoded)), job.held_out))
    among = np.r_[job.held_out, others][:MOST_FOR_RIDGE]
    encoded, wanted = [job.encoded[i] for i in among], job.targets.matrix[among]
    encoder = random_kernels(encoded, job.channels, features, job.rng)
    design = each(encoder, encoded)
    mean, std = design.mean(axis=0), design.std(axis=0) + np.float32(1e-3)
    design = (design - mean) / std
    values, vectors = np.linalg.eigh((design @ design.T).astype(float))
    # The features are centred, so a constant is left to the intercept, which has no penalty.
    constant = np.full((len(among), 1), len(among) ** -0.5)
    vectors -= constant @ (constant.T @ vectors)
    projected = vectors.T @ wanted

    def solved(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        dual = vectors @ (projected / (values.clip(0) + penalty)[:, None])
        leverage = vectors**2 @ (1 / (values.clip(0) + penalty))
        return dual, wanted - dual / leverage[:, None]

    candidates = map(solved, design.shape[1] * np.geomspace(1e-4, 100, 13))
    dual, left_out = min(candidates, key=lambda pair: np.mean((pair[1] - wanted) ** 2))
    weight = dual.T.astype(np.float32) @ design / std
    gain = sharpness(job.targets, left_out, among) if isinstance(job.targets, Classes) else 1.0
    head = cast(Dense(gain * weight, gain * (wanted.mean(axis=0) - weight @ mean)), np.float32)
    loss = job.targets.loss(gain * left_out, among)
    stage = Stage("random kernels, ridge", (0, 1), (loss, loss), (loss, loss), True)
    return Member(Scorer(encoder, head), gain * left_out[: len(job.held_out)], (stage,))


def sharpness(targets: AbstractTargets, outputs: np.ndarray, among: Any) -> float:
    """The factor that turns `outputs` into the best logits."""
    factors = np.geomspace(1e-3, 400, 120).tolist()
    return min(factors, key=lambda factor: targets.loss(factor * outputs, among))

"""The public calls that learn to label sequences."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
import optax
import scipy.special

from ..core import checks
from ..core.devices import select_devices_automatically
from ..core.parallel import Devices, mesh_of
from ..core.report import Report
from ..core.trees import replace
from ..training.arguments import BUDGET
from ..training.journal import Journal
from .encoders import Encoder
from .encoding import Encoding
from .members import MOST_VALIDATED, Job, Member, ridge_on_kernels, trained_network
from .networks import Scorer
from .predictors import Classifier, Regressor
from .sequences import Sequences, as_sequences
from .targets import AbstractTargets, Classes, Values, coded, value_table

Predictor = TypeVar("Predictor", Classifier, Regressor)


@select_devices_automatically
def fit_classifier(encoder: Encoder, sequences: Any, labels: Any, **options: Any) -> Classifier:
    """Learn to give each sequence a class.

    Args:
        encoder: One of `chaosjax.encoders`, such as `auto()`.
        sequences: `Sequences`, or anything that it takes as its `values`.
        labels: A number or a text for each sequence.
        **options: `seed`, `budget`, `steps`, `batch_size` (32), `validation` (0.2), an Optax
            `optimizer`, `progress`, `checkpoint` and `devices`, which mean what they do in `fit`,
            as does Ctrl-C.
    """
    sequences = as_sequences(sequences)
    classes, codes = coded(labels, len(sequences))
    construct = functools.partial(Classifier, classes=classes)
    return _fit(construct, encoder, sequences, Classes(codes), **options)


@select_devices_automatically
def fit_regressor(encoder: Encoder, sequences: Any, values: Any, **options: Any) -> Regressor:
    """Learn to give each sequence a value, or a row of values. See `fit_classifier`."""
    sequences = as_sequences(sequences)
    table = value_table(values, len(sequences))
    if not np.ptp(table, axis=0).all():
        raise ValueError("A value is the same for every sequence, so there is nothing to learn.")
    mean, std = table.mean(axis=0), table.std(axis=0)
    construct = functools.partial(
        Regressor, mean=tuple(mean.tolist()), std=tuple(std.tolist()), flat=np.ndim(values) == 1
    )
    return _fit(construct, encoder, sequences, Values((table - mean) / std), **options)


def _fit(
    construct: Callable[..., Predictor],
    /,
    encoder: Encoder,
    sequences: Sequences,
    targets: AbstractTargets,
    *,
    seed: int = 0,
    budget: float = BUDGET,
    steps: int | None = None,
    batch_size: int = 32,
    validation: float = 0.2,
    optimizer: optax.GradientTransformation | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    devices: Devices = None,
    **unknown: Any,
) -> Predictor:
    if unknown:
        raise TypeError(f"There is no option {next(iter(unknown))!r}; see `fit_classifier`.")
    if not isinstance(encoder, Encoder):
        raise TypeError(
            f"Expected one of `chaosjax.encoders`, such as `encoders.auto()`, got {encoder!r}. "
            "A forecaster's recipe goes to `fit_by_dynamics`."
        )
    if not isinstance(optimizer, optax.GradientTransformation | None):
        raise TypeError(f"`optimizer` must be like optax.adam(1e-3), got {optimizer!r}.")
    rng, encoding = np.random.default_rng(checks.seed(seed)), Encoding(sequences)
    share = checks.fraction("validation", validation)
    encoded, choices = encoding(sequences), (seed, budget, steps, batch_size, share)
    mesh_of(devices)
    job = Job(
        encoded=encoded,
        channels=len(encoding.names),
        targets=targets,
        held_out=rng.permutation(targets.held_out(share, rng))[:MOST_VALIDATED],
        rng=rng,
        optimizer=optimizer,
        budget=checks.positive("budget", budget),
        steps=checks.optional_count("steps", steps),
        batch_size=checks.count("batch_size", batch_size),
        progress=progress,
        journal=Journal(checkpoint, encoded, targets.matrix, choices),
        devices=devices,
    )
    members = [ridge_on_kernels(job, encoder.features)] if encoder.features else []

    def build_model(*networks: Member) -> Predictor:
        every, shares, note = [*members, *networks], [1.0], encoder.name
        if len(every) == 2:
            shares = _shares(job, *every)
            note = f"{note}: {shares[0]:.0%} random kernels and {shares[1]:.0%} network"
        scorers = tuple(_scaled(m.scorer, share) for m, share in zip(every, shares, strict=True))
        stages = tuple(stage for member in every for stage in member.stages)
        report = Report(stages, (note, *every[-1].notes))
        return construct(encoding=encoding, scorers=scorers, history=report)

    if encoder.network is None:
        return build_model()
    return build_model(trained_network(job, encoder.network, build_model))


def _shares(job: Job, kernels: Member, network: Member) -> list[float]:
    """The posterior mean of the mix. With little to validate on, it leans to the kernels."""
    grid = np.linspace(0.01, 0.99, 50)
    mixes = (share * kernels.unseen + (1 - share) * network.unseen for share in grid)
    surprise = np.array([job.targets.surprise(mix, job.held_out) for mix in mixes])
    share = float(grid @ scipy.special.softmax(3 * np.log(grid) - surprise))
    return [share, 1 - share]


def _scaled(scorer: Scorer, share: float) -> Scorer:
    return replace(scorer, head=jax.tree.map(lambda array: share * array, scorer.head))

"""Conformal calibration of forecast errors, one step ahead at a time.

An error is measured against its expected size, which grows with the forecast's level and with an
ensemble's spread. The quantiles of that ratio give the width of an interval.
"""

from collections.abc import Iterator

import numpy as np
import scipy.special
from jaxtyping import Float

from ..core.fitted import Calibration, Fitted
from ..core.trees import cast
from .rolling import Cube, Runs

LEVELS = np.arange(1, 200) / 200

Sample = tuple[Runs, Cube]
"""Forecasts, and the values that came."""


def calibration(model: Fitted, training: Sample, held_out: Sample) -> Calibration:
    """Expected error sizes from the training rows, and the quantiles of errors in those units.

    The held-out quantile is the conformal one. It is raised to the training rows' where that is
    larger, since a short held-out span may fall in a calm season.
    """
    scale = _fit_expected_size(
        np.stack(list(compute_terms(model, training[0])), -1), _compute_errors(training)
    )
    scores = np.maximum(*(_quantiles(model, scale, sample) for sample in (training, held_out)))
    arrays = cast((scale, scores), model.initial.y.dtype)
    return Calibration(*arrays)


def compute_terms(model: Fitted, runs: Runs) -> Iterator[Cube]:
    """Yield what the size of an error may depend on, none of it negative."""
    std, low, high = (np.asarray(part)[: len(model.targets)] for part in model.climate[1:])
    level = (np.fmin(np.fmax(runs.units.to_model(runs.forecasts), low), high) - low) / std
    spread = np.fmin(np.fmax(runs.spreads, 0), high - low) / std
    yield from (np.broadcast_to(1.0, level.shape), np.sqrt(level), level, spread)


def _compute_errors(sample: Sample) -> Cube:
    return np.abs(sample[0].forecasts - sample[1]) / sample[0].units.scale


def _quantiles(
    model: Fitted, scale: np.ndarray, sample: Sample
) -> Float[np.ndarray, "levels horizon targets"]:
    sizes = sum(term * scale[..., i] for i, term in enumerate(compute_terms(model, sample[0])))
    is_observed, ratios = ~np.isnan(sample[1]), _compute_errors(sample) / sizes
    counts, ratios = is_observed.sum(axis=0), np.where(np.isnan(ratios), np.inf, ratios)
    # The conformal rank, which covers a new error with at least the stated chance.
    ranks = np.ceil(LEVELS[:, None, None] * (counts + 1)).astype(int) - 1
    scores = np.take_along_axis(np.sort(ratios, axis=0), np.minimum(ranks, counts - 1), axis=0)
    # Too few errors have no such rank. Student's t then allows for how little they show.
    rms = np.sqrt(np.where(is_observed, ratios**2, 0).sum(axis=0) / counts.clip(1))
    level_indices, *cells = np.nonzero(ranks >= counts)
    student = scipy.special.stdtrit(counts[*cells].clip(1), (1 + LEVELS[level_indices]) / 2)
    scores[ranks >= counts] = np.maximum(scores[ranks >= counts], student * rms[*cells])
    return scores


def _fit_expected_size(
    terms: np.ndarray, errors: Cube
) -> Float[np.ndarray, "horizon targets terms"]:
    """Return the non-negative coefficients that make the errors likeliest under a Laplace law.

    A target's errors have one size at each step, unless the other terms are significant.
    """
    usable = np.isfinite(errors)
    terms, errors = terms * usable[..., None], np.where(usable, errors, 0)
    counts = usable.sum(axis=0).clip(1)
    typical = errors.sum(axis=0) / counts + 1e-30
    scale = np.ones(terms.shape[1:]) * typical[..., None] / 4

    def compute_sizes() -> Cube:
        scale[..., 0] = np.maximum(scale[..., 0], 0.02 * typical)
        return np.maximum(np.einsum("ohct,hct->ohc", terms, scale), 1e-40)

    for _ in range(40):
        inverse = 1 / compute_sizes()
        wanted, given = (
            np.einsum("ohct,ohc->hct", terms, w) for w in (errors * inverse**2, inverse)
        )
        scale *= np.divide(wanted, given, out=np.zeros_like(scale), where=given > 0)
    sizes = compute_sizes()
    gain = counts - (usable * (np.log(sizes / typical) + errors / sizes)).sum(axis=0)
    # The penalty is the Bayesian information criterion's, for two more parameters.
    is_significant = (gain - np.log(counts)).mean(axis=0) > 0
    return np.where(is_significant[:, None], scale, typical[..., None] * np.eye(terms.shape[-1])[0])

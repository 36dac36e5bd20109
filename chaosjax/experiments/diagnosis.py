"""Is a series chaotic?"""

import dataclasses
from typing import Any

import numpy as np

from ..core import checks
from ..core.devices import select_devices_automatically
from ..core.display import AbstractResult
from ..core.frequency import DAY, YEAR
from ..signals.cycles import without_brief_gaps
from ..signals.dimension import correlation_dimension
from ..signals.divergence import neighbour_divergence
from ..signals.embedding import (
    false_neighbours,
    mutual_information,
)
from ..signals.predictability import natural_step, predictability
from ..signals.signal import Signal, list_channel_series, one_channel, whole_windows
from ..signals.surrogate_data import surrogate_test
from .adjustments import adjust_each, adjusted, without_strongest_cycles
from .model_exponents import ladder
from .verdicts import (
    STRONGLY_NONLINEAR,
    Evidence,
    Verdict,
    early_verdict,
    nonlinearity,
    reported_exponent,
    verdict_of_models,
)

FAINTEST = 1e-3
"""The least share of the variance that is examined beneath a cycle."""

Judgement = tuple[Verdict, Evidence, list[str]]


class Diagnosis(AbstractResult):
    """A verdict with its reasons. The largest `exponent` is NaN where the series has none."""

    verdict: Verdict
    exponent: float
    interval: tuple[float, float]
    units: str
    reasons: tuple[str, ...]
    evidence: Evidence | None

    def to_pandas(self) -> Any:
        import pandas as pd

        columns = dict(zip(("low", "high"), self.interval, strict=True))
        columns = {"exponent": self.exponent, **columns, "units": self.units}
        return pd.DataFrame(columns, pd.Index([self.verdict], name="verdict"))

    def describe(self) -> str:
        exponent = "{:.4g} ({:.4g} to {:.4g}) ".format(self.exponent, *self.interval) + self.units
        exponent = "none can be given" if np.isnan(self.exponent) else exponent
        reasons = "\n".join(f"- {reason}" for reason in self.reasons)
        return f"Verdict: {self.verdict}\nLargest exponent: {exponent}\n{reasons}"


@select_devices_automatically
def diagnose(
    series: Any,
    *,
    channel: Any = 0,
    periods: Any = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Diagnosis:
    """Decide whether one channel is "chaotic", "regular" or "stochastic", or say "inconclusive".

    Args:
        series: One recording, or a list of recordings of one system, which get one verdict.
        periods: Known cycles to take out first, in the units of `dt` or, for dates, as spans such
            as "7D". By default these are the day and the year of a dated series; `[]` is none.
    """
    values, parts = one_channel(series, channel)[0], list_channel_series(series, channel)
    series = parts[0]
    checks.flag("progress", progress)
    seed, dated = checks.seed(seed), series.timeline.dated
    x, reasons, cyclic = (
        adjusted(values, series, periods) if len(parts) == 1 else adjust_each(parts, periods)
    )
    unit = YEAR if series.dt > 27 * DAY else DAY if series.dt >= 3600 else 1
    names = {YEAR: "per year", DAY: "per day", 1: "per second"}
    units = names[unit] if dated else "per row" if series.dt == 1 else "per unit time"
    if np.nanvar(x) < 1e-12:
        return Diagnosis("regular", 0.0, (0.0, 0.0), units, (*reasons, "Nothing is left."), None)

    signal = _prepared(Signal(x, series.dt / (unit if dated else 1), series.names[0]))
    if _too_gappy(signal, 1):
        reasons.append("Too few stretches of ten rows are free of gaps. Average over longer steps.")
        return Diagnosis("inconclusive", np.nan, (np.nan, np.nan), units, tuple(reasons), None)
    judgement = verdict, evidence, _ = _judged(_without_models(signal, seed), seed, progress)
    if verdict == "regular" and evidence.predictability.far > FAINTEST:
        judgement = _chaos_beneath(signal, seed, progress) or judgement
    verdict, evidence, found = judgement
    reasons += found
    if verdict == "stochastic" and cyclic > 0.9:
        verdict = "regular"
        reasons.append("So the series is its cycles, plus noise.")
    exponent, *interval = reported_exponent(verdict, evidence, reasons)
    return Diagnosis(verdict, exponent, (interval[0], interval[1]), units, tuple(reasons), evidence)


def _prepared(signal: Signal) -> Signal:
    signal = dataclasses.replace(signal, x=(signal.x - np.nanmean(signal.x)) / np.nanstd(signal.x))
    return dataclasses.replace(signal, x=without_brief_gaps(signal.x, natural_step(signal) // 2))


def _chaos_beneath(signal: Signal, seed: int, progress: bool | None) -> Judgement | None:
    """A strong cycle can hide the chaos that rides on it."""
    rest, removed = without_strongest_cycles(signal.x)
    if np.nanvar(rest) < FAINTEST:
        return None
    evidence = _without_models(_prepared(dataclasses.replace(signal, x=rest)), seed)
    errors = evidence.predictability.neighbours
    if nonlinearity(evidence) > STRONGLY_NONLINEAR or errors[0] > 0.4 * errors[-3:].mean():
        return None
    verdict, evidence, reasons = _judged(evidence, seed, progress)
    return (verdict, evidence, [removed, *reasons]) if verdict == "chaotic" else None


def _judged(evidence: Evidence, seed: int, progress: bool | None) -> Judgement:
    signal, reasons = evidence.signal, []
    if (verdict := early_verdict(evidence, reasons)) is None:
        models = ladder(signal, evidence.step, evidence.dimension.value, seed, progress)
        evidence = dataclasses.replace(evidence, models=models)
        verdict = verdict_of_models(evidence, reasons)
    return verdict, evidence, reasons


def _too_gappy(signal: Signal, delay: int) -> bool:
    return len(whole_windows(signal.x, delay * np.arange(10))) < 90


def _without_models(signal: Signal, seed: int) -> Evidence:
    def affordable(delay: int) -> int:
        """Shortened until gaps leave enough whole windows."""
        while delay > 1 and _too_gappy(signal, delay):
            delay //= 2
        return delay

    step, delay = affordable(natural_step(signal)), mutual_information(signal)
    embedding = false_neighbours(signal, affordable(delay.delay))
    return Evidence(
        signal,
        step,
        predictability(signal, step),
        delay,
        embedding,
        neighbour_divergence(signal, embedding.dimension, embedding.delay),
        correlation_dimension(signal, embedding.dimension + 1, embedding.delay),
        surrogate_test(signal.x, seed=seed),
    )

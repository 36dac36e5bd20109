"""Plots of the methods on data, and a diagnosis on one sheet."""

import textwrap
from typing import Any

import numpy as np

from ..core.series import Series
from ..experiments.diagnosis import Diagnosis
from ..experiments.verdicts import Evidence
from ..signals.dimension import CorrelationDimension
from ..signals.divergence import NeighbourDivergence
from ..signals.embedding import FalseNeighbours, MutualInformation
from ..signals.surrogate_data import SurrogateTest
from .canvas import axes, literal, new_figure

CHOSEN = {"color": "tab:red", "linewidth": 1.2}


def mutual_information(result: MutualInformation, *, ax: Any = None) -> Any:
    """The information at each lag, and the delay chosen."""
    ax = axes(ax)
    ax.plot(result.lags, result.information, "k")
    ax.axvline(result.delay, **CHOSEN)
    ax.set(xlabel="lag, rows", ylabel="mutual information", title=f"delay {result.delay}")
    return ax.figure


def false_neighbours(result: FalseNeighbours, *, ax: Any = None) -> Any:
    """The share of false neighbours in each dimension, and the one chosen."""
    ax = axes(ax)
    ax.plot(np.arange(1, len(result.shares) + 1), 100 * result.shares, "ko-")
    ax.axvline(result.dimension, **CHOSEN)
    title = f"dimension {result.dimension}" if result.unfolded else "no dimension unfolds it"
    ax.set(xlabel="dimension", ylabel="false neighbours, %", title=title, ylim=(0, None))
    ax.locator_params(axis="x", integer=True)
    return ax.figure


def divergence(result: NeighbourDivergence, *, ax: Any = None) -> Any:
    """How neighbours part, with the fitted line and its range."""
    ax, ends = axes(ax), np.array(result.fitting_range)
    ax.plot(result.times, result.curve, "k.-", markersize=3, linewidth=0.6)
    ax.axhline(result.ceiling, color="0.7", linewidth=0.8)
    ax.axvspan(*ends, color="tab:red", alpha=0.1)
    ax.plot(ends, result.intercept + result.exponent * ends, **CHOSEN)
    title = f"slope {result.exponent:.3g}" if result.scaling else "no steady growth"
    ax.set(xlabel="time", ylabel="mean log distance", title=title)
    return ax.figure


def correlation_sum(result: CorrelationDimension, *, ax: Any = None) -> Any:
    """The share of pairs within each radius, and the range of the fit."""
    ax = axes(ax)
    ax.loglog(result.radii, result.sums, "k.-", linewidth=0.6)
    ax.axvspan(*result.fitting_range, color="tab:red", alpha=0.1)
    title = f"slope {result.value:.3g} in {result.dimension} dimensions"
    ax.set(xlabel="radius", ylabel="correlation sum", title=title)
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    return ax.figure


def surrogate_test(result: SurrogateTest, *, ax: Any = None) -> Any:
    """The statistic of the series among those of its surrogates."""
    ax = axes(ax)
    ax.hist(result.surrogates.astype(np.float32).round(6), 10, color="0.6", label="surrogates")
    ax.axvline(result.statistic, label="series", **CHOSEN)
    name = "statistic" if result.two_sided else "error of forecasts by neighbours"
    ax.set(xlabel=name, ylabel="count", title=f"p = {result.p_value:.2g}")
    ax.legend(fontsize="small")
    return ax.figure


def diagnosis(result: Diagnosis) -> Any:
    """The verdict and its reasons, below each piece of evidence."""
    figure = new_figure(15, 10)
    grid = figure.add_gridspec(4, 4, height_ratios=[1.4, 2.4, 2.4, 2])
    text = figure.add_subplot(grid[3, :])
    lines = [textwrap.fill(line, 170) for line in result.describe().splitlines()]
    text.text(0, 1, literal("\n".join(lines)), va="top")
    text.axis("off")
    if (evidence := result.evidence) is None:
        return figure
    signal, top = evidence.signal, figure.add_subplot(grid[0, :])
    top.plot(signal.x[-min(300 * evidence.step, 5000) :], "k", linewidth=0.6)
    top.set(xlabel="the last rows", ylabel=literal(signal.name))
    cells = [figure.add_subplot(grid[row, column]) for row in (1, 2) for column in range(4)]
    pairs = Series(signal.x).embed(2, evidence.embedding.delay).values[-10_000:]
    cells[0].plot(*pairs.T[::-1], "k.", markersize=1)
    cells[0].set(xlabel=f"{evidence.embedding.delay} row(s) earlier", ylabel=literal(signal.name))
    mutual_information(evidence.delay, ax=cells[1])
    false_neighbours(evidence.embedding, ax=cells[2])
    correlation_sum(evidence.dimension, ax=cells[3])
    divergence(evidence.divergence, ax=cells[4])
    surrogate_test(evidence.surrogates, ax=cells[5])
    _forecasts_and_models(result, evidence, *cells[6:])
    return figure


def _forecasts_and_models(result: Diagnosis, evidence: Evidence, errors: Any, rates: Any) -> None:
    skill, models = evidence.predictability, evidence.models
    errors.loglog(skill.ahead, skill.linear + 1e-32, color="0.6", label="linear")
    errors.loglog(skill.ahead, skill.neighbours + 1e-32, "k", label="neighbours")
    if models is None:
        rates.text(0.5, 0.5, "no model was needed", ha="center")
        rates.axis("off")
    else:
        best = models.believed[0].errors
        errors.loglog(models.stride * np.arange(1, len(best) + 1), best, label="network", **CHOSEN)
        for i, rung in enumerate(models.rungs, 1):
            rates.plot(i, rung.along_data, "k.", label="along the data" * (i == 1))
        free = [rung.free_running if rung.faithful else np.nan for rung in models.rungs]
        rates.plot(range(1, len(free) + 1), free, "o", color="tab:red", label="retracing it")
        if np.isfinite(result.exponent):
            rates.axhspan(*result.interval, color="tab:red", alpha=0.1)
        rates.axhline(0, color="0.7", linewidth=0.8)
        rates.set(xlabel="model", ylabel=f"exponent, {result.units}")
        rates.legend(fontsize="small")
    errors.set(xlabel="rows ahead", ylabel="NMSE")
    errors.legend(fontsize="small")

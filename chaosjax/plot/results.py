"""Plots of skill, losses, spectra and equilibria."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..analysis.equilibria import Equilibria
from ..analysis.scores import R2_THRESHOLD
from ..analysis.skill import Skill
from ..analysis.spectrum import Spectrum
from ..core import checks
from ..core.fitted import Fitted
from ..core.report import Report
from ..experiments.backtest import Comparison
from ..experiments.transfer import WAYS, Transfer
from .canvas import axes, literal


def skill(results: Skill | Mapping[str, Skill], *, metric: str = "r2", ax: Any = None) -> Any:
    """R², "rmse" or "nmse" against the horizon, for one model or several, with the baselines."""
    label = checks.choice("metric", metric, {"r2": "R²", "rmse": "RMSE", "nmse": "NMSE"})
    results, ax = {"model": results} if isinstance(results, Skill) else results, axes(ax)
    first = next(iter(results.values()))
    unit = first.model.dt * first.model.exponent if first.model.exponent else 1

    def line(scores: Any, name: str, **style: Any) -> None:
        values = getattr(scores, metric)
        ax.plot(np.arange(1, len(values) + 1) * unit, values, label=literal(name), **style)

    for name, result in results.items():
        line(result.model, name)
    line(first.persistence, "persistence", color="0.5", linestyle="--", linewidth=1)
    line(first.mean, "mean", color="0.5", linestyle=":", linewidth=1)
    ax.set(xlabel=f"{'Lyapunov times' if first.model.exponent else 'steps'} ahead", ylabel=label)
    if metric == "r2":
        ax.axhline(R2_THRESHOLD, color="0.85", linewidth=0.8, zorder=0)
        ax.set_ylim(-1.1, 1.05)
    else:
        ax.set_yscale("log")
    ax.legend(fontsize="small", loc="lower left" if metric == "r2" else "best")
    return ax.figure


def comparison(result: Comparison, *, ax: Any = None) -> Any:
    """The RMSE at each step ahead: models in solid lines, and baselines dashed."""
    ax = axes(ax)
    for name, scores in result.scores.items():
        style = {} if name in result.models else {"linestyle": "--", "linewidth": 1}
        ax.plot(np.arange(1, len(scores.rmse) + 1), scores.rmse, label=literal(name), **style)
    ax.set(xlabel="steps ahead", ylabel="RMSE")
    ax.legend(fontsize="x-small", ncols=2)
    return ax.figure


def transfer(result: Transfer, *, ax: Any = None) -> Any:
    """At each station, how far the RMSE exceeds the local model's."""
    ax = axes(ax)
    for way in WAYS:
        losses = result.loss(way)
        ax.plot(list(map(literal, losses)), 100 * np.array(list(losses.values())), "o", label=way)
    ax.axhline(0, color="0.7", linewidth=0.8)
    ax.set_ylabel("RMSE above the local model's, %")
    ax.legend()
    return ax.figure


def loss(model: Fitted | Report, *, ax: Any = None) -> Any:
    """Training loss and validation error at each check, stage after stage."""
    report, ax = model.history if isinstance(model, Fitted) else model, axes(ax)
    ax.semilogy(report.loss, label="training loss")
    ax.semilogy(report.validation, label="validation NMSE")
    start = 0
    for stage in report.stages:
        ax.axvline(start, color="0.85", linewidth=0.8, zorder=0)
        place = {"transform": ax.get_xaxis_transform(), "rotation": 90, "fontsize": "x-small"}
        ax.text(start, 0.02, stage.name, color="0.4", **place)
        start += len(stage.loss)
    ax.set_xlabel("validation checks")
    ax.legend()
    return ax.figure


def spectrum(result: Spectrum, *, ax: Any = None) -> Any:
    """The exponents in order, with two standard errors."""
    ax, index = axes(ax), np.arange(1, len(result.exponents) + 1)
    ax.errorbar(index, np.asarray(result.exponents), 2 * np.asarray(result.stderr), fmt="o")
    ax.axhline(0, color="0.7", linewidth=0.8)
    ax.set(xlabel="index", ylabel="Lyapunov exponent")
    ax.locator_params(axis="x", integer=True)
    return ax.figure


def eigenvalues(result: Equilibria, *, ax: Any = None) -> Any:
    """Each equilibrium's eigenvalues in the complex plane, with the border of stability."""
    ax = axes(ax)
    for point, values in zip(result.points, result.eigenvalues, strict=True):
        ax.plot(values.real, values.imag, "o", label=np.array2string(point[:3], precision=3))
    if result.interval is None:
        ax.axvline(0, color="0.7", linewidth=0.8)
    else:
        circle = np.exp(2j * np.pi * np.linspace(0, 1, 200))
        ax.plot(circle.real, circle.imag, color="0.7", linewidth=0.8)
    ax.set(xlabel="real part", ylabel="imaginary part")
    if len(result.points):
        ax.legend(fontsize="small")
    return ax.figure

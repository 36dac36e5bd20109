"""Plots of sweeps, sections, orbits and local growth."""

from typing import Any

import numpy as np

from ..analysis.diagrams import Bifurcation, ExponentSweep
from ..analysis.local_growth import CovariantVectors, FiniteTime
from ..analysis.orbits import PeriodicOrbits
from ..analysis.sections import Cobweb, ReturnMap, Section
from .canvas import axes, literal

FAINT = {"color": "0.7", "linewidth": 0.8}


def bifurcation(result: Bifurcation, *, ax: Any = None) -> Any:
    """Where a channel settles, against the parameter."""
    ((name, values),), ax = result.parameters.items(), axes(ax)
    across = np.repeat(values, result.points.shape[1])
    size = float(np.clip(500 / len(values), 0.6, 4))
    ax.plot(across, result.points.ravel(), "k.", markersize=size, mew=0, rasterized=True)
    ax.set(xlabel=literal(name), ylabel=literal(result.label))
    return ax.figure


def exponent_sweep(result: ExponentSweep, *, index: int = 0, ax: Any = None) -> Any:
    """Every exponent, within two standard errors, or a map of one. Failures are grey."""
    if len(result.parameters) > 2:
        raise ValueError(f"Only one or two parameters can be drawn, got {list(result.parameters)}.")
    ax, names = axes(ax), list(map(literal, result.parameters))
    if len(names) == 1:
        ax.plot(*result.parameters.values(), result.exponents, linewidth=0.8)
        for mean, error in zip(result.exponents.T, 2 * result.stderr.T, strict=True):
            ax.fill_between(*result.parameters.values(), mean - error, mean + error, alpha=0.25)
        ax.axhline(0, **FAINT)
        ax.set(xlabel=names[0], ylabel="Lyapunov exponent")
        return ax.figure
    heights = result.exponents[..., index].T
    top = np.abs(heights[np.isfinite(heights)]) if np.isfinite(heights).any() else 1
    top = np.quantile(top, 0.95)
    colours = {"cmap": "RdBu_r", "vmin": -top, "vmax": top, "rasterized": True}
    mesh = ax.pcolormesh(*result.parameters.values(), heights.clip(-2 * top), **colours)
    ax.set(xlabel=names[0], ylabel=names[1], facecolor="0.6")
    ax.figure.colorbar(mesh, ax=ax, label=f"exponent {index + 1}")
    return ax.figure


def section(result: Section, *, ax: Any = None) -> Any:
    """The crossings in the first two other channels; a single one against its next value."""
    ax = axes(ax)
    _plane(ax, result.series.values, result.series.names, color="black", s=1)
    ax.set_title(literal(f"{result.channel} = {result.value:.4g}"))
    return ax.figure


def return_map(result: ReturnMap, *, ax: Any = None) -> Any:
    """Each value against the one before, and the diagonal."""
    ax, label = axes(ax), literal(result.label)
    ax.plot(*result.pairs[-20_000:].T, "k.", markersize=1)
    ax.axline((result.pairs.min(),) * 2, slope=1, **FAINT)
    ax.set(xlabel=label, ylabel=f"next {label}")
    return ax.figure


def cobweb(result: Cobweb, *, ax: Any = None) -> Any:
    """The orbit as a staircase between the map's graph and the diagonal."""
    ax, corners, label = axes(ax), np.repeat(result.orbit, 2), literal(result.label)
    ax.plot(*result.graph.T, color="black")
    ax.plot(*result.graph[:, [0, 0]].T, **FAINT)
    ax.plot(corners[:-1], corners[1:], color="tab:red", linewidth=0.6)
    ax.set(xlabel=label, ylabel=f"next {label}")
    return ax.figure


def periodic_orbits(result: PeriodicOrbits, *, ax: Any = None) -> Any:
    """Each cycle in a colour of its own, on the attractor."""
    ax = axes(ax)
    _plane(ax, result.attractor, result.names, color="0.75", s=1)
    for cycle in result.points[:100]:
        _plane(ax, np.concatenate([cycle, cycle[:1]]), result.names, s=25)
    ax.set_title(f"period {result.points.shape[1]}")
    return ax.figure


def finite_time(result: FiniteTime, *, ax: Any = None) -> Any:
    """The distribution of each finite-time exponent."""
    ax = axes(ax)
    for rates in np.asarray(result.exponents).T:
        ax.hist(rates[np.isfinite(rates)].astype(np.float32).round(6), 50, histtype="step")
    ax.axvline(0, **FAINT)
    ax.set(xlabel=f"exponent over a time of {result.duration:g}", ylabel="windows")
    return ax.figure


def covariant_vectors(result: CovariantVectors, *, pair: Any = None, ax: Any = None) -> Any:
    """The orbit, coloured by the angle between a `pair` of vectors: the first and the last."""
    first, second = (0, len(result.exponents) - 1) if pair is None else pair
    ax, points = axes(ax), np.asarray(result.points)
    angles = result.angles(first, second)[: len(points) - (points.shape[1] == 1)]
    dots = _plane(ax, points, result.names, c=angles, s=2, vmin=0, vmax=np.pi / 2)
    ax.figure.colorbar(dots, ax=ax, label=f"angle between vectors {first + 1} and {second + 1}")
    return ax.figure


def _plane(ax: Any, rows: np.ndarray, names: tuple[str, ...], **style: Any) -> Any:
    if rows.shape[1] == 1:
        rows, names = np.column_stack([rows[:-1], rows[1:]]), (names[0], f"next {names[0]}")
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    return ax.scatter(*rows[:, :2].T, linewidths=0, **style)

"""Plots of classifiers, regressors and fitted functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..labelling.dynamics import DynamicsClassifier
from ..labelling.scores import Agreement, Confusion
from ..labelling.targets import label_list
from .canvas import axes, literal


def confusion(result: Confusion, *, ax: Any = None) -> Any:
    """The confusion matrix, shaded by each true class's share."""
    ax, names = axes(ax), [literal(str(label)) for label in result.classes]
    shares = result.matrix / result.matrix.sum(axis=1, keepdims=True).clip(1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1.6)
    for (row, column), count in np.ndenumerate(result.matrix if len(names) <= 20 else []):
        ax.text(column, row, count or "", ha="center", va="center")
    ax.set_xticks(range(len(names)), names)
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="predicted", ylabel="true", title=f"accuracy {result.accuracy:.1%}")
    return ax.figure


def agreement(result: Agreement, *, ax: Any = None) -> Any:
    """Predicted against true values."""
    ax = axes(ax)
    ax.plot(result.truth, result.predicted, ".", markersize=3)
    ax.axline((result.truth.mean(),) * 2, slope=1, color="0.7", linewidth=0.8)
    ax.set(xlabel="true", ylabel="predicted", title=f"R² {result.r2:.3f}")
    return ax.figure


def two_errors(
    model: DynamicsClassifier, sequences: Any, labels: Any, *, pair: Any = None, ax: Any = None
) -> Any:
    """Each sequence's error under the models of a `pair` of classes, by default the first two."""
    pair, ax = model.classes[:2] if pair is None else tuple(pair), axes(ax)
    if len(pair) != 2 or not set(pair) <= set(model.classes):
        raise ValueError(f"`pair` must be two of the classes {model.classes}, got {pair}.")
    errors = model.errors(sequences)[:, [model.classes.index(label) for label in pair]]
    truth = np.array(label_list(labels, len(errors)), object)
    for label in pair:
        ax.loglog(*errors[truth == label].T, ".", markersize=4, label=literal(str(label)))
    ends = [errors.min(), errors.max()]
    ax.plot(ends, ends, color="0.7", linewidth=0.8)
    first, second = (literal(f"error of the model of {label}") for label in pair)
    ax.set(xlabel=first, ylabel=second)
    ax.legend(title="true class")
    return ax.figure


def surface(function: Callable[[Any], Any], points: Any, *, ax: Any = None) -> Any:
    """A function of (n, 2) points, over the box that holds `points`."""
    points = np.asarray(points)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"A surface needs points of shape (n, 2), got {points.shape}.")
    grid = np.meshgrid(*np.linspace(points.min(axis=0), points.max(axis=0), 60).T)
    heights = np.asarray(function(np.stack(grid, axis=-1).reshape(-1, 2))).reshape(60, 60, -1)
    ax = axes(ax, projection="3d")
    ax.plot_surface(*grid, heights[..., 0], cmap="viridis")
    ax.set(xlabel="x1", ylabel="x2")
    return ax.figure

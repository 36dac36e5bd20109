"""A scorecard on one sheet."""

from typing import Any

import numpy as np

from ..analysis.scorecard import Scorecard, Side
from .canvas import literal, new_figure
from .results import skill

MOST_CHANNELS = 4


def scorecard(card: Scorecard) -> Any:
    """A row of statistics for each of the first channels, above the skill and the table."""
    assert card.reference.run is not None
    names = card.reference.run.names[:MOST_CHANNELS]
    figure = new_figure(13, 2.3 * len(names) + 3.4)
    grid = figure.add_gridspec(len(names) + 1, 4, height_ratios=[2.3] * len(names) + [3.4])
    for channel, name in enumerate(names):
        row = [figure.add_subplot(grid[channel, column]) for column in range(4)]
        _draw_side(row, card, card.reference, channel, color="black", label="reference")
        _draw_side(row, card, card.model, channel, color="tab:red", label="model")
        name, delay = literal(name), card.ruler.delay * card.reference.run.dt
        row[0].set(xlabel=name, ylabel="density")
        row[1].set(xlabel="lag", ylabel="autocorrelation")
        row[2].set(xlabel=f"{name}(t)", ylabel=f"{name}(t + {delay:.3g})")
        row[3].set(xlabel="frequency", ylabel="power", yscale="log")
    figure.axes[0].legend(fontsize="small")
    skill(card.skill, ax=figure.add_subplot(grid[-1, 0]))
    text = figure.add_subplot(grid[-1, 1:])
    text.axis("off")
    text.text(0, 1, literal(card.describe()), family="monospace", fontsize=7.5, va="top")
    return figure


def _draw_side(row: list[Any], card: Scorecard, side: Side, channel: int, **style: Any) -> None:
    if side.run is None or side.statistics is None:
        return
    values, dt, delay = side.run.values[:, channel], side.run.dt, card.ruler.delay
    low, high = card.ruler.edges[[0, -1], channel]
    edges = np.linspace(low - 0.1 * (high - low), high + 0.1 * (high - low), 60)
    row[0].stairs(np.histogram(values, edges)[0] / len(values) / np.diff(edges), edges, **style)
    correlation, power = (
        side.statistics.autocorrelation[:, channel],
        side.statistics.power[1:, channel],
    )
    row[1].plot(np.arange(len(correlation)) * dt, correlation, linewidth=0.9, **style)
    every = max(len(values) // 4000, 1)
    row[2].plot(values[:-delay:every], values[delay::every], ".", markersize=1, alpha=0.5, **style)
    frequencies = np.fft.rfftfreq(card.ruler.segment, dt)[1:]
    row[3].plot(frequencies, np.maximum(power * dt, 1e-300), linewidth=0.9, **style)

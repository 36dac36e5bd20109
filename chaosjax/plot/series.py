"""Plots of trajectories. Each takes optional axes, and returns its figure."""

from typing import Any

import numpy as np

from ..analysis.intervals import Intervals
from ..core.channels import channel_indices
from ..core.frames import take_rows
from ..core.series import Series, list_trajectories
from .canvas import axes, literal


def trajectory(series: Any, *, ax: Any = None) -> Any:
    """Every channel against time."""
    parts, ax = [Series(part) for part in list_trajectories(series) or [series]], axes(ax)
    for i, series in enumerate(parts):
        for name, values in zip(series.names, series.values.T, strict=True):
            label = name if len(parts) == 1 else f"{name} ({i})"
            ax.plot(_times(series), values, linewidth=0.9, label=literal(label))
    ax.set_xlabel("time")
    _label_dates(ax, series)
    if len(ax.lines) <= 10:
        ax.legend(loc="upper right")
    return ax.figure


def attractor(series: Any, *, delay: int = 1, ax: Any = None) -> Any:
    """The first channels against each other, or a single one against its value `delay` rows ago."""
    if (parts := list_trajectories(series)) is not None:
        figure = attractor(parts[0], delay=delay, ax=ax)
        for part in parts[1:]:
            attractor(part, delay=delay, ax=ax or figure.axes[0])
        return figure
    series = Series(series)
    series = series.embed(2, delay)[:, ::-1] if series.channels == 1 else series
    solid = series.channels > 2 and (ax is None or ax.name == "3d")
    ax = axes(ax, projection="3d" if solid else None)
    points = series.values[:, : 2 + solid]
    smooth = (np.diff(points, axis=0).std(axis=0) < 0.7 * points.std(axis=0)).all()
    ax.plot(*points.T, "-" if smooth else ".", linewidth=0.3, markersize=1.2)
    ax.set(
        **{f"{a}label": literal(n) for a, n in zip("xyz"[: 2 + solid], series.names, strict=False)}
    )
    return ax.figure


def forecast(
    prediction: Series, truth: Any = None, history: Any = None, *, channel: Any = 0, ax: Any = None
) -> Any:
    """One channel of a forecast, against the rows that came and after those that it was given."""
    prediction, ax = Series(prediction)[:, channel], axes(ax)
    steps, name, ahead = len(prediction), prediction.names[0], _times_ahead(prediction)

    def picked(series: Any) -> Series:
        series = Series(series)
        return series[:, name if name in series.names else channel]

    if history is not None:
        past = picked(history)[-max(steps, 24) :]
        times = np.arange(1 - len(past), 1) * prediction.dt
        if prediction.timeline.times is not None:
            times = _times(past, prediction.timeline.zone)
        ax.plot(times, past.values, color="0.6", label="history")
    if truth is not None:
        truth = picked(truth)
        actual = truth.values[:steps]
        if (rows := truth.timeline.match_rows(prediction.timeline)) is not None:
            actual = take_rows(truth.values, rows)
        ax.plot(ahead[: len(actual)], actual, color="black", linewidth=1, label="truth")
    ax.plot(ahead, prediction.values[:, 0], "--", color="tab:red", label="forecast")
    ax.set(
        xlabel="time ahead" if prediction.timeline.times is None else "time", ylabel=literal(name)
    )
    ax.legend(loc="upper left", ncols=5, fontsize="small")
    ax.margins(y=0.2)
    _label_dates(ax, prediction)
    return ax.figure


def fan(
    result: Intervals, truth: Any = None, history: Any = None, *, channel: Any = 0, ax: Any = None
) -> Any:
    """`forecast`, inside a band for each level of its prediction intervals."""
    ax, (index,) = axes(ax), channel_indices(result.forecast.names, channel)
    for level, lower, upper in zip(result.levels, result.lower, result.upper, strict=True):
        band = _times_ahead(result.forecast), lower[:, index], upper[:, index]
        ax.fill_between(
            *band, color="tab:red", alpha=0.4 - 0.28 * level, linewidth=0, label=f"{level:.0%}"
        )
    return forecast(result.forecast, truth, history, channel=channel, ax=ax)


def _times(series: Series, zone: str | None = None) -> Any:
    """Return the times to draw: dates on the wall clock of `zone`, or else of their own."""
    if not series.timeline.dated:
        return series.time
    index = series.timestamps
    return (index.tz_convert(zone) if zone and index.tz else index).tz_localize(None)


def _times_ahead(prediction: Series) -> Any:
    return (
        prediction.time + prediction.dt if prediction.timeline.times is None else _times(prediction)
    )


def _label_dates(ax: Any, series: Series) -> None:
    if series.timeline.dated:
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))

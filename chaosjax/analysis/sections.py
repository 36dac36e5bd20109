"""Poincaré sections, return maps and cobwebs, of a system, a fitted model or a series."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from ..core import checks
from ..core.angles import angles_of
from ..core.channels import channel_index
from ..core.compiling import compiled
from ..core.devices import select_devices_automatically
from ..core.display import AbstractResult
from ..core.map import Map
from ..core.series import Series, list_trajectories
from ..core.simulate import simulate, state_at
from ..core.system import AbstractSystem
from ..core.validity import require_dynamics
from ..core.wrapper import inside
from .interpolation import NODES, find_peaks, find_zeros, fit_polynomials, select_windows


class Section(AbstractResult):
    """The points at which an orbit crosses a plane, and when."""

    points: Float[np.ndarray, "crossings channels"]
    times: Float[np.ndarray, " crossings"]
    breaks: Int[np.ndarray, " breaks"]
    """The crossings before which a gap in the series may have hidden another."""
    value: float
    names: tuple[str, ...] = eqx.field(static=True)
    channel: str = eqx.field(static=True)

    @property
    def series(self) -> Series:
        """The other channels, one row for each crossing: a map, which `fit` can learn."""
        others = [name for name in self.names if name != self.channel]
        points, times = (np.insert(a, self.breaks, np.nan, 0) for a in (self.points, self.times))
        if not others:
            return Series(np.diff(times), names="return time")
        return Series(points, names=self.names)[others]

    def describe(self) -> str:
        return f"{len(self.points):,} crossings of {self.channel} = {self.value:g}\n{self.series}"


class ReturnMap(AbstractResult):
    """Each value or peak of a channel, and the one that follows it."""

    pairs: Float[np.ndarray, "pairs 2"]
    label: str = eqx.field(static=True)

    def describe(self) -> str:
        low, high = self.pairs.min(), self.pairs.max()
        return f"{len(self.pairs):,} pairs of {self.label}, from {low:.4g} to {high:.4g}"


class Cobweb(AbstractResult):
    """An orbit of a map of one channel, and the map's graph over its range."""

    orbit: Float[np.ndarray, " steps"]
    graph: Float[np.ndarray, "points 2"]
    label: str = eqx.field(static=True)

    def describe(self) -> str:
        first, last = self.orbit[[0, -1]]
        return f"{len(self.orbit)} values of {self.label}, from {first:.6g} to {last:.6g}"


@select_devices_automatically
def poincare(
    source: Any,
    channel: Any = 0,
    value: float | None = None,
    *,
    direction: int = 1,
    steps: int | None = None,
    x0: Any = None,
    transient: int | None = None,
) -> Section:
    """Where `channel` passes `value`: rising (1), falling (-1) or either way (0).

    `source` is a series, or a system that is then run for `steps` rows (100,000) after a
    `transient` (1,000). `value` is by default the channel's mean, or 0 for an angle. Crossings are
    placed by a polynomial through six rows.
    """
    if not np.isscalar(direction) or direction not in (1, -1, 0):
        raise ValueError(f"`direction` must be 1, -1 or 0, got {direction!r}.")
    series, angles = _run(source, steps, x0, transient), angles_of(source)
    index = channel_index(series.names, channel)
    if value is None:
        value = 0.0 if index in angles.channels else float(np.nanmean(series.values[:, index]))
    value = float(checks.point("value", value)[0])
    height = angles.shortest(series.values - value)[:, index]
    seen = np.flatnonzero(~np.isnan(height))
    crossed = np.diff((height[seen] >= 0).astype(int))
    wanted = crossed != 0 if direction == 0 else crossed == direction
    wanted &= (
        np.abs(np.diff(height[seen])) < min(angles.of_channel(index).periods, default=np.inf) / 2
    )
    rows, windows = select_windows(series.values, seen[:-1][wanted], index)
    if not len(rows):
        low, high = np.nanmin(series.values[:, index]), np.nanmax(series.values[:, index])
        raise ValueError(
            f"{series.names[index]!r} never crosses {value:g} in that direction, within six rows "
            f"that are free of gaps. It ranges from {low:.4g} to {high:.4g}."
        )
    lost = np.setdiff1d(seen[:-1][wanted | (np.diff(seen) > len(NODES) // 2)], rows)
    breaks = np.setdiff1d(np.searchsorted(rows, lost), [0, len(rows)])
    curves = fit_polynomials(angles.unwrapped(windows, axis=1))
    offsets = curves[..., index].copy()
    offsets[0] = height[rows]
    fraction = find_zeros(offsets, 0, 1)
    points = np.polynomial.polynomial.polyval(fraction[:, None], curves, tensor=False)
    times = series.time[rows] + fraction * series.dt
    return Section(angles.wrapped(points), times, breaks, value, series.names, series.names[index])


@select_devices_automatically
def return_map(
    source: Any,
    channel: Any = 0,
    *,
    peaks: bool | None = None,
    steps: int | None = None,
    x0: Any = None,
    transient: int | None = None,
) -> ReturnMap:
    """The next value of `channel` against the last. `source` is as for `poincare`, or a section.

    With `peaks` the values are its local maxima, as in Lorenz's map. That is the default for a
    finely sampled channel of anything but a map. Maxima that noise or rounding explains are left
    out.
    """
    series = _run(source, steps, x0, transient)
    index = channel_index(series.names, channel)
    values, label = np.array(series.values[:, index], float), series.names[index]
    pairs, angle = np.column_stack([values[:-1], values[1:]]), angles_of(source).of_channel(index)
    values = angle.unwrapped(values[:, None])[:, 0]
    if checks.flag("peaks", peaks) is None:
        discrete = isinstance(source, Section) or inside(source, Map) is not None
        parts = list_trajectories(source)
        own = values if parts is None else Series(max(parts, key=len)).values[:, index]
        peaks = not discrete and bool(np.nanstd(np.diff(own, 2)) < np.nanstd(own))
    if peaks:
        rows, heights = find_peaks(values)
        heights = angle.wrapped(heights[:, None])[:, 0]
        unbroken = np.diff(np.cumsum(np.isnan(values))[rows]) == 0
        pairs, label = np.column_stack([heights[:-1], heights[1:]])[unbroken], f"peaks of {label}"
    if not len(pairs := pairs[~np.isnan(pairs).any(axis=1)]):
        raise ValueError(f"There are no two successive {label if peaks else 'values'}.")
    return ReturnMap(pairs, label)


@select_devices_automatically
def cobweb(system: AbstractSystem, steps: int = 50, *, x0: Any = None) -> Cobweb:
    """An orbit of a map of one channel. A model with memory is graphed from a history at rest."""
    system = require_dynamics(system)
    if len(system.names) != 1 or system.continuous:
        raise ValueError(
            f"A cobweb needs a map of one channel, got {system.names}. See `return_map`."
        )
    orbit = simulate(system, checks.count("steps", steps, 2), x0=x0).values[:, 0]
    margin = 0.1 * (np.ptp(orbit) or abs(orbit[0]) or 1)
    grid = np.linspace(orbit.min() - margin, orbit.max() + margin, 400, dtype=orbit.dtype)
    return Cobweb(orbit, np.column_stack([grid, _images(system, grid)]), system.names[0])


@compiled
def _images(system: AbstractSystem, grid: Any) -> Float[Array, " points"]:
    return jax.vmap(lambda x: system.step(state_at(system, x[None])).y.ravel()[0])(grid)


def _run(source: Any, steps: int | None, x0: Any, transient: int | None) -> Series:
    arguments = {"steps": steps, "x0": x0, "transient": transient}
    arguments = {name: value for name, value in arguments.items() if value is not None}
    if isinstance(source, AbstractSystem) or callable(source):
        return simulate(
            require_dynamics(source), **{"steps": 100_000, "transient": 1000} | arguments
        )
    if arguments:
        raise ValueError(f"`{next(iter(arguments))}` needs a system as `source`, not a series.")
    if isinstance(source, Section):
        return source.series
    parts = [Series(part) for part in list_trajectories(source) or [source]]
    if (
        any(p.timeline.uneven or np.isinf(p.values).any() for p in parts)
        or max(map(len, parts)) < 3
    ):
        raise ValueError("The series needs three or more evenly spaced rows, and no infinity.")
    if len(parts) == 1:
        return parts[0]
    gap = np.full((len(NODES), parts[0].channels), np.nan)  # No crossing or pair spans it.
    rows = [piece for part in parts for piece in (gap, part[list(parts[0].names)].values)]
    return Series(np.concatenate(rows[1:]), parts[0].dt, parts[0].names)

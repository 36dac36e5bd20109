"""A sampled trajectory with its times, channel names and covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from . import checks, frames
from .channels import as_rows, channel_indices, channel_names
from .compiling import compiled
from .devices import select_devices_automatically
from .display import AbstractResult, table
from .status import Status
from .timeline import Timeline, build_timeline
from .trees import replace

Rows = Float[np.ndarray, "rows channels"]
Columns = dict[str, Float[np.ndarray, " rows"]]


class Series(AbstractResult):
    """Rows of observations, `dt` apart. NaN is a gap.

    `series[a:b]` slices rows, `series["x"]` picks channels, and `series[a:b, 0]` does both.

    Args:
        values: An array of shape (rows,) or (rows, channels), or a pandas object.
        dt: By default the spacing of the times (in seconds, for dates), or else 1.
        times: Numbers or dates; a pandas time index is taken by itself. Dates that are missing
            from a regular grid become gaps. Only flows can use unevenly spaced rows.
        covariates: Other columns, by name, that are only known up to the present, like weather.
        known: Columns that are also known ahead, like clear-sky irradiance. For a data frame,
            either may be a list of its own columns. Pandas objects are matched by index.
    """

    values: Rows
    covariates: Columns
    known: Columns
    timeline: Timeline
    status: Int[ArrayLike, ""]
    names: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self,
        values: Any,
        dt: float | None = None,
        names: str | Sequence[str] | None = None,
        *,
        times: Any = None,
        covariates: Any = None,
        known: Any = None,
        status: Int[ArrayLike, ""] = Status.OK,
    ) -> None:
        index = None
        if isinstance(values, Series):
            names, times = names or values.names, values.timeline if times is None else times
            covariates = values.covariates if covariates is None else covariates
            values, known = values.values, values.known if known is None else known
        elif frames.is_pandas(values):
            values, covariates, known = frames.take_columns(values, covariates, known)
            names, index = frames.get_names(values) if names is None else names, values.index
            if frames.is_pandas(times) and not times.index.equals(index):
                raise ValueError("`times` must have the index of the values, but has another.")
            times = frames.get_times(index) if times is None else times
        rows = as_rows(values)
        line, indices = (
            (times, None) if isinstance(times, Timeline) else build_timeline(times, len(rows))
        )
        if times is None and index is not None:
            line = replace(line, row_numbers=frames.get_row_numbers(index))
        self.covariates, self.known = (
            {
                name: frames.align_column(name, column, line, indices, index, len(rows))
                for name, column in frames.list_columns(columns).items()
            }
            for columns in (covariates, known)
        )
        self.values = frames.insert_gaps(rows, indices)
        self.names = channel_names(names, rows.shape[1])
        labels = [*self.names, *self.covariates, *self.known]
        channel_names(labels, len(labels))
        self.timeline = line if dt is None else replace(line, dt=checks.positive("dt", dt))
        self.status = status if checks.is_traced(status) else np.asarray(status, np.int32)

    @property
    def dt(self) -> float:
        return self.timeline.dt

    @property
    def channels(self) -> int:
        return self.values.shape[-1]

    @property
    def time(self) -> Float[np.ndarray, " rows"]:
        """The time of each row as a number: from 0, unless times were given."""
        return (
            np.arange(len(self)) * self.dt if self.timeline.times is None else self.timeline.times
        )

    @property
    def timestamps(self) -> Any:
        """The date of each row as a pandas index, or None."""
        return self.timeline.timestamps

    @property
    def by_name(self) -> Columns:
        """Every channel and covariate."""
        return dict(zip(self.names, self.values.T, strict=True)) | self.covariates | self.known

    def __len__(self) -> int:
        return self.values.shape[-2]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __getitem__(self, key: Any) -> "Series":
        if isinstance(key, str | list):
            key = slice(None), key
        rows, channels = key if isinstance(key, tuple) else (key, slice(None))
        if not isinstance(rows, slice) or (rows.step or 1) < 0:
            raise TypeError(
                f"Rows are picked with a forward slice such as series[a:b], got {rows!r}. "
                "Use series.values[i] for one row."
            )
        picked = channel_indices(self.names, channels)
        columns = channels if isinstance(channels, slice) else np.array(picked)
        covariates, known = (
            {k: v[rows] for k, v in c.items()} for c in (self.covariates, self.known)
        )
        return Series(
            self.values[rows][:, columns],
            names=[self.names[i] for i in picked],
            times=self.timeline[rows],
            covariates=covariates,
            known=known,
            status=self.status,
        )

    def split(self, at: float = 0.8) -> tuple["Series", "Series"]:
        """The earlier and the later rows, cut at a fraction or at a whole number of rows."""
        checks.positive("at", at, or_zero=True)
        cut = (
            checks.count("at", at, 0) if isinstance(at, int | np.integer) else round(at * len(self))
        )
        if not 0 < cut < len(self):
            raise ValueError(
                f"Splitting {len(self)} rows at {at} leaves one side empty. "
                "Give a fraction between 0 and 1, or a number of rows."
            )
        return self[:cut], self[cut:]

    def rename(self, names: Mapping[str, str]) -> "Series":
        """The same series with some channels or covariates called otherwise."""
        if not isinstance(names, Mapping):
            raise TypeError(f"`names` must be a dict from old names to new ones, got {names!r}.")
        channel_indices((*self.names, *self.covariates, *self.known), list(names) or 0)
        past, known = (
            {names.get(k, k): v for k, v in c.items()} for c in (self.covariates, self.known)
        )
        return Series(
            self, names=[names.get(n, n) for n in self.names], covariates=past, known=known
        )

    def embed(self, dimension: int, delay: int = 1) -> "Series":
        """Delay coordinates: the channels, then their values `delay`, `2 * delay`, ... rows ago."""
        dimension, delay = checks.count("dimension", dimension), checks.count("delay", delay)
        span = (dimension - 1) * delay
        if span >= len(self) or self.timeline.uneven:
            raise ValueError(f"This embedding needs more than {span} evenly spaced rows.")
        lags = range(0, span + 1, delay)
        copies = [self.values[span - lag : len(self) - lag] for lag in lags]
        names = [f"{name}-{lag}" if lag else name for lag in lags for name in self.names]
        values = self.values.__array_namespace__().concat(copies, axis=1)
        return replace(self[span:], values=values, names=tuple(names))

    @select_devices_automatically
    def with_noise(self, level: Float[ArrayLike, ""], seed: Int[ArrayLike, ""] = 0) -> "Series":
        """Add Gaussian observation noise: `level` times each channel's standard deviation."""
        if not checks.is_traced(level):
            checks.positive("noise", level, or_zero=True)
        return replace(
            self,
            values=as_rows(
                _add_noise(self.values, jnp.asarray(level), jnp.asarray(checks.seed(seed)))
            ),
        )

    def to_pandas(self) -> Any:
        """A data frame of the channels and covariates, indexed by date or else by time."""
        import pandas as pd

        index = self.timestamps if self.timeline.dated else pd.Index(self.time, name="time")
        return pd.DataFrame(self.by_name, index)

    def describe(self) -> str:
        if self.values.ndim != 2 or len(self) == 0:
            return f"Series of shape {self.values.shape}, dt = {self.dt:g}"
        columns = dict(zip(self.names, np.asarray(self.values).T, strict=True))
        columns |= {f"{name} (past only)": values for name, values in self.covariates.items()}
        columns |= {f"{name} (known ahead)": values for name, values in self.known.items()}
        rows = []
        for name, values in columns.items():
            seen = values[~np.isnan(values)]
            summary = [
                float(f(seen)) if len(seen) else "" for f in (np.mean, np.std, np.min, np.max)
            ]
            rows.append([name, *summary, len(values) - len(seen)])
        span = " from {} to {}".format(*self.timestamps[[0, -1]]) if self.timeline.dated else ""
        step = (
            "unevenly spaced" if self.timeline.uneven else f"dt = {self.timeline.describe_step()}"
        )
        body = table(rows, ["", "mean", "std", "min", "max", "gaps"])
        return f"Series of {len(self):,} rows{span}, {step}\n{body}"


def list_trajectories(data: Any) -> list[Any] | None:
    """Return each trajectory of a list or a batch, or None if `data` is a single series."""
    if isinstance(data, Series) and data.values.ndim == 3:  # from a vmapped simulation
        return [Series(values, data.dt, data.names) for values in data.values]
    if isinstance(data, list | tuple):
        is_nested = any(isinstance(part, Series) or getattr(part, "ndim", 0) for part in data[:1])
        return list(data) if is_nested else None
    batch: Any = data
    return list(batch) if getattr(batch, "ndim", 0) == 3 else None


def pair_trajectories(data: Any, **companions: Any) -> list[tuple[Any, ...]] | None:
    """Return each trajectory with its item of each of `companions`, or None for a single series."""
    if (parts := list_trajectories(data)) is None:
        return None
    lists = [parts]
    for name, value in companions.items():
        lists.append([None] * len(parts) if value is None else value)
        if not isinstance(lists[-1], list | tuple) or len(lists[-1]) != len(parts):
            raise ValueError(
                f"`{name}` must be a list with an item for each of {len(parts)} series."
            )
    return list(zip(*lists, strict=True))


@compiled
def _add_noise(values: Any, level: Array, seed: Array) -> Array:
    draws = jax.random.normal(jax.random.key(seed), values.shape, values.dtype)
    std = jnp.nanstd(values, axis=0, keepdims=True)
    return values + (level * std).astype(values.dtype) * draws

"""Turning what the user passed to `fit` into checked recordings."""

import math
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from ..core import checks
from ..core.fingerprints import build_fingerprints
from ..core.gaps import held
from ..core.history import require_no_infinity, series_for
from ..core.night import dark_rows, nights_of
from ..core.recordings import Recordings
from ..core.roles import Roles
from ..core.series import Series, list_trajectories
from ..core.system import AbstractSystem
from .calendar import add_calendar
from .pairs import Pairs

FEWEST_ROWS = 20


def recordings(
    data: Any, validation: float, model: AbstractSystem | None, calendar: bool | str = False
) -> Recordings:
    """One or several trajectories, with the last `validation` of each held out."""
    if checks.is_traced(data):
        raise TypeError("`fit` decides as it goes, so it cannot run under jit, vmap or grad.")
    validation = checks.fraction("validation", validation)
    if isinstance(data, Pairs):
        first = data.states if model is None else series_for(model, data.states, "pairs")
        return _split(
            data.rows, np.full(len(first), 2), validation, first, Roles(), rates=data.row_rates
        )
    parts = _trajectories(data, model)
    first, lengths = parts[0], np.array([len(part) for part in parts])
    roles = Roles(tuple(first.covariates), tuple(first.known)) if model is None else model.roles
    if calendar and model is None:
        roles = add_calendar(roles, parts[lengths.argmax()], calendar)
    rows = np.concatenate([roles.rows(part, "training series") for part in parts])
    dark = np.concatenate([dark_rows(part) for part in parts])
    extras: dict[str, Any] = {"dark": dark if dark.any() else None, "nights": nights_of(parts)}
    extras["frequency"] = parts[lengths.argmax()].timeline.frequency
    extras["fingerprints"] = build_fingerprints([part.values for part in parts])
    if roles.driven:
        extras["inputs"] = np.concatenate(
            [np.asarray(roles.inputs(p, "training series")) for p in parts]
        )
    if any(part.timeline.uneven for part in parts):
        extras["times"] = np.concatenate([part.time for part in parts])
    return _split(rows, lengths, validation, first, roles, **extras)


def _trajectories(data: Any, model: AbstractSystem | None) -> list[Series]:
    parts = [
        Series(part) if model is None else series_for(model, part, "series", uneven=True)
        for part in list_trajectories(data) or [data]
    ]
    first = parts[0]
    for i, part in enumerate(parts):
        require_no_infinity(part, f"trajectory {i}" if len(parts) > 1 else "training series")
        if set(part.names) == set(first.names):
            parts[i] = part[list(first.names)]
        if part.channels != first.channels:
            raise ValueError(f"Trajectory {i} has channels {part.names}, the first {first.names}.")
        even = not (part.timeline.uneven or first.timeline.uneven)
        if even and not math.isclose(part.dt, first.dt, rel_tol=1e-4):
            raise ValueError(f"Trajectory {i} has dt = {part.dt:g}, the first dt = {first.dt:g}.")
    if first.channels > max(len(part) for part in parts) and len(first) < FEWEST_ROWS:
        raise ValueError(
            f"The series has shape {first.values.shape}: too short, at least {FEWEST_ROWS} rows "
            "are needed. Rows are times and columns are channels; does it need transposing?"
        )
    return parts


def _split(
    rows: np.ndarray,
    lengths: np.ndarray,
    validation: float,
    first: Series,
    roles: Roles,
    **extras: Any,
) -> Recordings:
    names, observed = (*first.names, *roles.covariates), ~np.isnan(rows)
    if (count := observed.sum(axis=0)).min() < FEWEST_ROWS:
        gaps = f" of {names[count.argmin()]!r} that are not NaN" * int(count.min() < len(rows))
        raise ValueError(
            f"The series is too short: {count.min()} rows{gaps}, but {FEWEST_ROWS} are needed."
        )
    recording = np.repeat(np.arange(len(lengths)), lengths)
    held_out = _held_out(lengths, recording, observed[:, : first.channels].any(axis=1), validation)
    _require_variation(rows[~held_out], names)

    def filled(values: np.ndarray) -> np.ndarray:
        if not np.isnan(values).any():
            return values.astype(float)
        mean = np.nanmean(values[~held_out], axis=0)
        return np.concatenate(
            [held(p, mean) for p in np.split(values, np.cumsum(lengths)[:-1])], dtype=float
        )

    if "inputs" in extras:
        extras["inputs"] = filled(extras["inputs"])
    return Recordings(filled(rows), observed, recording, held_out, first.dt, names, roles, **extras)


def _held_out(
    lengths: Int[np.ndarray, " trajectories"],
    recording: Int[np.ndarray, " rows"],
    observed: Bool[np.ndarray, " rows"],
    share: float,
) -> Bool[np.ndarray, " rows"]:
    """The end of each trajectory or, if those would be brief, the last whole trajectories."""
    if len(lengths) >= 5 and share * lengths.max() < 32:
        return recording >= len(lengths) - math.ceil(share * len(lengths))
    counts = np.bincount(recording, observed, len(lengths))
    remaining = np.cumsum(counts)[recording] - np.cumsum(observed) + observed
    return remaining <= np.ceil(share * counts)[recording]


def _require_variation(rows: np.ndarray, names: tuple[str, ...]) -> None:
    if len(rows) < 2:
        raise ValueError("`validation` leaves no rows to train on. Lower it.")
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    resolution = 1e3 * np.finfo(float).eps * np.maximum(np.abs(low), np.abs(high))
    constant = ~(high - low > resolution)
    if constant.any():
        raise ValueError(
            f"Channel {names[constant.argmax()]!r} is constant to rounding, or missing, over the "
            f"{len(rows)} training rows, so there is nothing to learn from it. Leave it out."
        )


def usual_horizon(data: Recordings) -> int:
    """Four times the rows in which the series loses half its correlation, from 16 to 64."""
    room = max(1, min(data.longest(held_out=True) // 2, data.longest() // 4))
    data.require_length(1, 1)
    windows = data.windows(1, min(room, 16), most=5000)
    changes = ((windows - windows[:, :1]) ** 2).mean(axis=0) / np.asarray(data.climate.std) ** 2
    correlated = np.cumprod(changes[:, : data.targets].mean(axis=1) < 1).sum()
    return min(max(16, 4 * int(correlated)), 64, room)

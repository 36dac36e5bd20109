"""Training data: trajectories laid end to end, and the windows that may be cut from them."""

import dataclasses
import functools
import math

import numpy as np
from jaxtyping import Bool, Float, Int

from .bounds import Bounds
from .fingerprints import Fingerprint
from .frequency import Frequency
from .night import Nights
from .roles import Roles
from .system import Climate


@dataclasses.dataclass(frozen=True)
class Recordings:
    """Windows are named by their origin, the first row to predict, and gathered by index."""

    rows: Float[np.ndarray, "rows channels"]
    """Finite throughout: a gap holds the last value before it."""
    observed: Bool[np.ndarray, "rows channels"]
    recording: Int[np.ndarray, " rows"]
    """Which trajectory each row belongs to, ascending."""
    held_out: Bool[np.ndarray, " rows"]
    """The validation rows, which come last in their trajectory."""
    dt: float
    names: tuple[str, ...]
    roles: Roles = dataclasses.field(default_factory=Roles)
    inputs: Float[np.ndarray, "rows inputs"] | None = None
    """What is known ahead about each row."""
    times: Float[np.ndarray, " rows"] | None = None
    """The time of each row, if they are unevenly spaced."""
    rates: Float[np.ndarray, "rows channels"] | None = None
    """The derivative at each row, if it was given rather than left to be estimated."""
    dark: Bool[np.ndarray, " rows"] | None = None
    """The rows at hours of the day that are never observed, if there are any."""
    nights: Nights = ()
    lenient: bool = False
    """Whether the data are noisy enough that a few held values in a history do no harm."""
    refitting: bool = False
    """Whether training may use the validation rows, once they have made their choices."""
    frequency: Frequency | None = None
    fingerprints: tuple[Fingerprint, ...] = ()
    bounds: Bounds | None = None
    """Those that the user stated."""
    is_rescaled: bool = False
    """Whether each trajectory was brought to a common mean and standard deviation."""
    moving_levels: Bool[np.ndarray, " channels"] | None = None
    """The channels that a new model reads relative to their recent mean, if there are any."""

    @property
    def channels(self) -> int:
        return self.rows.shape[1]

    @property
    def targets(self) -> int:
        """The number of leading channels that are not covariates."""
        return self.channels - len(self.roles.covariates)

    @property
    def holding(self) -> bool:
        """Whether gaps recur every day, so that a model can only learn from held values."""
        return self.dark is not None

    @functools.cached_property
    def taught(self) -> Bool[np.ndarray, "rows channels"]:
        """What training aims at. Without the held values, forecasts of dark hours are arbitrary."""
        return self.observed if self.dark is None else self.observed | self.dark[:, None]

    @functools.cached_property
    def layout(self) -> int:
        """The same for data whose windows have the same origins."""
        parts = self.taught, self.recording, self.held_out, self.lenient
        return hash(tuple(np.asarray(part).tobytes() for part in parts))

    @functools.cached_property
    def training_rows(self) -> Float[np.ndarray, "training channels"]:
        return self.rows[~self.held_out]

    @functools.cached_property
    def climate(self) -> Climate:
        """Of the observed training values."""
        rows = np.where(self.observed, self.rows, np.nan)[~self.held_out]
        return Climate.of(rows)

    @functools.cached_property
    def moves(self) -> Float[np.ndarray, " channels"]:
        """The typical change from one row to the next, in standard deviations."""
        steps = np.diff(self.windows(1, 1, most=20_000), axis=1)[:, 0]
        return np.sqrt(np.mean(steps**2, axis=0)) / np.asarray(self.climate.std)

    @property
    def smooth(self) -> Bool[np.ndarray, " channels"]:
        """Whether each channel changes little from row to row, as a finely sampled flow does."""
        return (self.moves > 0) & (self.moves < 0.7)

    def origins(
        self, before: int, after: int, *, held_out: bool = False, most: int | None = None
    ) -> Int[np.ndarray, " origins"]:
        """Origins whose window lies in one trajectory, thinned evenly to at most `most`.

        A training window holds no validation row. A validation window predicts only those.
        """
        origins = np.arange(before, len(self.rows) - after + 1)
        last = origins + after - 1
        wanted = self.held_out[origins] if held_out else ~self.held_out[last] | self.refitting
        origins = origins[wanted & (self.recording[origins - before] == self.recording[last])]
        if self._gaps_before[-1]:
            origins = self._least_gappy(origins, before, after)
        if most is None or len(origins) <= most:
            return origins
        # Jittered, since an even stride can lock onto a cycle in the data.
        edges = np.linspace(0, len(origins), most + 1).astype(int)
        return origins[np.random.default_rng(0).integers(edges[:-1], edges[1:])]

    def windows(
        self, before: int, after: int, *, held_out: bool = False, most: int | None = None
    ) -> Float[np.ndarray, "origins before+after channels"]:
        """A copy of the rows around `origins`."""
        origins = self.origins(before, after, held_out=held_out, most=most)
        return self.rows[origins[:, None] + np.arange(-before, after)]

    def require_length(self, context: int, horizon: int) -> None:
        """Refuse data without a window to train on and one to validate on."""
        if all(len(self.origins(context, horizon, held_out=part)) for part in (False, True)):
            return
        share = np.clip(self.held_out.mean(), 0.01, 0.99)
        needed = math.ceil(max((context + horizon + 1) / (1 - share), horizon / share) * 1.05)
        longest = np.bincount(self.recording).max()
        raise ValueError(
            f"The series is too short: {context} row(s) of history and a horizon of {horizon} need "
            f"about {needed} unbroken rows, got {longest}. Lower `lags` or `horizon`."
        )

    def longest(self, *, held_out: bool = False) -> int:
        """The most training rows, or validation rows, that one trajectory has."""
        return int(np.bincount(self.recording[self.held_out == held_out], minlength=1).max())

    @functools.cached_property
    def _gaps_before(self) -> Int[np.ndarray, " rows+1"]:
        return np.r_[0, np.cumsum(~self.taught[:, : self.targets].all(axis=1))]

    def _least_gappy(self, origins: np.ndarray, before: int, after: int) -> np.ndarray:
        """Those with something to score, and with as whole a history as the data can offer."""
        gaps = self._gaps_before
        origins = origins[gaps[origins + after] - gaps[origins] < after]
        missing = gaps[origins] - gaps[origins - before]
        share = 0.9 if self.lenient or self.holding else 0.05
        return origins[missing <= np.quantile(missing, share)] if len(origins) else origins

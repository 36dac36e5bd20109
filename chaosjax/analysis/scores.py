"""The errors of one forecaster at each step ahead."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from .rolling import Cube

R2_THRESHOLD = 0.9
ERROR_THRESHOLD = 0.4


class Scores(eqx.Module):
    """Over rolling origins, and the observed values only."""

    channel_mse: Float[np.ndarray, "horizon channels"]
    variance: Float[np.ndarray, "horizon channels"]
    """The variance of the truth over the rows from the first origin to the last."""
    counts: Int[np.ndarray, "horizon channels"]
    valid_steps: Int[np.ndarray, " origins"]
    """For each origin, the steps before the normalised RMS error first exceeds 0.4."""
    dt: float = eqx.field(static=True)
    exponent: float | None = eqx.field(static=True)

    @property
    def rmse(self) -> Float[np.ndarray, " horizon"]:
        """In the user's units, over all channels."""
        return np.sqrt(self.channel_mse.mean(axis=1))

    @property
    def channel_rmse(self) -> Float[np.ndarray, "horizon channels"]:
        return np.sqrt(self.channel_mse)

    @property
    def overall_rmse(self) -> float:
        """Over every step ahead and every observed value."""
        return float(
            np.sqrt(
                (np.nan_to_num(self.channel_mse, posinf=np.inf) * self.counts).sum()
                / self.counts.sum()
            )
        )

    @property
    def nmse(self) -> Float[np.ndarray, " horizon"]:
        """Each channel's mean squared error over its variance, averaged."""
        return (self.channel_mse / self.variance).mean(axis=1)

    @property
    def r2(self) -> Float[np.ndarray, " horizon"]:
        return 1 - self.nmse

    @property
    def r2_horizon(self) -> int:
        """The number of steps before R² first falls below 0.9."""
        return int(np.cumprod(self.r2 >= R2_THRESHOLD).sum())

    @property
    def valid_time(self) -> float:
        """The median of `valid_steps`, in units of time."""
        return float(np.median(self.valid_steps)) * self.dt

    @property
    def r2_horizon_lt(self) -> float:
        """The R² horizon in Lyapunov times."""
        return self._in_lyapunov_times(self.r2_horizon * self.dt)

    @property
    def valid_time_lt(self) -> float:
        """The valid time in Lyapunov times."""
        return self._in_lyapunov_times(self.valid_time)

    def _in_lyapunov_times(self, time: float) -> float:
        if self.exponent is None:
            raise ValueError(
                "Lyapunov times need `evaluate(..., exponent=)`: a number or a system."
            )
        return time * self.exponent


class Scorer:
    """Scores chunks of forecasts of `values` from `origins`, and keeps only their sums."""

    def __init__(
        self,
        values: Float[np.ndarray, "rows channels"],
        origins: np.ndarray,
        horizon: int,
        dt: float,
        exponent: float | None,
    ) -> None:
        self.dt, self.exponent, self.std = dt, exponent, np.nanstd(values, axis=0, dtype=float)
        # Every row counts, since a stride may put each step ahead at one hour of the day.
        centred = values - np.nanmean(values, axis=0, dtype=float)
        starts, ends = origins[0] + np.arange(horizon), origins[-1] + 1 + np.arange(horizon)
        sums = (np.nancumsum(p, axis=0) for p in (~np.isnan(values), centred, centred**2))
        count, total, squares = (s[ends - 1] - s[starts - 1] * (starts > 0)[:, None] for s in sums)
        variance = squares / count.clip(1) - (total / count.clip(1)) ** 2
        # A handful of origins say little about the variance, so then take that of the whole series.
        self.variance = np.where(
            (count >= 10) & (variance > 1e-12 * self.std**2), variance, self.std**2
        )
        self.sums: dict[str, tuple[np.ndarray, np.ndarray, list[np.ndarray]]] = {}

    def add(
        self, name: str, guess: Float[np.ndarray, "#origins #horizon channels"], actual: Cube
    ) -> None:
        seen = ~np.isnan(actual)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.square(guess - actual)
            if not np.isfinite(squares.sum()):
                squares[np.isnan(squares)] = np.inf  # A run that blew up is infinitely wrong.
                squares[~seen] = 0
            valid = np.einsum("ohc,c->oh", squares, self.std**-2) <= ERROR_THRESHOLD**2 * seen.sum(
                axis=2
            )
        total, counts, valid_steps = self.sums.get(name, (0, 0, []))
        valid_steps.append(np.cumprod(valid, axis=1).sum(axis=1))
        self.sums[name] = total + squares.sum(axis=0), counts + seen.sum(axis=0), valid_steps

    def get_scores(self, name: str) -> Scores:
        total, counts, valid_steps = self.sums[name]
        with np.errstate(invalid="ignore"):
            mse = total / counts
        return Scores(
            mse, self.variance, counts, np.concatenate(valid_steps), self.dt, self.exponent
        )


def pool_scores(parts: Sequence[Scores]) -> Scores:
    """Return the scores over several series. The NMSE is each one's own, so scales may differ."""
    if len(parts) == 1:
        return parts[0]
    counts = np.stack([part.counts for part in parts])
    arrays = np.array([(p.channel_mse, p.channel_mse / p.variance, p.variance) for p in parts])
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = (counts / counts.sum(axis=0))[:, None]
        mse, nmse, variance = np.where(weights == 0, 0, weights * arrays).sum(axis=0)
        variance = np.where(np.isfinite(mse / nmse), mse / nmse, variance)
    valid_steps = np.concatenate([part.valid_steps for part in parts])
    return Scores(mse, variance, counts.sum(axis=0), valid_steps, parts[0].dt, parts[0].exponent)

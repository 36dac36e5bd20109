"""What a model's columns are for, and laying a series out accordingly."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float

from .series import Series
from .trees import OPTIONAL


@dataclasses.dataclass(frozen=True)
class Roles:
    """A model's channels are its targets, then `past`, then `known`.

    Covariates are channels so that the model sees their history, and forecasts them where it must.
    For the rows that it is about to predict, it is also given `known` and the phase of each period.
    """

    past: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    periods: tuple[float, ...] = ()
    """Calendar cycles, in seconds."""
    is_local: tuple[bool, ...] = dataclasses.field(default=(), metadata=OPTIONAL)
    """For each of `periods`, whether it follows the wall clock. If empty, all follow UTC."""
    zone: str | None = dataclasses.field(default=None, metadata=OPTIONAL)
    """The zone of the training data, whose wall clock applies to a series that is in UTC."""

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.past + self.known

    @property
    def driven(self) -> bool:
        """Whether every step needs inputs from outside."""
        return bool(self.known or self.periods)

    def rows(self, series: Series, role: str) -> Float[np.ndarray, "rows channels"]:
        """The targets, with the covariates after them."""
        if not self.covariates:
            return series.values
        return np.column_stack([series.values, *_columns(series, self.covariates, role)])

    def inputs(self, series: Series, role: str) -> Float[np.ndarray, "rows inputs"] | None:
        """What is known ahead about each row of `series`."""
        if not self.driven:
            return None
        columns = _columns(series, self.known, role)
        if self.periods and not series.timeline.dated:
            raise ValueError(f"The model uses the calendar, so the {role} needs timestamps.")
        local = series.timeline.get_local_seconds(self.zone) if any(self.is_local) else series.time
        for period, is_local in itertools.zip_longest(self.periods, self.is_local):
            phase = 2 * np.pi * ((local if is_local else series.time) % period) / period
            columns += [np.sin(phase), np.cos(phase)]
        return np.column_stack(columns)


def _columns(series: Series, names: tuple[str, ...], role: str) -> list[np.ndarray]:
    available = series.covariates | series.known
    if missing := [name for name in names if name not in available]:
        raise ValueError(
            f"The model uses the covariate {missing[0]!r}, but the {role} has "
            f"{list(available) or 'none'}. They are matched by name; see `Series.rename`."
        )
    return [available[name] for name in names]

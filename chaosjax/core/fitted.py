"""A trained model in the user's units."""

from typing import Any, Self

import equinox as eqx
from jaxtyping import Array, Float

from .adaptation import Adaptation
from .bounds import Bounds, parse_bounds
from .devices import select_devices_automatically
from .frequency import Frequency
from .kalman import Filtered, Tracker
from .night import Nights
from .report import Report
from .roles import Roles
from .system import AbstractSystem, Climate, State
from .trees import FROZEN, OPTIONAL, cast, replace
from .wrapper import AbstractWrapper


class Scaler(eqx.Module):
    """The affine change between the user's units and a model's."""

    shift: Float[Array, " channels"]
    scale: Float[Array, " channels"]

    def to_model(self, rows: Float[Array, "*rows channels"]) -> Float[Array, "*rows channels"]:
        leading = (None,) * (rows.ndim - 1)
        return (rows - self.shift[leading]) / self.scale[leading]

    def to_user(self, rows: Float[Array, "*rows channels"]) -> Float[Array, "*rows channels"]:
        leading = (None,) * (rows.ndim - 1)
        return rows * self.scale[leading] + self.shift[leading]


class Calibration(eqx.Module):
    """How large a model's errors were on held-out rows, for prediction intervals."""

    scale: Float[Array, "horizon targets terms"]
    """The expected size of an error, as a linear function of what the forecast looks like."""
    scores: Float[Array, "levels horizon targets"]
    """Quantiles of the errors' sizes in those units."""


class Fitted(AbstractWrapper):
    """What `fit` returns: a model with its scaler, names, `dt`, and a state where the data ended.

    `y` is in the user's units; the memory stays in the model's own.
    """

    system: AbstractSystem
    scaler: Scaler = eqx.field(metadata=FROZEN)
    data_range: Climate = eqx.field(metadata=FROZEN)
    state: State = eqx.field(metadata=FROZEN)
    interval: float = eqx.field(static=True)
    labels: tuple[str, ...] = eqx.field(static=True)
    columns: Roles = eqx.field(static=True, default=Roles())
    input_scaler: Scaler | None = eqx.field(metadata=FROZEN, default=None)
    holding: bool = eqx.field(static=True, default=False)
    calibration: Calibration | None = eqx.field(metadata=FROZEN, default=None)
    history: Report = eqx.field(static=True, default=Report())
    """The losses of training, and what was chosen and why."""
    nights: Nights = eqx.field(static=True, default=(), metadata=OPTIONAL)
    frequency: Frequency | None = eqx.field(static=True, default=None, metadata=OPTIONAL)
    """The step of dated training rows, which a history may be too short to show."""
    bounds: Bounds | None = eqx.field(default=None, metadata=FROZEN | OPTIONAL)
    adaptation: Adaptation | None = eqx.field(default=None, metadata=FROZEN | OPTIONAL)

    def start(self, rows: Float[Array, "window channels"]) -> State:
        return self.from_inner(self.system.start(self.scaler.to_model(rows)))

    def step(self, state: State) -> State:
        return self.from_inner(self.system.step(self.to_inner(state)))

    def observe(self, state: State, target: Array, forcing: Array) -> State:
        target = self.scaler.to_model(target)
        return self.from_inner(self.system.observe(self.to_inner(state), target, forcing))

    def given(self, inputs: Float[Array, "block inputs"]) -> Self:
        assert self.input_scaler is not None
        return super().given(self.input_scaler.to_model(inputs))

    def advance(self, state: State, duration: Float[Array, ""]) -> State:
        return self.from_inner(self.system.advance(self.to_inner(state), duration))

    def drift(self, state: State) -> State:
        change = self.system.drift(self.to_inner(state))
        return change._replace(y=change.y * self.scaler.scale[(None,) * (change.y.ndim - 1)])

    def taught(
        self, rows: Float[Array, "rows channels"], known: Float[Array, "rows inputs"] | None
    ) -> Float[Array, "rows-context channels"]:
        if known is not None and self.input_scaler is not None:
            known = self.input_scaler.to_model(known)
        return self.scaler.to_user(self.system.taught(self.scaler.to_model(rows), known))

    def spread(self, state: State) -> Float[Array, "*block channels"]:
        return self.system.spread(state) * self.scaler.scale[(None,) * (state.y.ndim - 1)]

    def with_dt(self, dt: float) -> Self:
        system = self.system.with_dt(dt) if self.continuous else AbstractSystem.with_dt(self, dt)
        return replace(self, system=system, interval=system.dt, calibration=None, frequency=None)

    @select_devices_automatically
    def with_bounds(self, bounds: Any) -> Self:
        """Return this model with `bounds`, as `fit` takes them. None removes any floor too."""
        return replace(self, bounds=cast(parse_bounds(bounds, self.targets), self.state.y.dtype))

    @property
    def initial(self) -> State:
        return self.state

    @property
    def dt(self) -> float:
        return self.interval

    @property
    def names(self) -> tuple[str, ...]:
        return self.labels

    @property
    def roles(self) -> Roles:
        return self.columns

    @property
    def usual_inputs(self) -> Float[Array, " inputs"] | None:
        return None if self.input_scaler is None else self.input_scaler.shift

    @property
    def parallel(self) -> bool:
        return self.system.parallel

    @property
    def holds_gaps(self) -> bool:
        return self.holding

    @property
    def climate(self) -> Climate:
        return self.data_range

    @property
    def observation_noise(self) -> Float[Array, " channels"] | None:
        """The noise that the model's filter found in each channel, or None without a filter."""
        if not isinstance(self.system, Filtered):
            return None
        return self.system.observation_noise * self.scaler.scale

    @property
    def unfiltered(self) -> Self:
        """The same model, started from the raw last rows of a history."""
        return (
            replace(self, system=self.system.system) if isinstance(self.system, Filtered) else self
        )

    @property
    def tracking(self) -> Self:
        """The model as training sees it: behind a filter, the filter's own predictions."""
        return (
            replace(self, system=Tracker(self.system))
            if isinstance(self.system, Filtered)
            else self
        )

    @property
    def bare(self) -> Self:
        return replace(self, history=Report(), calibration=None)

    def __repr__(self) -> str:
        return self.history.headline(self)

    def to_inner(self, state: State) -> State:
        return state._replace(y=self.scaler.to_model(state.y))

    def from_inner(self, state: State) -> State:
        return state._replace(y=self.scaler.to_user(state.y))

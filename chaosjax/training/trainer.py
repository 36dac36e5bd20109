"""A fit in progress: the best model so far, and the stages that can be run on it."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PyTree

from ..core.bounds import Bounds
from ..core.compiling import compiled
from ..core.devices import move_to_default_device, use_fastest_device
from ..core.fitted import Calibration, Fitted
from ..core.padding import pad_origins
from ..core.parallel import Devices, get_width_per_core, mesh_of
from ..core.placement import use_fastest_device_for
from ..core.recordings import Recordings
from ..core.report import Report, Stage
from ..core.system import AbstractSystem
from ..core.trees import parameter_count, replace, trainable
from . import work
from .batch import Batch, Table, step_errors
from .journal import Journal
from .loop import Schedule, train
from .losses import AbstractLoss
from .marquardt import MAX_PARAMETERS, LevenbergMarquardt
from .objective import Windows
from .optimizers import AbstractOptimizer, descent
from .work import Task

STATEFUL_STEPS = 16
"""A model with hidden state is scored on at least this many steps. Scored on one, it would
learn a system that only works when restarted, which is not the one that forecasts."""

VALIDATION_ORIGINS = 512
VALIDATION_VALUES = 8 * VALIDATION_ORIGINS
"""A series of many channels needs fewer origins to be judged as well."""


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `fit` that every stage shares."""

    horizon: int
    dtype: np.dtype
    steps: int | None = None
    batch_size: int = 128
    clip: float | None = None
    penalty: float = 0.0
    keep_last: bool = False
    """Whether a stage runs to its end and keeps its last model, whatever validation says."""
    patience: float | None = None
    progress: bool | None = None
    devices: Devices = None
    journal: Journal = dataclasses.field(default_factory=Journal, repr=False)
    started: list["Trainer"] = dataclasses.field(default_factory=list)
    """The trainers that have a model to offer if the fit is interrupted."""


class Trainer:
    """Runs stages on `model`, each of which is kept only as far as validation improves."""

    def __init__(
        self, model: Fitted, data: Recordings, options: Options, rng: np.random.Generator
    ) -> None:
        self.model, self.data, self.options, self.rng = model, data, options, rng
        self.table = Table(data, options.dtype)
        self.stages: list[Stage] = []
        self.notes: list[str] = []
        self.judge: AbstractLoss | None = None
        """The loss, if it is not the usual one, so that validation respects it."""
        self.calibration: tuple[Calibration | None, Bounds] | None = None
        """Taken while the validation rows were still unseen, if they have since been trained on."""
        self.caution = 1.0
        """A factor on Adam's rate: a model that is trained already must not be shaken loose."""
        self.spent = 0.0
        """The nominal seconds of work so far."""
        self.diverged = False
        self.first_model: Fitted | None = None
        """If a few parameters of the user's equations are estimated, the model as it was given."""
        self.last_escape: tuple[Fitted, int | None] | None = None
        """The model that `find_escape` ran last, and its result."""
        self.earlier = Report()
        """The report of the fitted model that training started from, if any."""
        self.baseline_errors: dict[bytes, np.ndarray] = {}
        """The results of `compute_baseline_errors`, by its origins."""
        self._recent: collections.deque[tuple[Any, bool, np.ndarray]] = collections.deque(maxlen=4)
        self._compiled: set[tuple[Any, ...]] = set()

    @property
    def members(self) -> Sequence["Trainer"]:
        """Those whose models its stages train."""
        return [self]

    @property
    def label(self) -> str:
        """What the model is."""
        return self.notes[0] + " behind a Kalman filter" * (
            self.model.observation_noise is not None
        )

    @property
    def is_estimating(self) -> bool:
        return self.first_model is not None

    def validation_origins(
        self, model: AbstractSystem, held_out: bool = True, *, include_training: bool = True
    ) -> np.ndarray:
        most = min(VALIDATION_VALUES / len(model.names), work.affordable_origins(model))
        most = int(np.clip(most, 32, VALIDATION_ORIGINS))
        window = model.context, self.options.horizon
        if not (held_out and include_training and self.is_estimating):
            return self.data.origins(*window, held_out=held_out, most=most)
        # A few parameters cannot overfit, and the last rows alone may not depend on all of them.
        shares = {False: most - most // 4, True: most // 4}
        return np.concatenate(
            [self.data.origins(*window, held_out=part, most=n) for part, n in shares.items()]
        )

    def compute_forecast_errors(
        self, model: AbstractSystem, *, held_out: bool = True
    ) -> Float[np.ndarray, " horizon"]:
        """Return the NMSE of free runs at each step ahead."""
        for other, unseen, errors in self._recent:
            if other is model and unseen == held_out:
                return errors
        origins, horizon = (
            pad_origins(self.validation_origins(model, held_out)),
            self.options.horizon,
        )
        forcing = np.zeros((len(origins), horizon), np.float32)
        with use_fastest_device_for(model, len(origins), model.context + horizon):
            errors = np.asarray(step_errors(model, self.table, origins, forcing), float)
        self._recent.append((model, held_out, errors))
        return errors

    def errors(
        self, model: AbstractSystem, *, held_out: bool = True
    ) -> Float[np.ndarray, " horizon"]:
        """`compute_forecast_errors`, plus any terms of the user's own loss."""
        judge, errors = self.judge, np.zeros(self.options.horizon)
        if judge is None or judge.unrolls:
            errors += self.compute_forecast_errors(model, held_out=held_out)
        if judge is not None:
            origins = pad_origins(self.validation_origins(model, held_out))
            # A weight of zero leaves the multi-step term out, since it is counted above.
            forcing = np.zeros((len(origins), 1), np.float32)
            arrays = origins, forcing, np.zeros(1, self.options.dtype)
            errors += float(_mean_loss(judge, model, self.table, *arrays))
        return errors

    def score(self, model: AbstractSystem | None = None, *, held_out: bool = True) -> float:
        """The geometric mean of `errors`, so that each step ahead counts alike."""
        model = self.model if model is None else model
        return float(geometric_mean(self.errors(model, held_out=held_out)))

    def offer(self, name: str, model: Fitted, *, margin: float = 1.0) -> bool:
        """Take `model` if it validates better by the factor `margin`."""
        after = self.score(model)
        before = self.score() if margin < math.inf else after
        kept = margin == math.inf or after < margin * before
        loss = self.score(model, held_out=False)
        self.model = model if kept else self.model
        self._record(Stage(name, (0, 1), (loss, loss), (before, after), kept))
        return kept

    def scored_steps(self, horizon: int) -> int:
        """The length of training window that covers `horizon` for this model."""
        room = max(1, (self.data.longest() - self.model.context) // 2)
        return max(horizon, self.model.block, min(STATEFUL_STEPS, room) * self.model.stateful)

    def affords(self, task: Task, seconds: float) -> bool:
        """Whether `seconds` buy enough second-order steps to get anywhere."""
        windows = len(self._thinned(task))
        return 5 * work.least_squares_step(self.model, task, windows) < seconds

    @property
    def slack(self) -> float:
        """How much worse a later model may validate and still be preferred.

        A filtered model with hundreds of rows for each parameter cannot overfit, and the noise of
        a short validation span would only pick an unconverged one.
        """
        if self.options.keep_last:
            return math.inf
        plenty = self.data.training_rows.size > 200 * parameter_count(self.model)
        return 1.2 if plenty and self.model.observation_noise is not None else 1.0

    def descend(
        self,
        task: Task,
        seconds: float,
        transformation: Any = None,
        *,
        rate: float = 1e-2,
        most: int = 20_000,
    ) -> Stage:
        """A first-order stage: an Optax optimiser as given, or Adam decaying from `rate`."""
        options, origins = self.options, self.data.origins(self.model.context, task.steps)
        # A filtered window is hundreds of rows long, so a few of them make a batch.
        batch = (
            options.batch_size
            if self.model.observation_noise is None
            else max(4, options.batch_size * 8 // task.steps)
        )
        is_recurrent = self.model.stateful and self.model.observation_noise is None
        optimizer = descent(
            transformation,
            batch,
            rate * self.caution,
            options.clip,
            options.penalty,
            options.devices,
            full_precision=not (is_recurrent and options.dtype == np.float32),
        )
        each = work.gradient_step(self.model, task, batch)
        steps = options.steps or int(np.clip(seconds / each, 200, most))
        name = f"{'Adam' if transformation is None else 'Optax'}, {task.name}"
        objective = self._objective(
            task, pad_origins(origins, 1), np.ones(task.steps), is_recurrent
        )
        every = -(-steps // 10) if options.keep_last else min(-(-steps // 25), 100)
        with self._use_fastest_device(task, batch, work.GRADIENT_PASSES, steps):
            return self._run(name, objective, optimizer, steps, every, 15, each)

    def least_squares(
        self, task: Task, seconds: float, *, patience: int = 10, every: int | None = None
    ) -> Stage:
        """A Levenberg-Marquardt stage, on about as many residuals as there are rows."""
        size = parameter_count(self.model)
        if size > MAX_PARAMETERS:
            raise ValueError(
                f"Levenberg-Marquardt is limited to {MAX_PARAMETERS:,} parameters, and this model "
                f"has {size:,}. Leave `optimizer` out, or give one from Optax."
            )
        origins = self._thinned(task)
        forcing = np.arange(task.steps) < task.steps - task.reach
        padded = pad_origins(origins)
        forcing = np.tile(np.maximum(forcing, task.forcing.strength), (len(padded), 1))
        weights = np.ones(task.steps)
        if task.loss.unrolls and task.steps > 1 and self.model.observation_noise is None:
            # Late steps have far larger errors, and would drown the early ones.
            errors = np.asarray(step_errors(self.model, self.table, padded, forcing)) + 1e-30
            weights = np.sqrt(errors.min() / errors)
        each = work.least_squares_step(self.model, task, len(origins))
        steps = self.options.steps or int(np.clip(seconds / each, 5, 5000))
        # Every step runs every origin, padding included, so here it is kept under an eighth.
        objective = self._objective(task, pad_origins(origins, 4), weights)
        # A model that is already precise would spend its patience just lowering the usual damping.
        damping = np.clip(100 * self.errors(self.model)[0], 1e-14, 1e-3).astype(self.options.dtype)
        optimizer = LevenbergMarquardt(jax.device_put(damping), mesh=mesh_of(self.options.devices))
        every = every or int(np.clip(steps // 100, 1, 5))
        with self._use_fastest_device(
            task, len(origins), work.count_passes(self.model, task), steps
        ):
            return self._run(f"LM, {task.name}", objective, optimizer, steps, every, patience, each)

    @contextlib.contextmanager
    def _use_fastest_device(
        self, task: Task, window_count: int, pass_count: int, step_count: int
    ) -> Iterator[None]:
        """Place a stage of `step_count` steps, each of `pass_count` passes over its windows."""
        cost, length = work.get_sequential_work(self.model, task)
        width = window_count * pass_count * get_width_per_core(len(self.members))
        table = self.table
        try:
            with use_fastest_device(width, cost, length * step_count):
                self.table = move_to_default_device(table)
                yield
        finally:
            self.table = table
            for trainer in {self, *self.members}:
                trainer.model = move_to_default_device(trainer.model)

    def train(self, objective: Windows, optimizer: AbstractOptimizer, schedule: Schedule) -> Stage:
        def validate(params: PyTree) -> float:
            return self.score(eqx.combine(params, objective.fixed))

        def keep(best: PyTree, stage: Stage) -> None:
            self.model = eqx.combine(best, objective.fixed)
            self._record(stage)

        params = eqx.filter(self.model, trainable(self.model))
        return train(objective, optimizer, params, validate, schedule, keep)

    def _record(self, stage: Stage) -> None:
        self.stages.append(stage)
        if self not in self.options.started and not self.data.refitting:
            self.options.started.append(self)

    def _thinned(self, task: Task) -> Int[np.ndarray, " origins"]:
        rows = min(len(self.data.training_rows), work.rows_for(self.model))
        stride = task.steps if task.loss.unrolls else 1
        most = math.ceil(rows / stride) if self.model.block == 1 else math.ceil(4 * rows / stride)
        return self.data.origins(self.model.context, task.steps, most=most)

    def _objective(
        self, task: Task, origins: np.ndarray, weights: np.ndarray, deferred: bool = False
    ) -> Windows:
        fixed = eqx.filter(self.model, trainable(self.model), inverse=True)
        reach = np.array([1 if task.grow else task.reach, task.reach], np.float32)
        named = {"examples": origins, "example_count": np.uint32((origins > 0).sum())}
        named |= {
            "forcing": task.forcing,
            "weights": weights.astype(self.options.dtype),
            "reach": reach,
        }
        taught = task.forcing.name == "teacher" and self.table.taught is None
        parallel = taught and self.model.parallel
        return Windows(
            fixed=fixed,
            loss=task.loss,
            table=self.table,
            parallel=parallel,
            deferred=deferred,
            **jax.device_put(named),
        )

    def _run(
        self,
        name: str,
        objective: Windows,
        optimizer: AbstractOptimizer,
        steps: int,
        every: int,
        patience: float,
        seconds_each: float,
    ) -> Stage:
        seed, options = int(self.rng.integers(2**31)), self.options
        stopping = options.patience or patience, self.slack
        schedule = Schedule(name, steps, every, *stopping, seed, options.progress, options.journal)
        objective = move_to_default_device(replace(objective, table=self.table))
        stage = self.train(objective, optimizer, schedule)
        shape = type(optimizer), len(objective.weights), type(objective.loss), self.model.context
        self.spent += work.COMPILATION * (shape not in self._compiled)
        self._compiled.add(shape)
        self.spent += stage.steps[-1] * seconds_each
        return stage


def geometric_mean(errors: Float[np.ndarray, "*members horizon"]) -> Any:
    return np.exp(np.log(np.asarray(errors, float) + 1e-40).mean(axis=-1))


@compiled
def _mean_loss(loss: AbstractLoss, model: Any, table: Table, origins: Any, *rest: Any) -> jax.Array:
    squares = loss.residuals(model, Batch(table, abs(origins), *rest)) ** 2
    return jnp.nan_to_num(squares.sum(axis=1).mean(where=origins > 0), nan=jnp.inf)

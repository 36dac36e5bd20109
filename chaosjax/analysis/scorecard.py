"""Did a model learn the dynamics? Its free run is held against a system or a measured series."""

from typing import Any

import equinox as eqx
import numpy as np

from ..core import checks
from ..core.adaptation import UnitEstimator, rescales_history
from ..core.devices import select_devices_automatically
from ..core.display import AbstractResult, table
from ..core.history import complete_rows, series_for
from ..core.series import Series, list_trajectories
from ..core.simulate import simulate
from ..core.status import CollapseError, DivergenceError, suppress_dynamics_warnings
from ..core.system import AbstractSystem
from ..core.trees import replace
from ..core.validity import require_dynamics
from . import judging
from .equilibria import Equilibria, equilibria
from .judging import PART_COUNT, Check
from .lyapunov import lyapunov
from .skill import Skill, evaluate
from .spectrum import Spectrum
from .statistics import Ruler, Statistics, ruler, statistics

SUCCESSIVE_COUNT = 256
"""The most stretches of the model's run that show how far one of a series may stray by chance."""


class Side(eqx.Module):
    """What was measured on the model, or on the reference. None where it could not be."""

    run: Series | None
    statistics: Statistics | None = None
    spectrum: Spectrum | None = None
    equilibria: Equilibria | None = None


class Scorecard(AbstractResult):
    """`passed` if every check that can fail did not. `card["density"]` is one check."""

    checks: tuple[Check, ...]
    model: Side
    reference: Side
    skill: Skill
    ruler: Ruler

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(check.name for check in self.checks if check.passed is False)

    @property
    def passed(self) -> bool:
        return not self.failures

    def __getitem__(self, name: str) -> Check:
        return checks.choice("name", name, {check.name: check for check in self.checks})

    def describe(self) -> str:
        marks = {True: "ok", False: "FAILED", None: ""}
        rows = [[*check[:3], marks[check.passed]] for check in self.checks]
        verdict = "Passed." if self.passed else f"Failed: {', '.join(self.failures)}."
        return f"{table(rows, ['', 'model', 'reference or yardstick', ''])}\n{verdict}"


@select_devices_automatically
def scorecard(
    model: AbstractSystem, reference: Any, *, steps: int = 400_000, channels: Any = None
) -> Scorecard:
    """Compare a model's long-run behaviour with that of a system, a series or a list of them.

    Each distance is the typical one from a stretch of the model's run to a stretch of the
    reference. Its yardstick is the same between two stretches of the reference or, against a
    series, comes from successive stretches of the model's run if those differ more.

    Args:
        steps: The length of the free runs. Against a series, the stretches match its length.
        channels: The reference's channels that the model predicts, if their names differ.
    """
    model, steps = require_dynamics(model), checks.count("steps", steps, 64 * PART_COUNT)
    system = _sampled_like(reference, model) if isinstance(reference, AbstractSystem) else None
    truth = reference if system is None else _free_run(system, steps, strict=True)
    parts = [
        _prepare_reference(model, part, channels) for part in list_trajectories(truth) or [truth]
    ]
    longest = max(parts, key=len)
    if len(longest) < 64 + model.lags:
        raise ValueError(
            f"The reference needs at least {64 + model.lags} rows, got {len(longest)}."
        )
    truth = longest
    if len(parts) > 1:
        truth = Series(np.concatenate([part.values for part in parts]), model.dt, model.targets)
    if (truth.values.std(axis=0) <= 1e-9 * np.abs(truth.values).max(axis=0)).any():
        raise ValueError("The reference settles on a point, so it has no statistics to compare.")
    stretch = len(truth) // (
        PART_COUNT if system else int(np.clip(len(truth) // 500, 2, PART_COUNT))
    )
    if (
        len(parts) > 1
    ):  # Half of the rows lie in series that hold a stretch, and so do two stretches.
        lengths = np.sort(list(map(len, parts)))
        usual = lengths[np.searchsorted(np.cumsum(lengths), len(truth) / 2)]
        stretch = int(min(stretch, usual, max(lengths[-2], lengths[-1] // 2)))
    scales = ruler(truth.values, stretch)
    start = None if model.climate is not None or model.hidden else longest[: max(model.context, 1)]
    run = _free_run(
        model, max(steps, 3 * PART_COUNT * stretch) if system is None else steps, x0=start
    )

    lines = judging.of_survival(run, truth)
    bounded = run is not None and bool(lines[0].passed)
    most = -(-PART_COUNT // sum(len(part) >= stretch for part in parts))
    theirs = [own for part in parts for own in _stretches(part, stretch, scales, most)]
    ours = _stretches(run, stretch, scales) if run is not None and bounded else []
    successive = []
    if run is not None and bounded and system is None:
        successive = _stretches(
            run[: SUCCESSIVE_COUNT * stretch], stretch, scales, SUCCESSIVE_COUNT
        )
    lines += judging.of_statistics(ours, theirs, successive, scales)
    sides = [
        _side(model, run if bounded else None, ours, steps, start),
        _side(system, truth, theirs, steps, None),
    ]
    lines += judging.of_exponents(sides[0].spectrum, sides[1].spectrum, model.dt)
    lines += judging.of_equilibria(sides[0].equilibria, sides[1].equilibria, scales, channels)
    skill = _skill(model, parts, sides[1].spectrum)
    ahead = skill.model.r2_horizon, skill.persistence.r2_horizon
    lines.append(Check("R² horizon, steps", str(ahead[0]), f"persistence {ahead[1]}", None))
    return Scorecard(tuple(lines), sides[0], sides[1], skill, scales)


def _prepare_reference(model: AbstractSystem, series: Any, channels: Any) -> Series:
    """Return `series` in the model's channels and units, with its gaps bridged."""
    series = series_for(
        model, series if channels is None else Series(series)[:, channels], "reference"
    )
    if rescales_history(model):
        units: Any = UnitEstimator(model, series.values).estimate(np.array([len(series)]))
        series = replace(series, values=units.to_model(series.values[None])[0])
    return replace(
        series, values=complete_rows(model, series, "reference")[0][:, : series.channels]
    )


def _sampled_like(system: AbstractSystem, model: AbstractSystem) -> AbstractSystem:
    return (
        system if np.isclose(system.dt, model.dt, rtol=1e-6, atol=0) else system.with_dt(model.dt)
    )


def _free_run(system: AbstractSystem, steps: int, x0: Any = None, strict: bool = False) -> Any:
    try:
        with suppress_dynamics_warnings():
            return simulate(system, steps, x0=x0, transient=steps // 50)
    except DivergenceError:
        if strict:
            raise
        return None


def _stretches(run: Series, length: int, scales: Ruler, most: int = PART_COUNT) -> list[Statistics]:
    starts = np.linspace(0, len(run) - length, min(len(run) // length, most)).astype(int)
    return [statistics(run.values[start : start + length], scales) for start in starts]


def _side(
    system: AbstractSystem | None, run: Series | None, parts: list[Statistics], steps: int, x0: Any
) -> Side:
    mean = (
        Statistics(*(np.stack(field).mean(axis=0) for field in zip(*parts, strict=True)))
        if parts
        else None
    )
    if system is None:
        return Side(run, mean)
    try:
        spectrum = (
            None if run is None else lyapunov(system, steps, min(system.state_size, 4), x0=x0)
        )
    except (CollapseError, DivergenceError):
        spectrum = None
    return Side(run, mean, spectrum, equilibria(system))


def _skill(model: AbstractSystem, parts: list[Series], spectrum: Spectrum | None) -> Skill:
    rate = 0.0 if spectrum is None else float(spectrum.exponents[0] - 3 * spectrum.stderr[0])
    exponent = float(spectrum.exponents[0]) if spectrum is not None and rate > 0 else None
    horizon = min(
        int(20 / exponent / model.dt) + 1 if exponent else 100, 3000, max(map(len, parts)) // 4
    )
    parts = [
        part for part in parts if len(part) >= min(4 * horizon, 2 * (horizon + model.lags + 20))
    ]
    return evaluate(
        model, parts, horizon, exponent=exponent, stride=max(sum(map(len, parts)) // 512, 1)
    )

"""Figures. Each function returns a Matplotlib figure; results also have a `.plot()`."""

from collections.abc import Callable
from typing import Any

from ..analysis.diagrams import Bifurcation, ExponentSweep
from ..analysis.equilibria import Equilibria
from ..analysis.intervals import Intervals
from ..analysis.local_growth import CovariantVectors, FiniteTime
from ..analysis.orbits import PeriodicOrbits
from ..analysis.scorecard import Scorecard
from ..analysis.sections import Cobweb, ReturnMap, Section
from ..analysis.skill import Skill
from ..analysis.spectrum import Spectrum
from ..core.report import Report
from ..core.series import Series
from ..experiments.backtest import Comparison
from ..experiments.diagnosis import Diagnosis
from ..experiments.transfer import Transfer
from ..labelling.scores import Agreement, Confusion
from ..signals.dimension import CorrelationDimension
from ..signals.divergence import NeighbourDivergence
from ..signals.embedding import FalseNeighbours, MutualInformation
from ..signals.surrogate_data import SurrogateTest
from .dynamics import (
    bifurcation,
    cobweb,
    covariant_vectors,
    exponent_sweep,
    finite_time,
    periodic_orbits,
    return_map,
    section,
)
from .labels import agreement, confusion, surface, two_errors
from .results import comparison, eigenvalues, loss, skill, spectrum, transfer
from .series import attractor, fan, forecast, trajectory
from .sheet import scorecard
from .signals import (
    correlation_sum,
    diagnosis,
    divergence,
    false_neighbours,
    mutual_information,
    surrogate_test,
)

__all__ = [
    "agreement",
    "attractor",
    "bifurcation",
    "cobweb",
    "comparison",
    "confusion",
    "correlation_sum",
    "covariant_vectors",
    "diagnosis",
    "divergence",
    "draw",
    "eigenvalues",
    "exponent_sweep",
    "false_neighbours",
    "fan",
    "finite_time",
    "forecast",
    "loss",
    "mutual_information",
    "periodic_orbits",
    "return_map",
    "scorecard",
    "section",
    "skill",
    "spectrum",
    "surface",
    "surrogate_test",
    "trajectory",
    "transfer",
    "two_errors",
]

_USUAL: dict[type, Callable[..., Any]] = {
    Series: trajectory,
    Diagnosis: diagnosis,
    CorrelationDimension: correlation_sum,
    NeighbourDivergence: divergence,
    FalseNeighbours: false_neighbours,
    MutualInformation: mutual_information,
    SurrogateTest: surrogate_test,
    Bifurcation: bifurcation,
    ExponentSweep: exponent_sweep,
    Section: section,
    ReturnMap: return_map,
    Cobweb: cobweb,
    PeriodicOrbits: periodic_orbits,
    FiniteTime: finite_time,
    CovariantVectors: covariant_vectors,
    Agreement: agreement,
    Confusion: confusion,
    Skill: skill,
    Report: loss,
    Intervals: fan,
    Comparison: comparison,
    Transfer: transfer,
    Scorecard: scorecard,
    Spectrum: spectrum,
    Equilibria: eigenvalues,
}


def draw(result: Any, **options: Any) -> Any:
    """The usual figure of a result."""
    if type(result) not in _USUAL:
        raise TypeError(f"There is no usual plot of a {type(result).__name__}.")
    return _USUAL[type(result)](result, **options)

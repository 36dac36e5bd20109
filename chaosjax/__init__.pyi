from . import datasets, models, plot, systems
from .analysis.diagrams import Bifurcation, ExponentSweep, bifurcation, sweep_exponents
from .analysis.equilibria import Equilibria, equilibria
from .analysis.intervals import Intervals, calibrate, intervals
from .analysis.local_growth import (
    CovariantVectors,
    FiniteTime,
    covariant_vectors,
    finite_time_exponents,
)
from .analysis.lyapunov import lyapunov
from .analysis.orbits import PeriodicOrbits, periodic_orbits
from .analysis.scorecard import Scorecard, scorecard
from .analysis.sections import Cobweb, ReturnMap, Section, cobweb, poincare, return_map
from .analysis.skill import Skill, evaluate
from .analysis.spectrum import Spectrum
from .analysis.sweeps import sweep
from .core.angles import WithAngles
from .core.delayed import Delayed
from .core.fitted import Fitted
from .core.flow import Flow
from .core.forecast import forecast, frozen_at
from .core.map import Map
from .core.observed import Observed
from .core.series import Series
from .core.simulate import simulate, stream
from .core.solve import solve
from .core.solver import RK4
from .core.status import (
    BlowUpWarning,
    CollapseError,
    DivergenceError,
    DynamicsWarning,
    FitError,
    IntegrationError,
    ModelWarning,
    Status,
)
from .core.system import AbstractSystem, State, stack
from .core.trees import FROZEN, parameter_count
from .core.unroll import unroll
from .experiments.backtest import Comparison, backtest
from .experiments.diagnosis import Diagnosis, diagnose
from .experiments.transfer import Transfer, transfer
from .io.saving import ModelFileError, load, save
from .io.tables import read_csv, read_series
from .io.writing import write_csv
from .labelling import encoders
from .labelling.dynamics import DynamicsClassifier, fit_by_dynamics
from .labelling.fit import fit_classifier, fit_regressor
from .labelling.functions import Approximation, approximate
from .labelling.predictors import Classifier, Regressor
from .labelling.scores import Agreement, Confusion
from .labelling.sequences import Sequences
from .signals.dimension import CorrelationDimension, correlation_dimension
from .signals.divergence import NeighbourDivergence, neighbour_divergence
from .signals.embedding import (
    FalseNeighbours,
    MutualInformation,
    false_neighbours,
    mutual_information,
)
from .signals.surrogate_data import SurrogateTest, surrogate_test, surrogates
from .training import forcing, losses
from .training.fit import filtered, fit, fit_many
from .training.pairs import Pairs, sample_pairs
from .training.update import update

__all__ = [
    "FROZEN",
    "RK4",
    "AbstractSystem",
    "Agreement",
    "Approximation",
    "Bifurcation",
    "BlowUpWarning",
    "Classifier",
    "Cobweb",
    "CollapseError",
    "Comparison",
    "Confusion",
    "CorrelationDimension",
    "CovariantVectors",
    "Delayed",
    "Diagnosis",
    "DivergenceError",
    "DynamicsClassifier",
    "DynamicsWarning",
    "Equilibria",
    "ExponentSweep",
    "FalseNeighbours",
    "FiniteTime",
    "FitError",
    "Fitted",
    "Flow",
    "IntegrationError",
    "Intervals",
    "Map",
    "ModelFileError",
    "ModelWarning",
    "MutualInformation",
    "NeighbourDivergence",
    "Observed",
    "Pairs",
    "PeriodicOrbits",
    "Regressor",
    "ReturnMap",
    "Scorecard",
    "Section",
    "Sequences",
    "Series",
    "Skill",
    "Spectrum",
    "State",
    "Status",
    "SurrogateTest",
    "Transfer",
    "WithAngles",
    "approximate",
    "backtest",
    "bifurcation",
    "calibrate",
    "cobweb",
    "correlation_dimension",
    "covariant_vectors",
    "datasets",
    "diagnose",
    "encoders",
    "equilibria",
    "evaluate",
    "false_neighbours",
    "filtered",
    "finite_time_exponents",
    "fit",
    "fit_by_dynamics",
    "fit_classifier",
    "fit_many",
    "fit_regressor",
    "forcing",
    "forecast",
    "frozen_at",
    "intervals",
    "load",
    "losses",
    "lyapunov",
    "models",
    "mutual_information",
    "neighbour_divergence",
    "parameter_count",
    "periodic_orbits",
    "plot",
    "poincare",
    "read_csv",
    "read_series",
    "return_map",
    "sample_pairs",
    "save",
    "scorecard",
    "simulate",
    "solve",
    "stack",
    "stream",
    "surrogate_test",
    "surrogates",
    "sweep",
    "sweep_exponents",
    "systems",
    "transfer",
    "unroll",
    "update",
    "write_csv",
]

"""One valid use of each public call, and what it means to fail clearly."""

import functools
import inspect
import traceback
from pathlib import Path

import numpy as np
import zoo

import chaosjax as cj

M, E, S = cj.models, cj.encoders, cj.systems
JUNK = [
    None,
    "text",
    -1,
    0,
    0.5,
    np.nan,
    np.inf,
    10**13,
    True,
    [],
    [[]],
    {},
    ["a"],
    np.ones((2, 2, 2, 2)),
    object(),
]


@functools.cache
def calls():
    """Each function, with the arguments that it needs and those that make it quick."""
    henon, lorenz, model = S.henon(), S.lorenz(), zoo.build("polynomial")
    both = cj.simulate(henon, 200, transient=50)
    x, (waves, labels) = both["x"], zoo.waves(8, 0)
    classifier = cj.fit_classifier(E.kernels(100), waves, labels)
    table = {
        cj.Series: [x.values],
        cj.Sequences: [waves],
        cj.Pairs: [both.values[:-1], both.values[1:]],
        cj.Map: [zoo.sine, 0.2],
        cj.Flow: [lorenz.field, [1, 1, 1], 0.01, lorenz.params],
        cj.Delayed: [lambda x, past, _: -past, 1, 0.1, 1],
        cj.Observed: [henon, "x"],
        cj.WithAngles: [lorenz, "x"],
        cj.Series.split: [
            x,
        ],
        cj.Series.embed: [x, 2],
        cj.Series.with_noise: [x, 0.1],
        cj.Series.rename: [x, {"x": "u"}],
        cj.simulate: [henon, 5],
        cj.stream: [henon, 5],
        cj.solve: [lorenz, [0, 0.1]],
        cj.forecast: [model, both, 3],
        cj.evaluate: [model, both, 3],
        cj.intervals: [model, both, 3],
        cj.calibrate: [model, both, 3],
        cj.update: [model, both],
        cj.Fitted.with_bounds: [model, (0, 1)],
        cj.backtest: [model, both, 3],
        cj.scorecard: [henon, both],
        cj.lyapunov: [henon, 50],
        cj.equilibria: [henon],
        cj.periodic_orbits: [S.logistic(), 1],
        cj.poincare: [both],
        cj.return_map: [both],
        cj.cobweb: [S.logistic()],
        cj.finite_time_exponents: [henon, 2, 5],
        cj.covariant_vectors: [henon, 5],
        cj.sweep: [lambda a: a, {"a": [1.0]}],
        cj.sweep_exponents: [S.henon, {"a": [1.0]}, 50],
        cj.bifurcation: [S.logistic, {"r": [3.0]}, 4],
        cj.sample_pairs: [henon, 20],
        cj.mutual_information: [x],
        cj.false_neighbours: [x],
        cj.neighbour_divergence: [x],
        cj.correlation_dimension: [x],
        cj.surrogates: [x, 2],
        cj.surrogate_test: [x, 2],
        cj.diagnose: [x],
        cj.fit: [M.polynomial(1, 2), both],
        cj.fit_many: [M.polynomial(1, 2), both, [0, 1]],
        cj.fit_classifier: [E.kernels(100), waves, labels],
        cj.fit_regressor: [E.kernels(100), waves, np.arange(8)],
        cj.fit_by_dynamics: [M.polynomial(2, 1), *zoo.waves(12, 0)],
        cj.approximate: [M.mlp(hidden=2), np.arange(9.0), np.arange(9.0) ** 2],
        cj.Classifier.score: [classifier, waves, labels],
        M.ensemble: [M.mlp()],
        M.window: [zoo.Gated],
        M.recurrent: [zoo.Gated],
    }
    for module in M, E, S, cj.forcing:
        presets = (getattr(module, name) for name in module.__all__)
        table |= {
            f: [] for f in presets if inspect.isfunction(f) and f not in {*table, M.projections}
        }
    return {f: inspect.signature(f).bind_partial(*given).arguments for f, given in table.items()}


def spoiled(function):
    """The names of the arguments that can be given junk."""
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name
        for p in parameters
        if p.kind != p.VAR_KEYWORD and p.name not in ("checkpoint", "self", "status")
    ]


def is_clear(error):
    """Whether chaosjax itself raised it, as a ValueError or a TypeError."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(frame.filename).is_relative_to(Path(cj.__file__).parent)
    return isinstance(error, ValueError | TypeError) and ours and frame.line.startswith("raise")


def use(result):
    """What is wrong with a system or a recipe may only show when it is used."""
    if isinstance(result, M.Recipe) and result.name not in ("window", "recurrent"):
        result = zoo.untrained(result, cj.simulate(S.lorenz96(4), 120))
    if isinstance(result, cj.AbstractSystem) and not isinstance(result, cj.Fitted):
        result = cj.simulate(result, 3)
        assert np.isfinite(result.values).all()
    str(result)

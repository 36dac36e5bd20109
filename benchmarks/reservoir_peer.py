"""A reservoirpy network, tuned on the end of the training rows."""

import copy
import itertools

import numpy as np
from reservoirpy.nodes import Reservoir, Ridge

SETTINGS = tuple(itertools.product((0.1, 0.5, 0.9), (0.1, 0.4), (0.5, 1.0)))
RIDGES = (1e-12, 1e-9, 1e-6, 1e-3)


def tuned_valid_time(train, test, seed, units=500, settings=SETTINGS):
    """The median valid steps on `test` of the best radius, input scale, leak and ridge."""
    mean, std = train.values.mean(axis=0), train.values.std(axis=0)
    train, test = (train.values - mean) / std, (test.values - mean) / std
    cut, scores = len(train) - 3000, {}
    for setting in settings:
        for ridge, network in networks(train[:cut], units, setting, RIDGES, seed):
            scores[*setting, ridge] = valid_steps(*network, train[cut:], 8, 2000)
    best = max(scores, key=scores.get)
    network = next(networks(train, units, best[:3], best[3:], seed))[1]
    label = "(radius {}, input scale {}, leak {}, ridge {})".format(*best)
    return valid_steps(*network, test, 100, 3000), label


def networks(train, units, setting, ridges, seed, connections=None):
    radius, scale, leak = setting
    bias = np.random.default_rng(seed).uniform(-1, 1, units)
    # As in the literature, a large reservoir is sparse: ten inputs to each unit.
    connections = connections or (50 if units <= 500 else 10)
    wiring = {"input_connectivity": 1.0, "rc_connectivity": connections / units}
    reservoir = Reservoir(
        units, lr=leak, sr=radius, input_scaling=scale, bias=bias, seed=seed, **wiring
    )
    states = reservoir.run(train[:-1])
    for ridge in ridges:
        yield ridge, (reservoir, Ridge(ridge=ridge).fit(states, train[1:], warmup=100))


def valid_steps(reservoir, readout, test, origins, horizon):
    steps = []
    for origin in np.linspace(200, len(test) - horizon, origins).astype(int):
        runner = copy.deepcopy(reservoir)
        y, valid = readout(runner.run(test[origin - 200 : origin])[-1]), 0
        while valid < horizon and np.sqrt(np.mean((y - test[origin + valid]) ** 2)) <= 0.4:
            y, valid = readout(runner(y)), valid + 1
        steps.append(valid)
    return np.median(steps)

"""Function approximation: a perceptron and a Potts network on two surfaces."""

import numpy as np
from classic import parser, save
from matplotlib import pyplot
from tabulate import tabulate

import chaosjax as cj


def bowl(x):
    return x[:, 0] ** 2 + x[:, 1] ** 2 + np.cos(x[:, 0])


def post_nonlinear(x):
    return np.tanh(x @ [0.8, 0.5]) + np.sin(x @ [0.3, -0.9])


parsed, rows = parser(__doc__).parse_args(), []
train, test = np.random.default_rng(0).uniform(-np.pi, np.pi, (2, 1000, 2))
figure = pyplot.figure(figsize=(12, 7.5), layout="constrained")
axes = figure.subplots(2, 3, subplot_kw={"projection": "3d"})
for truth, row in zip((bowl, post_nonlinear), axes, strict=True):
    functions = {"truth": truth}
    for name, recipe in ("MLP", cj.models.mlp()), ("Potts", cj.models.potts()):
        fitted = cj.approximate(recipe, train, truth(train), budget=0.5 if parsed.quick else 10)
        rows.append([truth.__name__, name, np.sqrt(np.mean((fitted(test) - truth(test)) ** 2))])
        functions[name] = fitted
    for (name, function), ax in zip(functions.items(), row, strict=True):
        cj.plot.surface(function, test, ax=ax)
        ax.set_title(f"{truth.__name__}: {name}")
print(tabulate(rows, ["function", "model", "test RMSE"], floatfmt=".1e"))
save(figure, parsed.output, "surfaces.png")

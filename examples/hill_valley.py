"""Hill or valley? A sequence classifier, and classification by dynamics, with and without noise."""

import numpy as np
from classic import save
from matplotlib import pyplot
from measured import arguments
from tabulate import tabulate

import chaosjax as cj

parsed = arguments(
    __doc__,
    "hill_valley/Hill_Valley_with_noise_Training.data",
    "the UCI Machine Learning Repository (Graham and Oppacher), with three files beside it",
)


def read(noise, part):
    path = parsed.path.with_name(f"Hill_Valley_{noise}_noise_{part}.data")
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], np.where(table[:, -1] == 1, "hill", "valley")


figure, axes = pyplot.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
rows, budget = [], 1 if parsed.quick else 25
for noise, row in zip(("without", "with"), axes, strict=True):
    train, test = read(noise, "Training"), read(noise, "Testing")
    network = cj.fit_classifier(cj.encoders.auto(), *train, budget=budget)
    recipes = {"MLP": cj.models.mlp(), "Potts": cj.models.potts()}
    by_dynamics = {k: cj.fit_by_dynamics(r, *train, budget=budget) for k, r in recipes.items()}
    skewed_up = ((test[0] - test[0].mean(axis=1, keepdims=True)) ** 3).sum(axis=1) > 0
    accuracies = [model.score(*test).accuracy for model in (network, *by_dynamics.values())]
    rows.append([noise, *accuracies, np.mean(skewed_up == (test[1] == "hill"))])

    network.score(*test).plot(ax=row[0])
    for (name, model), ax in zip(by_dynamics.items(), row[1:], strict=True):
        cj.plot.two_errors(model, *test, ax=ax)
        ax.set_title(f"{name}, {noise} noise")

headers = ["noise", "sequence classifier", "dynamics, MLP", "dynamics, Potts", "sign of skewness"]
print(tabulate(rows, headers, floatfmt=".1%"))
save(figure, parsed.output, "hill_valley.png")

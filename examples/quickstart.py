"""Fit four predictors to the Hénon map and to a measured series, and check what they learned."""

import warnings
from pathlib import Path

import numpy as np
from classic import parser, predictors, save
from matplotlib import pyplot
from tabulate import tabulate

import chaosjax as cj


def compare(series, horizon, budget, axes, system=None):
    """Fit on the first 70%, print the skill on the rest, and draw it."""
    train, test = series.split(0.7)
    true = None if system is None else float(cj.lyapunov(system, k=1).exponents[0])
    models, skills, rows = {}, {}, []
    for name, (recipe, forcing) in predictors().items():
        models[name] = model = cj.fit(recipe, train, horizon=4, forcing=forcing, budget=budget)
        skills[name] = skill = cj.evaluate(model, test, horizon, history=train, exponent=true)
        rows.append([name, *summary(skill.model), largest_exponent(model)])
    rows += [[name, *summary(getattr(skill, name)), ""] for name in ("persistence", "mean")]
    rows += [["true system", "", "", "", "", f"{true:.3f}"]] if system else []
    headers = [
        "RMSE, 1 step",
        f"RMSE, {min(5, horizon)} steps",
        "R² horizon",
        "valid time",
        "exponent",
    ]
    print(tabulate(rows, ["", *headers], disable_numparse=True))

    best = min(models, key=lambda name: models[name].history.validation.min())
    cj.plot.forecast(cj.forecast(models[best], train, horizon), test, train, ax=axes[0])
    axes[0].set_title(f"{best}: the best on validation")
    cj.plot.skill(skills, ax=axes[1])


def summary(scores):
    errors = scores.rmse[0], scores.rmse[:5][-1]
    reach = [f"{scores.r2_horizon} steps", f"{scores.valid_time:g}"]
    if scores.exponent:
        reach = [f"{scores.r2_horizon_lt:.1f} LT", f"{scores.valid_time_lt:.1f} LT"]
    return [*(f"{error:.3g}" for error in errors), *reach]


def largest_exponent(model):
    try:
        return f"{cj.lyapunov(model, 50_000, k=1).exponents[0]:.3f}"
    except (cj.DivergenceError, cj.CollapseError):
        return "its long run fails"


def main():
    command = parser(__doc__)
    command.add_argument("path", nargs="?", type=Path, help="a file with one number on each line")
    arguments = command.parse_args()
    budget = 0.1 if arguments.quick else 2
    warnings.formatwarning = lambda message, *_: f"Note: {message}\n"
    try:
        measured = cj.datasets.sunspots() if arguments.path is None else read(arguments.path)
        figure, axes = pyplot.subplots(2, 2, figsize=(12, 7), layout="constrained")
        print(arguments.path or "Yearly sunspot numbers (NOAA NGDC, public domain)")
        compare(measured, int(np.clip(len(measured) // 15, 1, 50)), budget, axes[1])
    except (OSError, ValueError) as error:
        command.exit(1, f"{arguments.path}: {error}\n")
    print("\nThe Hénon map's x, in Lyapunov times (LT)")
    henon = cj.systems.henon()
    compare(cj.simulate(henon, 3000, transient=100)["x"], 50, budget, axes[0], henon)
    save(figure, arguments.output, "quickstart.png")


def read(path):
    values = np.loadtxt(path, encoding="utf-8-sig", ndmin=2)
    if values.shape[1] != 1:
        raise ValueError(f"expected one number on each line, got {values.shape[1]}.")
    return cj.Series(values, names=path.stem)


if __name__ == "__main__":
    main()

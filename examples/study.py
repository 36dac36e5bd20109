"""The multi-step study: four classic predictors on chaotic maps, seen through one coordinate.

The quick mode runs one seed on one map. The full mode takes about 20 minutes.
"""

from typing import NamedTuple

import numpy as np
from classic import parser, predictors, save
from matplotlib import pyplot
from tabulate import tabulate

import chaosjax as cj


class Case(NamedTuple):
    name: str
    system: cj.AbstractSystem = cj.systems.henon()
    optimizer: str | None = None
    lags: int | None = None
    noise: float = 0.0


MAPS = {
    "logistic": cj.systems.logistic(3.7),
    "Hénon": cj.systems.henon(),
    "3-D Hénon": cj.systems.generalized_henon(3),
    "10-D Hénon": cj.systems.generalized_henon(10),
}
PARTS = {
    "adam": [Case(f"{name}, Adam alone", system, "adam") for name, system in MAPS.items()],
    "default": [Case(f"{name}, default", system) for name, system in MAPS.items()],
    "hardships": [
        Case("Hénon, 10 lags", lags=10),
        Case("Hénon, 10 lags, Adam alone", optimizer="adam", lags=10),
        Case("logistic, drifting r", cj.systems.drifting_logistic()),
        *(Case(f"Hénon, {100 * level:g}% noise", noise=level) for level in (0.005, 0.01, 0.05)),
    ],
}


def skills(case, recipe, forcing, seeds, budget):
    """For each seed: 3,000 new rows to fit, and the 3,000 after them to forecast."""
    exponent = float(cj.lyapunov(case.system, 500_000, k=1).exponents[0])
    for seed in range(seeds):
        clean = cj.simulate(case.system, 6000, transient=1000 + 10_000 * seed)[:, 0]
        train, test = clean.with_noise(case.noise, seed).split(3000)
        options = {"forcing": forcing, "optimizer": case.optimizer, "budget": budget, "seed": seed}
        model = cj.fit(recipe, train, horizon=8, **options)
        yield cj.evaluate(model, test, int(22 / exponent), truth=clean[3000:], exponent=exponent)


def run_case(case, seeds, budget, ax):
    """Draw the median R² and its range, and return each predictor's R² horizon as text."""
    cells = {}
    textbook = {"LSTM, free, taps=1": (cj.models.lstm(case.lags, taps=1), "free")}
    for name, (recipe, forcing) in (predictors(case.lags) | textbook).items():
        results = list(skills(case, recipe, forcing, seeds, budget))
        r2 = np.clip([result.r2 for result in results], -2, 1)
        ahead = np.arange(1, r2.shape[1] + 1) * results[0].model.exponent
        ax.plot(ahead, np.median(r2, axis=0), label=name)
        ax.fill_between(ahead, r2.min(axis=0), r2.max(axis=0), alpha=0.15)
        low, median, high = np.percentile([r.r2_horizon_lt for r in results], [0, 50, 100])
        cells[name] = f"{median:.1f} ({low:.1f}-{high:.1f})"
    limit = 8 if case.noise else 22
    ax.set(title=case.name, xlabel="Lyapunov times", ylabel="R²", xlim=(0, limit), ylim=(-1, 1.05))
    return cells


def main():
    command = parser(__doc__)
    command.add_argument("--part", choices=PARTS, action="append", help="run only this part")
    arguments = command.parse_args()
    parts = {part: PARTS[part] for part in arguments.part or PARTS}
    seeds, budget = 3, 5
    if arguments.quick:
        parts, seeds, budget = {"quick": [PARTS["adam"][1], PARTS["default"][1]]}, 1, 0.5
    for part, cases in parts.items():
        shape = (2, len(cases) // 2) if len(cases) > 4 else (1, len(cases))
        size = 3.4 * shape[1], 3 * shape[0] + 0.4
        figure, axes = pyplot.subplots(*shape, figsize=size, layout="constrained")
        rows = [
            {"R² horizon, LT": case.name} | run_case(case, seeds, budget, ax)
            for case, ax in zip(cases, axes.flat, strict=True)
        ]
        figure.legend(
            *axes.flat[0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=min(len(cases) + 1, 5),
        )
        print(tabulate(rows, "keys", tablefmt="github"), flush=True)
        save(figure, arguments.output, f"study-{part}.png")


if __name__ == "__main__":
    main()

"""Learn the Rössler attractor from 10,000 rows in three ways, and score each against the truth."""

import time

import numpy as np
from classic import parser, save
from tabulate import tabulate

import chaosjax as cj

ROSSLER = cj.systems.rossler(dt=0.1)
APPROACHES = {
    "residual network": (cj.models.mlp(lags=1), ["x", "y", "z"]),
    "y by delays": (cj.models.mlp(), ["y"]),
    "y by derivatives": (cj.models.mlp(coordinates="derivatives"), ["y"]),
    "y by LSTM": (cj.models.lstm(), ["y"]),
    "neural ODE": (cj.models.neural_ode(), ["x", "y", "z"]),
}
DISTANCES = "density", "autocorrelation", "joint law", "spectrum"


def summary(card, full_state):
    """The figures that tell the approaches apart."""
    spectrum, found, true = card.model.spectrum, card.model.equilibria, card.reference.equilibria
    inner = true.points[0, [true.names.index(name) for name in found.names]]
    exponents = [] if spectrum is None else zip(spectrum.exponents, spectrum.stderr, strict=True)
    exponents = [f"{value:.4f} ± {error:.4f}" for value, error in exponents] or ["none"] * 3
    distance = np.linalg.norm(found.points - inner, axis=1).min(initial=np.inf)
    worst = max(card[name].value / card[name].reference for name in DISTANCES)
    return {
        "largest exponent": exponents[0],
        "third exponent": exponents[2] if full_state else "",
        "equilibrium, distance": f"{distance:.0e}",
        "worst distance / yardstick": f"{worst:.2f}",
        "valid time, LT": f"{card.skill.valid_time_lt:.1f}",
        "scorecard": "passed" if card.passed else "failed",
    }


def main():
    command = parser(__doc__)
    command.add_argument("--seed", type=int, default=0)
    arguments = command.parse_args()
    data = cj.simulate(ROSSLER, 10_000, transient=1000 + 20_000 * arguments.seed)
    options = {"budget": 2, "horizon": 1} if arguments.quick else {}
    rows = []
    for name, (recipe, channels) in APPROACHES.items():
        start = time.perf_counter()
        model = cj.fit(recipe, data[channels], seed=arguments.seed, **options)
        seconds = time.perf_counter() - start
        card = cj.scorecard(model, ROSSLER, steps=50_000 if arguments.quick else 1_000_000)
        print(f"\n{name}\n{card}", flush=True)
        save(card.plot(), arguments.output, f"rossler-{name.replace(' ', '-').lower()}.png")
        rows.append({"": name, "fit, s": f"{seconds:.0f}"} | summary(card, len(channels) == 3))
    print("\n" + tabulate(rows, "keys", tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()

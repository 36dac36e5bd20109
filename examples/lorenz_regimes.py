"""Lorenz learned at four values of rho: does the free run settle, or stay chaotic, as it should?"""

import warnings

import numpy as np
from classic import parser, save
from matplotlib import pyplot
from tabulate import tabulate

import chaosjax as cj

START = [0.0, 1.0, 1.05]


def fate(system):
    """A long run from a start that training did not see, and how it ends."""
    with warnings.catch_warnings(action="ignore", category=cj.DynamicsWarning):
        run = cj.simulate(system, 10_000, x0=START)
    exponent = cj.lyapunov(system, 50_000, k=1, x0=START, transient=10_000).exponents[0]
    settled = np.ptp(run.values[-500:], axis=0).max() < 1e-3
    ending = f"settles at {run.values[-1].round(3)}" if settled else "keeps moving"
    return run, f"{ending}, exponent {exponent:.3f}"


def main():
    arguments = parser(__doc__).parse_args()
    options = {"budget": 2, "horizon": 1} if arguments.quick else {}
    figure, axes = pyplot.subplots(1, 4, figsize=(14, 3.6), layout="constrained")
    starts = np.random.default_rng(0).uniform([-10, -10, 0], [10, 10, 25], (20, 3))
    rows = []
    for rho, ax in zip((13, 14, 15, 28), axes, strict=True):
        system = cj.systems.lorenz(rho=rho, dt=0.02)
        # One orbit that settles shows little of the field, so train on many short ones.
        orbits = [cj.simulate(system, 250, x0=x0) for x0 in starts]
        model = cj.fit(cj.models.neural_ode(substeps=2), orbits, **options)
        (true_run, truth), (run, learned) = fate(system), fate(model)
        rows.append([rho, truth, learned])
        ax.plot(*true_run[:2000, ["x", "z"]].values.T, color="black", linewidth=0.6, label="truth")
        ax.plot(
            *run[:2000, ["x", "z"]].values.T, "--", color="tab:red", linewidth=0.6, label="learned"
        )
        ax.set(title=f"rho = {rho}", xlabel="x", ylabel="z")
    axes[0].legend()
    print(tabulate(rows, ["rho", "truth", "learned"], tablefmt="github"))
    save(figure, arguments.output, "lorenz-regimes.png")


if __name__ == "__main__":
    main()

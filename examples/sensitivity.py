"""Why chaos is hard to forecast although it is not random, on the logistic map at r = 3.91."""

import numpy as np
from classic import parser, save
from matplotlib import pyplot

import chaosjax as cj

STEPS = 100


def draw_pair(ax, title, truth, other, label):
    errors = np.abs(truth.values - other.values)[:, 0]
    together = np.cumprod(errors <= 0.1).sum()
    print(f"{title}: within 0.1 for {together} steps")
    ax.plot(truth.values, color="black", linewidth=0.9, label="r = 3.91")
    ax.plot(other.values, "--", color="tab:red", linewidth=0.9, label=label)
    ax.axvline(together, color="0.7")
    ax.set(title=title, xlabel="step", ylim=(0, 1.25))
    ax.legend(loc="upper left", ncols=2, fontsize="small")


def main():
    arguments = parser(__doc__).parse_args()
    logistic = cj.systems.logistic(3.91)
    truth = cj.simulate(logistic, STEPS, x0=0.3)
    figure, axes = pyplot.subplots(2, 2, figsize=(12, 6.5), layout="constrained")

    nudged = cj.simulate(cj.systems.logistic(3.9100000000001), STEPS, x0=0.3)
    draw_pair(axes[0, 0], "r moved by 1e-13", truth, nudged, "r = 3.9100000000001")
    moved = cj.simulate(logistic, STEPS, x0=0.3 + 1e-7)
    draw_pair(axes[0, 1], "The start moved by 1e-7", truth, moved, "moved")

    train, test = cj.simulate(logistic, 3000 + STEPS, transient=100).split(3000)
    random = np.random.default_rng(0).random(1000)
    axes[1, 0].plot(random[:-1], random[1:], ".", color="0.7", markersize=3)
    cj.plot.attractor(train, ax=axes[1, 0])
    axes[1, 0].set_title("The return map, and that of random numbers")

    recipe = cj.models.mlp(lags=1, hidden=30, activation="sigmoid")
    network = cj.fit(recipe, train, horizon=1, budget=0.5 if arguments.quick else None)
    own = cj.forecast(network, train, STEPS)
    draw_pair(axes[1, 1], "30 sigmoid units fed their own output", test, own, "network")
    save(figure, arguments.output, "sensitivity.png")


if __name__ == "__main__":
    main()

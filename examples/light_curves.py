"""Simulated two-band light curves with seasonal gaps: periodic or a damped random walk?

Every band of every curve has unit variance, so only the timing tells the classes apart.
"""

import numpy as np
from classic import parser, save
from matplotlib import pyplot
from tabulate import tabulate

import chaosjax as cj

NOISE = 0.3


def visits(rng):
    """The days on which one band is observed: in bursts, for half of each of three years."""
    days = np.cumsum(rng.lognormal(1.2, 1.4, 400))
    days = days[days % 365 < 180]
    return np.unique(np.r_[rng.uniform(0, 180, 8), days[days < 3 * 365]])


def curve(periodic, rng):
    """The bands of one source, and its period or damping time in days."""
    times, scale = [visits(rng), visits(rng)], np.exp(rng.uniform(np.log(8), np.log(80)))
    days = np.sort(np.concatenate(times))
    if periodic:
        flux = np.sin(2 * np.pi * (days / scale + rng.random()))
    else:
        flux = [rng.normal()]
        for kept in np.exp(-np.diff(days) / (scale / 4)):
            flux.append(kept * flux[-1] + np.sqrt(1 - kept**2) * rng.normal())
        # The same values as a sine takes, so that no histogram tells the classes apart.
        flux = np.sort(np.sin(rng.uniform(0, 2 * np.pi, len(days))))[np.argsort(np.argsort(flux))]
    bands = {}
    for name, own in zip("gr", times, strict=True):
        values = flux[np.searchsorted(days, own)] * 2**0.5 + rng.normal(0, NOISE, len(own))
        bands[name] = own, (values - values.mean()) / values.std()
    return bands, scale


def without_times(bands):
    """The same observations in the same order, one time unit apart."""
    days = np.sort(np.concatenate([times for times, _ in bands.values()]))
    return {name: (np.searchsorted(days, times), values) for name, (times, values) in bands.items()}


def experiment(seed, count, budget):
    """With times and without: the confusion matrix, and the agreement of log periods."""
    rng = np.random.default_rng(seed)
    labels = np.resize(["periodic", "random walk"], 2 * count)
    curves, scales = zip(*(curve(label == "periodic", rng) for label in labels), strict=True)
    train, test, results = np.arange(count), np.arange(count, 2 * count), {}
    for name, bands in ("with times", curves), ("without", map(without_times, curves)):
        data, periods = cj.Sequences(bands), np.log10(scales)
        options = {"seed": seed, "budget": budget}
        classifier = cj.fit_classifier(cj.encoders.auto(), data[train], labels[train], **options)
        regressor = cj.fit_regressor(
            cj.encoders.auto(), data[train[::2]], periods[train[::2]], **options
        )
        results[name] = (
            classifier.score(data[test], labels[test]),
            regressor.score(data[test[::2]], periods[test[::2]]),
        )
    return curves, results


if __name__ == "__main__":
    parsed, rows = parser(__doc__).parse_args(), []
    for seed in range(1 if parsed.quick else 3):
        curves, results = experiment(seed, *((200, 1) if parsed.quick else (1000, 25)))
        rows += [[seed, name, kind.accuracy, period.r2] for name, (kind, period) in results.items()]
    print(tabulate(rows, ["seed", "", "accuracy", "R² of log period"], floatfmt=".3f"))

    figure, axes = pyplot.subplots(2, 2, figsize=(11, 7), layout="constrained")
    for ax, bands, title in zip(axes[0], curves, ["periodic", "random walk"], strict=False):
        for (name, (times, values)), colour in zip(bands.items(), ["green", "red"], strict=True):
            ax.plot(times, values, ".", color=f"tab:{colour}", label=name)
        ax.set(title=title, xlabel="day")
    for result, ax in zip(results["with times"], axes[1], strict=True):
        result.plot(ax=ax)
    axes[1, 1].set(xlabel="true log10 period", ylabel="predicted")
    save(figure, parsed.output, "light_curves.png")

"""How often `diagnose` is right, beside nolds and NeuroKit2. All cases take about half an hour."""

import collections
import warnings

import numpy as np
from common import peer, run, timed
from scipy.signal import lfilter

import chaosjax as cj

S, ROWS = cj.systems, 5000
CHAOTIC = {
    "logistic 3.9": S.logistic(3.9),
    "Hénon": S.henon(),
    "Ikeda": S.ikeda(),
    "Lozi": S.lozi(),
    "Tinkerbell": S.tinkerbell(),
    "folded towel": S.folded_towel(),
    "Lorenz": S.lorenz(),
    "Rössler": S.rossler(),
    "Chen": S.chen(),
    "Chua": S.chua(),
    "Halvorsen": S.halvorsen(),
    "Rucklidge": S.rucklidge(),
    "Duffing": S.duffing(),
    "Mackey-Glass": S.mackey_glass(),
    "Thomas": S.thomas(),
}


def peer_estimates(series):
    """Each peer with its defaults, and tuned as its manual says: by delay and dimension."""
    x, estimates = series.values[:, 0], {}
    if nolds := peer("nolds"):
        estimates["nolds"] = nolds.lyap_r(x)
    if kit := peer("neurokit2"):
        estimates["NeuroKit2"] = kit.complexity_lyapunov(x)[0]
        delay = 1 if series.dt == 1 and np.corrcoef(x[1:], x[:-1])[0, 1] < 0.9 else None
        delay = delay or int(kit.complexity_delay(x, delay_max=100)[0])
        dimension = int(kit.complexity_dimension(x, delay, 8)[0])
        tuned = {"delay": delay, "dimension": dimension}
        estimates["NeuroKit2, tuned"] = kit.complexity_lyapunov(x, **tuned)[0]
        estimates["NeuroKit2, tuned, Makowski"] = kit.complexity_lyapunov(
            x, method="makowski", **tuned
        )[0]
        if nolds:
            # Its manual has the user read the straight stretch off a plot; ours is given to it.
            start, end = cj.neighbour_divergence(series, dimension, delay).fitting_range
            first, last = round(start / series.dt), round(end / series.dt) + 1
            estimates["nolds, tuned"] = nolds.lyap_r(
                x, dimension, delay, trajectory_len=last, fit="poly", fit_offset=first
            )
    return {name: value / series.dt for name, value in estimates.items()}


def exponents(noise):
    def case(seed):
        errors, covered, chaotic, slowest = collections.defaultdict(list), 0, 0, 0
        for name, system in CHAOTIC.items():
            truth = float(cj.lyapunov(system, 10**6, k=1).exponents[0])
            series = cj.simulate(system, ROWS, transient=20_000 + 7000 * seed, noise=noise)[:, 0]
            result, seconds = timed(lambda series=series: cj.diagnose(series, seed=seed))
            with warnings.catch_warnings(action="ignore"):
                estimates = {"diagnose": result.exponent} | peer_estimates(series)
            estimates["neighbour_divergence"] = cj.neighbour_divergence(series).exponent
            for method, value in estimates.items():
                errors[method].append(np.nan_to_num(abs(value / truth - 1), nan=1))
            covered += result.interval[0] <= truth <= result.interval[1]
            chaotic, slowest = chaotic + (result.verdict == "chaotic"), max(slowest, seconds)
            yield f"{name}, noise {noise}", f"{result.verdict}, {result.exponent / truth - 1:+.1%}"
        for method, values in errors.items():
            summary = f"{np.median(values):.1%} / {max(values):.0%}"
            yield f"{method}, noise {noise}: median / worst error", summary
        yield f"called chaotic / in the interval, of {len(CHAOTIC)}", f"{chaotic} / {covered}"
        yield "slowest call, s", f"{slowest:.0f}"

    return case


def not_chaotic(rng):
    """One series of each kind."""
    t, white = np.arange(ROWS), lambda: rng.normal(size=ROWS)

    def wave():
        return np.sin(2 * np.pi * (t / rng.uniform(7, 90) + rng.random()))

    def resonant():
        radius, angle = rng.uniform(0.85, 0.99), rng.uniform(0.1, 1.2)
        x = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], white())
        return x / x.std()

    red = lfilter([1], [1, -rng.uniform(0.6, 0.99)], white())
    slope = np.arange(1, ROWS // 2 + 2) ** -rng.uniform(0.4, 1.5)
    return {
        "white": white(),
        "coloured": np.fft.irfft(np.fft.rfft(white()) * slope),
        "smoothed": np.convolve(white(), np.hanning(rng.integers(8, 60)), "same"),
        "random walk": np.cumsum(white()),
        "cubed autoregression": resonant() ** 3,
        "squared autoregression": resonant() ** 2,
        "exponential of an autoregression": np.exp(red / red.std()),
        "noisy season": wave() + rng.uniform(0.02, 0.7) * white(),
        "season and red noise": wave() ** 3 + rng.uniform(0.02, 0.5) * red / red.std(),
        "periodic": np.tanh(3 * wave()),
        "quasi-periodic": wave() + 0.7 * wave(),
        "distorted quasi-periodic": np.exp(wave() + wave()) + 0.02 * white(),
        "rounded quasi-periodic": np.round(4 * (wave() + 0.5 * wave())),
        "rounded autoregression": np.round(3 * resonant()),
        "limit cycle": cj.simulate(S.rossler(c=rng.uniform(2.3, 4.1)), ROWS, transient=5000)["x"],
    }


def false_alarms(seed):
    rng, verdicts = np.random.default_rng(seed), collections.defaultdict(collections.Counter)
    for _ in range(8):
        for kind, series in not_chaotic(rng).items():
            verdicts[kind][cj.diagnose(series).verdict] += 1
    for kind, counts in (verdicts | {"all": sum(verdicts.values(), collections.Counter())}).items():
        yield kind, ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


CASES = {"clean": exponents(0), "noisy": exponents(0.02), "false_alarms": false_alarms}

if __name__ == "__main__":
    run(__doc__, CASES, ["Series", "Result"])

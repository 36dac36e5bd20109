"""How far the default settings forecast, beside the targets. All cases take about 15 minutes."""

import numpy as np
from common import peer, run, timed

import chaosjax as cj

MAPS = {
    "logistic": cj.systems.logistic(3.7),
    "Hénon": cj.systems.henon(),
    "3-D Hénon": cj.systems.generalized_henon(3),
    "10-D Hénon": cj.systems.generalized_henon(10),
}


def record(system, rows, seed, channels=slice(None)):
    """`rows` to train on, and the 30,000 that follow. Each seed gets another stretch."""
    series = cj.simulate(system, rows + 30_000, transient=2000 + 40_000 * seed)
    return series[:, channels].split(rows)


def skill(recipe, system, train, test, seed, truth=None, **options):
    exponent = float(cj.lyapunov(system, 500_000, k=1).exponents[0])
    model, seconds = timed(lambda: cj.fit(recipe, train, seed=seed, **options))
    horizon = min(int(42 / exponent / system.dt), 4500)
    return cj.evaluate(model, test, horizon, truth=truth, exponent=exponent), f"{seconds:.0f}"


def on_maps(label, recipe, targets, **options):
    def case(seed):
        for (name, system), target in zip(MAPS.items(), targets, strict=True):
            result, seconds = skill(recipe, system, *record(system, 3000, seed, 0), seed, **options)
            yield f"{label}, {name}: R² horizon, LT", f"{result.r2_horizon_lt:.1f}", target, seconds

    return case


def architectures(seed):
    for name, target in ("gru", 10), ("tcn", 10), ("attention", ""):
        data = record(MAPS["Hénon"], 3000, seed, 0)
        result, seconds = skill(getattr(cj.models, name)(), MAPS["Hénon"], *data, seed)
        yield f"{name}, Hénon: R² horizon, LT", f"{result.r2_horizon_lt:.1f}", target, seconds


def tutorial(seed):
    train, test = record(cj.systems.logistic(3.91), 3000, seed)
    network = cj.models.mlp(1, 30, activation="sigmoid")
    for name, recipe, target in ("30 sigmoid units", network, 35), ("auto", cj.models.auto(), 65):
        model, seconds = timed(lambda recipe=recipe: cj.fit(recipe, train, seed=seed))
        steps = []
        for origin in range(100, 30_000 - 120, 50):
            errors = cj.forecast(model, test[:origin], 120).values - test.values[origin:][:120]
            steps.append(np.cumprod(np.abs(errors) <= 0.1).sum())
        task = f"{name}, logistic r = 3.91: steps within 0.1"
        yield task, f"{np.median(steps):.0f}", target, f"{seconds:.0f}"


def lorenz(seed):
    system = cj.systems.lorenz()
    for name, target in ("auto", 30), ("polynomial", ""), ("esn", 20):
        result, seconds = skill(
            getattr(cj.models, name)(), system, *record(system, 10_000, seed), seed
        )
        yield f"{name}, Lorenz: valid time, LT", f"{result.valid_time_lt:.1f}", target, seconds


def noisy(seed):
    for name, system, rows, channels, level, target in [
        ("Lorenz, 5% noise: valid time, LT", cj.systems.lorenz(), 10_000, slice(None), 0.05, 3.8),
        ("Hénon's x, 1% noise: R² horizon, steps", cj.systems.henon(), 3000, 0, 0.01, 7),
    ]:
        clean, truth = record(system, rows, seed, channels)
        train, test = clean.with_noise(level, 2 * seed), truth.with_noise(level, 2 * seed + 1)
        learned, seconds = skill(cj.models.auto(), system, train, test, seed, truth)
        known, filtering = timed(lambda: cj.filtered(cj.Observed(system, channels), train))  # noqa: B023
        bound = cj.evaluate(known, test, len(learned.r2), truth=truth, exponent=system)
        for label, result, *rest in [
            ("auto", learned, target, seconds),
            ("true equations, filtered", bound, "", f"{filtering:.0f}"),
        ]:
            value = f"{result.valid_time_lt:.1f}" if system.continuous else result.r2_horizon
            yield f"{label}, {name}", value, *rest


def not_polynomial(seed):
    for name, system in ("Ikeda", cj.systems.ikeda()), ("Thomas", cj.systems.thomas()):
        data = record(system, 3000, seed)
        adam, seconds = skill(cj.models.mlp(), system, *data, seed, optimizer="adam")
        yield f"mlp under Adam, {name}: R² horizon, LT", f"{adam.r2_horizon_lt:.1f}", "", seconds
        for family in "mlp", "auto":
            result, seconds = skill(getattr(cj.models, family)(), system, *data, seed)
            figures = f"{result.r2_horizon_lt:.1f}", f"{2 * adam.r2_horizon_lt:.1f}", seconds
            yield f"{family}, {name}: R² horizon, LT", *figures


def reservoirpy(seed):
    if peer("reservoirpy") is None:
        yield "reservoirpy", "absent", "", ""
        return
    from reservoir_peer import tuned_valid_time

    (steps, settings), seconds = timed(
        lambda: tuned_valid_time(*record(cj.systems.lorenz(), 10_000, seed), seed)
    )
    yield (
        f"reservoirpy {settings}, Lorenz: valid time, LT",
        f"{steps * 0.009056:.1f}",
        "",
        f"{seconds:.0f}",
    )


CASES = {
    "mlp": on_maps("mlp", cj.models.mlp(), (14, 12, 14, 12)),
    "lstm": on_maps("free-running lstm", cj.models.lstm(), (12, 12, 12, 10), forcing="free"),
    "auto": on_maps("auto", cj.models.auto(), (25,) * 4),
    "architectures": architectures,
    "tutorial": tutorial,
    "lorenz": lorenz,
    "noisy": noisy,
    "not-polynomial": not_polynomial,
    "reservoirpy": reservoirpy,
}

if __name__ == "__main__":
    run(__doc__, CASES, ["Task", "Measured", "Target", "Fit, s"])

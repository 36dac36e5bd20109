"""`auto` on measured series, beside the installed peers. CHAOSJAX_DATA names the data's folder."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import forecast_peers
import numpy as np
import pandas as pd
from common import peer, run, timed

import chaosjax as cj

DATA = Path(os.environ.get("CHAOSJAX_DATA", ""))
WEATHER = ["TEMP", "PRES", "DEWP", "RAIN", "WSPM"]


def auto(train, seed, **options):
    model, seconds = timed(lambda: cj.fit(cj.models.auto(), train, seed=seed, **options))
    print(model, file=sys.stderr)
    return model, f"{seconds:.0f}"


def hourly(label, read, cut, horizon, extra):
    def case(seed):
        for name, series in (label, read()), (f"{label} with {extra[0]}", read(**extra[1])):
            train, test = series[:cut], series[cut:]
            model, seconds = auto(train, seed, horizon=horizon)
            skill = cj.evaluate(model, test, horizon, history=train, stride=7, level=0.9)
            yield f"{name}: RMSE", "auto", f"{skill.overall_rmse:.2f}", seconds
            yield f"{name}: 90% intervals cover", "auto", f"{skill.coverage.mean():.1%}", ""

    def peers(seed):
        series = read()
        start = len(series[:cut])
        origins = np.arange(start, len(series) - horizon + 1, 7)
        truth = series.values[origins[:, None] + np.arange(horizon), 0]
        for name, package in (
            ("ridge", "sklearn"),
            ("boosting", "sklearn"),
            ("nhits", "neuralforecast"),
        ):
            if peer(package) is None:
                yield f"{label}: RMSE", name, "absent", ""
                continue
            method = getattr(forecast_peers, name)
            guess, seconds = timed(lambda method=method: method(series, start, origins, horizon))
            yield (
                f"{label}: RMSE",
                name,
                f"{np.nanmean((guess - truth) ** 2) ** 0.5:.2f}",
                f"{seconds:.0f}",
            )

    return case, peers


def ozone(**options):
    return cj.read_series(DATA / "ozone/PRSA_Data_Changping_20130301-20170228.csv", "O3", **options)


def surfrad(**options):
    return cj.read_series(DATA / "solar/surfrad_hourly_ghi_2023-2024.csv", "bon", **options)


def laser(seed):
    series = cj.read_series(DATA / "laser/santafe_A_laser.txt")
    train, test = series.split(8000)
    model, seconds = auto(train, seed, horizon=100)
    skill = cj.evaluate(model, test, 100, history=train, stride=10)
    errors = {("auto", seconds): skill.rmse**2}
    if peer("neuralforecast"):
        origins = 8000 + skill.origins
        guess, seconds = timed(lambda: forecast_peers.nhits(series, 8000, origins, 100))
        truth = series.values[origins[:, None] + np.arange(100), 0]
        errors["nhits", f"{seconds:.0f}"] = np.mean((guess - truth) ** 2, axis=0)
    for (name, seconds), mse in errors.items():
        nmse = mse / test.values.var()
        yield (
            "Laser, 8,000 rows: NMSE over 20 / 100 steps",
            name,
            f"{nmse[:20].mean():.3f} / {nmse.mean():.3f}",
            seconds,
        )


def competition(seed):
    train, test = cj.read_series(DATA / "laser/santafe_A_laser.txt")[:1100].split(1000)
    x, truth, task = (
        train.values[:, 0],
        test.values[:, 0],
        "Laser, 1,000 rows: NMSE of the next 100",
    )
    fits = [auto(train, seed + i, horizon=100) for i in range(5)]
    errors = [
        np.mean((cj.forecast(m, train, 100).values[:, 0] - truth) ** 2) / truth.var()
        for m, _ in fits
    ]
    yield task, "auto, median of five", f"{np.median(errors):.3f}", fits[0][1]

    def copied(length):
        distances = [
            np.sum((x[end - length : end] - x[-length:]) ** 2) for end in range(length, 901)
        ]
        return np.mean((x[length + np.argmin(distances) :][:100] - truth) ** 2) / truth.var()

    yield task, "nearest motif, its best length", f"{min(map(copied, range(2, 101))):.3f}", ""


def sunspots(seed):
    series, task = cj.datasets.sunspots(), "Sunspots: MSE / 1535 on 1921-55 / 1956-79"
    model, seconds = auto(series[:221], seed, horizon=1)
    x = series.values[:, 0]
    lagged = np.stack([np.r_[1, x[t - 12 : t]] for t in range(12, 280)])
    linear = lagged[209:] @ np.linalg.lstsq(lagged[:209], x[12:221])[0]
    ours = [cj.forecast(model, series[:t], 1).values[0, 0] for t in range(221, 280)]
    for name, guess, time in ("auto", ours, seconds), ("AR(12)", linear, ""):
        squares = (guess - x[221:280]) ** 2 / 1535
        yield task, name, f"{squares[:35].mean():.3f} / {squares[35:].mean():.3f}", time


def transfer(seed):
    series = cj.read_series(DATA / "solar/inmet_central_brazil_hourly_2021-2024.csv")
    model, seconds = auto(series["brasilia"].split(0.75)[0], seed, horizon=24)
    stations = {name: series[name] for name in series.names[1:]}
    result = cj.transfer(model, stations, 24, split=0.75, stride=7, seed=seed)
    print(result, file=sys.stderr)
    for way in "unchanged", "fine-tuned":
        loss = np.median(list(result.loss(way).values()))
        yield "From Brasília: median RMSE above local models", way, f"{loss:+.1%}", seconds


READ = """
import sys, timeit, pandas as pd, chaosjax as cj
path, read_series = sys.argv[1], cj.read_series
first = timeit.timeit(lambda: {call}, number=1)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print(first, min(timeit.repeat(lambda: {call}, number=1, repeat=3)), peak)
"""


def reading(seed):
    """Each reader runs in a new process, whose peak memory includes JAX and pandas."""
    index = pd.date_range("2000-01-01", periods=10**6, freq="min", name="time")
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(10**6, 3)), index, list("abc"))
    european = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y %H:%M"}
    zoned = frame.tz_localize("UTC").tz_convert("Europe/Berlin")
    offsets = "pd.to_datetime(pd.read_csv(path, index_col=0).index, utc=True, format='ISO8601')"
    cases = {
        "ISO dates": (frame, {}, "pd.read_csv(path, parse_dates=[0], date_format='ISO8601')"),
        "day-first dates, decimal commas": (
            frame,
            european,
            f"pd.read_csv(path, parse_dates=[0], **{european})",
        ),
        "UTC offsets that change": (zoned, {}, offsets),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (table, options, peer_call) in cases.items():
            table.round(4).to_csv(path := Path(folder, "table.csv"), **options)
            for method, call in ("read_series", "read_series(path)"), ("pandas", peer_call):
                command = [sys.executable, "-c", READ.format(call=call), path]
                first, warm, peak = map(float, subprocess.check_output(command).split())
                task = f"A million rows of three columns, {name}"
                yield task, method, f"{peak:.0f} MB", f"{first:.2f}, then {warm:.2f}"
            np.testing.assert_array_equal(cj.read_series(path).values, frame.round(4))


CASES = {}
CASES["ozone"], CASES["ozone-peers"] = hourly(
    "Changping O3", ozone, -8760, 48, ("weather", {"covariates": WEATHER})
)
CASES["solar"], CASES["solar-peers"] = hourly(
    "SURFRAD bon", surfrad, 8760, 12, ("clear sky", {"known": "bon_clearsky"})
)
CASES |= {case.__name__: case for case in (laser, competition, sunspots, transfer, reading)}

if __name__ == "__main__":
    run(__doc__, CASES, ["Task", "Method", "Measured", "Seconds"])

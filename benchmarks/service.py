"""Memory and compiled programs over 500 refits of a series that gains a day each (Linux)."""

import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import scipy.signal
from common import run

import chaosjax as cj

REFIT_COUNT = 500


def build_case(recipe, **options):
    def run_case(seed):
        index = pd.date_range("2024-01-01", periods=24 * (30 + REFIT_COUNT), freq="h")
        noise = np.random.default_rng(seed).normal(size=len(index))
        values = scipy.signal.lfilter([1], [1, -0.8], noise) + np.sin(2 * np.pi * index.hour / 24)
        series, start = cj.Series(values, times=index), time.perf_counter()
        for count in range(1, REFIT_COUNT + 1):
            history = series[: 24 * (30 + count)]
            cj.intervals(cj.fit(recipe, history, horizon=4, calendar=True, **options), history, 4)
            if count in (1, 10) or count % 100 == 0:
                megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6
                map_count = Path("/proc/self/maps").read_bytes().count(b"\n")
                program_count = len(jax.devices()[0].client.live_executables())
                seconds = time.perf_counter() - start
                yield recipe.name, count, round(megabytes), map_count, program_count, round(seconds)

    return run_case


if __name__ == "__main__":
    cases = {
        "polynomial": build_case(cj.models.polynomial(3, 1), budget=0.1),
        "mlp": build_case(cj.models.mlp(3, 8), optimizer="adam", steps=25),
    }
    run(__doc__, cases, ["Model", "Refits", "Memory, MB", "Memory maps", "Programs", "Seconds"])

"""A made-up hourly station whose best possible forecast is known."""

import numpy as np
import pandas as pd

import chaosjax as cj

NOISE = 0.3


def frame(seed=0, rows=3000):
    """y is a daily cycle, plus a known tide, plus the wind of three hours ago, plus noise."""
    rng, stamps = np.random.default_rng(seed), pd.date_range("2023-03-01", periods=rows, freq="h")
    wind, tide, noise = rng.normal(size=(3, rows))
    y = 10 + 2 * np.sin(2 * np.pi * stamps.hour / 24) + tide + np.roll(wind, 3) + NOISE * noise
    return pd.DataFrame({"y": y, "wind": wind, "tide": tide}, stamps.rename("time"))


def series(table):
    return cj.Series(table, covariates="wind", known="tide")

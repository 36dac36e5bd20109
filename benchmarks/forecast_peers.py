"""Direct multi-step peers on the same inputs: the last 72 values and the calendar."""

import logging

import numpy as np
import pandas as pd

LAGS = 72


def calendar(series):
    stamps = series.timestamps
    phases = [stamps.hour / 24, stamps.hour / 12, stamps.dayofweek / 7, stamps.dayofyear / 365.25]
    return np.column_stack([f(2 * np.pi * np.asarray(p)) for p in phases for f in (np.sin, np.cos)])


def per_step(make, series, cut, origins, horizon):
    """One scikit-learn regressor for each step ahead."""
    truth, phases = series.values[:, 0], calendar(series)
    filled = pd.Series(truth).ffill().bfill().to_numpy()

    def features(at, step):
        return np.c_[filled[at[:, None] - np.arange(1, LAGS + 1)], phases[at + step]]

    forecasts = []
    for step in range(horizon):
        at = np.arange(LAGS, cut - step)
        at = at[~np.isnan(truth[at + step])]
        forecasts.append(
            make().fit(features(at, step), truth[at + step]).predict(features(origins, step))
        )
    return np.maximum(np.transpose(forecasts), 0)


def ridge(*task):
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return per_step(lambda: make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 4, 11))), *task)


def boosting(*task):
    from sklearn.ensemble import HistGradientBoostingRegressor as Boosting

    options = {"max_iter": 100, "learning_rate": 0.05, "max_leaf_nodes": 15, "max_features": 0.3}
    return per_step(lambda: Boosting(**options, min_samples_leaf=50, random_state=0), *task)


def nhits(series, cut, origins, horizon):
    """neuralforecast's NHITS with a squared loss, stopped early on the last 15% of training.

    Its default thousand steps overfit: 140 instead of 116 on SURFRAD.
    """
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MSE
    from neuralforecast.models import NHITS

    logging.disable(logging.INFO)
    values = pd.Series(series.values[:, 0]).ffill().bfill()
    mean, std = values[:cut].mean(), values[:cut].std()
    frame = pd.DataFrame({"unique_id": 0, "ds": np.arange(len(values)), "y": (values - mean) / std})
    phases = calendar(series) if series.timeline.dated else np.zeros((len(values), 0))
    names = [f"phase{i}" for i in range(phases.shape[1])]
    frame[names] = phases
    quiet = {"enable_progress_bar": False, "logger": False, "enable_model_summary": False}
    stopping = {"val_check_steps": 50, "early_stop_patience_steps": 5}
    model = NHITS(horizon, LAGS, names, loss=MSE(), windows_batch_size=256, **stopping, **quiet)
    runs = NeuralForecast([model], freq=1).cross_validation(
        frame, n_windows=None, val_size=round(0.15 * cut), test_size=len(values) - cut
    )
    forecasts = runs.sort_values(["cutoff", "ds"])["NHITS"].to_numpy().reshape(-1, horizon)
    return np.maximum(forecasts[origins - cut] * std + mean, 0)

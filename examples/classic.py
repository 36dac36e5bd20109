"""What the examples share: the four classic multi-step predictors, and the command line."""

import argparse
from pathlib import Path

import chaosjax as cj


def predictors(lags=None):
    """Each predictor's recipe and forcing, by name."""
    return {
        "recursive MLP": (cj.models.mlp(lags), "teacher"),
        "multi-output MLP": (cj.models.multi_output_mlp(lags), "teacher"),
        "LSTM, teacher-forced": (cj.models.lstm(lags), "teacher"),
        "LSTM, free-running": (cj.models.lstm(lags), "free"),
    }


def parser(description, quick=True):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--output", type=Path, default=Path("output"), help="folder for figures")
    if quick:
        parser.add_argument("--quick", action="store_true", help="train briefly, for a first look")
    return parser


def save(figure, folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / name, dpi=110)
    print(f"Wrote {folder / name}")

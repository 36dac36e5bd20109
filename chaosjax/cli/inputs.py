"""Reading a command's model and data."""

import contextlib
import math
import re
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.fitted import Fitted
from ..core.series import Series
from ..core.system import AbstractSystem
from ..core.trees import replace
from ..io.formats import KEYED_SUFFIXES
from ..io.saving import load
from ..io.tables import ColumnError, read_series
from .failures import ExitStatus, exit_on_error

_FORMAT_OPTIONS = "missing", "timezone", "dayfirst", "decimal", "separator", "encoding", "header"
_LAYOUT_OPTIONS = "columns", "time", "covariates", "known", "dt", "key"


def get_options(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the options `names` that were given."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def load_system(path: str | Path) -> Any:
    with exit_on_error(ExitStatus.MODEL_FILE):
        if not isinstance(model := load(path), AbstractSystem):
            raise TypeError(f"{path} holds a {type(model).__name__}, not a system or a forecaster.")
    return model


def get_read_options(arguments: Namespace, model: AbstractSystem | None) -> dict[str, Any]:
    """Return the options that were given, over those with which `model`'s own file was read."""
    stored = dict(model.history.read_options) if isinstance(model, Fitted) else {}
    return stored | get_options(arguments, *_FORMAT_OPTIONS, *_LAYOUT_OPTIONS)


def store_read_options(model: Fitted, arguments: Namespace) -> Fitted:
    """Return `model` with the options of its file. It has the names of its columns already."""
    options = get_read_options(arguments, model)
    if model.frequency is not None and "dayfirst" not in options:
        options |= _find_date_order(arguments, model)
    stored = tuple(
        (name, tuple(value) if isinstance(value, list) else value)
        for name, value in options.items()
        if name not in ("columns", "covariates", "known")
    )
    return replace(model, history=replace(model.history, read_options=stored))


def read_data(arguments: Namespace, model: AbstractSystem | None = None) -> list[Series]:
    """Return the recordings in the data file, by default with the columns and step of `model`."""
    options: Any = _drop_unused_key(get_read_options(arguments, model), arguments, arguments.data)
    with exit_on_error(ExitStatus.DATA_FILE):
        if model is None:
            parts = read_series(arguments.data, **options)
        else:
            roles = {"covariates": model.roles.past, "known": model.roles.known}
            parts = _read_targets(arguments.data, model.targets, roles | options)
    parts = parts if isinstance(parts, list) else [parts]
    # Without times, or a step from the file, the rows are taken to have the model's step.
    is_untimed = parts[0].timeline.times is None and parts[0].dt == 1 and "dt" not in options
    return [Series(part, model.dt) for part in parts] if model is not None and is_untimed else parts


def read_future(arguments: Namespace, model: AbstractSystem | None, names: list[str]) -> Series:
    options = get_read_options(arguments, model)
    options = {name: options[name] for name in (*_FORMAT_OPTIONS, "time") if name in options}
    with exit_on_error(ExitStatus.DATA_FILE):
        return read_series(arguments.future, names, **options)


def drop_trailing_gaps(series: Series) -> Series:
    """Return `series` without the rows after its last observation."""
    return series[: np.flatnonzero(~np.isnan(series.values).all(axis=1))[-1] + 1]


def _find_date_order(arguments: Namespace, model: Fitted) -> dict[str, bool]:
    """Return `dayfirst` if the file settles it, as a later and shorter file may not."""
    options = _drop_unused_key(get_read_options(arguments, model), arguments, arguments.data)
    accepted = []
    for dayfirst in True, False:
        with contextlib.suppress(OSError, ValueError), warnings.catch_warnings(action="ignore"):
            series = read_series(arguments.data, **options, dayfirst=dayfirst)
            accepted += [dayfirst] * math.isclose(series.dt, model.dt)
    return {"dayfirst": accepted[0]} if len(accepted) == 1 else {}


def _read_targets(path: Path, targets: tuple[str, ...], options: dict[str, Any]) -> Any:
    is_default = "columns" not in options and all(re.fullmatch(r"x\d+", n) for n in targets)
    try:
        return read_series(path, options.pop("columns", targets), **options)
    except ColumnError:
        # Channels that had no names take the file's columns of numbers, whatever they are called.
        if not is_default:
            raise
        return read_series(path, **options)


def _drop_unused_key(options: dict[str, Any], arguments: Namespace, path: Path) -> dict[str, Any]:
    """A stored `key` does not apply to a later file of another format."""
    is_unused = arguments.key is None and path.suffix.lower() not in KEYED_SUFFIXES
    return {name: value for name, value in options.items() if not (name == "key" and is_unused)}

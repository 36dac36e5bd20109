"""One file for one system: an uncompressed zip of `model.json` and `.npy` arrays."""

import importlib.metadata
import json
import os
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core import checks
from ..core.channels import channel_names
from ..core.checks import is_traced
from ..core.devices import select_devices_automatically
from ..core.files import read_archive, replacing, write_archive
from ..core.fitted import Fitted
from ..core.forecast import run_after
from ..core.frequency import DAY, Frequency
from ..core.status import warn_caller
from ..core.system import AbstractSystem, flatten, require_system
from ..core.trees import replace
from ..core.unroll import unroll
from ..labelling.predictors import AbstractPredictor
from .codec import Encoder, MissingCodeError, decode, known_code

FORMAT = "chaosjax"
VERSION = 1
DESCRIPTION = "model.json"
_FIXED_STEPS = {DAY: Frequency("Day"), 3600.0: Frequency.from_seconds(3600)}


class ModelFileError(ValueError):
    """A file is damaged, is not a saved model, or comes from a newer chaosjax."""


@select_devices_automatically
def save(model: AbstractSystem | AbstractPredictor, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or a system to exactly `path`. An older file survives any failure."""
    if is_traced(model if isinstance(model, AbstractPredictor) else require_system(model)):
        raise TypeError("`save` cannot run under jit, vmap or grad.")
    encoder = Encoder()
    header = {"format": FORMAT, "version": VERSION, "written_by": _get_versions()}
    header["model"] = encoder.encode(model, "model")
    if encoder.foreign:
        encoder.arrays["probe"] = _probe(model)
    with replacing(path) as file:
        write_archive(file, DESCRIPTION, json.dumps(header, allow_nan=False), encoder.arrays)


@select_devices_automatically
def load(path: str | os.PathLike[str], *, custom: Any = ()) -> Any:
    """Read what `save` wrote. No code is taken from the file.

    If the model holds classes or functions of your own, give them as `custom`: a list of them,
    or any object that contains them, such as a model built the same way.
    """
    supplied = Encoder()
    supplied.encode(custom, "custom")
    with Path(path).open("rb") as file:
        try:
            header, arrays = read_archive(file, DESCRIPTION)
            _require_readable(header, path)
            model = decode(header["model"], arrays, known_code() | supplied.foreign)
            _require_working(model := _add_frequency(model))
        except ModelFileError:
            raise
        except MissingCodeError as error:
            raise ValueError(
                f"{path} uses `{error}`, which is your own code and so is not in the file. "
                f"Pass it in: load(path, custom=[{error}])."
            ) from None
        except Exception as error:  # A damaged file can fail in any of the libraries above.
            raise ModelFileError(f"{path} is damaged, or not a chaosjax model: {error}") from error
    is_narrowed = jax.dtypes.canonicalize_dtype(np.float64) == np.float32
    if is_narrowed and any(array.dtype == np.float64 for array in arrays.values()):
        warn_caller(f"{path} holds float64, which is rounded to float32 as JAX's x64 mode is off.")
    if "probe" in arrays and not np.allclose(_probe(model), arrays["probe"], 1e-4, 1e-6, True):
        raise ValueError(
            f"The code given as `custom` computes something else than when {path} was saved."
        )
    return model


def _get_versions() -> dict[str, str]:
    return {
        name: importlib.metadata.version(name) for name in ("chaosjax", "jax", "equinox", "numpy")
    }


def _require_readable(header: Any, path: Any) -> None:
    if header["format"] != FORMAT or header["version"] < 1:
        raise ValueError("its header names another format")
    if header["version"] > VERSION:
        raise ModelFileError(
            f"{path} has format version {header['version']}, from a newer chaosjax; this one "
            f"reads up to version {VERSION}. Upgrade chaosjax."
        )


def _add_frequency(model: Any) -> Any:
    """Files without `adaptation` are from before calendar steps: weekends were gaps in training."""
    frequency = (
        isinstance(model, Fitted) and model.adaptation is None and _FIXED_STEPS.get(model.dt)
    )
    return replace(model, frequency=frequency) if frequency else model


def _require_working(model: Any) -> None:
    if isinstance(model, AbstractPredictor):
        model.probe()
    else:
        _require_consistent(require_system(model))
    repr(model)
    hash(jax.tree.structure(model))


def _require_consistent(system: AbstractSystem) -> None:
    """Checked by shapes alone, so that no size that a file declares is allocated or run."""
    checks.positive("dt", system.dt)
    checks.count("context", system.context, most=10**7)
    checks.count("cost", system.cost, most=10**11)
    if (frequency := getattr(system, "frequency", None)) is not None:
        checks.positive("frequency", frequency.dt)
    state = eqx.filter_eval_shape(lambda m: m.initial, system)
    checks.output_size(system.context, len(channel_names(system.names, state.y.shape[-1])))

    if any(part.shape != (len(system.names),) for part in system.climate or ()):
        raise ValueError("the range of its data does not match its channels")

    def run(system: AbstractSystem) -> Any:
        rows = jnp.zeros((system.context + 1, len(system.names)), state.y.dtype)
        known = system.usual_inputs
        known = None if known is None else jnp.tile(known, (len(rows), 1))
        known = known if system.roles.driven else None
        last = unroll(system, system.initial, 1, inputs=None if known is None else known[:1])[0]
        return run_after(system, 1, rows[1:], known), last

    eqx.filter_eval_shape(run, system)


def _probe(model: AbstractSystem | AbstractPredictor) -> np.ndarray:
    """One step from near the initial state, which shows whether the user's code has changed."""
    if isinstance(model, AbstractPredictor):
        return model.probe()
    x, unflatten = flatten(model.initial)
    return np.asarray(flatten(model.step(unflatten(x + 0.01)))[0])

"""How a run can fail: an exception on its own, a status under a JAX transformation."""

import contextlib
import contextvars
import enum
import math
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path


class Status(enum.IntEnum):
    """The outcome of a run. Under `vmap` each member carries its own."""

    OK = 0
    DIVERGED = 1
    """The state stopped being finite."""
    COLLAPSED = 2
    """The orbit landed exactly on an unstable fixed point, usually through rounding."""
    INACCURATE = 3
    """The steps could not meet their tolerance, or an implicit step did not converge."""
    DISCONTINUOUS = 4
    """The orbit slides along a jump in the field, or a jump makes its derivative wrong."""


FAILURE_VALUES = {Status.INACCURATE: math.inf, Status.DISCONTINUOUS: -math.inf}
"""A step that checks itself fills its state with one of these on failure, or with NaN."""


class DivergenceError(ValueError):
    """A run or a training loss left the finite numbers."""

    best: object = None
    """From `fit`: the best model before the divergence."""


class IntegrationError(DivergenceError):
    """A flow or a delay equation could not be integrated to its tolerance."""


class FitError(ValueError):
    """A fit of a system's parameters ended far from any that explain the data."""

    best: object = None
    """The model at which it ended."""


class CollapseError(ValueError):
    """An orbit is stuck on an unstable fixed point, so it says nothing about the attractor."""


class DynamicsWarning(UserWarning):
    """A run finished, but collapsed, went flat or left the range of its training data."""


class BlowUpWarning(DynamicsWarning):
    """A run stayed finite, but went far outside the training data."""


class ModelWarning(UserWarning):
    """A fitted model has a defect, or is used outside its training data."""


_is_suppressed = contextvars.ContextVar("is_suppressed", default=False)


@contextlib.contextmanager
def suppress_dynamics_warnings() -> Iterator[None]:
    """Silence warnings about runs in this thread. `warnings.catch_warnings` is not thread-safe."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line outside chaosjax that made the call, however many frames lie between."""
    if issubclass(category, DynamicsWarning | ModelWarning) and _is_suppressed.get():
        return
    internal_paths = f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    levels = (level for level, file in enumerate(files, 1) if not file.startswith(internal_paths))
    warnings.warn(message, category, stacklevel=next(levels, 1))

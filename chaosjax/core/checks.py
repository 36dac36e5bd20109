"""Argument checks shared by the public calls."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

T = TypeVar("T")
AnyArray = Array | np.ndarray

MAX_VALUES = 2**29
"""The most numbers one call returns: 4 GiB in float64."""

MAX_COUNT = 10**11
"""The most steps of anything: hours for the smallest system."""

MAX_WIDTH = 10_000
MAX_LAGS = 100_000


def is_traced(*trees: PyTree) -> bool:
    """Whether any value is abstract, so that it cannot be inspected or raised upon."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def count(name: str, value: Any, minimum: int = 1, most: int = MAX_COUNT) -> int:
    """`value` as an int, which must be whole and lie from `minimum` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be a whole number, got {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"`{name}` must be at least {minimum}, got {value}.")
    if int(value) > most:
        raise ValueError(f"`{name}` is limited to {most:,}, got {value:,}.")
    return int(value)


def optional_count(name: str, value: Any, minimum: int = 1, most: int = MAX_COUNT) -> int | None:
    """As `count`, for a size that the data decide when it is None."""
    return None if value is None else count(name, value, minimum, most)


def seed(value: Any) -> Any:
    if is_traced(value):
        return value
    scalar = isinstance(value, AnyArray) and value.ndim == 0
    return count("seed", value.item() if scalar else value, 0, 2**63 - 1)


def flag(name: str, value: Any) -> Any:
    """True or False; or None, where that leaves the choice open."""
    if value is not None and not (np.isscalar(value) and value in (0, 1)):
        raise TypeError(f"`{name}` must be True or False, got {value!r}.")
    return value if value is None else bool(value)


def items(name: str, value: Any, what: str) -> list[Any]:
    if isinstance(value, str) or not np.iterable(value):
        raise TypeError(f"`{name}` must be a list of {what}, got {value!r}.")
    return list(value)


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"`{name}` must be a function, got {value!r}.")
    return value


def positive(name: str, value: Any, *, or_zero: bool = False, or_inf: bool = False) -> float:
    """`value` as a finite float above zero."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise TypeError(f"`{name}` must be a plain number, got {value!r}.") from None
    if or_inf and number == math.inf:
        return number
    if not math.isfinite(number) or number < 0 or (number == 0 and not or_zero):
        kind = "zero or positive" if or_zero else "positive"
        raise ValueError(f"`{name}` must be finite and {kind}, got {value}.")
    return number


def fraction(name: str, value: Any) -> float:
    """`value` as a float strictly between 0 and 1."""
    if positive(name, value) >= 1:
        raise ValueError(f"`{name}` is a fraction between 0 and 1, got {value}.")
    return float(value)


def choice(name: str, value: Any, options: Mapping[str, T]) -> T:
    """The option that `value` names."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, options))}, got {value!r}.")
    return options[value]


def output_size(rows: int, channels: int) -> None:
    """Refuse a result that would not fit in memory, before computing it."""
    if rows * channels > MAX_VALUES:
        raise ValueError(
            f"{rows:,} rows of {channels:,} values is more than the limit of {MAX_VALUES:,} "
            "numbers for one call. Run it in pieces."
        )


def floats(name: str, value: Any) -> Any:
    """`value` as a floating-point array: NumPy, unless it is being traced."""
    try:
        array = jnp.asarray(value) if is_traced(value) else np.asarray(value)
        if np.ma.isMaskedArray(value):
            array = value.astype(float).filled(np.nan)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return array if array.dtype in (np.float32, np.float64) else array.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers, but {error}.") from None


def point(name: str, value: Any) -> Array:
    """`value` as a finite vector; a single number is a vector of one."""
    array = floats(f"`{name}`", value)
    if array.ndim > 1 or array.size == 0:
        raise ValueError(
            f"`{name}` must be a number or a flat list of numbers, got shape {array.shape}. "
            "Use jax.vmap for many starting points."
        )
    if not is_traced(array) and not np.isfinite(array).all():
        raise ValueError(f"`{name}` must be finite, got {array}.")
    return jnp.asarray(array.reshape(-1))


def precision(dtype: Any) -> np.dtype:
    """float32 or float64; the latter only if JAX's 64-bit mode is on."""
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype
    wanted = choice("dtype", name, {name: np.dtype(name) for name in ("float32", "float64")})
    if jax.dtypes.canonicalize_dtype(wanted) != wanted:
        raise ValueError("float64 needs JAX's 64-bit mode, which JAX_ENABLE_X64 has turned off.")
    return wanted

"""Loops that carry a small array as separate numbers.

Under `vmap` each number becomes a plain vector over the batch, which a CPU runs several times
faster than an array whose last axis holds two or three coordinates.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

T = TypeVar("T")

FEW = 4
"""The longest axis that is taken apart."""


def apart(array: Array) -> Any:
    """Nested tuples of the entries of a small array, or a larger one as it is."""
    return tuple(map(apart, array)) if array.ndim and 0 < max(array.shape) <= FEW else array


def together(parts: Any) -> Array:
    return jnp.stack(list(map(together, parts))) if isinstance(parts, tuple) else parts


def scalar_loop(steps: Any, body: Callable[[Array, T], T], carry: T) -> T:
    """`jax.lax.fori_loop` from 0 to `steps`."""
    leaves, structure = jax.tree.flatten(carry)

    def joined(parts: list[Any]) -> T:
        return jax.tree.unflatten(structure, map(together, parts))

    def step(i: Array, parts: list[Any]) -> list[Any]:
        return list(map(apart, jax.tree.leaves(body(i, joined(parts)))))

    return joined(jax.lax.fori_loop(0, steps, step, list(map(apart, leaves))))

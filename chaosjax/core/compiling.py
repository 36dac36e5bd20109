"""How every kernel is compiled."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
from jaxtyping import PyTree

from .devices import get_default_device

P = ParamSpec("P")
T = TypeVar("T")

MAX_PROGRAM_COUNT = 256
"""The compiled programs that are kept. Each holds about 120 memory maps, and Linux ends a process
that has 65,530."""

COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # XLA stops at 256-bit vectors by default, even on a CPU that has wider ones.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    # Independent kernels may overlap, and even a short loop body is one CUDA graph.
    "gpu": {
        "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
        "xla_gpu_graph_min_graph_size": 1,
    },
}


def get_matmul_precision(fallback: str) -> str:
    """Return the value of `jax_default_matmul_precision`, or `fallback` if it is not set."""
    return jax.config.values["jax_default_matmul_precision"] or fallback


def full_precision() -> contextlib.AbstractContextManager[Any]:
    """Float32 matrix products in float32, unless the user has chosen otherwise.

    JAX's default is TF32 on recent GPUs and bfloat16 on TPUs, which costs four digits or more.
    """
    return jax.default_matmul_precision(get_matmul_precision("highest"))


def compiled(function: Callable[P, T], *, is_outermost: bool = False) -> Callable[P, T]:
    """Compile `function` in `full_precision`. As in `eqx.filter_jit`, only arrays are traced.

    Unlike `eqx.filter_jit`, this frees the programs that were used least recently.
    """

    @functools.wraps(function)
    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        arrays, constants = _partition((arguments, keywords))
        shapes = tuple((array.shape, array.dtype) for array in arrays)
        platform = get_default_device().platform if is_outermost else None
        return _combine(*_get_program(function, constants, shapes, platform)(arrays))

    return run


def compiled_outermost(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a kernel that never runs under another `jit`, with its platform's options."""
    return compiled(function, is_outermost=True)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Constants:
    structure: Any
    leaves: tuple[tuple[type, Any] | None, ...]
    """None for an array. The type of any other leaf keeps 1, 1.0 and True apart."""


def _partition(tree: PyTree) -> tuple[list[Any], _Constants]:
    leaves, structure = jax.tree.flatten(tree)
    others = tuple(None if eqx.is_array(leaf) else (type(leaf), leaf) for leaf in leaves)
    arrays = [leaf for leaf, other in zip(leaves, others, strict=True) if other is None]
    return arrays, _Constants(structure, others)


def _combine(arrays: list[Any], constants: _Constants) -> PyTree:
    remaining = iter(arrays)
    leaves = (next(remaining) if other is None else other[1] for other in constants.leaves)
    return constants.structure.unflatten(leaves)


@functools.lru_cache(MAX_PROGRAM_COUNT)
def _get_program(function: Any, constants: _Constants, shapes: Any, platform: Any) -> Any:
    """Return a `jit` for one signature. JAX frees its program when this cache drops it."""

    def trace(arrays: list[Any]) -> tuple[list[Any], _Constants]:
        arguments, keywords = _combine(arrays, constants)
        with full_precision():
            return _partition(function(*arguments, **keywords))

    trace.__name__ = getattr(function, "__name__", "trace")
    return jax.jit(trace, compiler_options=COMPILER_OPTIONS.get(platform))

"""Simulate chaotic systems, learn to forecast them, and check what was learned."""

import os

import jax
import lazy_loader

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)

# On a pool of one thread, XLA queues helper tasks behind the loop that they are meant to help, and
# memory grows with every step. A second thread drains them.
if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == 1:
    os.environ.setdefault("PJRT_NPROC", "2")

# Each name in __init__.pyi is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

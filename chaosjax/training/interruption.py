"""Ctrl-C stops the program, and its exception carries the best model so far."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .journal import Journal

INTERRUPTED = "Training was interrupted. This is the best model so far."


@contextlib.contextmanager
def attach_best_on_interrupt(journal: Journal, build_best: Callable[[], Any]) -> Iterator[None]:
    """Set `best` on a `KeyboardInterrupt` to the result of `build_best`, which may be None."""
    try:
        try:
            yield
        finally:
            journal.write()
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["best"] = best = build_best()
        if best is not None:
            interrupt.add_note("The best model so far is this exception's `best`.")
        raise

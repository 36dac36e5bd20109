"""Checkpoints: a fit is deterministic, so a record of its stages is enough to resume it.

A resumed fit starts again from the top. Each stage that the journal holds is skipped, or taken up
where it stopped, and so every later choice is made as it was before.
"""

import dataclasses
import hashlib
import json
import math
import os
import re
import time
import zipfile
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from ..core.files import OutputError, read_archive, replacing, writable, write_archive
from ..core.status import warn_caller

SECONDS = 10.0
"""Between two writes, at least."""

FORMAT = "chaosjax checkpoint 1"


@dataclasses.dataclass
class Progress:
    """Everything that a stage carries from one validation check to the next."""

    params: PyTree
    state: PyTree
    best: PyTree
    steps: list[int]
    losses: list[float]
    scores: list[float]
    idle: int = 0
    mark: float = math.inf
    """The score from which patience is counted."""
    done: bool = False


_ARRAYS = "params", "state", "best"


class Journal:
    """The stages of one fit so far. Without a path, it keeps nothing."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *identity: Any) -> None:
        self.path, self.written, self.stage = path, time.monotonic(), -1
        self.entries: dict[str, Any] = {}
        self.arrays: dict[str, Any] = {}
        """These stay on their device until they are written."""
        self.program, self.has_failed = "", False
        if path is None:
            return
        self.identity = _digest(identity)
        if (target := writable(path)).exists() and target.stat().st_size:
            self._read(target)

    def resumed(self, fresh: Progress, traced: Callable[[], Any]) -> Progress:
        """The next stage as far as it had come, which is `fresh` if it had not begun.

        Models, losses and optimisers hold functions, which only the `traced` step tells apart.
        """
        if self.path is None:
            return fresh
        self.stage, jaxpr = self.stage + 1, traced()
        self.program = _digest((re.sub(r" at 0x\w+", "", str(jaxpr)), jaxpr.consts))
        if not (entry := dict(self.entries.get(str(self.stage), {}))):
            return fresh
        if entry.pop("program", None) != self.program:
            raise self._foreign()
        names = ("best",) if entry["done"] else _ARRAYS
        leaves, structure = jax.tree.flatten({name: getattr(fresh, name) for name in names})
        saved = [self.arrays.get(f"{self.stage}.{i}", np.zeros(0)) for i in range(len(leaves))]
        same = np.allclose(entry["scores"][0], fresh.scores[0], 1e-5, 1e-12, equal_nan=True)
        if not same or list(map(np.shape, saved)) != list(map(np.shape, leaves)):
            raise self._foreign()
        return dataclasses.replace(fresh, **entry, **structure.unflatten(jax.device_put(saved)))

    def record(self, progress: Progress) -> None:
        if self.path is None:
            return
        own, names = f"{self.stage}.", ("best",) if progress.done else _ARRAYS
        leaves = jax.tree.leaves({name: getattr(progress, name) for name in names})
        arrays = {name: array for name, array in self.arrays.items() if not name.startswith(own)}
        arrays |= {f"{own}{i}": leaf for i, leaf in enumerate(leaves)}
        entry = {name: value for name, value in vars(progress).items() if name not in _ARRAYS}
        entry["program"] = self.program
        self.arrays, self.entries = arrays, self.entries | {str(self.stage): entry}
        if time.monotonic() > self.written + SECONDS:
            self.write()

    def write(self) -> None:
        if self.path is not None and self.entries and jax.process_index() == 0:
            header = {"format": FORMAT, "identity": self.identity, "stages": self.entries}
            self.arrays = jax.device_get(self.arrays)
            try:
                with replacing(self.path) as file:
                    write_archive(file, "checkpoint.json", json.dumps(header), self.arrays)
            except (OSError, OutputError) as error:  # The model matters more than its checkpoint.
                if not self.has_failed:
                    warn_caller(f"Training goes on, but {self.path} was not updated: {error}")
                self.has_failed = True
            self.written = time.monotonic()

    def _read(self, path: Any) -> None:
        try:
            with path.open("rb") as file:
                header, self.arrays = read_archive(file, "checkpoint.json")
            self.entries, identity = dict(header["stages"]), (header["format"], header["identity"])
        except (
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
            EOFError,
            zipfile.BadZipFile,
        ) as error:
            raise ValueError(f"{self.path} is damaged, or not a checkpoint: {error}") from error
        if identity != (FORMAT, self.identity):
            raise self._foreign()

    def _foreign(self) -> ValueError:
        self.entries = {}
        return ValueError(
            f"{self.path} is the checkpoint of a fit with other data, arguments or software. "
            "Delete it, or choose another path."
        )


def _digest(tree: PyTree) -> str:
    digest = hashlib.sha256()
    for part in jax.tree.leaves(tree):
        digest.update(np.asarray(part).tobytes() if hasattr(part, "shape") else repr(part).encode())
    return digest.hexdigest()

"""Keeping compiled programs between runs of the command."""

import contextlib
import glob
import platform
import re
from pathlib import Path

import jax
import platformdirs

MAX_BYTES = 2**28
"""At the start of a run, the entries that were used least recently are removed down to this."""


def enable_cache() -> None:
    """Use the user's cache directory, unless JAX has been given another."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # A home directory may be shared by machines that cannot run each other's code.
    directory = platformdirs.user_cache_path("chaosjax") / f"{platform.node()}-{platform.machine()}"
    try:
        # JAX runs what it finds there, so nobody else may write to it.
        directory.parent.mkdir(0o700, parents=True, exist_ok=True)
        directory.mkdir(0o700, exist_ok=True)
    except OSError:
        return
    prune_cache(directory, MAX_BYTES)
    jax.config.update("jax_compilation_cache_dir", str(directory))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


def prune_cache(directory: Path, max_bytes: int) -> None:
    with contextlib.suppress(OSError):  # Another run may be pruning too.
        entries = {path: path.stat() for path in directory.glob("*-cache")}
        for path in sorted(entries, key=lambda path: entries[path].st_atime, reverse=True):
            if (max_bytes := max_bytes - entries[path].st_size) < 0:
                path.unlink()


def remove_damaged_entry(warning: str) -> bool:
    """If `warning` is JAX's about an unreadable entry, remove it, which JAX itself never does."""
    match = re.match(r"Error reading persistent compilation cache entry for '([^']*)'", warning)
    if match is None:
        return False
    with contextlib.suppress(OSError):
        directory = Path(jax.config.values["jax_compilation_cache_dir"])
        for path in directory.glob(f"{glob.escape(match[1])}-*-cache"):
            path.unlink()
    return True

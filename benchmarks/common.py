"""Timing and reporting shared by the benchmarks."""

import argparse
import contextlib
import importlib
import os
import platform
import sys
import time
from pathlib import Path
from typing import NamedTuple

import jax
from tabulate import tabulate

HEADERS = ["Work", "First, s", "Warm, ms", "Peak, MB", "Peers, ms", "Ratio", "Target"]
ACCELERATED = jax.default_backend() != "cpu"


class Timing(NamedTuple):
    result: object
    first: float
    warm: float
    peak: float | None
    """Bytes: what the work added to the process on Linux, or the device's peak so far."""


def timed(function):
    """The result of `function()`, and the seconds that it took."""
    start = time.perf_counter()
    result = jax.block_until_ready(function())
    return result, time.perf_counter() - start


def measured(function, repeats=3):
    """The first call, and the fastest of some later ones."""
    before = _resident("VmRSS", reset=True)
    result, first = timed(function)
    warm = min(timed(function)[1] for _ in range(repeats if first < 10 else 1))
    if ACCELERATED:
        return Timing(result, first, warm, jax.devices()[0].memory_stats()["peak_bytes_in_use"])
    return Timing(result, first, warm, before and _resident("VmHWM") - before)


def _resident(field, reset=False):
    if sys.platform != "linux":
        return None
    if reset:
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def row(work, ours, peers=None, target=""):
    """`peers` gives each one's warm seconds, or None if absent. The ratio is to the fastest."""
    peers = peers or {}
    shown = [f"{n} {'absent' if t is None else _milliseconds(t)}" for n, t in peers.items()]
    fastest = min(filter(None, peers.values()), default=None)
    ratio = f"{fastest / ours.warm:.1f}x" if fastest else ""
    peak = "" if ours.peak is None else f"{ours.peak / 1e6:.0f}"
    return (
        work,
        f"{ours.first:.2f}",
        _milliseconds(ours.warm),
        peak,
        ", ".join(shown),
        ratio,
        target,
    )


def _milliseconds(seconds):
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"


def peer(name):
    """The module `name`, or None if it is not installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def run(description, cases, headers):
    """Run the cases named on the command line, or all of them, and print their rows."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", help=f"any of: {', '.join(cases)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("output"), help="folder for the table")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"unknown case {unknown.pop()}")
    device = jax.devices()[0].device_kind
    machine = f"JAX {jax.__version__}, Python {platform.python_version()}, {device}"
    print(machine := f"{machine}, {os.cpu_count()} cores")
    rows = []
    for name in arguments.cases or cases:
        for cells in cases[name](arguments.seed):
            print(*cells, sep=" | ", flush=True)
            rows.append(cells)
    print(text := "\n" + tabulate(rows, headers, tablefmt="github", disable_numparse=True))
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / f"{Path(sys.argv[0]).stem}.md").write_text(f"{machine}\n{text}\n", "utf-8")

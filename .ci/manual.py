"""Run the snippets of each page and the quick mode of each example, each in an empty folder.

Arguments pick some of them by name.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parent.parent
NEED_DATA = {"hill_valley", "laser", "ozone", "solar"}
HELPERS = {"classic", "measured"}
ARGUMENTS = {"rossler_trajectory": ["--init", "-5.75", "-1.6", "0.02"]}


def write_station(path):
    """The file that the pages call station.csv."""
    hours, rng = np.arange(1200), np.random.default_rng(0)
    sun, heat = np.sin(2 * np.pi * hours / 24).clip(0), rng.normal(size=len(hours))
    ozone = 40 + 30 * sun + 5 * np.roll(heat, 2) + rng.normal(size=len(hours))
    times = pd.date_range("2024-01-01", periods=len(hours), freq="h", name="time")
    pd.DataFrame({"O3": ozone, "TEMP": heat, "clear_sky": sun}, times).to_csv(path)


def jobs():
    for page in ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")):
        blocks = re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.S)
        if python := [code for kind, code in blocks if kind == "python"]:
            yield page.name, [sys.executable, "-c", "\n".join(python)]
        if shell := [code for _, code in blocks if code.startswith("chaosjax ")]:
            yield page.name, ["bash", "-ec", "".join(shell)]
    for script in sorted(ROOT.glob("examples/*.py")):
        if script.stem in NEED_DATA and "CHAOSJAX_DATA" not in os.environ:
            print(f"skipped {script.name}: CHAOSJAX_DATA is not set")
        elif script.stem not in HELPERS:
            yield script.name, [sys.executable, script, "--quick", *ARGUMENTS.get(script.stem, [])]


def passes(name, command):
    with tempfile.TemporaryDirectory() as folder:
        write_station(Path(folder, "station.csv"))
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        settings = {"MPLBACKEND": "Agg", "OPENBLAS_NUM_THREADS": "1", "XDG_CACHE_HOME": folder}
        environment, start = os.environ | settings | {"PATH": path}, time.monotonic()
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    verdict = f"FAILED\n{run.stderr[-3000:]}" if run.returncode else "ok"
    print(f"{name} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)
    return not run.returncode


if __name__ == "__main__":
    chosen = [job for job in jobs() if job[0] in sys.argv[1:] or not sys.argv[1:]]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda job: passes(*job), chosen))
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    sys.exit(not all(results))

"""The other public calls, at a usual size and at ten times it."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import measured, row

import chaosjax as cj


def analyses(seed):
    henon = cj.systems.henon()
    series = cj.simulate(henon, 53_000, transient=100 + seed)["x"]
    model = cj.fit(cj.models.mlp(), series[:3000], budget=2)
    yield row(
        "`forecast`, 100 steps",
        measured(lambda: cj.forecast(model, series[:3000], 100), 50),
        target="2 ms",
    )
    yield row("`forecast`, 1,000 steps", measured(lambda: cj.forecast(model, series[:3000], 1000)))
    yield row("`intervals`, 16 steps", measured(lambda: cj.intervals(model, series[:3000], 16)))
    yield row("`equilibria`", measured(lambda: cj.equilibria(model)))
    for rows in 5000, 50_000:
        test = series[3000:][:rows]
        for work, call in {
            "`evaluate`": functools.partial(cj.evaluate, model, test, rows // 50),
            "`scorecard`": functools.partial(cj.scorecard, model, test),
            "`diagnose`": functools.partial(cj.diagnose, test),
        }.items():
            yield row(f"{work}, {rows:,} rows", measured(call, 1))


def files(seed):
    with tempfile.TemporaryDirectory() as folder:
        table, saved = Path(folder, "table.csv"), Path(folder, "model.cjx")
        for rows, units in (10**5, 500), (10**6, 5000):
            series = cj.simulate(cj.systems.lorenz(), rows, transient=seed)
            cj.write_csv(series, table)
            yield row(f"`read_series`, {rows:,} rows", measured(lambda: cj.read_series(table), 1))
            recipe = cj.models.esn(units, spectral_radius=0.3, input_scale=0.3, ridge=1e-6)
            cj.save(cj.fit(recipe, series[:1000], horizon=1), saved)
            yield row(f"`load`, {units:,} units", measured(lambda: cj.load(saved)))


def processes(seed):
    """The first call of a command fills the compilation cache, which is a fresh one."""
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments):
            environment = os.environ | {"XDG_CACHE_HOME": folder}
            command = functools.partial(subprocess.run, [sys.executable, *arguments], check=True)
            return measured(
                lambda: command(cwd=folder, env=environment, capture_output=True).stdout
            )._replace(peak=None)

        base = "import jax, equinox, diffrax"
        floor = {base: python("-c", base).warm}
        yield row(f"`{base}, chaosjax`", python("-c", f"{base}, chaosjax"), floor, "0.3 s more")
        yield row("The same, and every public name", python("-c", "from chaosjax import *"), floor)
        for command in [
            f"simulate henon --steps 3000 --transient {100 + seed} -o small.csv",
            "simulate lorenz --steps 30000 -o large.csv",
            "fit small.csv --model mlp --budget 1 -o model.cjx",
            "forecast model.cjx small.csv --steps 10",
            "lyapunov model.cjx",
        ]:
            yield row(
                f"`chaosjax {command.split(' -')[0]}`", python("-m", "chaosjax", *command.split())
            )


CASES = {"analyses": analyses, "files": files, "processes": processes}

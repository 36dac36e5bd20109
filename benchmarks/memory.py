"""The peak memory of fitting a million rows, each model in a process of its own (Linux, macOS)."""

import subprocess
import sys

from common import run

PROGRAM = """
import resource, sys, time, chaosjax as cj
series = cj.simulate(cj.systems.lorenz(), 10**6, transient=1000 + {seed})
start = time.perf_counter()
cj.fit(cj.models.{family}(), series)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
peak *= 1 if sys.platform == "darwin" else 1024
print(f"{{peak / 1e9:.2f}} {{time.perf_counter() - start:.0f}}")
"""


def case(family):
    def rows(seed):
        program = PROGRAM.format(family=family, seed=seed)
        yield family, *subprocess.check_output([sys.executable, "-c", program], text=True).split()

    return rows


if __name__ == "__main__":
    cases = {family: case(family) for family in ("mlp", "lstm", "polynomial", "esn", "auto")}
    run(__doc__, cases, ["Model", "Peak, GB", "Fit, s"])

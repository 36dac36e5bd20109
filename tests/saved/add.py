"""Write a file and its expected output for each kind in the zoo that has none yet."""

import json
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

import zoo  # noqa: E402

import chaosjax as cj  # noqa: E402

runs = json.loads((HERE / "v1-runs.json").read_text())
for name, build in (zoo.BUILDERS | zoo.PREDICTORS).items():
    if name not in runs:
        cj.save(model := build(), HERE / f"v1-{name}.cjx")
        runs[name] = np.asarray(zoo.outputs(model)).tolist()
(HERE / "v1-runs.json").write_text(json.dumps(runs) + "\n")

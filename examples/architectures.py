"""Every kind of forecaster on the x of the Hénon map, by skill, size and time."""

import time

from classic import parser, save
from tabulate import tabulate

import chaosjax as cj

RECIPES = {
    "MLP": cj.models.mlp(),
    "Potts": cj.models.potts(),
    "LSTM": cj.models.lstm(),
    "stacked LSTM": cj.models.lstm(hidden=(6, 6)),
    "GRU": cj.models.gru(),
    "stacked GRU": cj.models.gru(hidden=(6, 6)),
    "TCN": cj.models.tcn(),
    "gated TCN": cj.models.tcn(gated=True),
    "attention": cj.models.attention(),
    "echo state": cj.models.esn(),
    "polynomial": cj.models.polynomial(),
}

parsed, rows, skills = parser(__doc__).parse_args(), [], {}
train, test = cj.simulate(cj.systems.henon(), 13_000, transient=1000)["x"].split(3000)
for name, recipe in RECIPES.items():
    start = time.perf_counter()
    model = cj.fit(recipe, train, **{"budget": 1, "horizon": 1} if parsed.quick else {})
    seconds = time.perf_counter() - start
    skills[name] = cj.evaluate(model, test, horizon=100, exponent=0.41922)
    rows.append([name, skills[name].r2_horizon_lt, cj.parameter_count(model), seconds])
print(tabulate(rows, ["model", "R² horizon, LT", "trained values", "fit, s"], floatfmt=".1f"))
save(cj.plot.skill(skills), parsed.output, "architectures.png")

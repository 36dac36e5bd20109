"""Yearly sunspot numbers, trained to 1920: lags against hidden units, and the fitted surface."""

import jax
import numpy as np
from classic import parser, save
from matplotlib import pyplot
from measured import compare
from tabulate import tabulate

import chaosjax as cj

parsed = parser(__doc__).parse_args()
series = cj.datasets.sunspots()
train, test = series.split(221)
compare(series, 221, 5, parsed, "sunspots", stride=1)

sizes, models, rows = (3,) if parsed.quick else (2, 4, 8, 16), {}, []
for lags in 3, 5, 12:
    rows.append([lags])
    for hidden in sizes:
        recipe = cj.models.mlp(lags, hidden)
        models[lags, hidden] = model = cj.fit(
            recipe, train, horizon=1, optimizer="adam", forcing="teacher", penalty=0.003, budget=2
        )
        rows[-1].append(cj.evaluate(model, test[:35], 1, history=train).rmse[0] ** 2 / 1535)
print("\nOne step ahead, MSE / 1535 on 1921-55")
print(tabulate(rows, ["lags", *(f"{size} units" for size in sizes)], floatfmt=".3f"))

# With three lags the model is a surface over the last two years, once the third is held fixed.
model = min((models[3, size] for size in sizes), key=lambda m: m.history.validation.min())
x = train.values[:, 0]
before, last = np.meshgrid(*[np.linspace(0, x.max(), 30)] * 2)
histories = np.stack([np.full_like(last, x.mean()), before, last], axis=-1).reshape(-1, 3)
surface = jax.vmap(lambda rows: cj.forecast(model, rows, 1).values[0, 0])(histories)
ax = pyplot.figure(figsize=(7, 5.5)).add_subplot(projection="3d")
ax.plot_surface(before, last, np.reshape(surface, last.shape), cmap="viridis", alpha=0.6)
ax.scatter(x[:-2], x[1:-1], x[2:], color="black", s=6)
ax.set(xlabel="the year before", ylabel="this year", zlabel="next year")
save(ax.figure, parsed.output, "sunspots-surface.png")

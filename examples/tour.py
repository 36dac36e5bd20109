"""Learn the Lorenz system from 10,000 rows, and forecast until rounding error has grown."""

from classic import parser, save
from matplotlib import pyplot

import chaosjax as cj

parsed, lorenz = parser(__doc__).parse_args(), cj.systems.lorenz()
train, test = cj.simulate(lorenz, 15_000, transient=1000).split(10_000)
model = cj.fit(cj.models.auto(), train)
ahead = cj.forecast(model, train, 4500)

figure = pyplot.figure(figsize=(12, 3.2), layout="constrained")
grid = figure.add_gridspec(1, 2, width_ratios=[3.6, 1])
ax = figure.add_subplot(grid[0])
cj.plot.forecast(ahead, truth=test, ax=ax)
in_lyapunov_times = (lambda t: 0.9056 * t, lambda n: n / 0.9056)
ax.secondary_xaxis("top", functions=in_lyapunov_times).set_xlabel("Lyapunov times")
ax = figure.add_subplot(grid[1])
cj.plot.attractor(cj.simulate(model, 20_000)[["x", "z"]], ax=ax)
ax.set_title("the model, run free", fontsize="medium")
save(figure, parsed.output, "tour.png")

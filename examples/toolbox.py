"""One figure for each tool of the dynamics toolbox."""

import numpy as np
from classic import parser, save
from matplotlib import pyplot

import chaosjax as cj

parsed, systems = parser(__doc__).parse_args(), cj.systems
n = 100 if parsed.quick else 400
results = {
    "Logistic map": cj.bifurcation(systems.logistic, {"r": np.linspace(2.8, 4, 3 * n)}),
    "Rössler": cj.bifurcation(systems.rossler, {"c": np.linspace(2, 6, 2 * n)}, 60),
    "Lorenz's exponents": cj.sweep_exponents(systems.lorenz, {"rho": np.linspace(10, 180, n)}, k=2),
    "Hénon's exponent": cj.sweep_exponents(
        systems.henon, {"a": np.linspace(0.8, 1.6, n), "b": np.linspace(-0.1, 0.4, n)}, 2000
    ),
    "Forced Duffing": cj.poincare(systems.duffing(), "phase", steps=1000 * n),
    "Lorenz's map": cj.return_map(systems.lorenz(), "z"),
    "Logistic, r = 3.9": cj.cobweb(systems.logistic(3.9)),
    "Hénon's cycles of 7": cj.periodic_orbits(systems.henon(), 7),
    "Lorenz, finite times": cj.finite_time_exponents(systems.lorenz(), 50, 10 * n, k=2),
    "Hénon's tangencies": cj.covariant_vectors(systems.henon()),
}
figure, axes = pyplot.subplots(2, 5, figsize=(19, 7), layout="constrained")
for (title, result), ax in zip(results.items(), axes.flat, strict=True):
    print(title, result, sep="\n", end="\n\n")
    result.plot(ax=ax)
    ax.set_title(title)
save(figure, parsed.output, "toolbox.png")

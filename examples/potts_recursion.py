"""Recover the coefficients of z[t] = tanh(a · lags) + noise with a one-unit Potts perceptron."""

import jax
import numpy as np
from classic import parser
from tabulate import tabulate

import chaosjax as cj

rows = 3000 if parser(__doc__).parse_args().quick else 20_000
a = np.array([1.2, -0.9, 0.5, -0.4])
series = cj.simulate(cj.systems.post_nonlinear(a, noise=0.2), rows)
model = cj.fit(cj.models.potts(lags=4, hidden=1, states=2), series, horizon=1, forcing="teacher")

# tanh has slope 1 at zero, so the model's slopes there are the coefficients themselves.
slopes = jax.grad(lambda rows: cj.forecast(model, rows, 1).values[0, 0])(np.zeros(4))[::-1]
print(
    tabulate(zip(range(1, 5), a, slopes, strict=True), ["lag", "true", "recovered"], floatfmt=".3f")
)
direction = cj.models.projections(model)[0, :, 0]
print(f"Cosine between the learned projection and a: {abs(direction @ a) / np.linalg.norm(a):.5f}")

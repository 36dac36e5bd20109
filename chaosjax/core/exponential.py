"""Cox and Matthews's exponential Runge-Kutta method, ETDRK4, for stiff spectral equations."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Inexact

Modes = Complex[Array, " modes"]


def etdrk4(
    rates: Inexact[Array, " modes"],
    nonlinear: Callable[[Modes], Modes],
    v: Modes,
    duration: float,
    substeps: int,
) -> Modes:
    """Advance `dv/dt = rates * v + nonlinear(v)`, taking the linear part exactly."""
    h = duration / substeps
    z = h * rates
    half, (first, second, third) = h / 2 * _phi(z / 2)[0], _phi(z)

    def substep(_: int, v: Modes) -> Modes:
        nv = nonlinear(v)
        na = nonlinear(a := jnp.exp(z / 2) * v + half * nv)
        nb = nonlinear(jnp.exp(z / 2) * v + half * na)
        nc = nonlinear(jnp.exp(z / 2) * a + half * (2 * nb - nv))
        change = (first - 3 * second + 4 * third) * nv + (2 * second - 4 * third) * (na + nb)
        return jnp.exp(z) * v + h * (change + (4 * third - second) * nc)

    return jax.lax.fori_loop(0, substeps, substep, v)


def _phi(z: Inexact[Array, " modes"]) -> list[Inexact[Array, " modes"]]:
    """The method's three φ functions, by their series where the formula cancels."""
    small = jnp.abs(z) < 1
    far, near = jnp.where(small, 1, z), jnp.where(small, z, 0)
    series = jnp.ones_like(z)
    for order in range(20, 3, -1):
        series = 1 + near * series / order
    first = (jnp.exp(far) - 1) / far
    second = (first - 1) / far
    return [
        jnp.where(small, 1 + near * (0.5 + near * series / 6), first),
        jnp.where(small, 0.5 + near * series / 6, second),
        jnp.where(small, series / 6, (second - 0.5) / far),
    ]

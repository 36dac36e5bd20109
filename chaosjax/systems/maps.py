"""Discrete-time systems. Exponents are per step."""

import jax.numpy as jnp
import numpy as np

from ..core import checks
from ..core.angles import WithAngles
from ..core.map import Map
from .symbols import Parameters, Scalar, Vector


def logistic_rule(x: Vector, p: Parameters) -> Vector:
    return p["r"] * x * (1 - x)


def logistic(r: Scalar = 3.7) -> Map:
    """The logistic map. Exponent 0.355 (computed); at r = 4 it is ln 2."""
    return Map(logistic_rule, [0.3], {"r": r}, names=["x"])


def henon_rule(state: Vector, p: Parameters) -> Vector:
    x, y = state
    return jnp.stack([1 - p["a"] * x**2 + y, p["b"] * x])


def henon(a: Scalar = 1.4, b: Scalar = 0.3) -> Map:
    """The Hénon map. Exponents 0.41922, -1.62319 (Sprott)."""
    return Map(henon_rule, [0.1, 0.1], {"a": a, "b": b}, names=["x", "y"])


def generalized_henon_rule(x: Vector, p: Parameters) -> Vector:
    return jnp.concatenate([p["a"] - x[-2:-1] ** 2 - p["b"] * x[-1:], x[:-1]])


def generalized_henon(dim: int = 3, a: Scalar = 1.9, b: Scalar = 0.03) -> Map:
    """`y[t+1] = a - y[t-dim+2]² - b y[t-dim+1]`, whose state is the last `dim` values of y.

    Exponents 0.275, 0.257, -4.038 (computed). All but one are positive: for 10 dimensions, nine
    from 0.063 to 0.054.
    """
    x0 = np.linspace(0.1, 0.5, checks.count("dim", dim, 2, most=checks.MAX_WIDTH))
    return Map(generalized_henon_rule, x0, {"a": a, "b": b})


def ikeda_rule(state: Vector, p: Parameters) -> Vector:
    x, y = state
    angle = 0.4 - 6 / (1 + x**2 + y**2)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([1 + p["u"] * (x * cos - y * sin), p["u"] * (x * sin + y * cos)])


def ikeda(u: Scalar = 0.9) -> Map:
    """The Ikeda map. Exponents 0.508, -0.718 (computed), whose sum is 2 ln u."""
    return Map(ikeda_rule, [0.1, 0.1], {"u": u}, names=["x", "y"])


def tent_rule(x: Vector, p: Parameters) -> Vector:
    return p["slope"] * jnp.minimum(x, 1 - x)


def tent(slope: Scalar = 1.9) -> Map:
    """The tent map. Exponent 0.6419 (ln slope). At a slope of 2, rounding ends every orbit."""
    return Map(tent_rule, [0.3], {"slope": slope}, names=["x"])


def ricker_rule(x: Vector, p: Parameters) -> Vector:
    return x * jnp.exp(p["r"] * (1 - x))


def ricker(r: Scalar = 3.0) -> Map:
    """Ricker's model of a population. Exponent 0.385 (computed)."""
    return Map(ricker_rule, [0.3], {"r": r}, names=["x"])


def lozi_rule(state: Vector, p: Parameters) -> Vector:
    x, y = state
    return jnp.stack([1 - p["a"] * jnp.abs(x) + y, p["b"] * x])


def lozi(a: Scalar = 1.7, b: Scalar = 0.5) -> Map:
    """The Lozi map. Exponents 0.470, -1.163 (computed), whose sum is ln b."""
    return Map(lozi_rule, [0.1, 0.1], {"a": a, "b": b}, names=["x", "y"])


def tinkerbell_rule(state: Vector, p: Parameters) -> Vector:
    x, y = state
    return jnp.stack([x**2 - y**2 + p["a"] * x + p["b"] * y, 2 * x * y + p["c"] * x + p["d"] * y])


def tinkerbell(a: Scalar = 0.9, b: Scalar = -0.6013, c: Scalar = 2.0, d: Scalar = 0.5) -> Map:
    """The Tinkerbell map. Exponents 0.200, -0.499 (computed)."""
    return Map(tinkerbell_rule, [-0.72, -0.64], {"a": a, "b": b, "c": c, "d": d}, names=["x", "y"])


def duffing_map_rule(state: Vector, p: Parameters) -> Vector:
    x, y = state
    return jnp.stack([y, p["a"] * y - y**3 - p["b"] * x])


def duffing_map(a: Scalar = 2.77, b: Scalar = 0.2) -> Map:
    """Holmes's cubic map. Exponents 0.595, -2.204 (computed), whose sum is ln b."""
    return Map(duffing_map_rule, [0.1, 0.1], {"a": a, "b": b}, names=["x", "y"])


def standard_map_rule(state: Vector, p: Parameters) -> Vector:
    angle, momentum = state
    momentum = momentum + p["k"] * jnp.sin(angle)
    return jnp.stack([angle + momentum, momentum])


def standard_map(k: Scalar = 5.0) -> WithAngles:
    """Chirikov's standard map, which keeps areas. Exponents 0.97, -0.97 (computed)."""
    kicked = Map(standard_map_rule, [0.1, 0.2], {"k": k}, names=["angle", "momentum"])
    return WithAngles(kicked, kicked.names, (0, 2 * jnp.pi))


def cat_map_rule(state: Vector) -> Vector:
    x, y = state
    return jnp.stack([2 * x + y, x + y])


def cat_map() -> WithAngles:
    """Arnold's cat map. Exponents 0.9624, -0.9624 (exact: twice the log of the golden ratio)."""
    sheared = Map(cat_map_rule, [2**0.5 - 1, 3**0.5 - 1], names=["x", "y"])
    return WithAngles(sheared, sheared.names, (0, 1))


def folded_towel_rule(state: Vector, p: Parameters) -> Vector:
    x, y, z = state
    fold = (y + 0.35) * (1 - 2 * z)
    return jnp.stack(
        [
            p["a"] * x * (1 - x) - 0.05 * fold,
            0.1 * (fold - 1) * (1 - 1.9 * x),
            p["b"] * z * (1 - z) + 0.2 * y,
        ]
    )


def folded_towel(a: Scalar = 3.8, b: Scalar = 3.78) -> Map:
    """Rössler's hyperchaotic folded towel. Exponents 0.430, 0.378, -3.30 (computed)."""
    return Map(folded_towel_rule, [0.085, -0.121, 0.075], {"a": a, "b": b}, names=["x", "y", "z"])

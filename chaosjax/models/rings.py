"""Channels that are sites on a ring, all under one local polynomial law."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core import checks
from ..core.fitted import Scaler
from ..core.flow import Flow
from ..core.pickling import record_call
from ..core.system import AbstractSystem, State
from ..core.trees import FROZEN, replace
from .chebyshev import Chebyshev, chebyshev
from .recipe import Recipe, Setting

SAMPLES = 20_000
COORDINATES = 13
DEGREE = 5


class Stencil(eqx.Module):
    """For every site, one polynomial of a few combinations of the sites around it."""

    weight: Float[Array, " features"]
    linear: Float[Array, " width"] | None
    projection: Float[Array, "coordinates width"] = eqx.field(metadata=FROZEN)
    basis: Chebyshev
    common: Scaler = eqx.field(metadata=FROZEN)
    """Each site has been scaled on its own, which this undoes."""

    def __call__(self, y: Float[Array, " sites"]) -> Float[Array, " sites"]:
        width = self.projection.shape[-1]
        around = jnp.pad(self.common.to_user(y), (width // 2, (width - 1) // 2), "wrap")
        windows = jnp.stack([around[i : i + len(y)] for i in range(width)])
        change = self.weight @ self.basis(self.projection @ windows)
        return (
            change if self.linear is None else change + self.linear @ windows
        ) / self.common.scale


class Lattice(AbstractSystem):
    """The map that adds a `Stencil` to the state."""

    stencil: Stencil

    @property
    def initial(self) -> State:
        return State(jnp.zeros_like(self.stencil.common.shift))

    @property
    def cost(self) -> int:
        return self.stencil.common.shift.size * self.stencil.basis.factors.size

    def start(self, rows: Float[Array, "1 sites"]) -> State:
        return State(rows[-1])

    def step(self, state: State) -> State:
        return State(state.y + self.stencil(state.y))


def stencil_field(y: Float[Array, " sites"], stencil: Stencil) -> Float[Array, " sites"]:
    return stencil(y)


@record_call
def lattice(
    degree: int | None = None,
    features: int | None = None,
    *,
    continuous: bool = False,
    radius: int = 3,
) -> Recipe:
    """One polynomial law for all channels, which are the sites of a ring in their order.

    Every site is then an example of the same law, so large systems such as Lorenz-96 or a
    periodic PDE need few rows. The map finds its own reach, and keeps the most promising
    `features` up to `degree` (5): 100 or 800, by validation.

    With `continuous`, the law is a vector field of the sites within `radius`, by default quadratic.
    """
    degree, radius = (
        checks.optional_count("degree", degree, most=checks.MAX_WIDTH),
        checks.count("radius", radius, most=checks.MAX_WIDTH),
    )

    features = checks.optional_count("features", features, most=checks.MAX_WIDTH)

    continuous = checks.flag("continuous", continuous)

    def build(setting: Setting) -> Iterator[tuple[str, AbstractSystem]]:
        data = setting.data
        samples = _Samples(setting)
        if continuous:
            width = min(2 * radius + 1, data.channels)
            stencil = samples.solved(np.eye(width), degree or 2, features, SAMPLES, rates=True)[0]
            # Solver error is the first limit on a field that can be exact.
            moves = np.abs(np.diff(data.windows(1, 1, most=2000), axis=1))
            substeps = math.ceil(np.quantile(moves, 0.999) / 0.25)
            flow = Flow(stencil_field, data.rows[0], data.dt, stencil, substeps=max(substeps, 1))
            yield f"lattice(degree={degree or 2}, continuous=True, radius={radius})", flow
            return
        tapers = itertools.product((1.5, 2.5, 4, 7, 12), (-1, 0, 1))
        axes = (samples.principal_axes(*taper) for taper in tapers)
        best = min(axes, key=lambda axes: samples.solved(axes, 3, 120, 3000)[1])
        for size in (100, 800) if features is None else (features,):
            shape = best, degree or DEGREE, size
            error = samples.solved(*shape, SAMPLES // 4)[1] ** 0.5
            # Patterns that the data barely show would grow in a free run. Noise on the inputs
            # teaches the law to damp them.
            for jitter in (10, 30):
                stencil = samples.solved(*shape, SAMPLES, jitter * error)[0]
                yield (
                    f"lattice(features={size}), input noise {jitter * error:.1g}",
                    Lattice(stencil),
                )

    return Recipe("lattice", build, linear=not continuous)


def shared_units(setting: Setting) -> Scaler:
    """From each channel's own scale to one for all sites."""
    data, (mean, std) = setting.data, setting.units
    if data.channels < 4 or data.roles.covariates or data.roles.driven:
        raise ValueError("A ring needs at least 4 channels, and no covariates or calendar.")
    size = np.sqrt(np.mean(std**2))
    arrays: Any = (mean - mean.mean()) / size, std / size
    return Scaler(*arrays)


class _Samples:
    """Random sites at random times, in units that all sites share."""

    def __init__(self, setting: Setting) -> None:
        data, self.common = setting.data, shared_units(setting)
        rows = data.rows * self.common.scale + self.common.shift
        self.origins = setting.rng.choice(data.origins(1, 1), SAMPLES)
        self.sites = setting.rng.integers(data.channels, size=SAMPLES)
        self.rows, self.data = rows, data

    def windows(self, width: int, count: int, later: int = 0) -> Float[np.ndarray, "count width"]:
        sites = (self.sites[:count, None] + np.arange(width) - width // 2) % self.data.channels
        return self.rows[self.origins[:count, None] - 1 + later, sites]

    def principal_axes(self, reach: float, centre: int) -> Float[np.ndarray, "axes width"]:
        """Of the neighbourhood of a site, with the further sites turned down."""
        width = min(2 * int(3 * reach) + 3, self.data.channels)
        taper = np.exp(-0.5 * ((np.arange(width) - width // 2 - centre) / reach) ** 2)
        return (
            np.linalg.svd(self.windows(width, 3000) * taper, full_matrices=False)[2][:COORDINATES]
            * taper
        )

    def solved(
        self,
        projection: np.ndarray,
        degree: int,
        most: int | None,
        count: int,
        jitter: float = 0,
        rates: bool = False,
    ) -> tuple[Stencil, float]:
        """The least-squares stencil, and its error on a held-out tenth of the samples."""
        before, after = (self.windows(projection.shape[1], count, later) for later in (0, 1))
        before = before + np.random.default_rng(0).normal(0, jitter, before.shape)
        change = (after - before)[:, projection.shape[1] // 2]
        if rates:
            times = self.data.times
            change /= self.data.dt if times is None else np.diff(times)[self.origins[:count] - 1]
        inputs: Any = projection @ ((before + after) / 2 if rates else before).T
        basis = chebyshev(1.2 * inputs.T, degree)
        # A product is worth less the higher its degree, and the later its coordinates.
        powers, coordinates = np.divmod(basis.factors, len(inputs))
        order = np.argsort((powers * (1 + 0.3 * coordinates)).sum(axis=1), kind="stable")
        basis = replace(basis, factors=basis.factors[order[:most]])
        design, cut = np.asarray(basis(inputs)).T, count // 10
        design = design if rates else np.c_[design, before]
        weight = np.linalg.lstsq(design[cut:], change[cut:], rcond=1e-10)[0]
        error = float(np.mean((design[:cut] @ weight - change[:cut]) ** 2))
        weight, linear = np.split(weight, [len(basis.factors)])
        arrays = weight, None if rates else linear, projection, basis, self.common
        return Stencil(*jax.device_put(arrays)), error

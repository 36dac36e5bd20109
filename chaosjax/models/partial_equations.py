"""A partial differential equation on a ring, with coefficients to be learned."""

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
from ..core.compiling import compiled
from ..core.exponential import Modes, etdrk4
from ..core.fitted import Scaler
from ..core.pickling import record_call
from ..core.system import AbstractSystem, State
from ..core.trees import FROZEN, replace
from .recipe import Recipe, Setting
from .rings import shared_units

CENTRAL_DIFFERENCE = np.array([1, -8, 0, 8, -1]) / 12


class LearnedPDE(AbstractSystem):
    """`u_t` is linear in u and its derivatives, plus a polynomial of u, u_x and u_xx."""

    linear: Float[Array, " orders"]
    weight: Float[Array, " products"]
    wavenumbers: Float[Array, " modes"] = eqx.field(metadata=FROZEN)
    common: Scaler = eqx.field(metadata=FROZEN)
    products: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    """For each nonlinear term, the order of each derivative in it."""
    substeps: int = eqx.field(static=True)

    @property
    def initial(self) -> State:
        return State(jnp.zeros_like(self.common.shift))

    @property
    def cost(self) -> int:
        return 40 * self.substeps * self.common.shift.size * (len(self.products) + 10)

    def start(self, rows: Float[Array, "1 sites"]) -> State:
        return State(rows[-1])

    def derivatives(self, orders: int) -> Any:
        """What each order of derivative multiplies the modes by."""
        return jnp.stack([1j**order * self.wavenumbers**order for order in range(orders)])

    def terms(self, v: Modes) -> Float[Array, "products sites"]:
        u = jnp.fft.irfft(self.derivatives(3) * v[None], len(self.common.shift))
        ones = jnp.ones_like(u[0])
        return jnp.stack([math.prod((u[i] for i in term), start=ones) for term in self.products])

    def step(self, state: State) -> State:
        def nonlinear(v: Modes) -> Modes:
            return jnp.fft.rfft(self.weight @ self.terms(v))

        rates = self.linear @ self.derivatives(len(self.linear))
        v = etdrk4(rates, nonlinear, jnp.fft.rfft(self.common.to_user(state.y)), 1, self.substeps)
        return State(self.common.to_model(jnp.fft.irfft(v, len(state.y))))


@record_call
def pde(order: int = 4, degree: int = 2, *, substeps: int = 4) -> Recipe:
    """A PDE for channels that sample one smooth periodic field at even spacing, in their order.

    It is linear in the derivatives up to `order`, and has every product of up to `degree` of the
    field and its first two. A row is `substeps` steps of an exponential integrator.
    """
    order, degree = checks.count("order", order, most=8), checks.count("degree", degree, most=5)
    substeps = checks.count("substeps", substeps, most=checks.MAX_WIDTH)
    choices = (itertools.combinations_with_replacement(range(3), n) for n in range(2, degree + 1))
    products = ((), *itertools.chain.from_iterable(choices))

    def build(setting: Setting) -> Iterator[tuple[str, LearnedPDE]]:
        common = shared_units(setting)
        windows = setting.data.windows(2, 3, most=500) * common.scale + common.shift
        if not len(windows):
            raise ValueError("A PDE needs trajectories of at least five rows.")
        waves = np.fft.rfft(windows[:, 2])
        power, modes = np.mean(np.abs(waves) ** 2, axis=0), np.arange(waves.shape[1])
        # In units of the typical wavenumber, every term is of about the same size.
        arrays = np.zeros(order + 1), np.zeros(len(products))
        arrays = (*arrays, modes / np.sqrt(modes**2 @ power / power.sum()), common)
        model = LearnedPDE(*jax.device_put(arrays), products=products, substeps=substeps)
        slopes = np.fft.irfft(
            np.asarray(model.derivatives(order + 1)) * waves[:, None], windows.shape[2]
        )
        design = np.concatenate([slopes, _terms(model, waves)], axis=1).transpose(0, 2, 1)
        rates = CENTRAL_DIFFERENCE @ windows
        guess = np.linalg.lstsq(design.reshape(rates.size, -1), rates.ravel(), rcond=1e-10)[0]
        linear, weight = jax.device_put(np.split(guess, [order + 1]))
        name = f"pde(order={order}, degree={degree}, substeps={substeps})"
        yield name, replace(model, linear=linear, weight=weight)

    return Recipe("pde", build)


@compiled
def _terms(model: LearnedPDE, waves: Any) -> Float[Array, "samples products sites"]:
    return jax.vmap(model.terms)(waves)

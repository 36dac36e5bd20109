"""Echo state networks: a fixed random reservoir and a linear readout."""

import itertools
from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..core import checks
from ..core.pickling import record_call
from ..core.trees import FROZEN
from .head import head
from .inputs import Inputs
from .recipe import Recipe, Setting
from .stateful import Recurrent

CONNECTIONS = 3


class Reservoir(eqx.Module):
    """Leaky tanh units, each of which listens to the input and to a few other units."""

    weight: Float[Array, "connections units"] = eqx.field(metadata=FROZEN)
    sources: Int[Array, "connections units"]
    input_weight: Float[Array, "units channels"] = eqx.field(metadata=FROZEN)
    bias: Float[Array, " units"] = eqx.field(metadata=FROZEN)
    leak: Float[Array, ""] = eqx.field(metadata=FROZEN)

    def __call__(self, y: Float[Array, " channels"], h: Float[Array, " units"]) -> Array:
        echo = sum(w * h[source] for w, source in zip(self.weight, self.sources, strict=True))
        return (1 - self.leak) * h + self.leak * jnp.tanh(echo + self.input_weight @ y + self.bias)


@record_call
def esn(
    hidden: int = 500,
    lags: int | None = None,
    *,
    spectral_radius: float | None = None,
    input_scale: float | None = None,
    leak: float = 1.0,
    ridge: float | None = None,
) -> Recipe:
    """An echo state network of `hidden` units, which forgets its start over `lags` rows.

    Validation picks `spectral_radius`, `input_scale` and the `ridge` penalty if they are left out.
    The penalty is added to the diagonal of the normal equations.
    """
    units, lags = (
        checks.count("hidden", hidden, most=checks.MAX_WIDTH),
        checks.optional_count("lags", lags, most=checks.MAX_LAGS),
    )
    if checks.positive("leak", leak) > 1:
        raise ValueError(f"`leak` must lie between 0 and 1, got {leak}.")
    ridge = ridge if ridge is None else checks.positive("ridge", ridge, or_zero=True)
    radii = _given_or("spectral_radius", spectral_radius, (0.01, 0.3, 0.8))
    scales = _given_or("input_scale", input_scale, (0.15, 0.6))

    def build(setting: Setting) -> Iterator[tuple[str, Recurrent]]:
        rng, inputs = setting.rng, Inputs(setting.data, 1)
        length = lags or max(2, min(round(32 / leak), setting.data.longest() // 4))
        sources = rng.integers(units, size=(CONNECTIONS, units), dtype=np.int32)
        weight = rng.normal(size=sources.shape)
        weight /= _spectral_radius(weight, sources)
        feed = rng.normal(0, inputs.size**-0.5, (units, inputs.size))
        bias = rng.uniform(-1, 1, units)
        last, blank = head(setting, units, inputs), jax.device_put(np.zeros(units))
        for radius, scale in itertools.product(radii, scales):
            arrays = radius * weight, sources, scale * feed, bias, np.float64(leak)
            name = (
                f"esn(hidden={units}, lags={length}, spectral_radius={radius}, input_scale={scale})"
            )
            yield name, Recurrent(inputs, last, Reservoir(*jax.device_put(arrays)), blank, length)

    return Recipe("esn", build, linear=True, ridge=ridge)


def _given_or(name: str, value: float | None, usual: tuple[float, ...]) -> tuple[float, ...]:
    return usual if value is None else (checks.positive(name, value, or_zero=True),)


def _spectral_radius(weight: np.ndarray, sources: np.ndarray) -> float:
    """The long-run growth of a vector, which costs far less than the eigenvalues."""
    vector, logs = np.ones(weight.shape[1]), []
    for _ in range(30):
        for _ in range(20):
            vector = np.einsum("cu,cu->u", weight, vector.take(sources))
        logs.append(np.log(np.linalg.norm(vector)))
        vector /= np.exp(logs[-1])
    return float(np.exp(np.mean(logs[5:]) / 20))

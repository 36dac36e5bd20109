"""A user's own Equinox module, on a delay window or as a recurrent cell."""

from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..core import checks
from ..core.pickling import record_call
from .delay import Window
from .head import head
from .inputs import Inputs
from .recipe import Recipe, Setting
from .stateful import Recurrent


@record_call
def window(network: Callable[..., Any], lags: int | None = None) -> Recipe:
    """Your own Equinox module on a delay window.

    `network(inputs, outputs, key=key)` builds it. The module maps the last `lags` rows, scaled,
    flattened and oldest first, to one value for each channel.
    """
    lags = checks.optional_count("lags", lags, most=checks.MAX_LAGS)
    checks.function("network", network)

    def build(setting: Setting) -> Iterator[tuple[str, Window]]:
        length, channels = lags or setting.embedding.lags, setting.data.channels
        inputs = Inputs(setting.data, length)
        module = _built(network, inputs.size, channels, setting)
        output = _output(module, np.zeros(inputs.size))
        if (shape := getattr(output, "shape", None)) is None or output.size != channels:
            raise ValueError(f"The module must return {channels} value(s), got {shape or output}.")
        model = Window(inputs, head(setting, None, inputs, linear=False), module)
        yield f"{type(module).__name__}, lags={length}", model

    return Recipe("window", build)


@record_call
def recurrent(
    cell: Callable[..., Any], lags: int = 8, hidden: int = 16, *, states: int | None = None
) -> Recipe:
    """Your own Equinox cell, such as `eqx.nn.GRUCell`.

    `cell(channels, hidden, key=key)` builds it. It maps a scaled row and a hidden state to the
    next hidden state: one array of size `hidden`, or a tuple of `states` of them, which is two by
    default for `eqx.nn.LSTMCell`.
    """
    lags = checks.count("lags", lags, most=checks.MAX_LAGS)
    hidden = checks.count("hidden", hidden, most=checks.MAX_WIDTH)
    states = checks.optional_count("states", states, most=checks.MAX_WIDTH)
    checks.function("cell", cell)

    def build(setting: Setting) -> Iterator[tuple[str, Recurrent]]:
        inputs = Inputs(setting.data, 1)
        module = _built(cell, inputs.size, hidden, setting)
        count = states or 1 + isinstance(module, eqx.nn.LSTMCell)
        blank = jax.device_put(np.zeros(hidden) if count == 1 else (np.zeros(hidden),) * count)
        output = _output(module, np.zeros(inputs.size), blank)
        if _shapes(output) != _shapes(blank):
            raise ValueError(
                f"The cell must return a state like the one that it is given, {_shapes(blank)}, "
                f"got {_shapes(output)}. For a tuple of arrays, give their number as `states`."
            )
        model = Recurrent(inputs, head(setting, hidden, inputs), module, blank, lags)
        yield f"{type(module).__name__}, lags={lags}, hidden={hidden}", model

    return Recipe("recurrent", build)


def _built(make: Callable[..., Any], inputs: int, outputs: int, setting: Setting) -> Any:
    try:
        return make(inputs, outputs, key=setting.key())
    except TypeError as error:
        raise TypeError(
            f"The module could not be built as `Module({inputs}, {outputs}, key=key)`: {error}. "
            "Pass the class, not an instance, with any other arguments in `functools.partial`."
        ) from error


def _output(module: Any, *arguments: Any) -> Any:
    try:
        return jax.eval_shape(lambda *given: module(*given), *arguments)
    except (TypeError, ValueError, LookupError, RuntimeError) as error:
        shapes = " and ".join(str(_shapes(argument)) for argument in arguments)
        advice = " For a state of several arrays, give `states`." * (len(arguments) > 1)
        raise ValueError(
            f"{type(module).__name__} failed on one example, of shape {shapes}: {error}. It is "
            f"given no key, since a system must be deterministic.{advice}"
        ) from error


def _shapes(tree: Any) -> Any:
    return jax.tree.map(np.shape, tree)

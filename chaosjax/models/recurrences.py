"""LSTMs and GRUs."""

from collections.abc import Iterator, Sequence

from ..core.pickling import record_call
from .cells import CellMaker, gru_cell, lstm_cell, stacked_cells
from .head import head
from .inputs import Inputs
from .layers import widths
from .recipe import Recipe, Setting, lags_and_taps
from .stateful import Recurrent


@record_call
def lstm(
    lags: int | None = None, hidden: int | Sequence[int] | None = None, *, taps: int | None = None
) -> Recipe:
    """An LSTM that warms up on `lags` rows and then keeps its state.

    Args:
        hidden: The number of units, or a number for each layer of a stack.
        taps: The rows that the cell reads at each step, by default as many as determine the next.
            With `taps=1` it must learn to remember them, which costs precision.
    """
    return _gated("lstm", lstm_cell, lags, widths(hidden), taps)


@record_call
def gru(
    lags: int | None = None, hidden: int | Sequence[int] | None = None, *, taps: int | None = None
) -> Recipe:
    """A network of gated recurrent units, with the arguments of `lstm`."""
    return _gated("gru", gru_cell, lags, widths(hidden), taps)


def _gated(
    name: str, make: CellMaker, lags: int | None, hidden: tuple[int, ...] | None, taps: int | None
) -> Recipe:
    sizes = lags_and_taps(lags, taps, spare=6)

    def build(setting: Setting) -> Iterator[tuple[str, Recurrent]]:
        data, found = setting.data, setting.embedding
        length, read = sizes(setting)
        remembered = max(min(found.lags, length) - read, 0) * data.channels
        layers = hidden or (min(4 + 2 * data.channels + remembered + 4 * found.noisy, 256),)
        inputs = Inputs(data, read, found.basis(data, read))
        # Without noise the cell should forget fast: any trace of its blank start limits precision.
        remember = 0 if found.noisy else -2 if remembered else -5
        cell, blank = stacked_cells(make, inputs.size, layers, remember, setting.rng)
        model = Recurrent(inputs, head(setting, layers[-1], inputs), cell, blank, length)
        units = layers if len(layers) > 1 else sum(layers)
        yield f"{name}(lags={length}, hidden={units}, taps={read})", model

    return Recipe(name, build)

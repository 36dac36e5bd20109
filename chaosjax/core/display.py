"""How results show themselves: as a table, and as a plot."""

import importlib
from collections.abc import Iterable, Sequence
from typing import Any

import equinox as eqx

from .checks import is_traced


def table(rows: Iterable[Sequence[Any]], headers: Sequence[str]) -> str:
    """Aligned plain text, with four significant digits."""
    from tabulate import tabulate

    cells = [[f"{cell:.4g}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True)


def draw(result: object, **options: Any) -> Any:
    """The usual figure of `result`."""
    # Looked up by name so that Matplotlib loads only when something is drawn.
    return importlib.import_module("chaosjax.plot").draw(result, **options)


class AbstractResult(eqx.Module):
    """A result that prints as a table and plots with one call."""

    def describe(self) -> str:
        """The table. Raises `TypeError` for a batch of results, which has none."""
        raise NotImplementedError

    def __repr__(self) -> str:
        try:
            return eqx.tree_pformat(self) if is_traced(self) else self.describe()
        except TypeError:
            return eqx.tree_pformat(self)

    def plot(self, **options: Any) -> Any:
        """Draw this with the matching function of `chaosjax.plot`, and return the figure."""
        return draw(self, **options)

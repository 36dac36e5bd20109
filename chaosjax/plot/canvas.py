"""What every plot shares: getting axes, and keeping users' text literal."""

from typing import Any


def new_figure(width: float = 7.0, height: float = 3.6) -> Any:
    """An empty figure. Matplotlib is imported here, on first use."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes(ax: Any, **options: Any) -> Any:
    """The given axes, or those of a new figure."""
    return new_figure().add_subplot(**options) if ax is None else ax


def literal(text: str) -> str:
    """`text` such that Matplotlib neither reads it as mathematics nor hides it from a legend."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")

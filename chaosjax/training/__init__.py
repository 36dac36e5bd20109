"""Fitting: the data, the forcing, the loss and the optimiser are independent parts."""

from . import forcing, losses

__all__ = ["forcing", "losses"]

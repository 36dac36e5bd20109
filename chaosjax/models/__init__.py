"""Recipes for `fit`. A size left as None is chosen from the training data."""

from .causal import attention, tcn
from .echo import esn
from .mlp import mlp, multi_output_mlp
from .ode import neural_ode
from .own import recurrent, window
from .partial_equations import pde
from .polynomials import polynomial
from .potts_network import potts, projections
from .recipe import Recipe, auto, ensemble
from .recurrences import gru, lstm
from .rings import lattice

__all__ = [
    "Recipe",
    "attention",
    "auto",
    "ensemble",
    "esn",
    "gru",
    "lattice",
    "lstm",
    "mlp",
    "multi_output_mlp",
    "neural_ode",
    "pde",
    "polynomial",
    "potts",
    "projections",
    "recurrent",
    "tcn",
    "window",
]

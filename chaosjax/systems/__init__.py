"""Ready-made systems. Their parameters are arrays, so they can be vmapped and differentiated."""

from .flows import lorenz, rossler, thomas
from .maps import drifting_logistic, generalized_henon, henon, ikeda, logistic, post_nonlinear

__all__ = [
    "drifting_logistic",
    "generalized_henon",
    "henon",
    "ikeda",
    "logistic",
    "lorenz",
    "post_nonlinear",
    "rossler",
    "thomas",
]

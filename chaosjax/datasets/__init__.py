"""Measured series that ship with the package."""

from importlib import resources

import numpy as np

from ..core.series import Series

__all__ = ["sunspots"]


def sunspots() -> Series:
    """Yearly sunspot numbers from 1700 to 2008, on the scale in use before 2015.

    Public domain, from NOAA's National Geophysical Data Center, as statsmodels distributes them.
    """
    with resources.files(__name__).joinpath("sunspots.csv").open() as file:
        return Series(np.loadtxt(file, delimiter=",", skiprows=1, usecols=1), names="sunspots")

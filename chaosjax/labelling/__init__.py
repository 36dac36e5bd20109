"""Giving a whole sequence a class or a value."""

from . import encoders

__all__ = ["encoders"]

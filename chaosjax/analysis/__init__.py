"""Measures of a system or a model: exponents, equilibria, skill and statistics."""

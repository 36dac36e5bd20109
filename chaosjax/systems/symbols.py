"""The types that the equations are written in."""

from jaxtyping import Array, ArrayLike, Float

Vector = Float[Array, " channels"]
Scalar = Float[ArrayLike, ""]
Parameters = dict[str, Array]

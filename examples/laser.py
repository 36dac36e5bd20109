"""The chaotic intensity of a far-infrared laser, 100 steps ahead."""

from measured import arguments, compare

import chaosjax as cj

parsed = arguments(
    __doc__,
    "laser/santafe_A_laser.txt",
    "the Santa Fe time series competition as set A (Hübner, Abraham and Weiss)",
)
compare(cj.read_series(parsed.path), 8000, 100, parsed, "laser", stride=10)

"""The work behind the steps: a lazy canvas, resampling and table lookup.

Planning imports this module for its types, so it must not import numpy.
"""

Size = tuple[int, int]  # height, width
PerChannel = float | tuple[float, ...]

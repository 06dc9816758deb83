"""bfloat16, which numpy lacks: the upper half of a float32, held in a uint16."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

QUIET_NAN = 0x7FC0


def to_bits(values: NDArray[Any]) -> NDArray[np.uint16]:
    """Convert as torch does: to float32 first, and then rounding half to even."""
    floats = values.astype(np.float32)
    bits = floats.view(np.uint32)
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return np.where(np.isnan(floats), QUIET_NAN, rounded).astype(np.uint16)


def from_bits(bits: NDArray[Any]) -> NDArray[np.float32]:
    return (bits.astype(np.uint32) << 16).view(np.float32)

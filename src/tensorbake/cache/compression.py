"""Lossless compression of 8-bit images that is about as fast as writing them.

    lengths | words | 8 zero bytes

Each value has the one above it subtracted, and then the result for the channel before it. These
differences are numbered in the order 0, -1, 1, -2, and so on. A row has them channel by channel,
padded with zeros to a multiple of 16. Every 8 of them become one word, whose byte i holds their
bits i. A word is stored without its trailing zero bytes, and its length takes half a byte.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging import native
from tensorbake.imaging.native import calls

MIN_BYTES = 16 << 10  # For a smaller image, the call would cost more than it saves.
MAX_BYTES = 16 << 20  # A larger one would be held in memory twice.
MIN_WIDTH = 16  # A narrower one would be mostly padding.
MAX_RATIO = 0.9
PADDING = 8


def compress(array: NDArray[Any]) -> memoryview | None:
    """Returns None if it is not worth the time, as is always so without the C library."""
    if array.dtype != np.uint8 or not MIN_BYTES <= array.size <= MAX_BYTES or array.ndim < 2:
        return None
    height, width, channels = _as_image(array.shape)
    if width < MIN_WIDTH or not native.available():
        return None
    data = calls.compress(array.reshape(height, width, channels))
    return data if len(data) < MAX_RATIO * array.size else None


def decompress(data: memoryview, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    restore = calls.decompress if native.available() else _decompress_with_numpy
    return restore(data, _as_image(shape)).reshape(shape)


def _as_image(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """The height, width and channels, 3 or 1, as which an array of this shape is compressed."""
    if len(shape) == 3 and shape[2] <= 4:
        return (shape[0], shape[1], 3) if shape[2] == 3 else (shape[0], shape[1] * shape[2], 1)
    return math.prod(shape[:-1]), shape[-1], 1


def _decompress_with_numpy(data: memoryview, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
    height, width, channels = shape
    stored, pairs = np.frombuffer(data, np.uint8), height * math.ceil(width * channels / 16)
    lengths = np.stack([stored[:pairs] & 15, stored[:pairs] >> 4], 1).reshape(-1, 1)
    planes = np.zeros((2 * pairs, 8), np.uint8)
    planes[np.arange(8, dtype=np.uint8) < lengths] = stored[pairs:-PADDING]
    words = planes.view("<u8")
    for shift, mask in (7, 0x00AA00AA00AA00AA), (14, 0x0000CCCC0000CCCC), (28, 0xF0F0F0F0):
        swapped = (words ^ words >> np.uint64(shift)) & np.uint64(mask)
        words ^= swapped ^ swapped << np.uint64(shift)
    codes = planes.reshape(height, -1)[:, : width * channels].reshape(height, channels, width)
    changes = (codes >> 1 ^ -(codes & 1)).cumsum(1, np.uint8)
    return np.ascontiguousarray(changes.cumsum(0, np.uint8).transpose(0, 2, 1))

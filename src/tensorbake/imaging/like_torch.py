"""torch's antialiased resize of 8-bit tensors, without torch.

It has Pillow's filters and passes, but 16-bit weights, so some pixels come out a level apart.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging import Size

RADIUS = {"bilinear": 1, "bicubic": 2}
MAX_BITS = 22


def resample(
    pixels: NDArray[np.uint8], kernel: str, size: Size, top: int, left: int, window: Size
) -> NDArray[np.uint8]:
    columns = _resize_rows(pixels.transpose(1, 0, 2), kernel, size[1], left, window[1])
    return _resize_rows(columns.transpose(1, 0, 2), kernel, size[0], top, window[0])


def _resize_rows(
    rows: NDArray[np.uint8], kernel: str, size: int, start: int, count: int
) -> NDArray[np.uint8]:
    kept = slice(start, start + count)
    if size == len(rows):
        return rows[kept]
    rows = np.ascontiguousarray(rows)
    sources, weights, bits = _taps(kernel, len(rows), size)
    sums = np.full((count, *rows.shape[1:]), 1 << (bits - 1), np.int32)
    for source, weight in zip(sources[kept].T, weights[kept].T, strict=True):
        sums += rows[source] * weight[:, None, None]
    return np.asarray(np.clip(sums >> bits, 0, 255), np.uint8)


@functools.lru_cache(maxsize=8)
def _taps(kernel: str, old: int, new: int) -> tuple[NDArray[np.int32], NDArray[np.int32], int]:
    """For each new row, its source rows and their weights, which have `bits` fractional bits."""
    scale = old / new
    stretch = max(scale, 1.0)
    reach = RADIUS[kernel] * stretch
    centres = scale * (np.arange(new)[:, None] + 0.5)
    first = np.maximum((centres - reach + 0.5).astype(np.int32), 0)
    end = np.minimum((centres + reach + 0.5).astype(np.int32), old)
    sources = first + np.arange(min(old, 2 * math.ceil(reach) + 1), dtype=np.int32)
    d = np.abs((sources - centres + 0.5) * (1 / stretch))
    if kernel == "bilinear":
        weights = 1 - d
    else:
        weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((-0.5 * d + 2.5) * d - 4) * d + 2)
    weights[(sources >= end) | (d >= RADIUS[kernel])] = 0
    weights /= weights.cumsum(axis=1)[:, -1:]
    largest = float(weights.max())
    bits = next((n for n in range(MAX_BITS) if 0.5 + largest * (2 << n) >= 1 << 15), MAX_BITS)
    fixed = np.trunc(weights * (1 << bits) + np.copysign(0.5, weights))
    return np.minimum(sources, old - 1), fixed.astype(np.int32), bits

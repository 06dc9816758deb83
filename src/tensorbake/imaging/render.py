"""Look pixels up in a table, lay them out and surround them with a border, in one pass."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging import Size, native
from tensorbake.imaging.native import calls


class Border(NamedTuple):
    """The image lies at (`top`, `left`) in a frame of `size`; `fill` has a value per channel."""

    top: int
    left: int
    size: Size
    fill: NDArray[Any]


def render(
    pixels: NDArray[Any], table: NDArray[Any] | None, border: Border | None, layout: str
) -> NDArray[Any]:
    """A C-contiguous array. `pixels` is (height, width, channels), `table` (256, channels)."""
    if layout == "hw":
        return render(pixels, table, border, "hwc")[..., 0]
    if table is None and border is None and layout == "hwc":
        return np.ascontiguousarray(pixels)
    height, width, channels = pixels.shape
    size = border.size if border else (height, width)
    dtype = (pixels if table is None else table).dtype
    result = np.empty((channels, *size) if layout == "chw" else (*size, channels), dtype)
    inside = result.transpose(1, 2, 0) if layout == "chw" else result
    if border:
        inside = _fill_around(inside, border, height, width)
    if table is None:
        inside[...] = pixels
    elif native.available() and table.itemsize <= 4:
        calls.look_up(pixels, table, inside)
    else:
        for channel in range(channels):
            inside[..., channel] = table[:, channel].take(pixels[..., channel])
    return result


def _fill_around(frame: NDArray[Any], border: Border, height: int, width: int) -> NDArray[Any]:
    bottom, right = border.top + height, border.left + width
    rows = frame[border.top : bottom]
    for part in frame[: border.top], frame[bottom:], rows[:, : border.left], rows[:, right:]:
        if part.size:
            for channel, value in enumerate(border.fill):
                part[..., channel] = value
    return rows[:, border.left : right]

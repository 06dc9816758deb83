"""A recipe's steps, compiled for images of one size: a few operations, then one rendering.

The rendering looks pixels up in a table, lays them out and surrounds them with a border, in one
pass.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging import Region, Size, native
from tensorbake.imaging.native import calls

Operation = Callable[[NDArray[Any]], NDArray[Any]]

# This many bytes stay in the processor's cache while they are rendered, hashed and written.
CHUNK_BYTES = 1 << 19


class Border(NamedTuple):
    """The image lies at (`top`, `left`) in a frame of `size`; `fill` has a value per channel."""

    top: int
    left: int
    size: Size
    fill: NDArray[Any]


class Rendering:
    """Applies a (256, channels) table, a border and a layout to pixels in HWC order."""

    def __init__(self, table: NDArray[Any] | None, border: Border | None, layout: str) -> None:
        self._table, self._border, self._layout = table, border, layout
        self._is_copy = table is None and border is None and layout == "hwc"
        is_native = table is not None and table.itemsize <= 4 and native.available()
        self._look_up = calls.look_up if is_native else _look_up

    def __call__(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The rendered image, as a C-contiguous array."""
        if self._is_copy:
            return np.ascontiguousarray(pixels)
        result = self._render(pixels, self._border)
        return result[..., 0] if self._layout == "hw" else result

    def chunks(self, images: Sequence[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        """Render `images`, which have one shape, as chunks whose bytes join to give the result."""
        height, width, channels = images[0].shape
        dtype = (images[0] if self._table is None else self._table).dtype
        size = math.prod(self._border.size if self._border else (height, width))
        size *= channels * dtype.itemsize
        step = CHUNK_BYTES // size
        if size > 2 * CHUNK_BYTES and not self._is_copy:
            return chain.from_iterable(self._strips(pixels, size) for pixels in images)
        if step < 2 or len(images) < 2 or self._border or self._is_copy:
            return map(self, images)
        return self._stacks(images, step, dtype)

    def _stacks(
        self, images: Sequence[NDArray[Any]], step: int, dtype: np.dtype[Any]
    ) -> Iterator[NDArray[Any]]:
        height, width, channels = images[0].shape
        for start in range(0, len(images), step):
            # Each small image becomes one row of a larger one, so that one call renders them all.
            rows = np.concatenate(images[start : start + step])
            rows = rows.reshape(-1, height * width, channels)
            if self._layout == "chw":
                result = np.empty((len(rows), channels, height * width), dtype)
                self._fill(result.transpose(0, 2, 1), rows)
                yield result
            else:
                yield self._render(rows, None)

    def _strips(self, pixels: NDArray[Any], size: int) -> Iterator[NDArray[Any]]:
        """Render a large image of `size` bytes, a few rows of one plane at a time."""
        table, channels = self._table, pixels.shape[2]
        top, left, (height, width), fill = self._border or (0, 0, pixels.shape[:2], pixels[0, 0])
        planes = (
            [slice(c, c + 1) for c in range(channels)] if self._layout == "chw" else [slice(None)]
        )
        step = max(1, CHUNK_BYTES * height * len(planes) // size)
        for plane in planes:
            rendering = Rendering(None if table is None else table[:, plane], None, "hwc")
            for start in range(0, height, step):
                rows = min(step, height - start)
                inside = pixels[max(start - top, 0) : max(start + rows - top, 0), :, plane]
                border = Border(min(max(top - start, 0), rows), left, (rows, width), fill[plane])
                yield rendering._render(inside, self._border and border)

    def _render(self, pixels: NDArray[Any], border: Border | None) -> NDArray[Any]:
        height, width, channels = pixels.shape
        size, is_planar = border.size if border else (height, width), self._layout == "chw"
        dtype = (pixels if self._table is None else self._table).dtype
        result = np.empty((channels, *size) if is_planar else (*size, channels), dtype)
        inside = result.transpose(1, 2, 0) if is_planar else result
        self._fill(_fill_around(inside, border, height, width) if border else inside, pixels)
        return result

    def _fill(self, result: NDArray[Any], pixels: NDArray[Any]) -> None:
        if self._table is None:
            result[...] = pixels
        elif pixels.size:
            self._look_up(pixels, self._table, result)


class Program(NamedTuple):
    """What a `Canvas` recorded. Never change `metadata`: every image that is run shares it."""

    region: Region  # the part of the input that the operations read
    operations: tuple[Operation, ...]
    rendering: Rendering
    metadata: dict[str, Any]
    color: str  # the order of the result's channels, if it is known

    def run(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return self.rendering(self._operate(pixels) if self.operations else pixels)

    def chunks(self, images: Sequence[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        """As `Rendering.chunks`, for the results of `run`."""
        if not self.operations:
            return self.rendering.chunks(images)
        return chain.from_iterable(self.rendering.chunks([self._operate(p)]) for p in images)

    def _operate(self, pixels: NDArray[Any]) -> NDArray[Any]:
        for operation in self.operations:
            pixels = operation(pixels)
        return pixels


def _look_up(pixels: NDArray[Any], table: NDArray[Any], result: NDArray[Any]) -> None:
    """`calls.look_up` in numpy."""
    for channel in range(pixels.shape[2]):
        result[..., channel] = table[:, channel].take(pixels[..., channel])


def _fill_around(frame: NDArray[Any], border: Border, height: int, width: int) -> NDArray[Any]:
    bottom, right = border.top + height, border.left + width
    rows = frame[border.top : bottom]
    for part in frame[: border.top], frame[bottom:], rows[:, : border.left], rows[:, right:]:
        if part.size:
            for channel, value in enumerate(border.fill):
                part[..., channel] = value
    return rows[:, border.left : right]

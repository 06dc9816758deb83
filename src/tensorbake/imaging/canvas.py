"""The image that steps work on. It puts work off, so that neighbouring steps fuse.

Decoding and a resize wait for the crop, and compute only what that keeps. Steps that change values
change a table of 256 entries, which is applied in one pass with the padding and the layout.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tensorbake.imaging import ImageArray, PerChannel, Size, SourceImage, Tile, check_pixels
from tensorbake.imaging.placement import Placement
from tensorbake.imaging.render import Border, render
from tensorbake.imaging.resample import Resampling, resample, source_region
from tensorbake.imaging.warp import Matrix, warp
from tensorbake.imaging.whole_numbers import type_for

if TYPE_CHECKING:
    from tensorbake.imaging.decoding.lazy_jpeg import LazyJpeg

NO_PIXELS = np.empty((0, 0, 0), np.uint8)
PadMode = Literal["edge", "reflect", "symmetric"]
Compute = Callable[[NDArray[Any]], NDArray[Any]]


@functools.lru_cache(maxsize=64)
def _table_of(computations: tuple[Compute, ...], channels: int) -> NDArray[Any]:
    table = np.arange(256, dtype=np.uint8)[:, None].repeat(channels, axis=1)
    for compute in computations:
        table = compute(table)
    table = np.asfortranarray(table)  # A channel's entries lie together, as the C library wants.
    table.flags.writeable = False
    return table


@functools.cache
def _conversion_to(dtype: np.dtype[Any]) -> Compute:
    """Always the same function for a type, so that `_table_of` knows it again."""
    return lambda values: values.astype(dtype)


class Canvas:
    """Pending work runs in a fixed order: decoding, resampling, then the table, then the border."""

    def __init__(
        self,
        pixels: NDArray[Any] | LazyJpeg,
        color: str = "",
        max_pixels: int | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        self._unread: LazyJpeg | None = None
        if isinstance(pixels, np.ndarray):
            self.size: Size = pixels.shape[0], pixels.shape[1]
            self.channels: int = pixels.shape[2]
        else:
            self.size, self.channels = pixels.size, pixels.channels
            self._unread, pixels = pixels, NO_PIXELS
        self.color = color  # Known only in the costly half.
        self.source: SourceImage | None = None  # Likewise.
        self.layout = "hwc"
        self.encoded: NDArray[np.uint8] | None = None
        self.placement = Placement(self.size)
        self.warnings = list(warnings)
        self._pixels: NDArray[Any] = pixels
        self._max_pixels = max_pixels
        self._resampling: Resampling | None = None
        self._computations: tuple[Compute, ...] = ()
        self._table: NDArray[Any] | None = None
        self._border: Border | None = None

    @classmethod
    def resume(cls, picture: ImageArray) -> Canvas:
        canvas = cls(picture.array, warnings=picture.warnings)
        canvas.placement = Placement.from_metadata(picture.metadata)
        return canvas

    def resize(
        self, size: Size, filter: str, ratio: float | None = None, by_factor: bool = False
    ) -> None:
        self.placement.resize(self.size, size, ratio, by_factor)
        if size != self.size:
            if self._resampling or self._border or self._table is not None:
                self.flatten()
            self._resampling = Resampling(filter, size, 0, 0, size, ratio if by_factor else None)
            self.size = size

    def crop(self, top: int, left: int, size: Size) -> None:
        if self._border:
            self.flatten()
        if pending := self._resampling:
            self._resampling = Resampling(
                pending.filter,
                pending.size,
                pending.top + top,
                pending.left + left,
                size,
                pending.factor,
            )
        else:
            self._read((top, left, *size))
            self._pixels = self._pixels[top : top + size[0], left : left + size[1]]
        self.placement.reframe(self.size, size, -top, -left)
        self.size = size

    def pad(self, top: int, left: int, size: Size, value: PerChannel | PadMode) -> None:
        if size == self.size:
            return
        check_pixels(size, self._max_pixels, "padded")
        if self._border:
            self.flatten()
        if isinstance(value, str):
            rows, columns = size[0] - self.size[0], size[1] - self.size[1]
            added = (top, rows - top), (left, columns - left), (0, 0)
            self._pixels = np.pad(self._resampled(), added, value)
        else:
            self._border = Border(top, left, size, np.full(self.channels, value, self._fit(value)))
        self.placement.reframe(self.size, size, top, left)
        self.size = size

    def warp(self, matrix: Matrix, size: Size) -> None:
        check_pixels(size, self._max_pixels, "warped")
        self._pixels = warp(self.flatten(), matrix, size)
        self.placement.warp(self.size, size, matrix)
        self.size = size

    def flip(self, axis: int) -> None:
        """Axis 0 swaps top and bottom, and axis 1 left and right."""
        self._pixels = np.flip(self._resampled(), axis)
        if border := self._border:
            corner = [border.top, border.left]
            corner[axis] = self.size[axis] - corner[axis] - self._pixels.shape[axis]
            self._border = border._replace(top=corner[0], left=corner[1])
        self.placement.flip(self.size, axis)

    def cut(self, tile: Tile) -> Canvas:
        """A new canvas of one tile. The work that all tiles share is done once, here."""
        self.flatten() if self._border else self._resampled()
        canvas = copy.copy(self)
        canvas.placement = replace(self.placement, tile=tile)
        canvas.crop(tile.top, tile.left, (tile.bottom - tile.top, tile.right - tile.left))
        return canvas

    def map_values(self, compute: Compute) -> None:
        """Change each value by itself. `compute` gets arrays whose last axis is the channel."""
        if self._pixels.dtype == np.uint8:
            self._computations += (compute,)
            self._table = _table_of(self._computations, self.channels)
        else:
            self._pixels = compute(self._resampled())
        if self._border:
            self._border = self._border._replace(fill=compute(self._border.fill))

    def to_floats(self) -> None:
        self._pixels = self.flatten().astype(np.float32, copy=False)

    def flatten(self) -> NDArray[Any]:
        """Do all pending work, and return the image as (height, width, channels)."""
        self._resampled()
        if self._table is not None or self._border:
            self._pixels = render(self._pixels, self._table, self._border, "hwc")
            self._computations, self._table, self._border = (), None, None
        return self._pixels

    def replace(self, pixels: NDArray[Any]) -> None:
        """Take a changed copy of what `flatten` returned. Another size loses the placement."""
        size = pixels.shape[0], pixels.shape[1]
        if size != self.size:
            self.placement.forget(self.size, size)
        self._pixels, self.size, self.channels = pixels, size, pixels.shape[2]

    def picture(self) -> ImageArray:
        metadata = self.placement.metadata(self.size, self.channels)
        if self.encoded is not None:
            array, metadata["shape"] = self.encoded, [*self.size, self.channels]
        else:
            array = render(self._resampled(), self._table, self._border, self.layout)
        return ImageArray(array, metadata, tuple(self.warnings))

    def renderer(self) -> Callable[[NDArray[np.uint8]], NDArray[Any]]:
        """The pending table and layout, for other 8-bit pixels with as many channels."""
        table, layout = self._table, self.layout
        return lambda pixels: render(pixels, table, None, layout)

    def _fit(self, value: PerChannel) -> np.dtype[Any]:
        """The type of the values, widened first if they are whole and it cannot hold `value`."""
        dtype: np.dtype[Any] = (self._pixels if self._table is None else self._table).dtype
        if dtype.kind == "f" or value == 0:
            return dtype
        wider = type_for(
            [int(one) for one in (value if isinstance(value, tuple) else [value])], dtype
        )
        if wider != dtype:
            self.map_values(_conversion_to(wider))
        return wider

    def _read(self, region: tuple[int, int, int, int]) -> None:
        if self._unread:
            self._pixels, self._unread = self._unread.read(*region), None

    def _resampled(self) -> NDArray[Any]:
        if image := self._unread:
            pending = self._resampling
            self._read(source_region(image.size, pending) if pending else (0, 0, *image.size))
        if self._resampling:
            self._pixels = resample(self._pixels, self._resampling, self._max_pixels)
            self._resampling = None
        return self._pixels

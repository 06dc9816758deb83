"""What steps work on: an image without pixels, which records their work as a `Program`.

Work is deferred, so that neighbouring steps fuse. Decoding and a resize wait for the crop, and
compute only what the crop keeps. Steps that change values change a table of 256 entries, which is
applied in one pass with the padding and the layout.
"""

import functools
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tensorbake.imaging import Box, PerChannel, Region, Size, Tile, check_pixels
from tensorbake.imaging.placement import Placement
from tensorbake.imaging.program import Border, Operation, Program, Rendering
from tensorbake.imaging.resample import Resampling, resampler, source_region
from tensorbake.imaging.warp import Matrix, warp
from tensorbake.imaging.whole_numbers import type_for

PadMode = Literal["edge", "reflect", "symmetric"]


@functools.lru_cache(maxsize=64)
def _table_of(computations: tuple[Operation, ...], channels: int) -> NDArray[Any]:
    table = np.arange(256, dtype=np.uint8)[:, None].repeat(channels, axis=1)
    for compute in computations:
        table = compute(table)
    return np.asfortranarray(table)  # The C library wants each channel's entries contiguous.


@functools.cache
def _conversion_to(dtype: np.dtype[Any]) -> Operation:
    """A conversion function, cached so that it is a stable key for the cache of `_table_of`."""
    return lambda values: values.astype(dtype, copy=False)


class Canvas:
    """Records steps. Pending work runs in a fixed order: resampling, table, then border."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DTypeLike = np.uint8,
        color: str = "",
        box: Box | None = None,
        max_pixels: int | None = None,
    ) -> None:
        """`shape` is (height, width, channels). `box` is the sample's, in the source's pixels."""
        self.size: Size = shape[0], shape[1]
        self.channels = shape[2]
        self.color, self.box = color, box
        self.layout = "hwc"
        self.placement = Placement(self.size)
        self._max_pixels = max_pixels
        self._region: Region = 0, 0, *self.size
        self._operations: list[Operation] = []
        self._is_encoded = False
        # The type and size that the recorded operations give, before the pending work.
        self._dtype: np.dtype[Any] = np.dtype(dtype)
        self._inner_size = self.size
        self._resampling: Resampling | None = None
        self._computations: tuple[Operation, ...] = ()
        self._table: NDArray[Any] | None = None
        self._border: Border | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype if self._table is None else self._table.dtype

    def resize(
        self, size: Size, filter: str, ratio: float | None = None, by_factor: bool = False
    ) -> None:
        self.placement.resize(self.size, size, ratio, by_factor)
        if size != self.size:
            self._flatten()
            self._resampling = Resampling(filter, size, 0, 0, size, ratio if by_factor else None)
            self.size = size

    def crop(self, top: int, left: int, size: Size) -> None:
        if self._border:
            self._flatten()
        if job := self._resampling:
            self._resampling = job._replace(top=job.top + top, left=job.left + left, window=size)
        else:
            if not self._operations:
                self._region = top, left, *size
            self._add(itemgetter((slice(top, top + size[0]), slice(left, left + size[1]))), size)
        self.placement.reframe(self.size, size, -top, -left)
        self.size = size

    def cut(self, tile: Tile) -> None:
        self.placement.tile = tile
        self.crop(tile.top, tile.left, (tile.bottom - tile.top, tile.right - tile.left))

    def pad(self, top: int, left: int, size: Size, value: PerChannel | PadMode) -> None:
        if size == self.size:
            return
        check_pixels(size, self._max_pixels, "padded")
        if self._border:
            self._flatten()
        if isinstance(value, str):
            rows, columns = size[0] - self.size[0], size[1] - self.size[1]
            added, mode = ((top, rows - top), (left, columns - left), (0, 0)), value
            self._resample()
            self._add(lambda pixels: np.pad(pixels, added, mode), size)
        else:
            self._border = Border(top, left, size, np.full(self.channels, value, self._fit(value)))
        self.placement.reframe(self.size, size, top, left)
        self.size = size

    def warp(self, matrix: Matrix, size: Size) -> None:
        check_pixels(size, self._max_pixels, "warped")
        self._flatten()
        self._add(lambda pixels: warp(pixels, matrix, size), size)
        self.placement.warp(self.size, size, matrix)
        self.size = size

    def flip(self, axis: int) -> None:
        """Axis 0 swaps top and bottom, and axis 1 left and right."""
        self._resample()
        self._add(lambda pixels: np.flip(pixels, axis))
        if border := self._border:
            corner = [border.top, border.left]
            corner[axis] = self.size[axis] - corner[axis] - self._inner_size[axis]
            self._border = border._replace(top=corner[0], left=corner[1])
        self.placement.flip(self.size, axis)

    def map_values(self, compute: Operation) -> None:
        """Change each value independently. `compute` gets arrays with the channel axis last."""
        if self._dtype == np.uint8:
            self._computations += (compute,)
            self._table = _table_of(self._computations, self.channels)
        else:
            self._resample()
            self._add(compute)
            self._dtype = compute(np.zeros((1, self.channels), self._dtype)).dtype
        if self._border:
            self._border = self._border._replace(fill=compute(self._border.fill))

    def take_channels(self, channels: Sequence[int]) -> None:
        self._flatten()
        self._add(lambda pixels: pixels.take(channels, axis=2))
        self.channels = len(channels)

    def weigh_channels(self, weights: Sequence[int], bits: int) -> None:
        """Reduce the channels to one uint8 weighted sum. Weights have `bits` fractional bits."""

        def weigh(pixels: NDArray[Any]) -> NDArray[Any]:
            sums = np.full(pixels.shape[:2], 1 << (bits - 1), np.uint32)
            for channel, weight in enumerate(weights):
                sums += pixels[..., channel].astype(np.uint32) * weight
            return (sums >> bits).astype(np.uint8)[..., None]

        self._flatten()
        self._add(weigh)
        self.channels = 1

    def to_floats(self) -> None:
        self._flatten()
        self._dtype = np.dtype(np.float32)
        self._add(_conversion_to(self._dtype))

    def encode(self, compute: Operation) -> None:
        """End the program with `compute`, which encodes the pixels as an image file."""
        self._flatten()
        self._add(compute)
        self._is_encoded = True

    def program(self) -> Program:
        self._resample()
        metadata, table = self.placement.metadata(self.size, self.channels), self._table
        if self._is_encoded:
            metadata["shape"] = [*self.size, self.channels]
        if table is not None and table.dtype == np.uint8 and self.layout == "hwc":
            table = None if np.array_equal(table, _table_of((), self.channels)) else table
        rendering = Rendering(table, self._border, self.layout)
        return Program(self._region, tuple(self._operations), rendering, metadata, self.color)

    def _fit(self, value: PerChannel) -> np.dtype[Any]:
        """The values' type, after widening an integer type that cannot hold `value`."""
        if self.dtype.kind != "f" and value != 0:
            values = value if isinstance(value, tuple) else [value]
            if (wider := type_for(list(map(int, values)), self.dtype)) != self.dtype:
                self.map_values(_conversion_to(wider))
        return self.dtype

    def _add(self, operation: Operation, size: Size | None = None) -> None:
        self._operations.append(operation)
        self._inner_size = size or self._inner_size

    def _resample(self) -> None:
        if job := self._resampling:
            if not self._operations:
                self._region = source_region(self._inner_size, job)
            shape = *self._inner_size, self.channels
            self._add(resampler(shape, self._dtype, job, self._max_pixels), job.window)
            self._resampling = None

    def _flatten(self) -> None:
        """Turn all pending work into recorded operations."""
        self._resample()
        if self._table is not None or self._border:
            self._add(Rendering(self._table, self._border, "hwc"), self.size)
            self._dtype = self.dtype
            self._computations, self._table, self._border = (), None, None

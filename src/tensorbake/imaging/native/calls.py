"""The C library's functions on numpy arrays. ctypes releases the GIL while they run."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging import native

FILTERS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")  # As in kernels.h.
MAX_AREA_CHANNELS = 4


@functools.cache
def library() -> ctypes.CDLL:
    loaded = native.library()
    assert loaded is not None
    pointer, number = ctypes.c_void_p, ctypes.c_ssize_t
    loaded.tb_resample.argtypes = [pointer, pointer, *[number] * 12]
    loaded.tb_shrink_area.argtypes = [pointer, pointer, *[number] * 10]
    loaded.tb_add_colors.argtypes = [pointer, pointer, pointer, *[number] * 3]
    loaded.tb_add_colors.restype = None
    loaded.tb_look_up.argtypes = [pointer, pointer, pointer, *[number] * 9]
    loaded.tb_look_up.restype = None
    loaded.tb_jpeg_region.argtypes = [pointer, pointer, pointer, *[number] * 8]
    loaded.tb_compress.argtypes = [pointer, pointer, *[number] * 3]
    loaded.tb_compress.restype = number
    loaded.tb_decompress.argtypes = [pointer, pointer, *[number] * 4]
    return loaded


def address(array: Any) -> int:
    """The array's address. For a packed, writable array, twice as fast as `ctypes.data`."""
    if array.flags.carray:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    return int(array.ctypes.data)


def resample(
    pixels: NDArray[np.uint8],
    kernel: str,
    size: tuple[int, int],
    top: int,
    left: int,
    window: tuple[int, int],
    height_first: bool = False,
) -> NDArray[np.uint8]:
    """A window of the image, resized with one of Pillow's filters."""
    options = FILTERS.index(kernel), height_first
    return _resize(library().tb_resample, pixels, size, top, left, window, *options)


def shrink_area(
    pixels: NDArray[np.uint8], size: tuple[int, int], top: int, left: int, window: tuple[int, int]
) -> NDArray[np.uint8]:
    """A window of the image, shrunk as OpenCV's INTER_AREA does unless both ratios are whole."""
    if (
        size[0] > pixels.shape[0]
        or size[1] > pixels.shape[1]
        or pixels.shape[2] > MAX_AREA_CHANNELS
    ):
        raise ValueError("expected at most 4 channels, and no side that grows")
    return _resize(library().tb_shrink_area, pixels, size, top, left, window)


def _resize(
    function: Callable[..., int],
    pixels: NDArray[np.uint8],
    size: tuple[int, int],
    top: int,
    left: int,
    window: tuple[int, int],
    *options: int,
) -> NDArray[np.uint8]:
    pixels = _with_packed_rows(pixels)
    if min(window) < 1:
        raise ValueError("the window is empty")
    if not (0 <= top <= size[0] - window[0] and 0 <= left <= size[1] - window[1]):
        raise ValueError("the window lies outside the resized image")
    result = np.empty((*window, pixels.shape[2]), np.uint8)
    source = (pixels.strides[0], *pixels.shape)
    target = (*size, top, left, *window, *options)
    if function(address(result), address(pixels), *source, *target):
        raise MemoryError
    return result


def look_up(pixels: NDArray[np.uint8], table: NDArray[Any], result: NDArray[Any]) -> None:
    """`result[y, x, c] = table[pixels[y, x, c], c]`, where `result` may have any strides."""
    shape = pixels.shape
    if pixels.strides[2] != 1 and shape[2] > 1:
        pixels = np.ascontiguousarray(pixels)
    fits = (result.shape, result.dtype, table.shape) == (shape, table.dtype, (256, shape[2]))
    if not fits or pixels.dtype != np.uint8:
        raise ValueError("the pixels, the table and the result do not agree")
    by_channel = np.ascontiguousarray(table.T)
    addresses = address(result), address(pixels), address(by_channel)
    library().tb_look_up(*addresses, *pixels.strides[:2], *shape, *result.strides, table.itemsize)


def add_colors(pixels: NDArray[np.uint8], totals: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """Add `pixels` to `totals`. Returns the sums of the channels' products, as a lower triangle."""
    pixels = _with_packed_rows(pixels)
    agree = totals.shape == pixels.shape and pixels.shape[2] == 3
    if not (agree and totals.dtype == np.uint32 and totals.flags.carray):
        raise ValueError("expected 3 channels, and packed 32-bit totals of the same shape")
    products = np.zeros((3, 3), np.uint64)
    addresses = address(totals), address(products), address(pixels)
    library().tb_add_colors(*addresses, pixels.strides[0], *pixels.shape[:2])
    return products


def compress(pixels: NDArray[np.uint8]) -> memoryview:
    """Compress an image of 1 or 3 channels."""
    pixels, (height, width, channels) = np.ascontiguousarray(pixels), pixels.shape
    result = np.empty(17 * height * -(-width * channels // 16) + 8, np.uint8)
    if (size := library().tb_compress(address(result), address(pixels), *pixels.shape)) < 0:
        raise MemoryError
    return result.data[:size]


def decompress(data: memoryview, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
    pixels, stored = np.empty(shape, np.uint8), np.frombuffer(data, np.uint8)
    if status := library().tb_decompress(address(pixels), address(stored), len(data), *shape):
        raise MemoryError if status < 0 else ValueError("the data is no image of this shape")
    return pixels


def _with_packed_rows(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or not pixels.size:
        raise ValueError("expected 8-bit pixels as (height, width, channels)")
    return pixels if pixels.strides[1:] == (pixels.shape[2], 1) else np.ascontiguousarray(pixels)

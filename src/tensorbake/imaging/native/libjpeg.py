"""Decode part of a JPEG with Pillow's libjpeg-turbo. simplejpeg's copy hides those functions."""

import ctypes
import functools
import importlib.util
import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging import Size, native
from tensorbake.imaging.native import calls
from tensorbake.support.digests import digest

# In the order of `struct Libjpeg` in jpeg_region.c, which has two numbers after them.
FUNCTIONS = (
    *("std_error", "CreateDecompress", "destroy_decompress", "mem_src", "read_header"),
    *("has_multiple_scans", "start_decompress", "crop_scanline", "skip_scanlines"),
    *("read_scanlines", "finish_decompress"),
)
# This function exists from libjpeg-turbo 3.0 on. Earlier releases had bugs in skipping rows.
SIGN_OF_RELEASE_3 = "jpeg12_skip_scanlines"
# The releases, first and last, that are known to give simplejpeg's pixels.
SAME_BYTES = (3, 1), (3, 2)
COLORS = {"gray": 0, "rgb": 1, "bgr": 2}  # As in kernels.h.


def available() -> bool:
    return native.available() and _functions() is not None


@functools.cache
def if_untested() -> str:
    """The library's name for a cache key, if it is in use and not a release in `SAME_BYTES`."""
    if not (functions := available() and _functions()):
        return ""
    found = (ctypes.c_char_p * 4)()  # a `Dl_info`, which starts with the library's path
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(functions[0]), found)
    return _name_if_untested(Path(os.fsdecode(found[0] or b"")).read_bytes())


def _name_if_untested(library: bytes) -> str:
    """The release that the library file names, or else its digest. Empty for a tested release.

    No function reports the release, so the file is searched for it.
    """
    if not (release := re.search(rb"libjpeg-turbo version (\d+)\.(\d+)[.\d]*", library)):
        return f"libjpeg {digest(library)}"
    is_compared = SAME_BYTES[0] <= (int(release[1]), int(release[2])) <= SAME_BYTES[1]
    return "" if is_compared else release[0].decode()


def decode_region(
    data: bytes, size: Size, color: str, top: int, left: int, height: int, width: int
) -> NDArray[np.uint8] | None:
    """The image with only that region filled in, or None if libjpeg had any complaint."""
    bottom, right = top + height, left + width
    if not (0 <= top < bottom <= size[0] and 0 <= left < right <= size[1]):
        raise ValueError("the region is empty, or lies outside the image")
    result = np.empty((size[0], size[1], 1 if color == "gray" else 3), np.uint8)
    image = calls.address(result), data, len(data), size[0], size[1], COLORS[color]
    failed = calls.library().tb_jpeg_region(_functions(), *image, top, left, bottom, right)
    return None if failed else result


@functools.cache
def _functions() -> "ctypes.Array[ctypes.c_void_p] | None":
    try:
        libjpeg = ctypes.CDLL(_path())
        getattr(libjpeg, SIGN_OF_RELEASE_3)
        found = [ctypes.cast(libjpeg[f"jpeg_{name}"], ctypes.c_void_p) for name in FUNCTIONS]
    except (OSError, AttributeError, LookupError):
        return None
    functions = (ctypes.c_void_p * (len(found) + 2))(*found)
    return None if calls.library().tb_jpeg_prepare(functions) else functions


def _path() -> str:
    """The path of the libjpeg in Pillow's wheel, or else of Pillow's extension, which links it."""
    spec = importlib.util.find_spec("PIL")
    package = os.path.dirname((spec and spec.origin) or "")
    wheel = os.path.join(os.path.dirname(package), "pillow.libs")
    folder, start = (wheel, "libjpeg") if os.path.isdir(wheel) else (package, "_imaging.")
    names = [name for name in os.listdir(folder) if name.startswith(start) and ".so" in name]
    if len(names) != 1:
        raise LookupError(f"not one {start} in {folder}")
    return os.path.join(folder, names[0])

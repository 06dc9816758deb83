"""A JPEG whose pixels are decoded once it is known which of them are needed.

All of its data is still read. If libjpeg complains, the whole file goes to the usual decoder, so
that every error and warning comes from that decoder.
"""

from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from tensorbake.imaging import Size
from tensorbake.imaging.decoding import exif, jpeg, markers
from tensorbake.imaging.decoding.request import DecodeRequest
from tensorbake.imaging.native import libjpeg

# For most of a short file, the usual decoder is as fast.
MAX_SHARE, SHORT_FILE = 0.9, 8192

# Whether Pillow's and simplejpeg's copies of libjpeg agreed on the first image that both decoded.
_do_agree: bool | None = None


class LazyJpeg:
    __slots__ = ("_data", "_request", "shape")
    dtype = np.dtype(np.uint8)

    def __init__(self, data: bytes, request: DecodeRequest, size: Size) -> None:
        self._data, self._request = data, request
        self.shape = *size, 1 if request.color == "gray" else 3

    def read(self, top: int, left: int, height: int, width: int) -> NDArray[Any]:
        """The image, in which at least that region is filled in. Raises BadSample."""
        global _do_agree
        data, request, size = self._data, self._request, self.shape[:2]
        part = None
        is_faster = len(data) > SHORT_FILE or height * width <= MAX_SHARE * size[0] * size[1]
        if is_faster and _do_agree is not False:
            part = libjpeg.decode_region(data, size, request.color, top, left, height, width)
        if part is not None and _do_agree:
            return part
        whole = jpeg.decode(data, request)
        if part is not None:
            region = slice(top, top + height), slice(left, left + width)
            _do_agree = np.array_equal(part[region], whole[region])
        return whole


def region_salt(data: bytes) -> str:
    """For the cache key: the libjpeg that may decode this file, unless it is a tested release."""
    return libjpeg.if_untested() if data[:3] == markers.SIGNATURE else ""


def open_jpeg(data: bytes, request: DecodeRequest) -> LazyJpeg | None:
    if request.color == "index" or not libjpeg.available():
        return None
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError, RuntimeError):
        return None
    if not jpeg.gives_the_librarys_pixels(space, request):
        return None
    if height * width > request.limits.max_pixels:
        return None
    if request.apply_exif and exif.jpeg_orientation(data) != 1:
        return None
    return LazyJpeg(data, request, (height, width))

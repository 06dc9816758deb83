"""Decode an image by its content, as Pillow or OpenCV would, but refuse incomplete files.

Importing this package loads no imaging library, so that `cache_salt` is cheap.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensorbake.imaging.decoding import markers
from tensorbake.imaging.decoding.orientations import orientation
from tensorbake.imaging.decoding.request import DecodeRequest
from tensorbake.imaging.decoding.salt import cache_salt

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.decoding.lazy_jpeg import LazyJpeg

__all__ = ["DecodeRequest", "cache_salt", "decode", "open_lazily", "orientation"]


def decode(data: bytes, request: DecodeRequest) -> NDArray[Any]:
    """Pixels as (height, width, channels): uint8, or for `color: index` also uint16.

    Raises BadSample with the cause, or MemoryError.
    """
    data = bytes(data)
    if data.startswith(markers.SIGNATURE):
        from tensorbake.imaging.decoding import jpeg

        return jpeg.decode(data, request)

    from tensorbake.imaging.decoding import libraries, png, signatures

    kind = signatures.identify(data)
    if kind == "PNG":
        return png.decode(data, request)
    if kind == "HEIF":
        from tensorbake.imaging.decoding import heif

        return heif.decode(data, request)
    return libraries.decode(data, kind, request)


def open_lazily(data: bytes, request: DecodeRequest) -> LazyJpeg | None:
    """An image of which a region can be decoded cheaply, or None if `decode` must be used.

    Only the header has been checked. The caller must call `read`, which validates the rest.
    """
    data = bytes(data)
    if not data.startswith(markers.SIGNATURE):
        return None
    from tensorbake.imaging.decoding import lazy_jpeg

    return lazy_jpeg.open_jpeg(data, request)

"""Decode an image by its content, as Pillow or OpenCV would, but refuse what is not whole."""

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging.decoding import jpeg
from tensorbake.imaging.decoding.request import Request

__all__ = ["Request", "decode"]


def decode(data: bytes, request: Request) -> NDArray[np.uint8]:
    """Pixels as (height, width, channels). Raises BadSample with the cause."""
    data = bytes(data)
    if data.startswith(jpeg.SIGNATURE):
        return jpeg.decode(data, request)

    from tensorbake.imaging.decoding import libraries, png, signatures

    kind = signatures.identify(data)
    if kind == "PNG":
        png.check(data, request)
    return libraries.decode(data, kind, request)

"""Encode pixels as an image file. simplejpeg gives other bytes than OpenCV and Pillow do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import BadSample
from tensorbake.imaging import memory


def encode(pixels: NDArray[Any], kind: str, is_rgb: bool, quality: int = 0) -> NDArray[np.uint8]:
    """`kind` is JPEG, which needs a `quality`, or PNG."""
    cv2, pixels = memory.opencv(), np.ascontiguousarray(pixels)
    if is_rgb and pixels.shape[2] == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    options = (cv2.IMWRITE_JPEG_QUALITY, quality) if quality else ()
    done, data = cv2.imencode(f".{kind.lower()}", pixels, options)
    if not done:
        size = f"{pixels.shape[0]} high and {pixels.shape[1]} wide"
        raise BadSample(f"OpenCV cannot encode it as a {kind}: it is {size}")
    return np.ravel(data)

"""libjpeg-turbo, with every warning taken as an error."""

import numpy as np
import simplejpeg
from numpy.typing import NDArray

SPACES = {"rgb": "RGB", "bgr": "BGR", "gray": "GRAY", "index": "GRAY"}


def strictly(data: bytes, color: str) -> NDArray[np.uint8]:
    """Raises ValueError with libjpeg's first complaint."""
    pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(data, SPACES[color], False, False)
    return pixels

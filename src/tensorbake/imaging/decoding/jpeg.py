"""JPEG through libjpeg-turbo, whose warnings are the only sign of some truncated files."""

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from tensorbake.imaging import memory
from tensorbake.imaging.decoding import exif
from tensorbake.imaging.decoding.request import DecodeRequest
from tensorbake.imaging.decoding.strict_jpeg import strictly


def decode(data: bytes, request: DecodeRequest) -> NDArray[np.uint8]:
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        request.check_size(height, width)
        pixels = strictly(data, request.color)
    except RuntimeError:  # simplejpeg could not allocate its decoder.
        raise MemoryError from None
    except (ValueError, KeyError) as complaint:
        memory.raise_if_exhausted(complaint)
        from tensorbake.imaging.decoding import irregular_jpeg

        return irregular_jpeg.decode(data, request)
    orientation = exif.jpeg_orientation(data) if request.apply_exif else 1
    if orientation is not None and gives_the_librarys_pixels(space, request):
        return exif.upright(pixels, orientation)

    from tensorbake.imaging.decoding import libraries

    return libraries.decode(data, "JPEG", request, (height, width))


def gives_the_librarys_pixels(space: str, request: DecodeRequest) -> bool:
    """Whether libjpeg's conversion from `space` gives the same pixels as the requested library."""
    if space != "YCbCr":
        return space == "Gray"
    # Pillow derives grey from RGB, while OpenCV takes the stored luma as libjpeg does.
    return request.color in ("rgb", "bgr") or (request.color, request.library) == ("gray", "opencv")

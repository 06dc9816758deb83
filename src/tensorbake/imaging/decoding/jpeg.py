"""JPEG through libjpeg-turbo, whose warnings are the only sign of some truncated files."""

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from tensorbake.errors import BadSample
from tensorbake.imaging.decoding import exif, markers
from tensorbake.imaging.decoding.request import Request, truncated

SIGNATURE = b"\xff\xd8\xff"
DAMAGE = ("bad Huffman code", "bad arithmetic code", "instead of RST")
ENDS_EARLY = "truncated: its data ends before the picture does"


def decode(data: bytes, request: Request) -> NDArray[np.uint8]:
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        request.check_size(height, width)
        pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(
            data, request.color.upper(), fastdct=False, fastupsample=False
        )
    except (ValueError, KeyError) as complaint:
        return _decode_suspect(data, request, str(complaint))
    orientation = exif.jpeg_orientation(data) if request.apply_exif else 1
    # Pillow derives grey from RGB, while OpenCV takes the stored luma as this has.
    via_rgb = (request.library, request.color, space) == ("pillow", "gray", "YCbCr")
    if space in ("YCbCr", "Gray") and orientation is not None and not via_rgb:
        return exif.upright(pixels, orientation)

    from tensorbake.imaging.decoding import libraries

    return libraries.decode(data, "JPEG", request)


def _decode_suspect(data: bytes, request: Request, complaint: str) -> NDArray[np.uint8]:
    """libjpeg tells only its first complaint, and a harmless one may hide a cut further on."""
    from tensorbake.imaging.decoding import libraries

    end = markers.end_of_picture(data)
    if end is None:
        raise truncated(data)
    if "premature end" in complaint.lower():
        raise BadSample(ENDS_EARLY)
    if any(sign in complaint for sign in DAMAGE):
        raise BadSample(f"damaged pixel data: {complaint.removeprefix('Corrupt JPEG data: ')}")
    pixels = libraries.decode(data, "JPEG", request)
    # A whole picture never reads what follows its data. Zeros may be a hole in a download, so a
    # long run of them counts as following it.
    content = min(end, len(data[:end].rstrip(b"\0")) + 8)
    extended = data[:content] + bytes(range(1, 255)) * 4 + data[end:]
    again = libraries.decode(extended, "JPEG", request._replace(warnings=[]))
    if not np.array_equal(pixels, again):
        raise BadSample(ENDS_EARLY)
    if "extraneous" in complaint:
        request.warnings.append("has stray bytes before a JPEG marker, which were passed over")
    return pixels

"""EXIF orientation."""

import struct

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging.decoding import markers

ORIENTATION_TAG = 0x0112
EXIF_HEADER = b"Exif\0\0"
SHORT = 3


def jpeg_orientation(data: bytes) -> int | None:
    """The orientation, or None where it is recorded so oddly that libraries may disagree."""
    blocks = []
    for marker, start, stop in markers.segments(data):
        if marker == markers.SCAN:
            break
        if marker == markers.APP1:
            blocks.append(data[start:stop])
    orientation = 0
    if blocks and blocks[0].startswith(EXIF_HEADER):
        try:
            orientation = _read_tag(blocks.pop(0)[len(EXIF_HEADER) :])
        except (KeyError, ValueError, struct.error):
            return None
    for block in blocks:
        # Pillow falls back on XMP's orientation; OpenCV does not.
        if block.startswith(EXIF_HEADER) or (not orientation and b"tiff:Orientation" in block):
            return None
    return orientation or 1


def _read_tag(tiff: bytes) -> int:
    """The orientation in the first directory, or 0. Raises on anything irregular."""
    order = {b"II*\0": "<", b"MM\0*": ">"}[tiff[:4]]
    (start,) = struct.unpack_from(order + "I", tiff, 4)
    (count,) = struct.unpack_from(order + "H", tiff, start)
    found: list[int] = []
    for position in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind, length, value = struct.unpack_from(order + "HHII", tiff, position)
        if length > 4 and value + length > len(tiff):
            raise ValueError("a value lies outside the block")
        if tag == ORIENTATION_TAG:
            if (kind, length) != (SHORT, 1) or found:
                raise ValueError("not one short integer")
            found.append(struct.unpack_from(order + "H", tiff, position + 8)[0])
    return found[0] if found else 0


def upright(pixels: NDArray[np.uint8], orientation: object) -> NDArray[np.uint8]:
    """A view of `pixels` as they should be shown. An unknown orientation leaves them as stored."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels

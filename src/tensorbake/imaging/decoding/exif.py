"""EXIF orientation."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from tensorbake.imaging import memory
from tensorbake.imaging.decoding import markers

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

ORIENTATION_TAG = 0x0112
EXIF_HEADER = b"Exif\0\0"
SHORT = 3


def jpeg_blocks(data: bytes) -> list[tuple[int, int]]:
    """The (start, stop) of the segments that may hold EXIF or XMP data."""
    blocks = []
    for marker, start, stop in markers.segments(data):
        if marker == markers.SCAN:
            break
        if marker == markers.APP1:
            blocks.append((start, stop))
    return blocks


def jpeg_orientation(data: bytes) -> int | None:
    """The orientation, or None where it is recorded so oddly that libraries may disagree."""
    blocks = [data[start:stop] for start, stop in jpeg_blocks(data)]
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
    return orientation if 1 <= orientation <= 8 else 1


def pillow_orientation(image: Image) -> int | None:
    """The orientation, or None if Pillow cannot read the EXIF data."""
    try:
        value = image.getexif().get(ORIENTATION_TAG)
    except Exception as error:
        memory.raise_if_exhausted(error)
        return None
    return next((number for number in range(2, 9) if value == number), 1)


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


def upright(pixels: NDArray[Any], orientation: int | None) -> NDArray[Any]:
    """A view of `pixels` as they should be shown. An unknown orientation leaves them as stored."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels

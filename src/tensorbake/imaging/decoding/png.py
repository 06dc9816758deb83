"""Check a PNG's chunks. Pillow ignores the pixel data's checksums, and a missing end."""

from __future__ import annotations

import struct
import zlib
from typing import TYPE_CHECKING, Any

from tensorbake.errors import BadSample
from tensorbake.imaging import Size
from tensorbake.imaging.decoding import indices
from tensorbake.imaging.decoding.png_chunks import COLOR_TYPE, PALETTE, SIGNATURE, chunks
from tensorbake.imaging.decoding.request import DecodeRequest, truncated

if TYPE_CHECKING:
    from numpy.typing import NDArray

ANIMATION = (b"acTL", b"fcTL", b"fdAT")
NO_END = "has no PNG end chunk, but every row is there"


def decode(data: bytes, request: DecodeRequest) -> NDArray[Any]:
    from tensorbake.imaging.decoding import libraries

    size, kinds = _check(data, request)
    has_end = b"IEND" in kinds
    if not has_end and not _has_all_pixel_data(data, size):
        raise truncated(data)
    if b"acTL" in kinds and request.library == "opencv":
        # Releases of OpenCV take different frames, and `imdecode` another than `imread`.
        kept = [data[start:stop] for kind, start, stop in chunks(data) if kind not in ANIMATION]
        data = SIGNATURE + b"".join(kept)
        request.warnings.append("is an animated PNG, of which only one image is used")
    pixels = libraries.decode(data, "PNG", request, size)
    if not has_end:
        request.warnings.append(NO_END)
    return pixels


def _check(data: bytes, request: DecodeRequest) -> tuple[Size, set[bytes]]:
    """Returns the image's size and the kinds of its chunks."""
    view, size, kinds = memoryview(data), (0, 0), set()
    text_allowance = request.limits.max_text_mb << 20
    for kind, start, stop in chunks(data):
        end = stop - 4
        critical = not kind[0] & 0x20 and kind != b"IEND"
        if critical and zlib.crc32(view[start + 4 : end]) != int.from_bytes(view[end:stop], "big"):
            if not data[start:].strip(b"\0"):
                break
            if not data[end:].strip(b"\0"):
                raise truncated(data)
            part = "pixel data" if kind == b"IDAT" else "header"
            raise BadSample(f"damaged {part}: the chunk at byte {start:,} fails its checksum")
        kinds.add(kind)
        if kind == b"IHDR" and end - start >= 16:
            width, height = struct.unpack_from(">II", data, start + 8)
            request.check_size(height, width)
            size = height, width
        elif kind == b"PLTE" and request.color == "gray" and data.startswith(PALETTE, COLOR_TYPE):
            indices.warn_about_palette(data[start + 8 : end], request)
        elif kind in (b"zTXt", b"iTXt", b"iCCP"):
            text_allowance -= _inflated_size(kind, data[start + 8 : end], text_allowance)
            if text_allowance < 0:
                raise BadSample(
                    f"too much text: its metadata unpacks to over {request.limits.max_text_mb} MB. "
                    "Raise `limits.max_text_mb` to allow it."
                )
    return size, kinds


def _has_all_pixel_data(data: bytes, size: Size) -> bool:
    """Whether the compressed stream reaches its end within the complete chunks."""
    stream = zlib.decompressobj()
    room = 10 * size[0] * size[1] + 64  # A pixel takes at most 8 bytes, and a row one more.
    try:
        for kind, start, stop in chunks(data):
            for piece in range(start + 8, stop - 4, 4096) if kind == b"IDAT" else ():
                room -= len(stream.decompress(data[piece : min(piece + 4096, stop - 4)]))
                if stream.eof or room < 0:
                    return stream.eof
    except zlib.error:
        pass
    return False


def _inflated_size(kind: bytes, body: bytes, most: int) -> int:
    """The size of a chunk's compressed part, counted no further than just past `most`."""
    rest = body.partition(b"\0")[2]
    if kind == b"iTXt" and not rest.startswith(b"\1"):
        return 0
    packed = rest[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else rest[1:]
    try:
        return len(zlib.decompressobj().decompress(packed, most + 1))
    except zlib.error:
        return 0

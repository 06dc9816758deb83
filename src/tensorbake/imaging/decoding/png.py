"""Check a PNG's chunks. Pillow ignores the pixel data's checksums, and a missing end."""

import struct
import zlib

from tensorbake.errors import BadSample
from tensorbake.imaging.decoding.request import Request, truncated

SIGNATURE_BYTES = 8


def check(data: bytes, request: Request) -> None:
    view, position = memoryview(data), SIGNATURE_BYTES
    text_allowance = request.limits.max_text_mb << 20
    while True:
        if position + 12 > len(data):
            raise truncated(data)
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + 8 + length
        if end + 4 > len(data):
            raise truncated(data)
        if kind == b"IEND":
            return
        critical = not kind[0] & 0x20
        if critical and zlib.crc32(view[position + 4 : end]) != int.from_bytes(
            view[end : end + 4], "big"
        ):
            if not data[end:].strip(b"\0"):
                raise truncated(data)
            part = "pixel data" if kind == b"IDAT" else "header"
            raise BadSample(f"damaged {part}: the chunk at byte {position:,} fails its checksum")
        if kind == b"IHDR" and length >= 8:
            width, height = struct.unpack_from(">II", data, position + 8)
            request.check_size(height, width)
        elif kind in (b"zTXt", b"iTXt", b"iCCP"):
            text_allowance -= _inflated_size(kind, data[position + 8 : end], text_allowance)
            if text_allowance < 0:
                raise BadSample(
                    f"too much text: its metadata unpacks to over {request.limits.max_text_mb} MB. "
                    "Raise `limits.max_text_mb` to allow it."
                )
        position = end + 4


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

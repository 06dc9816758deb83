"""Walk the chunks of a PNG."""

import struct
from collections.abc import Iterator

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOR_TYPE, PALETTE = 25, b"\3"  # the offset of the colour type, and its value for a palette


def chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The (kind, start, stop) of each whole chunk, with its length and checksum, up to IEND."""
    start, kind = len(SIGNATURE), b""
    while start + 12 <= len(data) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, start)
        stop = start + length + 12
        if stop > len(data):
            return
        yield kind, start, stop
        start = stop

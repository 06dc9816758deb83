"""What a file's header says, for the files that Pillow cannot be asked about."""

import io
import struct
from typing import NamedTuple

from tensorbake.imaging import Size, memory
from tensorbake.imaging.decoding import pillow
from tensorbake.imaging.decoding.request import truncated

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, SAMPLE_FORMAT = 256, 257, 258, 259, 262, 339
STRIP_OFFSETS, STRIP_BYTES, TILE_OFFSETS, TILE_BYTES = 273, 279, 324, 325
# None, CCITT, LZW, JPEG, Deflate, PackBits, LZMA and Zstandard: if one fails, the data is at fault.
COMMON_COMPRESSIONS = {1, 2, 3, 4, 5, 7, 8, 32773, 32946, 34925, 50000}
RARE_COMPRESSIONS = {6: "old JPEG", 34676: "LogLuv", 34887: "LERC", 50001: "WebP", 50002: "JPEG XL"}
SAMPLE_FORMATS = {2: "signed integers", 3: "floats"}


class Variety(NamedTuple):
    size: Size
    description: str


def webp_size(data: bytes) -> Size:
    """(0, 0) if the header is damaged."""
    if data[12:16] == b"VP8X":
        return int.from_bytes(data[27:30], "little") + 1, int.from_bytes(data[24:27], "little") + 1
    if data[12:16] == b"VP8L":
        bits = int.from_bytes(data[21:25], "little")
        return (bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1
    bits = int.from_bytes(data[26:30], "little") if data[12:16] == b"VP8 " else 0
    return bits >> 16 & 0x3FFF, bits & 0x3FFF


def unsupported_variety(data: bytes, kind: str, error: str, is_open: bool) -> Variety | None:
    """What Pillow lacks for this file, or None if its `error` means damage. Raises BadSample."""
    if kind == "BMP" and error.startswith("unsupported bmp") and len(data) >= 54:
        width, height = struct.unpack_from("<ii", data, 18)
        return Variety((abs(height), abs(width)), f"its {error.removeprefix('unsupported bmp ')}")
    if kind != "TIFF":
        return None
    try:
        header = data[: 16 if b"+" in data[2:4] else 8]  # BigTIFF has the longer header.
        tags = pillow.module("TiffImagePlugin").ImageFileDirectory_v2(header)
        file = io.BytesIO(data)
        file.seek(tags.next)
        tags.load(file)
        size = int(tags[HEIGHT]), int(tags[WIDTH])
        places = (
            (TILE_OFFSETS, TILE_BYTES) if TILE_OFFSETS in tags else (STRIP_OFFSETS, STRIP_BYTES)
        )
        end = max(map(sum, zip(*(tags[tag] for tag in places), strict=True)))
        compression, bits = int(tags.get(COMPRESSION, 1)), tags.get(BITS, (1,))
        numbers = SAMPLE_FORMATS.get(tags.get(SAMPLE_FORMAT, (1,))[0], "integers")
        layout = (
            f"{len(bits)} channels of {bits[0]}-bit {numbers} in colour model {tags[PHOTOMETRIC]}"
        )
        is_cut = end > len(data)
    except Exception as fault:  # A damaged tag can have any type.
        memory.raise_if_exhausted(fault)
        return None
    if is_cut:
        raise truncated(data)
    if compression not in COMMON_COMPRESSIONS:
        return Variety(size, f"compression {RARE_COMPRESSIONS.get(compression, compression)}")
    return Variety(size, layout) if min(size) > 0 and (not is_open or "raw mode" in error) else None

"""Bare pixels, as CIFAR and MNIST store them, wrapped as PNG files.

Recipes then treat them exactly as they treat PNG files, and a user's function gets a real image.
Nothing is compressed, so the bytes, which name the cached pixels, depend on no library.
"""

import struct
import zlib

from tensorbake.sources.sample import Sample

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES = {1: 0, 3: 2}
_MAX_IN_A_BLOCK = 65535


def plane_samples(
    names: list[str], start: Sample, shape: tuple[int, int, int], labels: list[int]
) -> list[Sample]:
    """Images of (channels, height, width) that follow each other from `start`'s offset on."""
    size, member = shape[0] * shape[1] * shape[2], "x".join(map(str, shape))
    return [
        Sample(
            *(name, "planes", start.path, start.stamp, start.offset + row * size, size, member),
            label=label,
            unpacking=start.unpacking,
        )
        for row, (name, label) in enumerate(zip(names, labels, strict=True))
    ]


def png_of(planes: bytes, shape: str) -> bytes:
    channels, height, width = map(int, shape.split("x"))
    area, stride = height * width, width * channels
    pixels = bytearray(len(planes))
    for channel in range(channels):
        pixels[channel::channels] = planes[channel * area : (channel + 1) * area]
    # Each row starts with its filter, which is none.
    rows = b"\0" + b"\0".join([pixels[at : at + stride] for at in range(0, len(pixels), stride)])
    stream = [b"\x78\x01"]
    for at in range(0, len(rows), _MAX_IN_A_BLOCK):
        block = rows[at : at + _MAX_IN_A_BLOCK]
        is_last = at + len(block) == len(rows)
        stream += [struct.pack("<?HH", is_last, len(block), len(block) ^ 0xFFFF), block]
    stream.append(zlib.adler32(rows).to_bytes(4, "big"))
    header = struct.pack(">IIBB3x", width, height, 8, _COLOR_TYPES[channels])
    chunks = (b"IHDR" + header, b"IDAT" + b"".join(stream), b"IEND")
    return _SIGNATURE + b"".join(map(_framed, chunks))


def _framed(chunk: bytes) -> bytes:
    return (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")

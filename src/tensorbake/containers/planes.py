"""Raw pixels, as CIFAR and MNIST store them. Recipes use them without decoding.

Each image is also wrapped as a PNG file. A user's function receives the PNG, and the PNG's digest
identifies the image in the cache and the provenance. The PNG is not compressed, so its bytes do not
depend on a library's version.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tensorbake.samples import Sample

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES = {1: 0, 3: 2}
_MAX_IN_A_BLOCK = 65535


def plane_samples(
    names: list[str], start: Sample, shape: tuple[int, int, int], labels: list[int]
) -> list[Sample]:
    """Samples for consecutive (channels, height, width) images, from `start`'s offset on."""
    size, member = shape[0] * shape[1] * shape[2], "x".join(map(str, shape))
    path, stamp, unpacking = start.path, start.stamp, start.unpacking
    offsets = range(start.offset, start.offset + len(names) * size, size)
    return [
        Sample(name, "planes", path, stamp, offset, size, member, label=label, unpacking=unpacking)
        for name, offset, label in zip(names, offsets, labels, strict=True)
    ]


def shape_of(sample: Sample) -> tuple[int, int, int]:
    channels, height, width = map(int, sample.member.split("x"))
    return channels, height, width


def interleave(images: Sequence[bytes | memoryview], shape: tuple[int, int, int]) -> NDArray[Any]:
    """All the images, as (image, height, width, channels)."""
    import numpy as np

    planes = np.frombuffer(b"".join(images), np.uint8).reshape(-1, *shape)
    return np.stack([planes[:, channel] for channel in range(shape[0])], axis=-1)


def as_pngs(images: NDArray[Any]) -> list[bytes]:
    import numpy as np

    count, height, width, channels = images.shape
    # A row's first byte is its PNG filter type, and 0 means no filter.
    rows = np.zeros((count, height, 1 + width * channels), np.uint8)
    rows[..., 1:] = images.reshape(count, height, width * channels)
    rows = rows.reshape(count, height * (1 + width * channels))
    columns: list[Any] = [b"IDAT\x78\x01"]
    for start in range(0, rows.shape[1], _MAX_IN_A_BLOCK):
        block = rows[:, start : start + _MAX_IN_A_BLOCK]
        size = block.shape[1]
        columns += [struct.pack("<?HH", start + size == rows.shape[1], size, size ^ 0xFFFF), block]

    def joined(parts: list[Any]) -> NDArray[Any]:
        """Join `parts` into one row for each image. A `bytes` part is repeated in every row."""
        arrays = [np.frombuffer(p, np.uint8) if isinstance(p, bytes) else p for p in parts]
        return np.hstack([np.broadcast_to(part, (count, part.shape[-1])) for part in arrays])

    def checksums(function: Any, data: NDArray[Any]) -> NDArray[Any]:
        return np.array(list(map(function, data)), ">u4")[:, None].view(np.uint8)

    chunks = joined([*columns, checksums(zlib.adler32, rows)])
    header = struct.pack(">IIBB3x", width, height, 8, _COLOR_TYPES[channels])
    head = _SIGNATURE + _framed(b"IHDR" + header) + (chunks.shape[1] - 4).to_bytes(4, "big")
    return list(map(bytes, joined([head, chunks, checksums(zlib.crc32, chunks), _framed(b"IEND")])))


def _framed(chunk: bytes) -> bytes:
    return (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")

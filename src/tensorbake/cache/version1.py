"""Read the first version of the pixel cache, which has one file for each image."""

import struct
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from tensorbake.imaging import ImageArray

MAGIC = b"TBPIX001"
PREFIX = struct.Struct("<8s8sQ")  # magic, checksum of the name and all that follows, header length
ALIGNMENT = 16


class Version1Header(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    metadata: dict[str, Any]
    warnings: tuple[str, ...]
    limits: tuple[int, ...]


def read_entry(folder: Path, digest: str) -> tuple[ImageArray, tuple[int, ...]] | None:
    """An entry's image and the limits that it was made under, or None if missing or damaged."""
    import numpy as np

    try:
        data = (folder / digest[:2] / digest[2:]).read_bytes()
        magic, checksum, length = PREFIX.unpack_from(data)
    except (OSError, struct.error):
        return None
    if magic != MAGIC or checksum != xxhash.xxh3_64_digest(digest.encode() + data[16:]):
        return None
    end = PREFIX.size + length
    header = msgspec.msgpack.decode(data[PREFIX.size : end], type=Version1Header)
    array = np.frombuffer(data, header.dtype, offset=end + -end % ALIGNMENT)
    return ImageArray(array.reshape(header.shape), header.metadata, header.warnings), header.limits

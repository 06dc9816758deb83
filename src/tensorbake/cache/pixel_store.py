"""Prepared pictures, one file each, found by the digest of the bytes that they were made from.

Entries appear by rename and never change, so any number of runs and nodes can share the store
without locks. Each carries a checksum; a damaged or missing one is simply made again.
"""

import contextlib
import os
import struct
import time
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from tensorbake.imaging import Picture
from tensorbake.support.files import write_atomically
from tensorbake.support.limits import Limits

MAGIC = b"TBPIX001"
PREFIX = struct.Struct("<8s8sQ")  # magic, checksum of all that follows, header length
ALIGNMENT = 16
SECONDS_BETWEEN_TOUCHES = 24 * 3600


class Header(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    facts: dict[str, Any]
    warnings: tuple[str, ...]
    limits: tuple[int, ...]


_decode_header = msgspec.msgpack.Decoder(Header).decode


def pixels_folder(cache_dir: str) -> Path:
    return Path(cache_dir, "pixels-v1")


def index_folder(cache_dir: str) -> Path:
    return Path(cache_dir, "index-v1")


class PixelStore:
    """The entries of one `Pipeline.prepare_key`."""

    def __init__(self, cache_dir: str, key: str, limits: Limits) -> None:
        self._folder = str(pixels_folder(cache_dir) / key)
        self._limits: tuple[int, ...] = msgspec.structs.astuple(limits)

    def has(self, digest: str) -> bool:
        return os.path.exists(self._path(digest))

    def count(self) -> int:
        return sum(len(names) for _, _, names in os.walk(self._folder))

    def get(self, digest: str) -> Picture | None:
        import numpy as np

        path = self._path(digest)
        try:
            with open(path, "rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                data = memoryview(file.read(status.st_size))
        except OSError:
            return None
        if len(data) < PREFIX.size:
            return None
        magic, checksum, length = PREFIX.unpack_from(data)
        if magic != MAGIC or checksum != _checksum(digest, data[16:]):
            return None
        header = _decode_header(data[PREFIX.size : PREFIX.size + length])
        # Under a lower limit the image might be refused, and the cache must not change that.
        if any(now < then for now, then in zip(self._limits, header.limits, strict=False)):
            return None
        if time.time() - status.st_mtime > SECONDS_BETWEEN_TOUCHES:
            with contextlib.suppress(OSError):
                os.utime(path)  # `gc` goes by mtime, as many file systems keep no atime
        array = np.frombuffer(data, header.dtype, offset=_aligned(PREFIX.size + length))
        return Picture(array.reshape(header.shape), header.facts, header.warnings)

    def put(self, digest: str, picture: Picture) -> None:
        array = picture.array
        header = msgspec.msgpack.encode(
            Header(array.dtype.str, array.shape, picture.facts, picture.warnings, self._limits)
        )
        head = struct.pack("<Q", len(header)) + header
        head = head.ljust(_aligned(PREFIX.size + len(header)) - 16, b"\0")
        pixels = array.data.cast("B")
        write_atomically(self._path(digest), MAGIC + _checksum(digest, head, pixels) + head, pixels)

    def _path(self, digest: str) -> str:
        return f"{self._folder}/{digest[:2]}/{digest[2:]}"


def _checksum(digest: str, *parts: bytes | memoryview) -> bytes:
    # Starting from the entry's name also catches a whole entry that lies under another's.
    checksum = xxhash.xxh3_64(digest.encode())
    for part in parts:
        checksum.update(part)
    return checksum.digest()


def _aligned(offset: int) -> int:
    return -(-offset // ALIGNMENT) * ALIGNMENT

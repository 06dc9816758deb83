"""Prepared pictures, found by the digest of the bytes that they were made from.

An entry is a checksum, a header's length, that header, and its arrays. The checksum also covers the
entry's name, so a damaged or misplaced entry counts as missing and is made again.
"""

import contextlib
import math
import os
import struct
import time
from collections.abc import Sequence
from typing import Any

import msgspec
import xxhash

from tensorbake.cache import pixels_folder, version1
from tensorbake.cache.packs import SLOT, Location, PackIndex, PackWriter, pack_names, read_slots
from tensorbake.imaging import ImageArray
from tensorbake.support.limits import Limits

PREFIX = struct.Struct("<QQ")
ALIGNMENT = 16
SECONDS_BETWEEN_TOUCHES = 24 * 3600
MAX_OPEN_PACKS = 64


class Header(msgspec.Struct, array_like=True):
    limits: tuple[int, ...]
    pictures: list[tuple[str, tuple[int, ...], dict[str, Any], tuple[str, ...]]]


_encode_header = msgspec.msgpack.Encoder().encode
_decode_header = msgspec.msgpack.Decoder(Header).decode


class PixelStore:
    """The entries of one `Pipeline.prepare_key`. It may be copied by a fork until it is written."""

    def __init__(
        self, cache_dir: str, key: str, limits: Limits, writer: str = "pixels", expected: int = 1
    ) -> None:
        """`writer` starts the names of the packs that it writes, for about `expected` entries."""
        self.folder = pixels_folder(cache_dir) / key
        self._old_folder = pixels_folder(cache_dir, 1) / key
        self._has_old_entries = self._old_folder.is_dir()
        self._limits: tuple[int, ...] = msgspec.structs.astuple(limits)
        self._writer = PackWriter(self.folder, writer, expected)
        self._written: dict[str, Location] = {}
        self._open_packs: dict[str, tuple[int, int]] = {}
        self._index: PackIndex | None = None

    def count(self) -> int:
        names = pack_names(self.folder)
        return sum(len(read_slots(self.folder / name)) for name in names) // SLOT.size

    def load_index(self) -> PackIndex:
        self._index = self._index or PackIndex(self.folder)
        return self._index

    def find(self, name: str) -> tuple[list[ImageArray], Location] | None:
        own = self._written.get(name)
        for location in [own] if own else self.load_index().find(_key(name)):
            if pictures := self.read(name, location):
                return pictures, location
        return None

    def find_in_version_1(self, name: str) -> ImageArray | None:
        entry = version1.read_entry(self._old_folder, name) if self._has_old_entries else None
        return entry[0] if entry and self._allows(entry[1]) else None

    def read(self, name: str, location: Location) -> list[ImageArray] | None:
        import numpy as np

        try:
            descriptor, pack_size = self._open(location)
            if not PREFIX.size <= location.size <= pack_size - location.offset:
                return None
            data = os.pread(descriptor, location.size, location.offset)
            checksum, length = PREFIX.unpack_from(data)
        except (OSError, struct.error):
            return None
        view = memoryview(data)
        if checksum != _checksum(name, [view[PREFIX.size :]], length):
            return None
        header = _decode_header(view[PREFIX.size : PREFIX.size + length])
        if not self._allows(header.limits):
            return None
        pictures, end = [], PREFIX.size + length
        for dtype, shape, metadata, warnings in header.pictures:
            start = end + -end % ALIGNMENT
            array = np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
            pictures.append(ImageArray(array, metadata, warnings))
            end = start + array.nbytes
        return pictures

    def put(self, name: str, pictures: Sequence[ImageArray]) -> Location:
        described = [(p.array.dtype.str, p.array.shape, p.metadata, p.warnings) for p in pictures]
        header = _encode_header(Header(self._limits, described))
        chunks: list[bytes | memoryview] = [header]
        for picture in pictures:
            chunks += [bytes(-len(chunks[-1]) % ALIGNMENT), picture.array.data.cast("B")]
        prefix = PREFIX.pack(_checksum(name, chunks, len(header)), len(header))
        location = self._written[name] = self._writer.add(_key(name), [prefix, *chunks])
        return location

    def remove_packs(self, writer: str) -> None:
        for name in pack_names(self.folder):
            if name.startswith(f"{writer}-"):
                (self.folder / name).unlink(missing_ok=True)

    def close(self) -> None:
        self._writer.close()
        self._close_packs()

    def _allows(self, limits: tuple[int, ...]) -> bool:
        """Under a lower limit the image might be refused, and the cache must not change that."""
        pairs = zip(self._limits, limits, strict=False)
        return limits == self._limits or all(now >= then for now, then in pairs)

    def _open(self, location: Location) -> tuple[int, int]:
        """A pack's descriptor and size. One that is still being written may have grown."""
        known = self._open_packs.get(location.pack)
        if known and known[1] >= location.offset + location.size:
            return known
        if not known and len(self._open_packs) >= MAX_OPEN_PACKS:
            self._close_packs()
        descriptor = known[0] if known else os.open(self.folder / location.pack, os.O_RDONLY)
        status = os.fstat(descriptor)
        if time.time() - status.st_mtime > SECONDS_BETWEEN_TOUCHES:
            with contextlib.suppress(OSError):
                os.utime(descriptor)  # `gc` goes by mtime, as many file systems keep no atime.
        self._open_packs[location.pack] = descriptor, status.st_size
        return descriptor, status.st_size

    def _close_packs(self) -> None:
        while self._open_packs:
            os.close(self._open_packs.popitem()[1][0])


def _key(name: str) -> int:
    return int(name[:16], 16)


def _checksum(name: str, parts: Sequence[bytes | memoryview], seed: int) -> int:
    checksum = xxhash.xxh3_64(name.encode(), seed)
    for part in parts:
        checksum.update(part)
    return checksum.intdigest()

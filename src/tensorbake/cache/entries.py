"""The bytes of one cache entry: all that was prepared from one source.

    checksum, the header's length | header | arrays, each at a multiple of `ALIGNMENT`

The header has the limits, a description of each array, and for a user's function its `reads`.
It also says whether the array is stored as `compression` describes. Tiles never are.
The checksum also covers the entry's name, so a damaged or misplaced entry counts as missing.
"""

import functools
import math
import os
import struct
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, overload

import msgspec
import numpy as np
from xxhash import xxh3_64

from tensorbake.cache.compression import compress, decompress
from tensorbake.imaging import ImageArray
from tensorbake.support.files import read_all

PREFIX = struct.Struct("<QQ")
ALIGNMENT = 16
MAX_HELD_BYTES = 16 << 20  # A larger entry is held in memory one array at a time.
CHUNK_BYTES = 1 << 20
MAX_REMEMBERED_HEADER = 4096

# An array's type, shape, metadata and warnings.
Description = tuple[str, tuple[int, ...], dict[str, Any], tuple[str, ...]]


class _EntryHeader(msgspec.Struct, array_like=True):
    limits: tuple[int, ...]
    described: list[msgspec.Raw]
    reads: str = ""
    is_compressed: bool = False


_encode = msgspec.msgpack.Encoder().encode
_decode_header = msgspec.msgpack.Decoder(_EntryHeader).decode
_decode_description = msgspec.msgpack.Decoder(Description).decode
_decode_shape = msgspec.msgpack.Decoder(
    tuple[str, tuple[int, ...], msgspec.Raw, msgspec.Raw]
).decode


class CachedPixels(NamedTuple):
    limits: tuple[int, ...]  # the config's `limits` when the entry was made
    images: Sequence[ImageArray]
    reads: str  # the name of a link in `read_chains`, or empty


def encode(
    name: str, limits: tuple[int, ...], image: ImageArray, reads: str = ""
) -> list[bytes | memoryview]:
    array, metadata, warnings = image
    described = [(array.dtype.str, array.shape, metadata, warnings)]
    compressed = compress(array)
    header = _encode((limits, described, reads, bool(compressed)))
    padded, data = header + bytes(-len(header) % ALIGNMENT), compressed or array.data.cast("B")
    checksum = xxh3_64(name.encode() + padded, len(header))
    checksum.update(data)
    return [PREFIX.pack(checksum.intdigest(), len(header)) + padded, data]


def encode_tiles(
    name: str,
    limits: tuple[int, ...],
    images: Iterable[ImageArray],
    folder: Path,
    reads_after: Callable[[], str],
) -> Iterator[bytes]:
    """Encode an entry that has several arrays.

    The header comes first, but is known only after the last tile, so the arrays are spooled to a
    temporary file in `folder`.
    """
    import tempfile

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.SpooledTemporaryFile(MAX_HELD_BYTES, dir=str(folder)) as spool:
        described = []
        for array, metadata, warnings in images:
            described.append(
                msgspec.Raw(_encode((array.dtype.str, array.shape, metadata, warnings)))
            )
            spool.write(bytes(-spool.tell() % ALIGNMENT))
            spool.write(array.data.cast("B"))
        header = _encode((limits, described, reads_after()))

        def body() -> Iterator[bytes]:
            spool.seek(0)
            padding = bytes(-len(header) % ALIGNMENT)
            return chain([header, padding], iter(lambda: spool.read(CHUNK_BYTES), b""))

        yield PREFIX.pack(_checksum(name, len(header), body()), len(header))
        yield from body()


def decode(name: str, data: bytes | memoryview) -> CachedPixels | None:
    """Decode an entry, whose arrays are then views of `data`. Returns None if it is damaged."""
    if len(data) < PREFIX.size:
        return None
    recorded, length = PREFIX.unpack_from(data)
    checksum, body = xxh3_64(name.encode(), length), memoryview(data)[PREFIX.size :]
    checksum.update(body)
    if checksum.intdigest() != recorded:
        return None
    # Images of the same size have the same header, so cache the parsing of short headers.
    parse = _parse_remembered if length < MAX_REMEMBERED_HEADER else _parse
    header, arrays = parse(bytes(body[:length]))
    images = [
        ImageArray(
            decompress(body[offset:], shape)
            if header.is_compressed
            else np.ndarray(shape, dtype, body, offset),
            metadata,
            warnings,
        )
        for offset, (dtype, shape, metadata, warnings) in arrays
    ]
    return CachedPixels(header.limits, images, header.reads)


def open_large(name: str, descriptor: int, offset: int, size: int) -> CachedPixels | None:
    """Like `decode`, for an entry in a file. Verifies it at once, but reads arrays on demand."""
    recorded, length = PREFIX.unpack(read_all(descriptor, PREFIX.size, offset).ljust(PREFIX.size))
    start, stop = offset + PREFIX.size, offset + size
    starts = range(start, stop, CHUNK_BYTES)
    chunks = (read_all(descriptor, min(CHUNK_BYTES, stop - at), at) for at in starts)
    if _checksum(name, length, chunks) != recorded:
        return None
    header = _decode_header(read_all(descriptor, length, start))
    if header.is_compressed:
        return decode(name, read_all(descriptor, size, offset))
    images = _StoredImages(descriptor, start, header.described, _offsets(length, header.described))
    return CachedPixels(header.limits, images, header.reads)


class _StoredImages(Sequence[ImageArray]):
    def __init__(
        self, descriptor: int, start: int, described: list[msgspec.Raw], offsets: list[int]
    ) -> None:
        self._descriptor = os.dup(descriptor)  # Keeps the pack readable if `gc` removes it.
        weakref.finalize(self, os.close, self._descriptor)
        self._start, self._described, self._offsets = start, described, offsets

    def __len__(self) -> int:
        return len(self._described)

    @overload
    def __getitem__(self, index: int) -> ImageArray: ...

    @overload
    def __getitem__(self, index: slice) -> list[ImageArray]: ...

    def __getitem__(self, index: int | slice) -> ImageArray | list[ImageArray]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        dtype, shape, metadata, warnings = _decode_description(self._described[index])
        size, offset = _bytes_of(dtype, shape), self._start + self._offsets[index]
        data = read_all(self._descriptor, size, offset)
        return ImageArray(np.ndarray(shape, dtype, data), metadata, warnings)


def _parse(data: bytes) -> tuple[_EntryHeader, list[tuple[int, Description]]]:
    header = _decode_header(data)
    offsets = _offsets(len(data), header.described)
    return header, list(zip(offsets, map(_decode_description, header.described), strict=True))


_parse_remembered = functools.lru_cache(1024)(_parse)


def _offsets(header_length: int, described: list[msgspec.Raw]) -> list[int]:
    offsets, end = [], header_length
    for dtype, shape, _, _ in map(_decode_shape, described):
        offsets.append(end + -end % ALIGNMENT)
        end = offsets[-1] + _bytes_of(dtype, shape)
    return offsets


def _bytes_of(dtype: str, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize


def _checksum(name: str, header_length: int, chunks: Iterable[bytes]) -> int:
    checksum = xxh3_64(name.encode(), header_length)
    for chunk in chunks:
        checksum.update(chunk)
    return checksum.intdigest()

"""Atomic writes, and the checksummed, versioned record files that hold the bookkeeping."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
import xxhash

T = TypeVar("T")
AnyPath = str | os.PathLike[str]

# Records can always be rebuilt, so a record with another version counts as absent.
RECORD_MAGIC = b"TBREC001"
TEMPORARY_SUFFIX = ".tensorbake-tmp"
MAX_CHUNKS = 1024  # in one `writev`
MAX_GAP = 1 << 13  # Reading a gap of this many unwanted bytes costs as much as one more call.
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def temporary_name(folder: AnyPath) -> str:
    return f"{folder}/.{os.urandom(8).hex()}{TEMPORARY_SUFFIX}"


def _create(path: str) -> int:
    """Create a new file, and its folder if needed, and return the descriptor."""
    try:
        return os.open(path, NEW_FILE, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, NEW_FILE, 0o666)


def write_all(descriptor: int, *chunks: bytes | memoryview) -> None:
    """Write all chunks, in one call if possible, which lets the kernel allocate large pages."""
    written = os.writev(descriptor, chunks[:MAX_CHUNKS])
    if len(chunks) == 1 and written == len(chunks[0]):
        return
    # Finish a short write. A full disk first accepts part of the data, and only then raises an
    # error.
    for chunk in chunks:
        while written < len(chunk):
            written += os.write(descriptor, memoryview(chunk)[written:])
        written -= len(chunk)


def read_all(descriptor: int, size: int, offset: int) -> bytes:
    """Like `os.pread`, but retries short reads, which occur above 2 GB and on network mounts."""
    parts = [os.pread(descriptor, size, offset)]
    done = len(parts[0])
    while done < size and parts[-1]:
        parts.append(os.pread(descriptor, size - done, offset + done))
        done += len(parts[-1])
    return b"".join(parts)


def read_spans(
    read: Callable[[int, int], bytes], spans: Sequence[tuple[int, int]]
) -> list[bytes] | list[memoryview]:
    """Read each (offset, size) span. Spans that lie close together share one `read` call."""
    if len(spans) > 1:
        start, stop = min(spans)[0], max(map(sum, spans))
        if stop - start <= sum([size for _, size in spans]) + len(spans) * MAX_GAP:
            data = memoryview(read(stop - start, start))
            return [data[offset - start : offset - start + size] for offset, size in spans]
    return [read(size, offset) for offset, size in spans]


def write_atomically(path: AnyPath, *chunks: bytes | memoryview) -> None:
    """Write beside `path` and rename, making the folder if need be."""
    temporary = temporary_name(os.path.dirname(path) or ".")
    try:
        descriptor = _create(temporary)
        try:
            write_all(descriptor, *chunks)
        finally:
            os.close(descriptor)
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError):
            error.filename = os.fspath(path)
        raise


def encode_record(value: object) -> bytes:
    body = msgspec.msgpack.encode(value)
    return RECORD_MAGIC + xxhash.xxh3_64_digest(body) + body


def decode_record(data: bytes, model: type[T]) -> T | None:
    """None if the record is damaged or of another version."""
    view = memoryview(data)
    if view[:8] != RECORD_MAGIC or view[8:16] != xxhash.xxh3_64_digest(view[16:]):
        return None
    try:
        return msgspec.msgpack.decode(view[16:], type=model)
    except msgspec.DecodeError:
        return None


def write_record(path: AnyPath, value: object) -> None:
    write_atomically(path, encode_record(value))


def read_record(path: AnyPath, model: type[T]) -> T | None:
    """The record at `path`, or None if it is absent, damaged or of another version."""
    try:
        with open(path, "rb") as file:
            return decode_record(file.read(), model)
    except OSError:
        return None

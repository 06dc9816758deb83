"""Whole-or-absent writes, and the checksummed, versioned records that bookkeeping is kept in."""

import contextlib
import os
from typing import TypeVar

import msgspec
import xxhash

T = TypeVar("T")
AnyPath = str | os.PathLike[str]

# Records can always be derived again, so one of another version simply counts as absent.
RECORD_MAGIC = b"TBREC001"
TEMPORARY_SUFFIX = ".tensorbake-tmp"


def temporary_name(folder: AnyPath) -> str:
    return os.path.join(folder, f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")


def write_atomically(path: AnyPath, *chunks: bytes | memoryview) -> None:
    """Write beside `path` and rename, making the folder if need be."""
    folder = os.path.dirname(path) or "."
    temporary = temporary_name(folder)
    try:
        try:
            file = open(temporary, "wb")  # noqa: SIM115
        except FileNotFoundError:
            os.makedirs(folder, exist_ok=True)
            file = open(temporary, "wb")  # noqa: SIM115
        with file:
            file.writelines(chunks)
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError):
            error.filename = os.fspath(path)
        raise


def write_record(path: AnyPath, value: object) -> None:
    body = msgspec.msgpack.encode(value)
    write_atomically(path, RECORD_MAGIC, xxhash.xxh3_64_digest(body), body)


def read_record(path: AnyPath, model: type[T]) -> T | None:
    """The record at `path`, or None if it is absent, damaged or of another version."""
    try:
        with open(path, "rb") as file:
            data = memoryview(file.read())
        if data[:8] != RECORD_MAGIC or data[8:16] != xxhash.xxh3_64_digest(data[16:]):
            return None
        return msgspec.msgpack.decode(data[16:], type=model)
    except (OSError, msgspec.DecodeError):
        return None

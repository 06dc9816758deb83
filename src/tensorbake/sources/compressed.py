"""Files that are one gzip, bzip2 or xz stream, which can only be read from the start."""

import importlib
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from tensorbake.errors import UserError
from tensorbake.sources.copies import copy_path
from tensorbake.sources.names import cannot_read, spell
from tensorbake.sources.sample import Unpacking
from tensorbake.support.digests import stamp
from tensorbake.support.limits import HARMLESS_INFLATED_BYTES, Limits
from tensorbake.support.wording import size_text

# By a file's first bytes: the program that makes it, and Python's module for it.
_KINDS = {b"\x1f\x8b": ("gzip", "gzip"), b"BZh": ("bzip2", "bz2"), b"\xfd7zXZ": ("xz", "lzma")}
_CHUNK = 1 << 20
_WORTH_ANNOUNCING = 500 << 20


def is_compressed(start: bytes) -> bool:
    return start.startswith(tuple(_KINDS))


def decompression(path: Path, file_stamp: int, size: int, index_dir: Path | None) -> Unpacking:
    return Unpacking("decompress", copy_path(index_dir, path, file_stamp), size)


def decompressed_start(path: bytes, limits: Limits) -> bytes:
    """Enough of it to tell what it holds."""
    return next(_chunks(path, limits, 4096), b"")


def decompress(path: bytes, file_stamp: int, limits: Limits) -> Iterator[bytes]:
    if (size := os.stat(path).st_size) > _WORTH_ANNOUNCING:
        print(f"decompressing {spell(path)} ({size_text(size)}) into the cache", file=sys.stderr)
    yield from _chunks(path, limits, _CHUNK)
    if stamp(os.stat(path)) != file_stamp:
        raise UserError(f"{spell(path)} changed while it was read. Is it still being written?")


def check_inflation(path: bytes, packed: int, unpacked: int, limits: Limits) -> None:
    if unpacked > max(HARMLESS_INFLATED_BYTES, packed * limits.max_inflation):
        raise UserError(
            f"{spell(path)}: {size_text(packed)} of it inflate to {size_text(unpacked)}, more than "
            f"{limits.max_inflation:,} times. Raise `limits.max_inflation` to read it."
        )


def _chunks(path: bytes, limits: Limits, chunk_size: int) -> Iterator[bytes]:
    with open(path, "rb") as file:
        start, done = file.peek(8), 0
        program, name = next(kind for magic, kind in _KINDS.items() if start.startswith(magic))
        module = importlib.import_module(name)
        try:
            with module.open(file) as stream:
                while chunk := stream.read(chunk_size):
                    done += len(chunk)
                    check_inflation(path, file.tell(), done, limits)
                    yield chunk
        except EOFError:
            raise UserError(
                f"{spell(path)} is truncated: its {program} stream has no end"
            ) from None
        except (OSError, zlib.error, getattr(module, "LZMAError", OSError)) as error:
            if isinstance(error, OSError) and error.errno:
                raise cannot_read(path, error) from None
            raise UserError(f"{spell(path)} is damaged: {program} says `{error}`") from None

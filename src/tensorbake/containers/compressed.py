"""Files that are one gzip, bzip2, xz or zstd stream, which can only be read from the start."""

import importlib
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorbake.containers.copies import copy_path
from tensorbake.errors import UserError
from tensorbake.samples import Unpacking
from tensorbake.samples.names import cannot_read, spell
from tensorbake.storage import open_file, stat
from tensorbake.support.limits import HARMLESS_INFLATED_BYTES, Limits
from tensorbake.support.stamps import agree, stamp
from tensorbake.support.wording import size_text

# Maps a file's magic bytes to the compressor's name and the Python module that reads it.
_KINDS = {
    b"\x1f\x8b": ("gzip", "gzip"),
    b"BZh": ("bzip2", "bz2"),
    b"\xfd7zXZ": ("xz", "lzma"),
    b"(\xb5/\xfd": ("zstd", ""),
    b"P*M\x18": ("zstd", ""),  # `pzstd` output starts with a skippable frame.
}
_LONGEST_WINDOW = 31  # log2 of the largest zstd window, which `zstd --long=31` uses
_CHUNK = 1 << 20
_WORTH_ANNOUNCING = 500 << 20


def is_compressed(start: bytes) -> bool:
    return start.startswith(tuple(_KINDS))


def zstd() -> Any:
    name = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise UserError("reading zstd needs backports.zstd in the jobs' environment") from None


def decompression(path: Path, file_stamp: int, size: int, index_dir: Path | None) -> Unpacking:
    return Unpacking("decompress", copy_path(index_dir, path, file_stamp), size)


def decompressed_start(path: bytes, limits: Limits) -> bytes:
    """The first decompressed bytes of the file, enough to tell its format."""
    return next(_chunks(path, limits, 4096), b"")


def decompress(path: bytes, file_stamp: int, limits: Limits) -> Iterator[bytes]:
    if (size := stat(path).st_size) > _WORTH_ANNOUNCING:
        print(f"decompressing {spell(path)} ({size_text(size)}) into the cache", file=sys.stderr)
    yield from _chunks(path, limits, _CHUNK)
    if not agree(stamp(stat(path)), file_stamp):
        raise UserError(f"{spell(path)} changed while it was read. Is it still being written?")


def check_inflation(path: bytes, packed: int, unpacked: int, limits: Limits) -> None:
    if unpacked > max(HARMLESS_INFLATED_BYTES, packed * limits.max_inflation):
        raise UserError(
            f"{spell(path)}: {size_text(packed)} of it inflate to {size_text(unpacked)}, more than "
            f"{limits.max_inflation:,} times. Raise `limits.max_inflation` to read it."
        )


def _chunks(path: bytes, limits: Limits, chunk_size: int) -> Iterator[bytes]:
    with open_file(path) as file:
        start, done = file.read(8), file.seek(0)
        program, name = next(kind for magic, kind in _KINDS.items() if start.startswith(magic))
        module = importlib.import_module(name) if name else zstd()
        options = (
            {}
            if name
            else {"options": {module.DecompressionParameter.window_log_max: _LONGEST_WINDOW}}
        )
        damage = getattr(module, "LZMAError", None) or getattr(module, "ZstdError", zlib.error)
        try:
            with module.open(file, **options) as stream:
                while chunk := stream.read(chunk_size):
                    done += len(chunk)
                    check_inflation(path, file.tell(), done, limits)
                    yield chunk
        except EOFError:
            raise UserError(
                f"{spell(path)} is truncated: its {program} stream has no end"
            ) from None
        except (OSError, damage) as error:
            if isinstance(error, OSError) and error.errno:
                raise cannot_read(path, error) from None
            raise UserError(f"{spell(path)} is damaged: {program} says `{error}`") from None

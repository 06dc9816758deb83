"""Parquet files: their small columns, and the images that one of their columns holds.

A value cannot be read without the pages around it, and a shuffled target wants a few rows of every
row group in each of its jobs. Such a group's images are unpacked once, into a copy in the cache:

    the values, one after another | where each starts, and where the last one ends
"""

import contextlib
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorbake.containers.compressed import check_inflation
from tensorbake.containers.copies import Copy, copy_path
from tensorbake.errors import UserError
from tensorbake.samples import Sample, Unpacking
from tensorbake.samples.names import cannot_read, spell
from tensorbake.storage import is_url, open_file, stat
from tensorbake.support.extras import import_extra
from tensorbake.support.limits import Limits

_OFFSET = struct.Struct("<Q")
_BOUNDS = struct.Struct("<QQ")
_RELEASE_EVERY = 16 << 20
_BYTES_IN_A_BATCH = 2 << 20


@contextlib.contextmanager
def open_parquet(path: bytes, mapped: mmap.mmap | None = None) -> Iterator[Any]:
    """Yield a `ParquetFile` that reads a page at a time. Read errors become UserErrors."""
    try:
        arrow, parquet = import_extra("pyarrow"), import_extra("pyarrow.parquet")
    except UserError as error:
        raise UserError(f"{spell(path)}: {error}") from None
    options = {"pre_buffer": False, "page_checksum_verification": True}
    try:
        if is_url(path):
            stream = arrow.PythonFile(open_file(path), "r")
        else:
            stream = arrow.BufferReader(mapped) if mapped else arrow.OSFile(path)
        with stream:
            yield parquet.ParquetFile(stream, buffer_size=0 if mapped else 1 << 16, **options)
    except MemoryError:
        raise
    except (OSError, UnicodeDecodeError, arrow.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:
            raise cannot_read(path, OSError(error.errno, os.strerror(error.errno))) from None
        with open_file(path) as file:
            if file.read(23) == b"version https://git-lfs":
                raise UserError(
                    f"{spell(path)} is a Git LFS pointer. Run `git lfs pull`."
                ) from None
        cause = " ".join(str(error).split())
        raise UserError(
            f"{spell(path)} is truncated, damaged or not Parquet: {cause:.300}"
        ) from None


def group_unpacking(
    path: Path, stamp: int, column: str, group: int, rows: range, size: int, index_dir: Path | None
) -> Unpacking:
    """How to unpack one column of one row group.

    `column` is a leaf, such as `image.bytes`. `rows` are the group's row numbers within the file.
    """
    copy = copy_path(index_dir, path, stamp, column, group)
    return Unpacking("parquet", copy, size, (column, group, rows.start, rows.stop))


def rows_of(unpacking: Unpacking) -> range:
    return range(*map(int, unpacking.part[2:]))


def chunk_of(file: Any, leaf: str, group: int) -> Any:
    """The metadata of one column in one row group."""
    metadata = file.metadata.row_group(group)
    chunks = map(metadata.column, range(metadata.num_columns))
    return next(chunk for chunk in chunks if chunk.path_in_schema == leaf)


def binary_values(
    path: bytes, file: Any, column: str, group: int, limits: Limits
) -> Iterator[memoryview | None]:
    """A row group's values, of which only a few are in memory at a time."""
    # Arrow unpacks a whole page at once, so first check the size that the footer declares.
    size = chunk_of(file, column, group).total_uncompressed_size
    check_inflation(path, stat(path).st_size, size, limits)
    metadata = file.metadata.row_group(group)
    step = max(1, _BYTES_IN_A_BATCH * metadata.num_rows // max(metadata.total_byte_size, 1))
    for batch in file.iter_batches(min(step, 256), [group], [column], use_threads=False):
        for value in leaf_of(batch.column(0)):
            yield memoryview(value.as_buffer()).cast("B") if value.is_valid else None


def leaf_of(array: Any) -> Any:
    """The plain values of a column. Arrow reads a struct's field as a one-field struct."""
    leaf = array.flatten()[0] if array.type.num_fields else array
    return leaf.dictionary_decode() if hasattr(leaf, "dictionary_decode") else leaf


def group_values(path: bytes, unpacking: Unpacking, limits: Limits) -> Iterator[bytes | memoryview]:
    """The value of each row in the row group. A null gives empty bytes."""
    column, group = unpacking.part[:2]
    count = size = released = 0
    # A page may hold a thousand images, so save memory by mapping the file and using the system's
    # allocator. Plain reads and Arrow's allocator would both keep more copies of the page.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    mapped, packed = None, stat(path).st_size
    if not is_url(path):
        with open(path, "rb") as stream:
            mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    with open_parquet(path, mapped) as file:
        for value in binary_values(path, file, str(column), int(group), limits):
            count, size = count + 1, size + len(value or b"")
            check_inflation(path, packed, size, limits)
            yield value or b""
            if mapped and size > released:  # Mapped pages count as memory until they are released.
                mapped.madvise(mmap.MADV_DONTNEED)
                released = size + _RELEASE_EVERY
    if count != len(rows_of(unpacking)):
        raise UserError(f"{spell(path)} is damaged: row group {group} lacks some of its rows")


def unpack_group(path: bytes, unpacking: Unpacking, limits: Limits) -> Iterator[bytes | memoryview]:
    bounds = [0]
    for value in group_values(path, unpacking, limits):
        bounds.append(bounds[-1] + len(value))
        yield value
    yield b"".join(map(_OFFSET.pack, bounds))


def find_row(copy: Copy, sample: Sample) -> tuple[int, int]:
    """The size and offset of a row's value in the copy of its group."""
    assert sample.unpacking
    from_the_end = (rows_of(sample.unpacking).stop - sample.offset + 1) * _OFFSET.size
    start, stop = _BOUNDS.unpack(copy.read(_BOUNDS.size, copy.size - from_the_end))
    return stop - start, start

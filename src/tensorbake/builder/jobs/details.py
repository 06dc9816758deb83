"""An `emit_shard` job's details: its `Totals`, then its `Row`s in lists of bounded length.

Each record follows its length, so that neither writing nor reading holds all the rows.
"""

import os
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

from tensorbake.builder.jobs.harness import went_missing
from tensorbake.builder.records import Row, Totals
from tensorbake.support.files import decode_record, encode_record, temporary_name

T = TypeVar("T")
LENGTH = struct.Struct("<Q")


def append_record(file: BinaryIO, value: Totals | list[Row]) -> None:
    record = encode_record(value)
    file.write(LENGTH.pack(len(record)) + record)


def write_details(path: Path, totals: Totals, row_files: list[str], scratch: str) -> None:
    """`row_files` hold the rows, in order, as `append_record` wrote them."""
    temporary = temporary_name(scratch)
    with open(temporary, "wb") as file:
        append_record(file, totals)
        for name in row_files:
            with open(name, "rb") as rows:
                shutil.copyfileobj(rows, file)
    path.parent.mkdir(exist_ok=True)
    os.replace(temporary, path)


def read_totals(path: Path) -> Totals:
    with _open(path) as file:
        return _next_record(file, Totals, path)


def read_rows(path: Path) -> Iterator[Row]:
    with _open(path) as file:
        file.seek(_next_length(file, path), os.SEEK_CUR)
        while file.tell() < os.fstat(file.fileno()).st_size:
            yield from _next_record(file, list[Row], path)


def _open(path: Path) -> BinaryIO:
    try:
        return open(path, "rb")
    except FileNotFoundError:
        raise went_missing(path) from None


def _next_length(file: BinaryIO, path: Path) -> int:
    length = int.from_bytes(file.read(LENGTH.size), "little")
    if not 0 < length <= os.fstat(file.fileno()).st_size - file.tell():
        raise went_missing(path)
    return length


def _next_record(file: BinaryIO, model: type[T], path: Path) -> T:
    record = decode_record(file.read(_next_length(file, path)), model)
    if record is None:
        raise went_missing(path)
    return record

"""List and read the rows of an `.npz` file's `data` without loading the array."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from msgspec import Struct

from tensorbake.containers import array_rows
from tensorbake.containers.listings import indexed
from tensorbake.containers.zips import STORED, read_local_header
from tensorbake.errors import DAMAGED_NPY, UserError
from tensorbake.samples import Sample
from tensorbake.storage import open_on_disk, reader_at
from tensorbake.support.limits import HARMLESS_INFLATED_BYTES, Limits

_DATA = "data.npy"
_CHUNK = 1 << 20


class NpzRows(Struct):
    labels: list[int]
    shape: tuple[int, int, int]
    row_bytes: int


class _ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: Any

    @property
    def row_bytes(self) -> int:
        return int(math.prod(self.shape[1:]) * self.dtype.itemsize)


def list_npz_rows(path: Path, index_dir: Path | None, limits: Limits) -> array_rows.ArrayListing:
    """List the rows as samples. A sample's `offset` is its row number."""
    rows, file_stamp = indexed(path, NpzRows, lambda: _scan(path, limits), index_dir)
    location, split, size = os.fsencode(path), path.stem, rows.row_bytes
    samples = [
        Sample(array_rows.row_name(split, row), "npz", location, file_stamp, row, size, label=label)
        for row, label in enumerate(rows.labels)
    ]
    return array_rows.ArrayListing(samples, rows.shape)


@contextlib.contextmanager
def open_rows(path: Path) -> Iterator[Callable[[int], bytes]]:
    """Yield a thread-safe function from a row's number to its bytes.

    The bytes are the numpy type string, a newline, and the row's values.
    """
    import shutil
    import tempfile
    import zipfile

    import numpy as np

    with contextlib.ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        with _reporting_damage(path), zipfile.ZipFile(file) as archive:
            entry = archive.getinfo(_DATA)
            with archive.open(entry) as stream:
                header = _read_header(stream)
                if entry.compress_type == STORED:
                    start = (
                        read_local_header(reader_at(file), entry.header_offset)[1] + stream.tell()
                    )
                else:
                    # A compressed stream has no random access, and may not fit in memory.
                    file, start = stack.enter_context(tempfile.TemporaryFile()), 0
                    shutil.copyfileobj(stream, file, _CHUNK)
                    file.flush()
        tag, size = f"{header.dtype.str}\n".encode(), header.row_bytes
        if header.fortran_order:
            file = stack.enter_context(open_on_disk(path)) if start else file
            array = np.memmap(file, header.dtype, "r", start, header.shape, order="F")
            yield lambda row: tag + bytes(array[row].tobytes())
        else:
            read = reader_at(file)
            yield lambda row: tag + read(size, start + row * size)


def _scan(path: Path, limits: Limits) -> NpzRows:
    import zipfile

    with _reporting_damage(path), path.open("rb") as file, zipfile.ZipFile(file) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        array_rows.require_keys(keys, ("data", "label"), path)
        entry = archive.getinfo(_DATA)
        with archive.open(entry) as stream:
            header = _read_header(stream)
            _check_data(header, entry.file_size - stream.tell(), entry.compress_size, path, limits)
            # Reading to the end checks the CRC, which reading single rows cannot.
            size = sum(len(chunk) for chunk in iter(lambda: stream.read(_CHUNK), b""))
            _check_data(header, size, entry.compress_size, path, limits)
        array_rows.require_keys(keys, array_rows.KEYS, path)
        values = {}
        for key in ("label", "shape"):
            with archive.open(f"{key}.npy") as stream:
                values[key] = _read_values(stream, header.shape[0], f"{path}: `{key}`")
    shape = array_rows.checked_shape(values["shape"], path)
    if problem := array_rows.shape_mismatch(header.shape[1:], shape):
        raise UserError(f"{path}: each row {problem}")
    labels = array_rows.checked_labels(values["label"], header.shape[0], path)
    return NpzRows(labels, shape, header.row_bytes)


def _check_data(
    header: _ArrayHeader, size: int, packed_size: int, path: Path, limits: Limits
) -> None:
    if header.dtype.kind not in "buif" or len(header.shape) < 2:
        raise UserError(
            f"{path}: `data` must be rows of numbers, all of one length, "
            f"not an array of {header.dtype} with the shape {list(header.shape)}"
        )
    if size != header.shape[0] * header.row_bytes:
        raise UserError(f"{path} is damaged: `data` is not as long as its header says")
    array_rows.check_size(header.shape[0], header.row_bytes, path, limits)
    if size > max(HARMLESS_INFLATED_BYTES, packed_size * limits.max_inflation):
        raise UserError(
            f"{path}: `data` inflates from {packed_size:,} to {size:,} bytes, more than "
            f"{limits.max_inflation:,} times. Raise `limits.max_inflation` to read it."
        )


def _read_values(stream: IO[bytes], rows: int, where: str) -> Any:
    """Read a small array as nested lists.

    The header is checked first, because numpy allocates whatever size the header claims.
    """
    import numpy as np

    header = _read_header(stream)
    count = math.prod(side or 1 for side in header.shape)
    if count > 2 * rows + 1000 or header.dtype.itemsize > 256:
        raise UserError(
            f"{where} is an array of {header.dtype} with the shape {list(header.shape)}, which "
            f"is too large for a `data` of {rows:,} rows"
        )
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False).tolist()


def _read_header(stream: IO[bytes]) -> _ArrayHeader:
    from numpy.lib import format as npy

    is_first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    return _ArrayHeader(*read(stream))


@contextlib.contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    import zipfile
    import zlib

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is truncated, damaged or not an .npz file: {error}") from None
    except (*DAMAGED_NPY, RuntimeError) as error:
        raise UserError(f"{path} cannot be read as plain numpy arrays: {error}") from None

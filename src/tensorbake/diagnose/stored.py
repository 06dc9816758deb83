"""The numbers in a tensor file, read a part at a time, and the type of a raw file's numbers."""

import math
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError

NPY_SIGNATURE = b"\x93NUMPY"
MAX_LOADED_BYTES = 128 << 20


class Stored(NamedTuple):
    path: Path
    offset: int
    dtype: np.dtype[Any]
    size: int
    loaded: NDArray[Any] | None = None  # all the values, if they are already in memory

    def read(self, start: int, count: int) -> NDArray[Any]:
        if self.loaded is not None:
            return self.loaded[start : start + count]
        count = min(count, self.size - start)
        place = self.offset + start * self.dtype.itemsize
        values = np.fromfile(self.path, self.dtype, count, offset=place)
        if len(values) < count:
            raise UserError(f"{self.path}: it changed while it was read")
        return values.astype(self.dtype.newbyteorder("="), copy=False)


def open_npy(path: Path) -> tuple[Stored, tuple[int, ...]]:
    """The numbers in a `.npy` file, and their shape."""
    header = np.lib.format
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # numpy warns about headers written by Python 2.
            is_old = header.read_magic(file) == (1, 0)
            read = header.read_array_header_1_0 if is_old else header.read_array_header_2_0
            shape, is_fortran, dtype = read(file)
            offset = file.tell()
    except OSError:
        raise
    except Exception as error:  # A damaged header can make Python's parser raise any type.
        raise UserError(f"{path}: not a readable .npy file: {error}") from None
    size = math.prod(shape)
    if dtype.kind not in "fiub" or min(shape, default=1) < 1:
        raise UserError(f"{path}: holds {size} of {dtype}, not a tensor's numbers")
    if offset + size * dtype.itemsize > path.stat().st_size:
        raise UserError(f"{path}: not a readable .npy file: it ends before its {size:,} values do")
    stored = Stored(path, offset, dtype, size)
    if is_fortran:
        if size * dtype.itemsize > MAX_LOADED_BYTES:
            raise UserError(f"{path}: too large to read in Fortran order. Save it in C order.")
        stored = stored._replace(loaded=stored.read(0, size).reshape(shape, order="F").ravel())
    return stored, shape


def wide_type(path: Path, size: int) -> str | None:
    """The type of a raw file whose numbers clearly have more than one byte.

    In such a file, every second, fourth or eighth byte is the most significant one, and is
    distributed unlike its neighbours. In a file of 8-bit pixels, all bytes are alike.
    """
    starts = range(0, size, max(8192, size // 32 // 8 * 8))
    data = np.concatenate([np.fromfile(path, np.uint8, 8192, offset=start) for start in starts])
    data = data[: len(data) // 8 * 8]
    for width in 8, 4:  # Whole numbers, such as labels, leave their upper bytes empty.
        is_empty = np.isin(data.reshape(-1, width), (0, 255))
        if size % width == 0 and is_empty[:, 3:].all() and not is_empty[:, 0].all():
            return f"int{8 * width}"
    for width in 8, 4, 2:
        items = data.reshape(-1, width)
        items = items[items.any(axis=1)]  # Zeros look alike in every type.
        if size % width == 0 and len(items) > 1 and _upper_half_differs(items):
            with np.errstate(invalid="ignore"):
                sizes = np.abs(items.view(f"f{width}").astype(np.float64))
                if np.mean(((sizes > 1e-38) & (sizes < 1e12)) | ~np.isfinite(sizes)) > 0.9:
                    return f"float{8 * width}"
    return None


def _upper_half_differs(items: NDArray[np.uint8]) -> bool:
    """Whether the last byte of each item is unlike the last byte of its first half."""
    columns = items[:, [items.shape[1] // 2 - 1, -1]] & 0x7F  # Without the sign.
    # A few items straddle the edge of a padding of zeros, and would widen one column's spread.
    columns = columns.clip(*np.percentile(columns, [3, 97], axis=0))
    (low, high), spread = columns.mean(axis=0), columns.std(axis=0) + 1
    noise = 3 * math.hypot(*spread) / math.sqrt(len(items))
    return bool(abs(low - high) > 10 + noise or not 0.5 < spread[0] / spread[1] < 2)

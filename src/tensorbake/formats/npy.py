"""Tensors in NumPy's `.npy` format."""

import functools
import struct
from typing import BinaryIO

from tensorbake.formats._tensors import TensorFormat

MAGIC = b"\x93NUMPY\x01\x00"
LENGTH = struct.Struct("<H")
ALIGNMENT = 64
FIRST_AXIS_DIGITS = 21  # numpy leaves room for the first axis to grow


@functools.lru_cache(maxsize=256)
def npy_header(shape: tuple[int, ...], dtype: str) -> bytes:
    """What `numpy.save` writes. Importing numpy for it would double the time to publish."""
    text = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}"
    text += " " * (FIRST_AXIS_DIGITS - len(str(shape[0])) if shape else 0)
    text += " " * (ALIGNMENT - (len(MAGIC) + LENGTH.size + len(text) + 1) % ALIGNMENT) + "\n"
    return MAGIC + LENGTH.pack(len(text)) + text.encode()


class Format(TensorFormat):
    name = "npy"

    def header(self, shape: tuple[int, ...], dtype: str) -> bytes:
        return npy_header(shape, dtype)

    @staticmethod
    def skip_header(file: BinaryIO) -> None:
        from numpy.lib.format import read_array_header_1_0, read_magic

        read_magic(file)
        read_array_header_1_0(file)

"""Tensors in NumPy's `.npy` format."""

from typing import BinaryIO

from tensorbake.formats._npy_header import npy_header
from tensorbake.formats._tensors import TensorFormat


class NpyFormat(TensorFormat):
    name = "npy"

    def header(self, shape: tuple[int, ...], dtype: str) -> bytes:
        return npy_header(shape, dtype)

    @staticmethod
    def skip_header(file: BinaryIO) -> None:
        from numpy.lib.format import read_array_header_1_0, read_magic

        read_magic(file)
        read_array_header_1_0(file)


FORMAT = NpyFormat

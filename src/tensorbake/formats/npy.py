"""Tensors in NumPy's `.npy` format."""

import io
from typing import BinaryIO

from tensorbake.formats._tensors import TensorFormat


class Format(TensorFormat):
    suffix = "npy"

    def header(self, shape: tuple[int, ...], dtype: str) -> bytes:
        from numpy.lib.format import write_array_header_1_0

        buffer = io.BytesIO()
        write_array_header_1_0(buffer, {"descr": dtype, "fortran_order": False, "shape": shape})
        return buffer.getvalue()

    @staticmethod
    def skip_header(file: BinaryIO) -> None:
        from numpy.lib.format import read_array_header_1_0, read_magic

        read_magic(file)
        read_array_header_1_0(file)

"""Tensors in NumPy's `.npy` format."""

import io

from tensorbake.formats._tensors import TensorFormat


class Format(TensorFormat):
    suffix = "npy"

    def header(self, shape: tuple[int, ...], dtype: str) -> bytes:
        from numpy.lib.format import write_array_header_1_0

        buffer = io.BytesIO()
        write_array_header_1_0(buffer, {"descr": dtype, "fortran_order": False, "shape": shape})
        return buffer.getvalue()

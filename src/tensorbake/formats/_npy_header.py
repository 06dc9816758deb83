"""The header of a `.npy` file."""

import functools
import struct

MAGIC = b"\x93NUMPY\x01\x00"
LENGTH = struct.Struct("<H")
ALIGNMENT = 64
FIRST_AXIS_DIGITS = 21  # numpy leaves room for the first axis to grow


@functools.lru_cache(maxsize=256)
def npy_header(shape: tuple[int, ...], dtype: str) -> bytes:
    """The header that `numpy.save` writes. Importing numpy would double the time to publish."""
    text = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}"
    text += " " * (FIRST_AXIS_DIGITS - len(str(shape[0])) if shape else 0)
    text += " " * (ALIGNMENT - (len(MAGIC) + LENGTH.size + len(text) + 1) % ALIGNMENT) + "\n"
    return MAGIC + LENGTH.pack(len(text)) + text.encode()

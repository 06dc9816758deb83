"""Read the pickles that datasets are published as, without running code that they name.

A pickle may ask for any function. The few functions that build a numpy array are replaced by
stand-ins that only record their arguments. Every other function is refused.
"""

import functools
import io
import itertools
import math
import pickle
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tensorbake.containers.copies import copy_path
from tensorbake.errors import UserError
from tensorbake.samples import Sample, Unpacking
from tensorbake.storage import as_path
from tensorbake.support.wording import printable

# Maps numpy's integer type names to `struct` format codes.
_CODES = {"b1": "?", "i1": "b", "u1": "B", "i2": "h", "u2": "H"}
_CODES |= {"i4": "i", "u4": "I", "i8": "q", "u8": "Q"}
_DEEPEST_TUPLE = 100


class _Dtype:
    def __init__(self, name: str | bytes, *flags: object) -> None:
        self.code = _CODES[as_text(name).lstrip("<>|")]
        self.order = ">" if as_text(name).startswith(">") else "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if as_text(state[1]) == ">" else "<"


class Array:
    """The stand-in for a numpy array of integers."""

    def __init__(self, *ignored: object) -> None:
        self.shape: tuple[int, ...] = (0,)
        self.format = "<B"  # the `struct` format of one value
        self.data = b""  # in C order

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.shape, self.format = tuple(shape), dtype.order + dtype.code
        if not isinstance(data, bytes | bytearray):
            raise ValueError("an array holds objects")
        if math.prod(map(int, shape)) * struct.calcsize(self.format) != len(data):
            raise ValueError("an array is not as long as its shape says")
        self.data = bytes(data)
        if is_fortran:
            import numpy as np

            self.data = np.frombuffer(data, self.format).reshape(shape, order="F").tobytes()

    def numbers(self) -> list[int]:
        return [value for (value,) in struct.iter_unpack(self.format, self.data)]


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> Array:
    array = Array()
    array.__setstate__((shape, dtype, order == "F", data))
    return array


_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": Array,
    "numpy.core.multiarray._reconstruct": Array,
    "numpy.core.multiarray.scalar": lambda kind, data: _from_buffer(data, kind, (), "C").numbers()[
        0
    ],
    "numpy.core.numeric._frombuffer": _from_buffer,
    # Python 3 writes bytes in these two ways, in the protocols that Python 2 reads.
    "_codecs.encode": lambda text, encoding: str.encode(text, "latin-1"),
    "__builtin__.bytes": lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, where: str) -> None:
        super().__init__(io.BytesIO(data), encoding="bytes")
        self._where = where

    def find_class(self, module: str, name: str) -> Any:
        if stand_in := _STAND_INS.get(f"{module}.{name}".replace("numpy._core", "numpy.core")):
            # Wrap the stand-in, so that the pickle cannot set attributes on the shared original.
            return functools.partial(stand_in)
        raise UserError(
            f"{self._where} is refused: its pickle would run {printable(f'{module}.{name}'):.100}, "
            "and a dataset holds only numbers, strings and arrays"
        )


def load_pickle(data: bytes, where: str) -> Any:
    """Unpickle `data` into plain values and `Array`s.

    Python 2's strings become bytes, except for the keys of a top-level dict, which become text.
    """
    try:
        _check_opcodes(data)
        value = _Unpickler(data, where).load()
        return {as_text(k): v for k, v in value.items()} if isinstance(value, dict) else value
    except (UserError, MemoryError):
        raise
    except Exception as error:  # A damaged pickle can raise nearly any type.
        cause = printable(f"{type(error).__name__}: {error}")
        raise UserError(f"{where} is truncated, damaged or not a pickle ({cause:.200})") from None


def _check_opcodes(data: bytes) -> None:
    """Refuse a pickle that could exhaust memory or the stack.

    The unpickler allocates whatever lengths and memo indices a pickle claims, and recurses freely.
    """
    import pickletools

    depth = 0
    for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        if opcode.name.endswith("PUT"):
            if int(argument or 0) > count:
                raise ValueError("it refers to an object that it does not hold")
        elif opcode.name != "MEMOIZE":
            depth = depth + 1 if opcode.name.startswith("TUPLE") else 0
            if depth > _DEEPEST_TUPLE:
                raise ValueError("it is nested too deeply")


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def whole_numbers(value: object) -> list[int] | None:
    """`value` as a list of integers, or None if it is not a list or array of integers."""
    numbers = value.numbers() if isinstance(value, Array) else value
    if isinstance(numbers, list | tuple) and all(isinstance(one, int) for one in numbers):
        return [int(one) for one in numbers] if all(abs(n) < 2**63 for n in numbers) else None
    return None


def byte_strings(value: object) -> list[bytes]:
    """The bytes of an array, or of each item of a list. An item of another type gives `b""`."""
    items = value if isinstance(value, list | tuple) else [value]
    items = [item.data if isinstance(item, Array) else item for item in items]
    return [bytes(item) if isinstance(item, bytes | bytearray) else b"" for item in items]


def find_strings(data: bytes, strings: list[bytes]) -> list[int] | None:
    """The offset of each string in the pickle `data`, or None if any is not stored verbatim."""
    offsets, found, position = [], dict[int, int](), 0
    for string in strings:
        # A pickle holds an object once, however often it is used.
        if (offset := found.get(id(string))) is None:
            # Search for the start only, because `find` is slow to preprocess a long pattern.
            offset = data.find(string[:4096], position)
            if offset >= 0 and not data.startswith(string, offset):
                offset = data.find(string, offset)
            if offset < 0:
                return None
            found[id(string)], position = offset, offset + len(string)
        offsets.append(offset)
    return offsets


def place_strings(
    file: Sample,
    key: str | int,
    sizes: list[int],
    offsets: list[int] | None,
    index_dir: Path | None,
) -> list[Sample]:
    """A sample for each of the `byte_strings` under `key` in a pickle.

    The samples point into the pickle itself where possible, and otherwise into an unpacked copy.
    """
    unpacking, start = file.unpacking, file.offset
    if offsets is None or file.reader == "zip":
        copy = copy_path(index_dir, as_path(file.path), file.stamp, file.offset, key)
        unpacking, start = Unpacking("unpickle", copy, sum(sizes), (key,), file), 0
        offsets = list(itertools.accumulate(sizes[:-1], initial=0))
    return [
        replace(
            file, reader="span", offset=start + offset, size=size, member="", unpacking=unpacking
        )
        for offset, size in zip(offsets, sizes, strict=True)
    ]

"""Write pickles that Python 2 with an old numpy can read.

Python 3's pickler cannot write Python 2's `str`, and numpy 2 names modules that old numpy lacks.
"""

import pickle
import struct
from collections.abc import Iterator
from itertools import chain
from typing import Any

from tensorbake.formats import Sink
from tensorbake.storage import open_file


def dump(value: object, file: Sink) -> None:
    """Pickle `value` for Python 2.

    `bytes` loads as `str`, and `str` as `unicode`. An iterator is streamed, and loads as a list.
    """
    for chunk in chain([pickle.PROTO + b"\x02"], _encode(value), [pickle.STOP]):
        file.write(chunk)


def load_plain(path: str) -> Any:
    """Read a pickle of lists, numbers and strings. One that would run code is refused."""

    class Plain(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            raise pickle.UnpicklingError(f"it calls {module}.{name}")

    with open_file(path) as file:
        try:
            return Plain(file, encoding="bytes").load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(error) from None


def _encode(value: Any) -> Iterator[bytes]:
    if value is None:
        yield pickle.NONE
    elif isinstance(value, int):
        yield pickle.BININT + struct.pack("<i", value)
    elif isinstance(value, bytes):
        yield pickle.BINSTRING + struct.pack("<i", len(value))
        yield value
    elif isinstance(value, str):
        text = value.encode()
        yield pickle.BINUNICODE + struct.pack("<I", len(text)) + text
    elif isinstance(value, dict):
        yield from _marked([part for pair in value.items() for part in pair], pickle.DICT)
    elif isinstance(value, list | tuple | Iterator):
        yield from _marked(value, pickle.TUPLE if isinstance(value, tuple) else pickle.LIST)
    else:
        yield from _array(value)


def _marked(items: Any, closing: bytes) -> Iterator[bytes]:
    yield pickle.MARK
    for item in items:
        yield from _encode(item)
    yield closing


def _array(array: Any) -> Iterator[bytes]:
    """The opcodes for `numpy.ndarray((0,)).__setstate__((1, shape, dtype, False, data))`."""
    yield pickle.GLOBAL + b"numpy\nndarray\n"
    yield from _encode(((0,),))
    yield pickle.REDUCE + pickle.MARK
    yield from _encode(1)
    yield from _encode(array.shape)
    yield pickle.GLOBAL + b"numpy\ndtype\n"
    yield from _encode((array.dtype.str.encode(),))
    yield pickle.REDUCE + pickle.NEWFALSE
    yield from _encode(array.tobytes())
    yield pickle.TUPLE + pickle.BUILD

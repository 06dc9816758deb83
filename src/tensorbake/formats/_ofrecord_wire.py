"""OFRecord's bytes: an int64 length, then a protobuf `map<string, Feature> feature = 1`.

Every field used is length-delimited, and numeric lists are packed, so an array goes in as one
copy of its memory. protobuf's own classes would take it a number at a time.
"""

from __future__ import annotations

import functools
import os
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tensorbake.support.digests import stamp

if TYPE_CHECKING:
    from numpy.typing import NDArray

LENGTH = struct.Struct("<q")
BYTES_LIST, FLOAT_LIST, DOUBLE_LIST, INT32_LIST, INT64_LIST = range(1, 6)  # fields of `Feature`


def bytes_feature(value: bytes) -> bytes:
    return _field(BYTES_LIST, _field(1, value))


def float_feature(packed: bytes) -> bytes:
    return _field(FLOAT_LIST, _field(1, packed))


def double_feature(packed: bytes) -> bytes:
    return _field(DOUBLE_LIST, _field(1, packed))


def integers_feature(array: NDArray[Any]) -> bytes:
    fits_int32 = array.itemsize < 4 or array.dtype == "int32"
    return _field(INT32_LIST if fits_int32 else INT64_LIST, _field(1, _varints(array)))


def read_integers(packed: bytes) -> NDArray[Any]:
    import numpy as np

    groups = np.frombuffer(packed, np.uint8).astype(np.uint64)
    ends = np.flatnonzero(groups < 0x80) + 1
    starts = np.append(0, ends[:-1])
    shifts = 7 * (np.arange(len(groups)) - starts.repeat(ends - starts))
    return np.add.reduceat((groups & 0x7F) << shifts.astype(np.uint64), starts).view(np.int64)


def int32_feature(value: int) -> bytes:
    return _field(INT32_LIST, _field(1, _varint(value % 2**64)))


def record(features: dict[bytes, bytes]) -> bytes:
    """Features stand in the order of their names, as in protobuf's deterministic mode."""
    entries = [_field(1, _field(1, name) + _field(2, features[name])) for name in sorted(features)]
    return b"".join([LENGTH.pack(sum(map(len, entries))), *entries])


def read_record(path: str, row: int) -> dict[bytes, bytes]:
    """The packed values of each feature of one record that `record` wrote."""
    offset, length = _spans(path, stamp(os.stat(path)))[row]
    with open(path, "rb") as file:
        file.seek(offset)
        entries = [list(_payloads(entry)) for entry in _payloads(file.read(length))]
    return {name: next(_payloads(next(_payloads(feature)))) for name, feature in entries}


@functools.lru_cache(maxsize=1024)
def _spans(path: str, file_stamp: int) -> list[tuple[int, int]]:
    spans = []
    with open(path, "rb") as file:
        while len(head := file.read(LENGTH.size)) == LENGTH.size:
            (length,) = LENGTH.unpack(head)
            if length < 0:
                raise ValueError("a record's length is negative")
            spans.append((file.tell(), length))
            file.seek(length, os.SEEK_CUR)
    return spans


def _payloads(message: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(message):
        at, length, shift, more = at + 1, 0, 0, True
        while more:
            length |= (message[at] & 0x7F) << shift
            more, at, shift = message[at] > 0x7F, at + 1, shift + 7
        yield message[at : at + length]
        at += length


def _field(number: int, payload: bytes) -> bytes:
    return b"%c%b%b" % (number << 3 | 2, _varint(len(payload)), payload)


def _varints(array: NDArray[Any]) -> bytes:
    """`_varint` for every value at once."""
    import numpy as np

    values = array.astype(np.int64).ravel().view(np.uint64)[:, None]
    longest = max(1, -(-int(values.max()).bit_length() // 7))
    rests = values >> np.arange(0, 7 * longest, 7, dtype=np.uint64)
    groups = (rests & 0x7F).astype(np.uint8) | ((rests > 0x7F).astype(np.uint8) << 7)
    is_used = rests > 0
    is_used[:, 0] = True
    return bytes(groups[is_used].tobytes())


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])

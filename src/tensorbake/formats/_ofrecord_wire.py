"""OFRecord's bytes: an int64 length, then a protobuf `map<string, Feature> feature = 1`.

Every field used is length-delimited, and numeric lists are packed, so an array goes in as one
copy of its memory. protobuf's own classes would take it a number at a time.
"""

import functools
import os
import struct
from collections.abc import Iterator

from tensorbake.support.digests import stamp

LENGTH = struct.Struct("<q")
BYTES_LIST, FLOAT_LIST, INT32_LIST = 1, 2, 4  # field numbers in `Feature`


def bytes_feature(value: bytes) -> bytes:
    return _field(BYTES_LIST, _field(1, value))


def float_feature(packed: bytes) -> bytes:
    return _field(FLOAT_LIST, _field(1, packed))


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


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])

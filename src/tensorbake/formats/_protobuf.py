"""What OFRecord and TFRecord share: protobuf maps of features, each after an int64 length.

Every field used is length-delimited, and numeric lists are packed, so an array is written with one
copy of its memory. The protobuf package would convert it one number at a time.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tensorbake.storage import open_file, stat
from tensorbake.support.stamps import stamp

if TYPE_CHECKING:
    from numpy.typing import NDArray

LENGTH = struct.Struct("<q")


def feature(kind: int, packed: bytes) -> bytes:
    """A `Feature` with one string, or packed numbers, in the list at field number `kind`."""
    return field(kind, field(1, packed))


def feature_map(features: dict[bytes, bytes]) -> bytes:
    """Encode the features, sorted by name as in protobuf's deterministic mode."""
    return b"".join(
        field(1, field(1, name) + field(2, features[name])) for name in sorted(features)
    )


def read_feature_map(message: bytes) -> dict[bytes, bytes]:
    """The reverse of `feature_map`: each feature's packed bytes, by name."""
    entries = [list(payloads(entry)) for entry in payloads(message)]
    return {name: next(payloads(next(payloads(value)))) for name, value in entries}


def read_record(path: str, row: int, checksum_bytes: int = 0) -> bytes:
    """The message at `row`. A checksum of `checksum_bytes` follows each length and message."""
    offset, length = _spans(path, stamp(stat(path)), checksum_bytes)[row]
    with open_file(path) as file:
        file.seek(offset)
        return file.read(length)


@functools.lru_cache(maxsize=1024)
def _spans(path: str, file_stamp: int, checksum_bytes: int) -> list[tuple[int, int]]:
    spans = []
    with open_file(path) as file:
        size = stat(path).st_size
        while len(head := file.read(LENGTH.size)) == LENGTH.size:
            (length,), start = LENGTH.unpack(head), file.tell() + checksum_bytes
            if not 0 <= length <= size - start:
                break
            spans.append((start, length))
            file.seek(start + length + checksum_bytes)
    return spans


def payloads(message: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(message):
        at, length, shift, more = at + 1, 0, 0, True
        while more:
            length |= (message[at] & 0x7F) << shift
            more, at, shift = message[at] > 0x7F, at + 1, shift + 7
        yield message[at : at + length]
        at += length


def field(number: int, payload: bytes) -> bytes:
    return b"%c%b%b" % (number << 3 | 2, varint(len(payload)), payload)


def varint(value: int) -> bytes:
    value %= 2**64
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def varints(array: NDArray[Any]) -> bytes:
    """`varint` for every value at once."""
    import numpy as np

    values = array.astype(np.int64).ravel().view(np.uint64)[:, None]
    longest = max(1, -(-int(values.max()).bit_length() // 7))
    rests = values >> np.arange(0, 7 * longest, 7, dtype=np.uint64)
    groups = (rests & 0x7F).astype(np.uint8) | ((rests > 0x7F).astype(np.uint8) << 7)
    is_used = rests > 0
    is_used[:, 0] = True
    return bytes(groups[is_used].tobytes())


def read_integers(packed: bytes) -> NDArray[Any]:
    import numpy as np

    groups = np.frombuffer(packed, np.uint8).astype(np.uint64)
    ends = np.flatnonzero(groups < 0x80) + 1
    starts = np.append(0, ends[:-1])
    shifts = 7 * (np.arange(len(groups)) - starts.repeat(ends - starts))
    return np.add.reduceat((groups & 0x7F) << shifts.astype(np.uint64), starts).view(np.int64)

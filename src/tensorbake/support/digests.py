"""Digests of content and of settings."""

from typing import IO

import msgspec
import xxhash

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def digest(data: bytes | bytearray | memoryview) -> str:
    """XXH3-128 in hex, as `xxhsum -H2` prints it. It detects corruption, but not tampering."""
    return xxhash.xxh3_128_hexdigest(data)


def file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return stream_digest(file)


def stream_digest(file: IO[bytes]) -> str:
    hashed = xxhash.xxh3_128()
    while chunk := file.read(1 << 20):
        hashed.update(chunk)
    return hashed.hexdigest()


def fingerprint(*parts: object) -> str:
    """A digest of plain values and Structs, whatever the order of their mappings' keys."""
    try:
        return digest(_encode(parts))
    except TypeError:  # The keys in a user's `args` may be numbers, which msgspec does not sort.
        return digest(msgspec.msgpack.encode(parts))

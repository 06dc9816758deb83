"""Read a run of bytes from an open file, from any thread."""

from tensorbake.errors import BadSample
from tensorbake.support.files import read_all


def read_span(descriptor: int, offset: int, size: int) -> bytes:
    if len(data := read_all(descriptor, size, offset)) < size:
        raise cut_short(len(data), size)
    return data


def cut_short(found: int, size: int) -> BadSample:
    return BadSample(f"truncated: ends after {found:,} of {size:,} bytes")

"""Read a run of bytes from an open file, from any thread."""

import os

from tensorbake.errors import BadSample


def read_span(descriptor: int, offset: int, size: int) -> bytes:
    data = os.pread(descriptor, size, offset)
    while len(data) < size:  # network file systems may return less than was asked for
        if not (more := os.pread(descriptor, size - len(data), offset + len(data))):
            raise BadSample(f"truncated: ends after {len(data):,} of {size:,} bytes")
        data += more
    return data

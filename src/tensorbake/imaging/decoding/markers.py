"""Walk the segments of a JPEG."""

import re
from collections.abc import Iterator

APP1, SCAN, END = 0xE1, 0xDA, 0xD9
# Neither stuffed zeros, fill bytes nor restart markers open a segment.
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each (marker, start, stop) of the first picture, passing over scan data and stray bytes."""
    position = 2
    while found := MARKER.search(data, position):
        marker, start = found[0][1], found.end()
        if marker == END:
            yield marker, start, start
            return
        position = start + max(2, int.from_bytes(data[start : start + 2], "big"))
        yield marker, start + 2, position


def end_of_picture(data: bytes) -> int | None:
    """Where the end marker starts. A thumbnail's, inside a segment, does not count."""
    return next((start - 2 for marker, start, _ in segments(data) if marker == END), None)

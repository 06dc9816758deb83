"""Walk the segments of a JPEG."""

import re
from collections.abc import Iterator

SIGNATURE = b"\xff\xd8\xff"
APP0, APP1, APP14, SCAN, END = 0xE0, 0xE1, 0xEE, 0xDA, 0xD9
END_BYTES = b"\xff\xd9"
# The markers of a frame's header, which say how the picture is coded.
FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
SEQUENTIAL, PROGRESSIVE = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA)
FIRST_ARITHMETIC = 0xC9
# How the header of a sequential scan ends: coefficients 0 to 63, with all their bits.
WHOLE_SPECTRUM = b"\0\x3f\0"
# Neither stuffed zeros, fill bytes nor restart markers open a segment.
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The first picture's segments as (marker, start, stop), skipping scan data and stray bytes."""
    position = 2
    while found := MARKER.search(data, position):
        marker, start = found[0][1], found.end()
        if marker == END:
            yield marker, start, start
            return
        position = start + max(2, int.from_bytes(data[start : start + 2], "big"))
        yield marker, start + 2, position


def has_end(data: bytes) -> bool:
    """Whether an end marker follows the first scan's start. An earlier one is a thumbnail's."""
    scan = next((stop for marker, _, stop in segments(data) if marker == SCAN), len(data))
    return data.rfind(END_BYTES, scan) >= 0


def regular_frame(data: bytes) -> int | None:
    """Where the frame's header starts, or None if libjpeg has a complaint about the file's header.

    A few harmless oddities also give None. A file without a frame gives 0.
    """
    position, frame, frame_start = 2, 0, 0
    try:
        while data[position] == 0xFF:
            marker, start = data[position + 1], position + 4
            position += 2 + (data[position + 2] << 8 | data[position + 3])
            if marker == SCAN:
                is_whole = (
                    frame not in SEQUENTIAL or data[position - 3 : position] == WHOLE_SPECTRUM
                )
                return frame_start if is_whole else None
            if marker == APP0:
                if data.startswith(b"JFIF\0", start) and data[start + 5] != 1:
                    return None
            elif marker == APP14:
                if data.startswith(b"Adobe", start) and data[start + 11] > 2:
                    return None
            elif marker in FRAMES:
                frame, frame_start = marker, start
                if data[start + 5] == 3 and data[start + 7 : start + 14 : 3] not in _SAMPLINGS:
                    return None
    except IndexError:
        pass
    return None


# 4:4:4, 4:2:2, 4:2:0, 4:4:0 and 4:1:1, which are all that simplejpeg has names for.
_SAMPLINGS = {bytes((luma, 0x11, 0x11)) for luma in (0x11, 0x21, 0x22, 0x12, 0x41)}

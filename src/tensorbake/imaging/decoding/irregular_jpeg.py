"""Decide whether a JPEG that libjpeg complains about is complete.

libjpeg reports only its first complaint, and a harmless one may hide damage further on. So the
harmless faults are repaired in a copy, and libjpeg decodes it again.
"""

import itertools
import re

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import BadSample
from tensorbake.imaging import Size, memory
from tensorbake.imaging.decoding import libraries, markers
from tensorbake.imaging.decoding.request import DecodeRequest, truncated
from tensorbake.imaging.decoding.strict_jpeg import strictly

DAMAGE = ("bad Huffman code", "bad arithmetic code", "instead of RST")
ENDS_EARLY = "truncated: its data ends before the picture does"
STRAY_BYTES = "has stray bytes before a JPEG marker, which were passed over"
NO_END = "has no JPEG end marker, but every row is there"
RESTART = re.compile(rb"(?<!\xff)\xff+([\xd0-\xd7])")
FILLER = bytes(range(1, 255)) * 4


def decode(data: bytes, request: DecodeRequest) -> NDArray[np.uint8]:
    file = Mended(data)
    request.check_size(*file.size)
    if not file.has_end:
        return _decode_without_end(data, file, request)
    complaint = _first_complaint(file.data)
    if "premature end" in complaint.lower():
        raise BadSample(ENDS_EARLY)
    if any(sign in complaint for sign in DAMAGE):
        raise BadSample(f"damaged pixel data: {complaint.removeprefix('Corrupt JPEG data: ')}")
    # A complete picture decodes the same with filler after its data. Arithmetic coding is exempt,
    # as it reads past its data by design.
    if complaint and file.frame < markers.FIRST_ARITHMETIC:
        plain = DecodeRequest("pillow", "rgb", False, request.limits, [])
        both = [libraries.decode(d, "JPEG", plain, file.size) for d in (data, _with_filler(data))]
        if not np.array_equal(both[0], both[1]):
            raise BadSample(ENDS_EARLY)
        del both
    # OpenCV gets the repaired copy, because it would print the original's faults.
    given = file.data if request.library == "opencv" else data
    pixels = libraries.decode(given, "JPEG", request, file.size)
    if file.had_stray_bytes or "extraneous" in complaint:
        request.warnings.append(STRAY_BYTES)
    return pixels


class Mended:
    """A JPEG's first picture, with the header faults that libjpeg tolerates repaired."""

    def __init__(self, data: bytes) -> None:
        self.size: Size = 0, 0
        self.frame = 0
        self.has_end = self.had_stray_bytes = False
        self._components = b""
        self._finished: set[tuple[int, int]] = set()  # (component, coefficient) pairs
        mended, position, previous = bytearray(data[:2]), 2, 0
        bodies = [(m, data[a:b]) for m, a, b in markers.segments(data) if m in markers.FRAMES]
        if bodies and len(body := bodies[0][1]) >= 6:
            self.frame, self._components = bodies[0][0], body[6::3]
            self.size = int.from_bytes(body[1:3], "big"), int.from_bytes(body[3:5], "big")
        for marker, start, stop in markers.segments(data):
            self.has_end = marker == markers.END
            opening = start - (2 if self.has_end else 4)
            gap = data[position:opening]
            if previous == markers.SCAN or b"\xff\xd8" in gap:
                mended += gap
            elif gap.strip(b"\xff"):
                self.had_stray_bytes = True
            mended += data[opening:start] + self._mend(marker, data[start:stop])
            position, previous = stop, marker
        self.data = bytes(mended) + (b"" if self.has_end else data[position:])

    @property
    def has_every_scan(self) -> bool:
        return all((c, k) in self._finished for c in self._components for k in range(64))

    def _mend(self, marker: int, body: bytes) -> bytes:
        if marker == markers.APP0 and body.startswith(b"JFIF\0") and len(body) > 5:
            return body[:5] + b"\1" + body[6:]
        if marker == markers.APP14 and body.startswith(b"Adobe") and body[11:12].strip(b"\0"):
            # libjpeg treats any transform but 0 as YCbCr, or as YCCK with four components.
            return body[:11] + (b"\2" if len(self._components) == 4 else b"\1") + body[12:]
        if marker == markers.SCAN and len(body) > 3:
            if self.frame in markers.SEQUENTIAL:
                body = body[:-3] + markers.WHOLE_SPECTRUM
            first, last, bits = body[-3:]
            if not bits & 0xF:
                self._finished |= {(c, k) for c in body[1:-3:2][:4] for k in range(first, last + 1)}
        return body


def _first_complaint(data: bytes) -> str:
    try:
        strictly(data, "gray")
    except RuntimeError:
        raise MemoryError from None
    except ValueError as complaint:
        memory.raise_if_exhausted(complaint)
        return str(complaint)
    return ""


def _decode_without_end(data: bytes, file: Mended, request: DecodeRequest) -> NDArray[np.uint8]:
    closed = _closed(file)
    if closed is None:
        raise truncated(data)
    try:
        # `cv2.imread` supplies an end marker. Pillow needs one unless other bytes follow the data.
        given = closed if request.library == "opencv" else data
        pixels = libraries.decode(given, "JPEG", request, file.size)
    except BadSample as cause:
        if not str(cause).startswith("truncated"):
            raise
        raise BadSample(
            "truncated: it has no JPEG end marker, which Pillow needs. `library: opencv` reads it."
        ) from None
    request.warnings.append(NO_END)
    return pixels


def _closed(file: Mended) -> bytes | None:
    """The file with an end marker, if its data ends just where its picture does."""
    if not file.has_every_scan or not 0 < file.frame < markers.FIRST_ARITHMETIC:
        return None
    content = len(file.data.rstrip(b"\0"))
    if content < len(file.data) and file.data[content - 1] == 0xFF:
        content += 1  # In coded data, a zero follows each 0xFF.
    for end in sorted({min(end, len(file.data)) for end in (content, content + 2, len(file.data))}):
        closed = file.data[:end] + markers.END_BYTES
        if _first_complaint(closed):
            continue
        if end == content or end == len(file.data) <= content + 2:
            return closed
        # The picture reads zeros, which may be a hole in a download. But a blank corner is also
        # coded as zeros, and a picture without colour often ends in one or two.
        pixels = strictly(closed, "rgb")
        is_blank = (pixels[-8:, -8:] == pixels[-1, -1]).all()
        is_grey = end == content + 2 and (pixels == pixels[..., :1]).all()
        return closed if is_blank or is_grey else None
    return None


def _with_filler(data: bytes) -> bytes:
    """A copy with filler after each run of coded data, which a complete picture never reads.

    This reveals a cut hidden by a complaint that cannot be repaired, such as stray bytes in a scan.
    """
    found = list(markers.segments(data))
    parts, position = [], 0
    for (marker, _, start), (following, opening, _) in itertools.pairwise(found):
        if marker != markers.SCAN:
            continue
        stop = opening - (2 if following == markers.END else 4)
        coded = data[start:stop].rstrip(b"\xff")
        if following == markers.END:
            # Zeros may be a hole in a download, so a long run of them is replaced too.
            coded = coded[: len(coded.rstrip(b"\0")) + 8]
        numbers = [restart[0] & 7 for restart in RESTART.findall(coded)]
        if any(number != place % 8 for place, number in enumerate(numbers)):
            raise BadSample("damaged pixel data: its restart markers are out of order")
        # libjpeg ignores an extra restart marker, unless the scan has too few.
        further = bytes((0xFF, 0xD0 + len(numbers) % 8))
        coded = RESTART.sub(lambda restart: FILLER[:16] + restart[0], coded)
        parts += [data[position:start], coded, FILLER, further, FILLER]
        position = stop
    return b"".join([*parts, data[position:]])

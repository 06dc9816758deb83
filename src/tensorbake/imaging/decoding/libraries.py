"""Decode with Pillow or OpenCV themselves: everything but plain JPEGs."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import BadSample
from tensorbake.imaging import Size, memory
from tensorbake.imaging.decoding import exif, indices, orientations, pillow
from tensorbake.imaging.decoding.request import DecodeRequest, truncated

if TYPE_CHECKING:
    from PIL.Image import Image

SIGNS_OF_A_CUT = ("truncated", "not enough", "buffer is not large enough")
CLIPPED = "has over 8 bits of grey, which Pillow clips to white; `library: opencv` scales them"
# The most memory that a decoder uses per pixel, with some to spare.
BYTES_PER_PIXEL = {"JPEG2000": 32, "AVIF": 32}
USUAL_BYTES_PER_PIXEL = 16

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, SAMPLE_FORMAT = 256, 257, 258, 259, 262, 339
STRIP_OFFSETS, STRIP_BYTES, TILE_OFFSETS, TILE_BYTES = 273, 279, 324, 325
# None, CCITT, LZW, JPEG, Deflate, PackBits, LZMA and Zstandard: if one fails, the data is at fault.
COMMON_COMPRESSIONS = {1, 2, 3, 4, 5, 7, 8, 32773, 32946, 34925, 50000}
RARE_COMPRESSIONS = {6: "old JPEG", 34676: "LogLuv", 34887: "LERC", 50001: "WebP", 50002: "JPEG XL"}
SAMPLE_FORMATS = {2: "signed integers", 3: "floats"}


class Variety(NamedTuple):
    size: Size
    description: str


class UnsupportedImage(BadSample):
    """A valid file in a variant of its format that Pillow does not read."""


def decode(
    data: bytes, kind: str, request: DecodeRequest, size: Size | None = None
) -> NDArray[Any]:
    """Decode `data`. Pass `size` only for a file known to be complete and within the limits."""
    return memory.confirmed(lambda: _Decoder(data, kind, request, size).decode())


class _Decoder:
    def __init__(self, data: bytes, kind: str, request: DecodeRequest, size: Size | None) -> None:
        self._data, self._kind, self._request = data, kind, request
        self._is_checked = size is not None
        self._size = size or (0, 0)

    def decode(self) -> NDArray[Any]:
        if self._kind == "WEBP":  # Its decoder allocates as soon as it is opened.
            self._note_size(webp_size(self._data))
        if self._request.color == "index":  # OpenCV never gives a palette's indices.
            with self._opened() as image:
                values = indices.of(image)
            if not self._request.apply_exif:
                return values
            return exif.upright(values, orientations.orientation(self._data, self._request.library))
        if self._request.library == "pillow":
            with self._opened() as image:
                return self._with_pillow(image)
        if not self._is_checked:
            # OpenCV has no size limit to set, and fills in missing data, so Pillow checks first.
            try:
                with self._opened() as image:
                    image.load()
                    indices.warn_if_lost(image, self._request)
            except UnsupportedImage:
                # OpenCV detects damage in a TIFF only with IMREAD_UNCHANGED.
                if self._kind == "TIFF" and self._imdecode("IMREAD_UNCHANGED") is None:
                    cause = "unsupported or damaged TIFF: neither OpenCV nor Pillow can read it"
                    raise self._unexplained(cause) from None
        return self._with_opencv()

    @contextmanager
    def _opened(self) -> Iterator[Image]:
        is_open = False
        try:
            with pillow.opened(self._data, self._kind, self._request) as image:
                self._size, is_open = (image.height, image.width), True
                yield image
        except BadSample:
            raise
        except Exception as error:  # Pillow's plugins raise nearly any type on bad data.
            memory.raise_if_exhausted(error)
            # The image is in memory, so a file error is about Pillow's installation.
            if isinstance(error, ImportError) or getattr(error, "filename", None):
                raise
            raise self._verdict(error, is_open) from None

    def _verdict(self, error: Exception, is_open: bool) -> BadSample:
        data, kind, said = self._data, self._kind, str(error).lower()
        short_riff = kind == "WEBP" and int.from_bytes(data[4:8], "little") + 8 > len(data)
        if short_riff or any(sign in said for sign in SIGNS_OF_A_CUT):
            return truncated(data)
        if variety := unsupported_variety(data, kind, said, is_open):
            self._note_size(variety.size)
            return UnsupportedImage(
                f"unsupported {kind}: Pillow does not read {variety.description}. "
                "`library: opencv` may."
            )
        cause = "its header cannot be read" if said.startswith("cannot identify") else error
        return self._unexplained(f"damaged or truncated {kind}: {cause}")

    def _note_size(self, size: Size) -> None:
        self._request.check_size(*size)
        self._size = size

    def _unexplained(self, cause: str) -> BadSample:
        each = BYTES_PER_PIXEL.get(self._kind, USUAL_BYTES_PER_PIXEL)
        return memory.UnexplainedFailure(cause, self._size[0] * self._size[1] * each)

    def _with_pillow(self, image: Image) -> NDArray[np.uint8]:
        request = self._request
        image.load()
        if image.mode.startswith(("I", "F")) and np.asarray(image).max() > 255:
            request.warnings.append(CLIPPED)
        indices.warn_if_lost(image, request)
        pixels = np.atleast_3d(np.asarray(image.convert("L" if request.color == "gray" else "RGB")))
        if request.apply_exif:
            orientation = exif.pillow_orientation(image)
            if orientation is None:
                request.warnings.append("has unreadable EXIF data, so it is used as stored")
            pixels = exif.upright(pixels, orientation)
        return pixels[..., ::-1] if request.color == "bgr" else pixels

    def _with_opencv(self) -> NDArray[np.uint8]:
        request, kind = self._request, self._kind
        pixels = self._imdecode(
            "IMREAD_GRAYSCALE" if request.color == "gray" else "IMREAD_COLOR",
            *(() if request.apply_exif else ("IMREAD_IGNORE_ORIENTATION",)),
        )
        if pixels is None:
            try:
                with self._opened() as image:
                    image.load()
                    # OpenCV reads GIFs only from 4.11, and gives Pillow's colours for opaque ones.
                    if (
                        kind == "GIF"
                        and request.color != "gray"
                        and "transparency" not in image.info
                    ):
                        return self._with_pillow(image)
            except UnsupportedImage:
                cause = f"unsupported {kind}: neither OpenCV nor Pillow can read it"
                raise self._unexplained(cause) from None
            raise self._unexplained(f"OpenCV cannot read this {kind}, though `library: pillow` can")
        if request.color == "rgb":
            cv2 = memory.opencv()
            try:
                pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
            except cv2.error as error:
                memory.raise_if_exhausted(error)
                raise
        return np.atleast_3d(pixels).astype(np.uint8, copy=False)

    def _imdecode(self, *flags: str) -> Any:
        cv2 = memory.opencv()
        try:
            return cv2.imdecode(
                np.frombuffer(self._data, np.uint8), sum(getattr(cv2, flag) for flag in flags)
            )
        except cv2.error as error:
            memory.raise_if_exhausted(error)
            raise self._unexplained(f"OpenCV cannot read this {self._kind}: {error.err}") from None


def webp_size(data: bytes) -> Size:
    """The size in a WebP header, or (0, 0) if the header is damaged."""
    if data[12:16] == b"VP8X":
        return int.from_bytes(data[27:30], "little") + 1, int.from_bytes(data[24:27], "little") + 1
    if data[12:16] == b"VP8L":
        bits = int.from_bytes(data[21:25], "little")
        return (bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1
    bits = int.from_bytes(data[26:30], "little") if data[12:16] == b"VP8 " else 0
    return bits >> 16 & 0x3FFF, bits & 0x3FFF


def unsupported_variety(data: bytes, kind: str, error: str, is_open: bool) -> Variety | None:
    """What Pillow lacks for this file, or None if its `error` means damage. Raises BadSample."""
    if kind == "BMP" and error.startswith("unsupported bmp") and len(data) >= 54:
        width, height = struct.unpack_from("<ii", data, 18)
        return Variety((abs(height), abs(width)), f"its {error.removeprefix('unsupported bmp ')}")
    if kind != "TIFF":
        return None
    try:
        header = data[: 16 if b"+" in data[2:4] else 8]  # BigTIFF has the longer header.
        tags = pillow.module("TiffImagePlugin").ImageFileDirectory_v2(header)
        file = io.BytesIO(data)
        file.seek(tags.next)
        tags.load(file)
        size = int(tags[HEIGHT]), int(tags[WIDTH])
        places = (
            (TILE_OFFSETS, TILE_BYTES) if TILE_OFFSETS in tags else (STRIP_OFFSETS, STRIP_BYTES)
        )
        end = max(map(sum, zip(*(tags[tag] for tag in places), strict=True)))
        compression, bits = int(tags.get(COMPRESSION, 1)), tags.get(BITS, (1,))
        numbers = SAMPLE_FORMATS.get(tags.get(SAMPLE_FORMAT, (1,))[0], "integers")
        layout = (
            f"{len(bits)} channels of {bits[0]}-bit {numbers} in colour model {tags[PHOTOMETRIC]}"
        )
        is_cut = end > len(data)
    except Exception as fault:  # A damaged tag can have any type.
        memory.raise_if_exhausted(fault)
        return None
    if is_cut:
        raise truncated(data)
    if compression not in COMMON_COMPRESSIONS:
        return Variety(size, f"compression {RARE_COMPRESSIONS.get(compression, compression)}")
    return Variety(size, layout) if min(size) > 0 and (not is_open or "raw mode" in error) else None

"""Decode with Pillow or OpenCV themselves: everything but plain JPEGs."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from tensorbake.errors import BadSample
from tensorbake.imaging.decoding import exif
from tensorbake.imaging.decoding.hush import hushed
from tensorbake.imaging.decoding.request import Request, truncated

SIGNS_OF_A_CUT = ("truncated", "not enough", "buffer is not large enough")


def decode(data: bytes, kind: str, request: Request) -> NDArray[np.uint8]:
    with hushed():
        if request.library == "pillow":
            with _opened(data, kind, request) as image:
                return _with_pillow(image, request)
        # OpenCV has no limit to set and fills in what is missing, so Pillow looks first.
        # A PNG's chunks have been checked by now, and so has a JPEG's end.
        if kind != "PNG":
            with _opened(data, kind, request) as image:
                if kind != "JPEG":
                    image.load()
        return _with_opencv(data, kind, request)


@contextmanager
def _opened(data: bytes, kind: str, request: Request) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=[kind]) as image:
            request.check_size(image.height, image.width)
            yield image
    except (BadSample, MemoryError):
        raise
    except Exception as error:  # Pillow's plugins raise nearly every type on bad data.
        short_riff = kind == "WEBP" and int.from_bytes(data[4:8], "little") + 8 > len(data)
        if short_riff or any(sign in str(error).lower() for sign in SIGNS_OF_A_CUT):
            raise truncated(data) from None
        cause = "its header cannot be read" if isinstance(error, UnidentifiedImageError) else error
        raise BadSample(f"damaged or truncated {kind}: {cause}") from None


def _with_pillow(image: Image.Image, request: Request) -> NDArray[np.uint8]:
    image.load()
    if image.mode.startswith(("I", "F")) and np.asarray(image).max() > 255:
        request.warnings.append(
            "has over 8 bits of grey, which Pillow clips to white; `library: opencv` scales them"
        )
    pixels = np.atleast_3d(np.asarray(image.convert("L" if request.color == "gray" else "RGB")))
    if request.apply_exif:
        try:
            pixels = exif.upright(pixels, image.getexif().get(exif.ORIENTATION_TAG))
        except Exception:
            request.warnings.append("has unreadable EXIF data, so it is used as stored")
    return pixels[..., ::-1] if request.color == "bgr" else pixels


def _with_opencv(data: bytes, kind: str, request: Request) -> NDArray[np.uint8]:
    import cv2

    flags = cv2.IMREAD_GRAYSCALE if request.color == "gray" else cv2.IMREAD_COLOR
    if not request.apply_exif:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise BadSample(f"OpenCV cannot read this {kind}: {error.err}") from None
    if pixels is None:
        with _opened(data, kind, request) as image:
            image.load()
            # OpenCV reads GIFs only from 4.11, and then gives Pillow's colours for opaque ones.
            if kind == "GIF" and request.color != "gray" and "transparency" not in image.info:
                return _with_pillow(image, request)
        raise BadSample(f"OpenCV cannot read this {kind}, though `library: pillow` can")
    if request.color == "rgb":
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return np.atleast_3d(pixels).astype(np.uint8, copy=False)

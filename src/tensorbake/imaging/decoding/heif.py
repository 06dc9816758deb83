"""HEIC, as Pillow gives it with the plugin pillow-heif: 8 bits, and always upright."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import BadSample, UserError
from tensorbake.imaging import memory
from tensorbake.imaging.decoding import indices, pillow
from tensorbake.imaging.decoding.request import DecodeRequest
from tensorbake.support.extras import import_extra


def decode(data: bytes, request: DecodeRequest) -> NDArray[Any]:
    if request.library != "pillow" and request.color != "index":
        raise BadSample("OpenCV cannot read HEIC, though `library: pillow` can")
    try:
        library = import_extra("pillow_heif")
    except UserError as missing:
        # Report it as a bad sample, so that `on_error: skip` can skip a stray HEIC file.
        raise BadSample(str(missing)) from None
    try:
        file = library.open_heif(io.BytesIO(data), convert_hdr_to_8bit=True)
        request.check_size(file.size[1], file.size[0])
        stored = file.data, "raw", file.mode, file.stride
        image = pillow.module("Image").frombytes(file.mode, file.size, *stored)
    except (ValueError, EOFError, SyntaxError, RuntimeError, OSError) as error:
        memory.raise_if_exhausted(error)
        raise BadSample(f"damaged or truncated HEIC: {' '.join(str(error).split())}") from None
    if request.color == "index":
        return indices.of(image)
    pixels = np.atleast_3d(np.asarray(image.convert("L" if request.color == "gray" else "RGB")))
    return pixels[..., ::-1] if request.color == "bgr" else pixels

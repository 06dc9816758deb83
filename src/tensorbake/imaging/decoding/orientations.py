"""The rotation or flip that `exif: apply` gives an image, found without decoding it.

Libraries and their releases differ on odd metadata. Where that may matter, the metadata is copied
into a tiny picture, and the library's result for that picture is used.
"""

from __future__ import annotations

import functools
import io

from tensorbake.errors import BadSample
from tensorbake.imaging import memory
from tensorbake.imaging.decoding import exif, markers, png_chunks, signatures

PNG_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
PNG_KEYWORDS = (b"exif\0", b"Raw profile type ", b"XML:com.adobe.xmp\0", b"xmp\0")


def orientation(data: bytes, library: str) -> int:
    """The EXIF orientation, 1 to 8, by which `exif: apply` differs from `exif: ignore`.

    The file must be one that `decode` accepts. The result is 1 for a TIFF, which both libraries
    turn upright whether or not they are asked to.
    """
    data = bytes(data)
    if data.startswith(markers.SIGNATURE):
        return exif.jpeg_orientation(data) or _ask(library, _tiny_jpeg(data), "JPEG")
    try:
        kind = signatures.identify(data)
    except BadSample:
        return 1
    if kind == "PNG":
        tiny = _tiny_png(data, library)
        return _ask(library, tiny, kind) if tiny else 1
    if kind not in ("WEBP", "AVIF"):
        return 1
    if library == "pillow":
        return _ask(library, data, kind)
    block = _exif_block(data, kind)
    return _ask(library, _tiny(kind, block), kind) if block else 1


def _ask(library: str, data: bytes, kind: str) -> int:
    if library == "pillow":
        from tensorbake.imaging.decoding import pillow

        try:
            with pillow.opened(data, kind) as image:
                return exif.pillow_orientation(image) or 1
        except Exception as error:
            memory.raise_if_exhausted(error)
            return 1

    import numpy as np

    cv2, file = memory.opencv(), np.frombuffer(data, np.uint8)
    turned = cv2.imdecode(file, cv2.IMREAD_COLOR)
    stored = cv2.imdecode(file, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    if stored is None:
        return 1
    return next((n for n in range(1, 9) if np.array_equal(exif.upright(stored, n), turned)), 1)


@functools.lru_cache(maxsize=16)
def _tiny(kind: str, exif_block: bytes = b"") -> bytes:
    """A tiny image file that looks different under every rotation and flip."""
    from tensorbake.imaging.decoding import pillow

    pillow.module(f"{pillow.PLUGINS[kind]}ImagePlugin")
    file = io.BytesIO()
    image = pillow.module("Image").frombytes("L", (3, 2), bytes(range(0, 256, 50)))
    image.convert("RGB").save(file, kind, quality=100, exif=exif_block)
    return file.getvalue()


def _tiny_jpeg(data: bytes) -> bytes:
    blocks = [data[start - 4 : stop] for start, stop in exif.jpeg_blocks(data)]
    return b"".join([data[:2], *blocks, _tiny("JPEG")[2:]])


def _tiny_png(data: bytes, library: str) -> bytes | None:
    """A tiny PNG with the orientation metadata of `data`, or None if it has none."""
    before: list[bytes] = []
    after: list[bytes] = []
    side = before
    for kind, start, stop in png_chunks.chunks(data):
        if kind == b"IDAT":
            side = after
        elif kind == b"fcTL" and side is after and library == "pillow":
            break  # Pillow reads no further than the next frame.
        elif kind == b"eXIf" or (kind in PNG_TEXTS and data.startswith(PNG_KEYWORDS, start + 8)):
            side.append(data[start:stop])
    if not before and not after:
        return None
    tiny = _tiny("PNG")
    header, pixels, end = (tiny[start:stop] for _, start, stop in png_chunks.chunks(tiny))
    return b"".join([png_chunks.SIGNATURE, header, *before, pixels, *after, end])


def _exif_block(data: bytes, kind: str) -> bytes:
    from tensorbake.imaging.decoding import pillow

    try:
        with pillow.opened(data, kind) as image:
            block: bytes = image.info.get("exif", b"")
            return block
    except Exception as error:
        memory.raise_if_exhausted(error)
        return b""

"""What an image's cache key needs beyond its bytes and its recipe."""

import re
from itertools import takewhile

from tensorbake.imaging.decoding import markers, png_chunks
from tensorbake.imaging.decoding.signatures import HEIF
from tensorbake.support import versions

# Raise a revision number when files of that kind get different pixels, warnings or errors.
IRREGULAR_JPEG = "irregular JPEG 1"
ANIMATED_PNG = "animated PNG 1"
PALETTE_AS_GREY = "palette as grey 1"
OTHER_FORMAT = "other format 1"

# An uncompressed 24-bit BMP, or a binary 8-bit PGM or PPM: every release copies their bytes.
RAW = re.compile(rb"BM.{12}[\x28\x6c\x7c]\0\0\0.{10}\x18\0{5}|P[56]\s+\d+\s+\d+\s+255\s", re.DOTALL)


def every_salt() -> list[str]:
    """Everything that `cache_salt` may depend on, for a key made without the file's bytes."""
    libraries = map(versions.installed, ("pillow", "opencv", "pillow_heif", "simplejpeg"))
    revisions = IRREGULAR_JPEG, ANIMATED_PNG, PALETTE_AS_GREY, OTHER_FORMAT
    return [*revisions, *libraries]


def cache_salt(data: bytes, library: str, color: str = "gray") -> str:
    """Extra text for the cache key of a file whose decoding depends on versions.

    It is empty for files that every tested library, and every release of tensorbake, decodes alike.
    Otherwise it names the revision and the library versions that decide the result. Passing the
    real `color` saves decoding palette images again.
    """
    if data[:3] == markers.SIGNATURE:
        return IRREGULAR_JPEG if markers.regular_frame(data) is None else ""
    if data[:8] == png_chunks.SIGNATURE:
        reasons = []
        if color == "gray" and data.startswith(png_chunks.PALETTE, png_chunks.COLOR_TYPE):
            reasons.append(PALETTE_AS_GREY)
        if library == "opencv":
            before_pixels = takewhile(lambda chunk: chunk[0] != b"IDAT", png_chunks.chunks(data))
            if any(kind == b"acTL" for kind, _, _ in before_pixels):
                reasons.append(ANIMATED_PNG)
        return ", ".join(reasons)
    if RAW.match(data):
        return ""
    # Pillow's version always counts: it checks these files before OpenCV does, and reads GIFs for
    # an old OpenCV.
    names = sorted({"pillow", library})
    names += ["pillow_heif"] if re.match(HEIF, data, re.DOTALL) else []
    return ", ".join([OTHER_FORMAT, *(f"{name} {versions.installed(name)}" for name in names)])

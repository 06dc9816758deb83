"""`color: index`: the numbers that a mask stores, and the warning for when they are lost."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensorbake.errors import BadSample
from tensorbake.imaging.decoding.request import DecodeRequest

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

GREY_RAMP = bytes(level for level in range(256) for _ in "RGB")


def of(image: Image) -> NDArray[Any]:
    """A palette's indices or the grey values, as uint8 or uint16 of (height, width, 1)."""
    import numpy as np

    if image.mode == "F":
        raise BadSample("holds floats, but `color: index` needs a palette or whole grey values")
    is_grey = image.mode.startswith(("1", "P", "L", "I")) and image.mode != "LAB"
    if not (is_grey or _is_grey_as_rgb(image)):
        raise BadSample(
            f"a colour image ({image.mode}), but `color: index` needs a palette or grey values. "
            "`color: rgb` keeps its colours, and `color: gray` with `remap` numbers them."
        )
    largest = _largest_stored_value(image)
    values = np.atleast_3d(np.asarray(image))[..., :1]
    if largest:
        values = np.rint(values * (largest / (255 if image.mode == "L" else 65535)))
    if not image.mode.startswith("I"):
        return values.astype(np.uint8)
    if values.min() < 0 or values.max() > 65535:
        raise BadSample(
            f"has grey values from {values.min():,} to {values.max():,}, "
            "but `color: index` holds 0 to 65,535"
        )
    return values.astype(np.uint16)


def _is_grey_as_rgb(image: Image) -> bool:
    """Whether the image is opaque with three equal channels, as editors save grey masks."""
    import numpy as np

    # Pillow would cut or stretch values that are not stored in 8 bits.
    stored = [(tile[0], str(tile[3])) for tile in getattr(image, "tile", ())]
    if image.mode not in ("RGB", "RGBA") or any("ppm" in a or ";1" in b for a, b in stored):
        return False
    pixels = np.asarray(image)
    return bool((pixels[..., 1:3] == pixels[..., :1]).all() and (pixels[..., 3:] == 255).all())


def _largest_stored_value(image: Image) -> int | None:
    """The largest value that the file can store, if Pillow stretches its greys to 8 or 16 bits."""
    if image.mode not in ("L", "I") or not (tiles := getattr(image, "tile", None)):
        return None
    decoder, _, _, options = tiles[0]
    if decoder.startswith("ppm"):
        return int(options[-1])
    stored = options if isinstance(options, str) else str(options[0])
    return {"L;2": 3, "L;4": 15}.get(stored[:3])


def warn_if_lost(image: Image, request: DecodeRequest) -> None:
    if request.color == "gray" and image.mode in ("P", "PA"):
        warn_about_palette(bytes(image.getpalette() or ()), request)


def warn_about_palette(palette: bytes, request: DecodeRequest) -> None:
    warning = "has a palette, whose indices `color: gray` loses; for a mask, use `color: index`"
    if not GREY_RAMP.startswith(palette) and warning not in request.warnings:
        request.warnings.append(warning)

"""The resampling filters, and whose version decides their bytes."""

from typing import Literal

from tensorbake import versions
from tensorbake.steps import Outline

Filter = Literal[
    "pillow-nearest",
    "pillow-box",
    "pillow-bilinear",
    "pillow-hamming",
    "pillow-bicubic",
    "pillow-lanczos",
    "opencv-nearest",
    "opencv-linear",
    "opencv-cubic",
    "opencv-area",
    "opencv-lanczos",
]


def filter_libraries(*filters: object) -> dict[str, str]:
    """Pillow's filters name no library: their arithmetic is fixed here, whoever runs it."""
    if "opencv-cubic" in filters or "opencv-lanczos" in filters:
        return versions.of_build("opencv")
    if any(str(name).startswith("opencv") for name in filters):
        return versions.if_untested("opencv")
    return {}


def require_bytes(outline: Outline) -> None:
    if outline.floats:
        raise ValueError(
            "this resize works on 8-bit pixels, and an earlier step has made them floats. "
            "Move it before `normalize`."
        )

"""The resampling filters, and whose version decides their bytes."""

import os
from typing import Literal

from tensorbake.steps import Outline
from tensorbake.support import versions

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
    "torch-bilinear",
    "torch-bicubic",
]


def filter_libraries(*filters: object) -> dict[str, str]:
    """Pillow's and torch's filters name no library: their arithmetic is fixed in this package."""
    if "opencv-cubic" in filters or "opencv-lanczos" in filters:
        return versions.of_build("opencv")
    if any(str(name).startswith("opencv") for name in filters):
        # Its Arm builds hand resizes to other libraries, which have not been compared.
        return versions.if_untested("opencv") | {"machine": os.uname().machine}
    return {}


def require_bytes(outline: Outline) -> None:
    if outline.floats:
        raise ValueError(
            "this resize works on 8-bit pixels, and an earlier step has made them floats. "
            "Move it before `normalize`."
        )

"""Loading, resizing and padding, which both major versions do alike."""

from typing import Any

from tensorbake.mmocr.translation.draft import RecipeBuilder, require

_DECODING = {
    "color": ("bgr", "apply"),
    "color_ignore_orientation": ("bgr", "ignore"),
    "grayscale": ("gray", "apply"),
    "grayscale_ignore_orientation": ("gray", "ignore"),
}
# The bytes of OpenCV's other filters vary by version, and MMOCR's environment has its own OpenCV.
_FILTERS = {"nearest": "opencv-nearest", "bilinear": "opencv-linear", "area": "opencv-area"}
_FROM_DISK = (None, {"backend": "disk"}, {"backend": "local"})


def load_file(
    draft: RecipeBuilder,
    color_type: str = "color",
    to_float32: bool = False,
    imdecode_backend: str = "cv2",
    file_client_args: Any = None,
    backend_args: Any = None,
) -> None:
    require(not draft.steps, "loads the image a second time")
    require(color_type in _DECODING, f"has `color_type={color_type!r}`")
    require(not to_float32, "makes floats before resizing")
    require(imdecode_backend == "cv2", f"decodes with {imdecode_backend}")
    require(file_client_args in _FROM_DISK and backend_args in _FROM_DISK, "does not read a disk")
    color, exif = _DECODING[color_type]
    draft.add("decode", library="opencv", exif=exif, color=color)


def filter_of(interpolation: str, backend: str | None) -> str:
    require(backend in (None, "cv2"), f"resizes with {backend}")
    require(interpolation in _FILTERS, f"has `interpolation={interpolation!r}`")
    return _FILTERS[interpolation]


def resize(draft: RecipeBuilder, scale: Any, keep_ratio: bool, filter: str) -> None:
    require(isinstance(scale, tuple) and len(scale) == 2, "has no single (width, height) scale")
    if keep_ratio:
        box = {"long": max(scale), "short": min(scale)}
        draft.add("resize", fit=box, filter=filter, rounding="half-up")
    else:
        draft.add("resize", exact={"height": scale[1], "width": scale[0]}, filter=filter)
    draft.max_width = max(scale) if keep_ratio else scale[0]


def pad(draft: RecipeBuilder, size_divisor: int | None = None, pad_val: Any = 0) -> None:
    # Only 0 is supported, because OpenCV applies a single pad value to the first channel only.
    value = pad_val.get("img", 0) if isinstance(pad_val, dict) else pad_val
    require(value == 0, "pads with a value other than 0")
    draft.add("pad", multiple=size_divisor, align="top-left", value=0)
    draft.max_width = None

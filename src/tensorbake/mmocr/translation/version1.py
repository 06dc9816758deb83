"""MMOCR 1.x's transforms, and its models' data preprocessors."""

from typing import Any

from tensorbake.mmocr.translation.common import filter_of, load_file, pad, resize
from tensorbake.mmocr.translation.draft import RecipeBuilder, Translators, require


def _load_array(draft: RecipeBuilder, color_type: str = "color") -> None:
    require(draft.decoded_as, "is given no array by the dataset")
    require(color_type != "grayscale", "converts to grey after decoding")
    load_file(draft, str(draft.decoded_as))


def _resize(
    draft: RecipeBuilder,
    scale: Any,
    keep_ratio: bool = False,
    interpolation: str = "bilinear",
    backend: str = "cv2",
) -> None:
    scale = (scale, scale) if isinstance(scale, int) else scale
    resize(draft, scale, keep_ratio, filter_of(interpolation, backend))


def _rescale_to_height(
    draft: RecipeBuilder,
    height: int,
    min_width: int | None = None,
    max_width: int | None = None,
    width_divisor: int = 1,
    interpolation: str = "bilinear",
    backend: str = "cv2",
) -> None:
    filter = filter_of(interpolation, backend)
    widths = {"min_width": min_width, "max_width": max_width, "width_divisor": width_divisor}
    draft.add("resize_height", height=height, **widths, like="mmocr-1", filter=filter)
    draft.max_width = max_width and round(max_width / width_divisor) * width_divisor


def _pad_to_width(draft: RecipeBuilder, width: int) -> None:
    # MMOCR lets a wider image through, where `pad` refuses it.
    require(draft.max_width and draft.max_width <= width, "may be given a wider image")
    draft.add("pad", width=width, align="top-left", value=0)
    draft.max_width = width


def _short_scale(
    draft: RecipeBuilder,
    short_size: int = 736,
    ratio_range: Any = (0.7, 1.3),
    aspect_ratio_range: Any = (0.9, 1.1),
    scale_divisor: int = 1,
) -> None:
    require({*ratio_range, *aspect_ratio_range} == {1}, "has ranges other than (1, 1)")
    draft.add("resize_short", side=short_size, multiple=scale_divisor, filter="opencv-linear")
    draft.max_width = None


def _load_annotations(
    draft: RecipeBuilder,
    with_bbox: bool = False,
    with_label: bool = False,
    with_polygon: bool = False,
    with_text: bool = False,
) -> None:
    """Adds no step, as this transform does not change the image."""


def _fix_polygons(
    draft: RecipeBuilder, mode: str = "fix", min_poly_points: int = 4, fix_from_bbox: bool = True
) -> None:
    """Adds no step, as this transform does not change the image."""


def _pack(draft: RecipeBuilder, meta_keys: Any = ()) -> None:
    draft.is_tensor = draft.is_packed = True


def _preprocess(
    draft: RecipeBuilder,
    mean: Any = None,
    std: Any = None,
    pad_size_divisor: int = 1,
    pad_value: float = 0,
    bgr_to_rgb: bool = False,
    rgb_to_bgr: bool = False,
    # These act only in training, or on the device.
    batch_augments: Any = None,
    pad_mask: bool = False,
    non_blocking: bool = False,
    _scope_: str = "",
) -> None:
    if bgr_to_rgb or rgb_to_bgr:
        draft.swap_channels()
    if mean is not None or std is not None:
        draft.normalize(mean, std, like="numpy", precision="float32")
    if pad_size_divisor != 1:
        draft.add("pad", multiple=pad_size_divisor, align="top-left", value=pad_value)
    draft.is_float = True


TRANSFORMS: Translators = {
    "LoadImageFromFile": load_file,
    "LoadImageFromNDArray": _load_array,
    "Resize": _resize,
    "RescaleToHeight": _rescale_to_height,
    "ShortScaleAspectJitter": _short_scale,
    "Pad": pad,
    "PadToWidth": _pad_to_width,
    "LoadOCRAnnotations": _load_annotations,
    "FixInvalidPolygon": _fix_polygons,
    "PackTextDetInputs": _pack,
    "PackTextRecogInputs": _pack,
}
PREPROCESSORS: Translators = {
    f"{kind}DataPreprocessor": _preprocess for kind in ("Img", "TextDet", "TextRecog", "Det")
}

"""MMOCR 0.x's transforms. Of several test-time augmentations, only the first is written."""

from typing import Any

from tensorbake.mmocr.evaluation import Transform
from tensorbake.mmocr.translation.common import filter_of, load_file, pad, resize
from tensorbake.mmocr.translation.draft import RecipeBuilder, Translators, require, translate


def _multi_scale(
    draft: RecipeBuilder,
    transforms: list[Transform],
    img_scale: Any,
    flip: bool = False,
    flip_direction: Any = "horizontal",
) -> None:
    draft.scale = img_scale[0] if isinstance(img_scale, list) and img_scale else img_scale
    translate(draft, transforms, TRANSFORMS)


def _multi_rotate(
    draft: RecipeBuilder,
    transforms: list[Transform],
    rotate_degrees: Any = None,
    force_rotate: bool = False,
) -> None:
    # MMOCR iterates over a set of multiples of 90 degrees, in which 0 always comes first.
    translate(draft, transforms, TRANSFORMS)


def _resize(
    draft: RecipeBuilder,
    img_scale: Any = None,
    keep_ratio: bool = True,
    interpolation: str = "bilinear",
    backend: str = "cv2",
) -> None:
    require(not draft.has("resize", "resize_height"), "resizes a second time")
    resize(draft, draft.scale or img_scale, keep_ratio, filter_of(interpolation, backend))


def _random_flip(
    draft: RecipeBuilder, flip_ratio: Any = None, direction: Any = "horizontal"
) -> None:
    require(draft.scale or flip_ratio == 0, "flips at random")


def _resize_ocr(
    draft: RecipeBuilder,
    height: int,
    min_width: int | None = None,
    max_width: int | None = None,
    keep_aspect_ratio: bool = True,
    img_pad_value: int = 0,
    width_downsample_ratio: float = 1 / 16,
    backend: str | None = None,
    padding_mode: str = "constant",
) -> None:
    filter = filter_of("bilinear", backend)
    if not keep_aspect_ratio:
        resize(draft, (max_width, height), False, filter)
        return
    require(not draft.has("pad"), "follows a padding, which it leaves out of the aspect")
    require((img_pad_value, padding_mode) == (0, "constant"), "pads with something other than 0")
    divisor = int(1 / width_downsample_ratio)
    widths = {"min_width": min_width, "max_width": max_width, "width_divisor": divisor}
    draft.add("resize_height", height=height, **widths, like="mmocr-0", filter=filter)
    if max_width is not None:
        draft.add("pad", width=max_width, align="top-left", value=0)


def _normalize(draft: RecipeBuilder, mean: Any, std: Any, to_rgb: bool = True) -> None:
    channels = 1 if draft.decode["color"] == "gray" else 3
    require(not draft.is_tensor, "comes after the image has become a tensor")
    require(len(mean) == len(std) == channels, "does not have one value for each channel")
    if to_rgb and channels == 3:  # mmcv discards the conversion of a grey image
        draft.swap_channels()
    draft.normalize(mean, std, like="mmcv")


def _to_unit_tensor(draft: RecipeBuilder) -> None:
    require(not draft.is_float and not draft.is_tensor, "is not given 8-bit pixels")
    draft.is_tensor = draft.is_unit_range = True


def _normalize_tensor(draft: RecipeBuilder, mean: Any, std: Any) -> None:
    require(draft.is_unit_range, "does not follow `ToTensorOCR`")
    draft.normalize(mean, std, like="torchvision")


def _to_tensor(draft: RecipeBuilder, keys: Any) -> None:
    require(list(keys) == ["img"] and not draft.is_tensor, "is not given just the image")
    draft.is_tensor = True


def _format_bundle(draft: RecipeBuilder, img_to_float: bool = True) -> None:
    _to_tensor(draft, ["img"])
    draft.is_float |= img_to_float


def _collect(draft: RecipeBuilder, keys: Any, meta_keys: Any = ()) -> None:
    require("img" in keys, "leaves out the image")
    draft.is_packed = True


TRANSFORMS: Translators = {
    "LoadImageFromFile": load_file,
    "MultiScaleFlipAug": _multi_scale,
    "MultiRotateAugOCR": _multi_rotate,
    "Resize": _resize,
    "ResizeOCR": _resize_ocr,
    "RandomFlip": _random_flip,
    "Pad": pad,
    "Normalize": _normalize,
    "ToTensorOCR": _to_unit_tensor,
    "NormalizeOCR": _normalize_tensor,
    "ImageToTensor": _to_tensor,
    "DefaultFormatBundle": _format_bundle,
    "Collect": _collect,
}

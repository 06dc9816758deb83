"""Translate a test pipeline into a recipe, or say why no recipe is sure to give its bytes.

Each translator's parameters are the settings that it understands, with MMOCR's defaults. Any
other transform or setting sends the whole pipeline through MMOCR.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tensorbake.errors import UserError
from tensorbake.mmocr.config import INHERITS
from tensorbake.mmocr.evaluation import Evaluation, Transform, type_of
from tensorbake.recipe import Recipe, compile_recipe

_DECODING = {
    "color": ("bgr", "apply"),
    "color_ignore_orientation": ("bgr", "ignore"),
    "grayscale": ("gray", "apply"),
    "grayscale_ignore_orientation": ("gray", "ignore"),
}
# The bytes of OpenCV's other filters move between its versions, and MMOCR has its own OpenCV.
_FILTERS = {"nearest": "opencv-nearest", "bilinear": "opencv-linear", "area": "opencv-area"}
_FROM_DISK = (None, {"backend": "disk"}, {"backend": "local"})


class NotNative(Exception):
    """The message is the reason."""


@dataclass
class _Draft:
    """The recipe so far, and what later transforms would find in MMOCR's `results`."""

    version: int
    decoded_as: str | None
    steps: list[dict[str, Any]] = field(default_factory=list)
    scale: Any = None  # set by MultiScaleFlipAug, which also decides the flip
    max_width: int | None = None
    is_tensor: bool = False
    is_unit_range: bool = False  # divided by 255, and not yet normalised
    is_float: bool = False
    is_packed: bool = False

    @property
    def decode(self) -> dict[str, Any]:
        _require(bool(self.steps), "comes before the image is loaded")
        settings: dict[str, Any] = self.steps[0]["decode"]
        return settings

    def add(self, name: str, **keys: Any) -> None:
        _require(not self.is_tensor, "comes after the image has become a tensor")
        self.steps.append({name: keys})

    def has(self, *names: str) -> bool:
        return any(name in step for step in self.steps for name in names)

    def normalize(self, mean: Any, std: Any, **arithmetic: str) -> None:
        mean, std = (values[0] if len(values) == 1 else list(values) for values in (mean, std))
        self.steps.append({"normalize": {**arithmetic, "mean": mean, "std": std}})
        self.is_float, self.is_unit_range = True, False

    def swap_channels(self) -> None:
        # Everything before this treats the channels alike, so the decoder can do it.
        _require(self.decode["color"] == "bgr", "swaps channels that are not BGR")
        self.decode["color"] = "rgb"


def native_recipe(evaluation: Evaluation) -> Recipe:
    """Raises NotNative."""
    draft = _Draft(evaluation.version, evaluation.decoded_as)
    _translate(draft, evaluation.pipeline, _TRANSFORMS[evaluation.version])
    if not draft.is_tensor:
        raise NotNative("the pipeline does not make a tensor of the image")
    if draft.is_unit_range:
        draft.normalize([0], [1], like="torchvision")
    if (preprocessor := evaluation.preprocessor) is not None:
        if INHERITS in preprocessor:
            raise NotNative(f"its `data_preprocessor` comes from {preprocessor[INHERITS]}")
        draft.is_tensor = draft.is_packed = False
        _translate(draft, [{"type": "ImgDataPreprocessor", **preprocessor}], _PREPROCESSORS)
    tensor = {"layout": "chw", "dtype": "float32" if draft.is_float else "uint8"}
    try:
        return compile_recipe([*draft.steps, {"tensor": tensor}])
    except UserError as error:
        raise NotNative(f"it cannot be a recipe ({str(error).rstrip('.')})") from None


def _translate(
    draft: _Draft, pipeline: list[Transform], translators: dict[str, Callable[..., None]]
) -> None:
    for transform in pipeline:
        name = type_of(transform)
        if (translator := translators.get(name)) is None:
            raise NotNative(f"`{name}` has no native step")
        settings = {key: value for key, value in transform.items() if key != "type"}
        if unknown := settings.keys() - list(inspect.signature(translator).parameters)[1:]:
            raise NotNative(f"`{name}` sets `{min(unknown)}`")
        try:
            _require(not draft.is_packed, "comes after the results are packed")
            translator(draft, **settings)
        except (TypeError, ValueError, ZeroDivisionError) as reason:
            is_reason = isinstance(reason, _Unsupported)
            raise NotNative(f"`{name}` {reason if is_reason else 'has unusual settings'}") from None


class _Unsupported(ValueError):
    pass


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise _Unsupported(otherwise)


# Both versions


def _load_file(
    draft: _Draft,
    color_type: str = "color",
    to_float32: bool = False,
    imdecode_backend: str = "cv2",
    file_client_args: Any = None,
    backend_args: Any = None,
) -> None:
    _require(not draft.steps, "loads the image a second time")
    _require(color_type in _DECODING, f"has `color_type={color_type!r}`")
    _require(not to_float32, "makes floats before resizing")
    _require(imdecode_backend == "cv2", f"decodes with {imdecode_backend}")
    _require(file_client_args in _FROM_DISK and backend_args in _FROM_DISK, "does not read a disk")
    color, exif = _DECODING[color_type]
    draft.add("decode", library="opencv", exif=exif, color=color)


def _filter(interpolation: str, backend: str | None) -> str:
    _require(backend in (None, "cv2"), f"resizes with {backend}")
    _require(interpolation in _FILTERS, f"has `interpolation={interpolation!r}`")
    return _FILTERS[interpolation]


def _resize(draft: _Draft, scale: Any, keep_ratio: bool, filter: str) -> None:
    _require(isinstance(scale, tuple) and len(scale) == 2, "has no single (width, height) scale")
    if keep_ratio:
        box = {"long": max(scale), "short": min(scale)}
        draft.add("resize", fit=box, filter=filter, rounding="half-up")
    else:
        draft.add("resize", exact={"height": scale[1], "width": scale[0]}, filter=filter)
    draft.max_width = max(scale) if keep_ratio else scale[0]


def _pad(draft: _Draft, size_divisor: int | None = None, pad_val: Any = 0) -> None:
    # OpenCV gives a single number to the first channel only.
    value = pad_val.get("img", 0) if isinstance(pad_val, dict) else pad_val
    _require(value == 0, "pads with a value other than 0")
    draft.add("pad", multiple=size_divisor, align="top-left", value=0)
    draft.max_width = None


# MMOCR 0.x. The first augmentation is the one that is written.


def _multi_scale(
    draft: _Draft,
    transforms: list[Transform],
    img_scale: Any,
    flip: bool = False,
    flip_direction: Any = "horizontal",
) -> None:
    draft.scale = img_scale[0] if isinstance(img_scale, list) and img_scale else img_scale
    _translate(draft, transforms, _TRANSFORMS[0])


def _multi_rotate(
    draft: _Draft,
    transforms: list[Transform],
    rotate_degrees: Any = None,
    force_rotate: bool = False,
) -> None:
    # It walks a set of multiples of 90 that always holds 0, and 0 always comes first.
    _translate(draft, transforms, _TRANSFORMS[0])


def _resize_0(
    draft: _Draft,
    img_scale: Any = None,
    keep_ratio: bool = True,
    interpolation: str = "bilinear",
    backend: str = "cv2",
) -> None:
    _require(not draft.has("resize", "resize_height"), "resizes a second time")
    _resize(draft, draft.scale or img_scale, keep_ratio, _filter(interpolation, backend))


def _random_flip(draft: _Draft, flip_ratio: Any = None, direction: Any = "horizontal") -> None:
    _require(draft.scale or flip_ratio == 0, "flips at random")


def _resize_ocr(
    draft: _Draft,
    height: int,
    min_width: int | None = None,
    max_width: int | None = None,
    keep_aspect_ratio: bool = True,
    img_pad_value: int = 0,
    width_downsample_ratio: float = 1 / 16,
    backend: str | None = None,
    padding_mode: str = "constant",
) -> None:
    filter = _filter("bilinear", backend)
    if not keep_aspect_ratio:
        _resize(draft, (max_width, height), False, filter)
        return
    _require(not draft.has("pad"), "follows a padding, which it leaves out of the aspect")
    _require((img_pad_value, padding_mode) == (0, "constant"), "pads with something other than 0")
    divisor = int(1 / width_downsample_ratio)
    widths = {"min_width": min_width, "max_width": max_width, "width_divisor": divisor}
    draft.add("resize_height", height=height, **widths, like="mmocr-0", filter=filter)
    if max_width is not None:
        draft.add("pad", width=max_width, align="top-left", value=0)


def _normalize(draft: _Draft, mean: Any, std: Any, to_rgb: bool = True) -> None:
    channels = 1 if draft.decode["color"] == "gray" else 3
    _require(not draft.is_tensor, "comes after the image has become a tensor")
    _require(len(mean) == len(std) == channels, "does not have one value for each channel")
    if to_rgb and channels == 3:  # mmcv discards the conversion of a grey image
        draft.swap_channels()
    draft.normalize(mean, std, like="mmcv")


def _to_unit_tensor(draft: _Draft) -> None:
    _require(not draft.is_float and not draft.is_tensor, "is not given 8-bit pixels")
    draft.is_tensor = draft.is_unit_range = True


def _normalize_tensor(draft: _Draft, mean: Any, std: Any) -> None:
    _require(draft.is_unit_range, "does not follow `ToTensorOCR`")
    draft.normalize(mean, std, like="torchvision")


def _to_tensor(draft: _Draft, keys: Any) -> None:
    _require(list(keys) == ["img"] and not draft.is_tensor, "is not given just the image")
    draft.is_tensor = True


def _format_bundle(draft: _Draft, img_to_float: bool = True) -> None:
    _to_tensor(draft, ["img"])
    draft.is_float |= img_to_float


def _collect(draft: _Draft, keys: Any, meta_keys: Any = ()) -> None:
    _require("img" in keys, "leaves out the image")
    draft.is_packed = True


# MMOCR 1.x


def _load_array(draft: _Draft, color_type: str = "color") -> None:
    _require(draft.decoded_as, "is given no array by the dataset")
    _require(color_type != "grayscale", "converts to grey after decoding")
    _load_file(draft, str(draft.decoded_as))


def _resize_1(
    draft: _Draft,
    scale: Any,
    keep_ratio: bool = False,
    interpolation: str = "bilinear",
    backend: str = "cv2",
) -> None:
    scale = (scale, scale) if isinstance(scale, int) else scale
    _resize(draft, scale, keep_ratio, _filter(interpolation, backend))


def _rescale_to_height(
    draft: _Draft,
    height: int,
    min_width: int | None = None,
    max_width: int | None = None,
    width_divisor: int = 1,
    interpolation: str = "bilinear",
    backend: str = "cv2",
) -> None:
    filter = _filter(interpolation, backend)
    widths = {"min_width": min_width, "max_width": max_width, "width_divisor": width_divisor}
    draft.add("resize_height", height=height, **widths, like="mmocr-1", filter=filter)
    draft.max_width = max_width and round(max_width / width_divisor) * width_divisor


def _pad_to_width(draft: _Draft, width: int) -> None:
    # MMOCR lets a wider image through, where `pad` refuses it.
    _require(draft.max_width and draft.max_width <= width, "may be given a wider image")
    draft.add("pad", width=width, align="top-left", value=0)
    draft.max_width = width


def _short_scale(
    draft: _Draft,
    short_size: int = 736,
    ratio_range: Any = (0.7, 1.3),
    aspect_ratio_range: Any = (0.9, 1.1),
    scale_divisor: int = 1,
) -> None:
    _require({*ratio_range, *aspect_ratio_range} == {1}, "has ranges other than (1, 1)")
    draft.add("resize_short", side=short_size, multiple=scale_divisor, filter="opencv-linear")
    draft.max_width = None


def _load_annotations(
    draft: _Draft,
    with_bbox: bool = False,
    with_label: bool = False,
    with_polygon: bool = False,
    with_text: bool = False,
) -> None:
    """It does not touch the image."""


def _fix_polygons(
    draft: _Draft, mode: str = "fix", min_poly_points: int = 4, fix_from_bbox: bool = True
) -> None:
    """It does not touch the image."""


def _pack(draft: _Draft, meta_keys: Any = ()) -> None:
    draft.is_tensor = draft.is_packed = True


def _preprocess(
    draft: _Draft,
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


_TRANSFORMS: dict[int, dict[str, Callable[..., None]]] = {
    0: {
        "LoadImageFromFile": _load_file,
        "MultiScaleFlipAug": _multi_scale,
        "MultiRotateAugOCR": _multi_rotate,
        "Resize": _resize_0,
        "ResizeOCR": _resize_ocr,
        "RandomFlip": _random_flip,
        "Pad": _pad,
        "Normalize": _normalize,
        "ToTensorOCR": _to_unit_tensor,
        "NormalizeOCR": _normalize_tensor,
        "ImageToTensor": _to_tensor,
        "DefaultFormatBundle": _format_bundle,
        "Collect": _collect,
    },
    1: {
        "LoadImageFromFile": _load_file,
        "LoadImageFromNDArray": _load_array,
        "Resize": _resize_1,
        "RescaleToHeight": _rescale_to_height,
        "ShortScaleAspectJitter": _short_scale,
        "Pad": _pad,
        "PadToWidth": _pad_to_width,
        "LoadOCRAnnotations": _load_annotations,
        "FixInvalidPolygon": _fix_polygons,
        "PackTextDetInputs": _pack,
        "PackTextRecogInputs": _pack,
    },
}
_PREPROCESSORS: dict[str, Callable[..., None]] = {
    f"{kind}DataPreprocessor": _preprocess for kind in ("Img", "TextDet", "TextRecog", "Det")
}

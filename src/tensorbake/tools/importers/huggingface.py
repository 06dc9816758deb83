"""transformers' image processors. Each class has its own code, so only known ones are read."""

import re
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from tensorbake.errors import UserError
from tensorbake.support.validation import validate
from tensorbake.tools.importers.configs import Inexact

Count = Annotated[int, Meta(ge=1)]
# Not a tuple of two: msgspec 0.23 crashes on one in a union with a constrained number.
Sides = Annotated[list[Count], Meta(min_length=2, max_length=2)]
PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}

IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
CLIP = {
    "size": {"shortest_edge": 224},
    "do_center_crop": True,
    "default_to_square": False,
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
MOBILENET = {
    "size": {"shortest_edge": 256},
    "resample": 2,
    "do_center_crop": True,
    "default_to_square": False,
}
DETR = {
    "size": {"shortest_edge": 800, "longest_edge": 1333},
    "resample": 2,
    "default_to_square": False,
    "do_pad": True,
    **IMAGENET,
}
# Where each class's defaults differ from those of `Settings`.
PROCESSORS: dict[str, dict[str, Any]] = {
    "Beit": {},
    "Bit": CLIP,
    "CLIP": CLIP,
    "ConditionalDetr": DETR,
    "ConvNext": {"size": {"shortest_edge": 384}, "default_to_square": False},
    "DeformableDetr": DETR,
    "DeiT": {"size": 256, "do_center_crop": True},
    "Detr": DETR,
    "MobileNetV1": MOBILENET,
    "MobileNetV2": MOBILENET,
    "Siglip": {"size": {"height": 224, "width": 224}, "default_to_square": False},
    "ViT": {"resample": 2},
}
# Model types whose processor has another's name.
MODEL_TYPES = {"dinov2": "Bit", "regnet": "ConvNext", "resnet": "ConvNext", "swin": "ViT"}
# Keys that leave the pixels alone.
HARMLESS = re.compile(
    r"\w+_type|processor_class|_\w+|format|(do_)?reduce_labels|do_convert_(rgb|annotations)"
    r"|return_\w+|pad_and_return_pixel_mask|transformers_version|disable_grouping|device"
)


class Sizes(Struct, forbid_unknown_fields=True):
    height: Count | None = None
    width: Count | None = None
    shortest_edge: Count | None = None
    longest_edge: Count | None = None
    max_height: Count | None = None
    max_width: Count | None = None


class Settings(Struct):
    do_resize: bool = True
    size: Count | Sides | Sizes = 224
    max_size: Count | None = None
    default_to_square: bool = True
    resample: int = 3
    crop_pct: Annotated[float, Meta(ge=0.01)] = 0.875
    do_center_crop: bool = False
    crop_size: Count | Sides | Sizes = 224
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_normalize: bool = True
    image_mean: float | tuple[float, ...] = (0.5, 0.5, 0.5)
    image_std: float | tuple[float, ...] = (0.5, 0.5, 0.5)
    do_pad: bool = False
    pad_size: Count | Sides | Sizes | None = None
    data_format: str = "channels_first"


def processor_name(config: dict[str, Any]) -> str | None:
    """The class's name without its suffix: ViT for ViTImageProcessorFast."""
    if named := config.get("image_processor_type") or config.get("feature_extractor_type"):
        return re.sub(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", str(named))
    return None


def translate(config: dict[str, Any], backend: str, notes: list[str]) -> list[dict[str, Any]]:
    name = _known_processor(config)
    given = {key: value for key, value in config.items() if value is not None}
    known = Settings.__struct_fields__
    if unknown := [key for key in given if key not in known and not HARMLESS.fullmatch(key)]:
        raise Inexact(f"the effect of {', '.join(f'`{key}`' for key in unknown)} is not known")
    settings = validate(PROCESSORS[name] | given, Settings, "")
    if settings.data_format != "channels_first":
        raise Inexact(f"its data_format is `{settings.data_format}`")

    steps: list[dict[str, Any]] = [
        {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}}
    ]
    if settings.do_resize:
        steps += _resize(name, settings, _filter(settings.resample, backend))
    if settings.do_center_crop and not name.endswith("Detr"):
        steps.append(_crop(settings, steps[-1]))
    steps += _normalize(settings, backend)
    if settings.do_pad and name != "ConvNext":
        if settings.pad_size:
            steps.append({"pad": {**_height_and_width(settings.pad_size), "align": "top-left"}})
        else:
            notes.append(
                "this is for one image at a time. transformers pads a batch to its largest "
                "image; add a `pad` step for batches. No pixel_mask is written."
            )
    floats = any("normalize" in step for step in steps)
    steps.append({"tensor": {"layout": "chw", "dtype": "float32" if floats else "uint8"}})
    other = "torchvision" if backend == "pil" else "pil"
    notes.append(
        f'this equals {name}ImageProcessor on Image.open(…).convert("RGB"), with '
        f'backend="{backend}" (use_fast={backend != "pil"}). Its {other} backend gives other '
        f"bytes: for those, add --backend {other}. transformers 5 prefers torchvision."
    )
    return steps


def _known_processor(config: dict[str, Any]) -> str:
    if "auto_map" in config:
        raise Inexact("it brings its own code")
    if "architectures" in config:
        raise UserError("this describes the model. Give its preprocessor_config.json.")
    name = processor_name(config)
    if name is None:
        model_type = config.get("model_type")
        if not isinstance(model_type, str):
            raise UserError(
                'it does not name its processor. Add a key such as "image_processor_type": '
                '"ViTImageProcessor", or keep the model\'s config.json beside it.'
            )
        by_type = {name.lower(): name for name in PROCESSORS} | MODEL_TYPES
        name = by_type.get(model_type.replace("_", ""), model_type)
    if name not in PROCESSORS:
        raise Inexact(f"its processor, {name}, is not one of {', '.join(PROCESSORS)}")
    return name


def _filter(resample: int, backend: str) -> str:
    kernel = PILLOW_FILTERS.get(resample)
    if kernel is None or (backend != "pil" and kernel not in ("bilinear", "bicubic")):
        raise Inexact(f"no filter equals `resample: {resample}` on the {backend} backend")
    return f"pillow-{kernel}" if backend == "pil" else f"torch-{kernel}"


def _resize(name: str, settings: Settings, filter: str) -> list[dict[str, Any]]:
    size = settings.size
    if isinstance(size, int) and not settings.default_to_square:
        longest = settings.max_size or (1333 if name.endswith("Detr") else None)
        size = Sizes(shortest_edge=size, longest_edge=longest)
    if isinstance(size, Sizes) and (short := size.shortest_edge):
        by_short_side = {"short_side": short, "filter": filter, "rounding": "floor"}
        if name == "ConvNext" and short < 384:
            return [
                {"resize": by_short_side | {"short_side": int(short / settings.crop_pct)}},
                {"crop": {"height": short, "width": short, "rounding": "floor"}},
            ]
        if name == "ConvNext":
            return [{"resize": {"exact": _height_and_width(short), "filter": filter}}]
        if size.longest_edge:
            keys = {"short_side": short, "max_long_side": size.longest_edge, "filter": filter}
            return [{"resize_detr": keys}]
        return [{"resize": by_short_side}]
    if isinstance(size, Sizes) and size.max_height and size.max_width:
        box = {"height": size.max_height, "width": size.max_width}
        return [{"resize": {"fit": box, "filter": filter, "rounding": "floor"}}]
    return [{"resize": {"exact": _height_and_width(size), "filter": filter}}]


def _crop(settings: Settings, before: dict[str, Any]) -> dict[str, Any]:
    size = _height_and_width(settings.crop_size)
    keys = before.get("crop") or before.get("resize", {})
    least = keys.get("exact", keys)
    if any(least.get(side, keys.get("short_side", 0)) < size[side] for side in size):
        raise Inexact("it pads images that are smaller than its crop")
    return {"crop": {**size, "rounding": "floor"}}


def _height_and_width(size: int | list[int] | Sizes) -> dict[str, int]:
    if isinstance(size, int):
        return {"height": size, "width": size}
    if isinstance(size, list):
        return {"height": size[0], "width": size[1]}
    if size.height and size.width:
        return {"height": size.height, "width": size.width}
    raise Inexact("one of its sizes has neither `height` and `width` nor `shortest_edge`")


def _normalize(settings: Settings, backend: str) -> list[dict[str, Any]]:
    mean, std = settings.image_mean, settings.image_std
    as_numpy = {"like": "numpy", "precision": "float32"}
    if not settings.do_rescale:
        step = {"normalize": {**as_numpy, "mean": mean, "std": std}}
        return [step] if settings.do_normalize else []
    if settings.rescale_factor != 1 / 255:
        raise Inexact(f"it rescales by {settings.rescale_factor}, not by 1/255")
    if not settings.do_normalize:
        if backend != "pil":
            return [{"normalize": {"like": "caffe", "mean": 0, "std": 255}}]
        mean, std = 0.0, 1.0
    if backend == "pil":
        return [{"normalize": {"like": "torchvision", "mean": mean, "std": std}}]
    # This backend folds the rescaling into the statistics, in float32.
    return [{"normalize": {**as_numpy, "mean": _times_255(mean), "std": _times_255(std)}}]


def _times_255(value: float | tuple[float, ...]) -> object:
    if isinstance(value, tuple):
        return [_times_255(item) for item in value]
    return float(str(np.float32(value) * np.float32(255)))

"""transformers' image processors: steps for those in `table.py`, and the real class for others."""

import re
from typing import Any

from msgspec.structs import replace

from tensorbake.errors import UserError
from tensorbake.importers.configs import NoExactRecipe
from tensorbake.importers.huggingface import geometry, values
from tensorbake.importers.huggingface.geometry import Steps
from tensorbake.importers.huggingface.settings import ProcessorSettings
from tensorbake.importers.huggingface.table import MODEL_TYPES, NEEDS, PROCESSORS, Processor
from tensorbake.support.validation import validate

REAL_PROCESSOR = "tensorbake.presets.huggingface:process"
# Keys that leave the image's tensor alone: they concern labels, masks, text or other results.
HARMLESS = re.compile(
    r"\w+_type|processor_class|_\w+|format|(do_)?reduce_labels|do_convert_(rgb|annotations)"
    r"|return_\w+|transformers_version|disable_grouping|device|ignore_index|num_(labels|text)"
    r"|repo_path|class_info_file|metadata|apply_ocr|ocr_lang|tesseract_config|image_seq_length"
    r"|image_num_channels|(mask|codebook|keypoint|pan_and_scan|prompt)_\w+|background_color"
    r"|(input_size|total_mask|min|max)_patches|use_covering_area_grid|pad_and_return_pixel_mask"
)
# A processor fails if one of these keys is null, so a null is replaced by the default.
NEVER_NULL = {"size", "crop_size", "rescale_factor", "image_mean", "image_std", "data_format"}
NEVER_NULL |= {"ensure_multiple_of", "min_size", "resample"}


def processor_name(config: dict[str, Any]) -> str | None:
    """The class's name without its suffix: ViT for ViTImageProcessorFast."""
    if named := config.get("image_processor_type") or config.get("feature_extractor_type"):
        return re.sub(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", str(named))
    return None


def translate(config: dict[str, Any], backend: str, notes: list[str]) -> Steps:
    name = _name_of(config)
    try:
        if name not in PROCESSORS:
            raise NoExactRecipe(
                f"its processor, {name}, is not one that only resizes, crops and pads"
            )
        return _as_steps(name, config, backend, notes)
    except NoExactRecipe as reason:
        notes.append(
            f"no built-in steps equal it, as {reason}. So a `python` step calls the real "
            f"processor, on its {backend} backend if it has one. That needs transformers 5, and "
            "for most processors torch and torchvision: install them, or give the step an `env`."
        )
        arguments = {"settings": config, "backend": backend}
        return [_decode("rgb"), {"python": {"function": REAL_PROCESSOR, "args": arguments}}]


def _name_of(config: dict[str, Any]) -> str:
    if "auto_map" in config:
        raise NoExactRecipe("it brings its own code")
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
        plain = re.sub("[-_]", "", model_type)
        owners = (
            n for n in PROCESSORS if n.lower() == plain or model_type in MODEL_TYPES.get(n, ())
        )
        name = next(owners, model_type)
    if name in NEEDS:
        raise UserError(f"its processor, {name}, takes {NEEDS[name]}. Call it in a `python` step.")
    return name


def _as_steps(name: str, config: dict[str, Any], backend: str, notes: list[str]) -> Steps:
    processor = PROCESSORS[name]
    stages = processor.stages.split()
    backend = backend if backend in processor.backends else processor.backends[0]
    given = _given(name, config)
    settings = _settings(processor, given)
    is_bgr = "bgr" in stages or bool("flip" in stages and settings.do_flip_channel_order)

    steps: Steps = []
    if settings.do_center_crop and "crop-first" in stages:
        steps += geometry.crop_first(settings)
    if settings.do_pad and "square-first" in stages:
        steps += geometry.square_first(settings)
    if settings.do_resize:
        steps += geometry.resize(processor.resize, settings, backend)
    if settings.do_center_crop and "crop" in stages:
        steps += geometry.center_crop(settings, steps, backend)
    steps += geometry.pad_pixels(stages, settings)
    steps += (normalize := values.normalize(settings, backend, is_bgr))
    steps += (pad := geometry.pad_values(stages, settings))
    tensor = {"tensor": {"layout": "chw", "dtype": "float32" if normalize else "uint8"}}

    if not pad and "resize_detr" in (steps[0] if steps else ()):
        notes.append(
            "this is for one image at a time. transformers pads a batch to its largest image, "
            "at the right and bottom. For batches, add `pad: {height: H, width: W, align: "
            "top-left}` after `normalize`; centred padding would misplace the boxes."
        )
    notes.append(_what_it_equals(name, backend, len(processor.backends) > 1))
    if missing := _taken_from_class(settings, given):
        notes.append(
            f"the config leaves out {', '.join(missing)}, so the defaults of transformers 5 "
            "are used. Those of version 4 differ for some classes."
        )
    return [_decode("bgr" if is_bgr else "rgb"), *steps, tensor]


def _given(name: str, config: dict[str, Any]) -> dict[str, Any]:
    """The config's keys that may matter, under their present names."""
    given = {k: v for k, v in config.items() if v is not None or k not in NEVER_NULL}
    if name == "OwlViT" and "rescale" in given:
        given["do_rescale"] = given.pop("rescale")
    if name == "Swin2SR" and given.get("pad_size"):
        given.setdefault("size_divisor", given.pop("pad_size"))
    if name == "Idefics" and (side := given.pop("image_size", None)):
        given["size"] = [side, side]
    if PROCESSORS[name].resize in ("detr", "yolos") and "pad_and_return_pixel_mask" in given:
        given.setdefault("do_pad", given["pad_and_return_pixel_mask"])
    if PROCESSORS[name].resize == "maskformer" and "size" not in given and given.get("max_size"):
        given["size"] = 800
    if switch := next((key for key in PROCESSORS[name].unless if given.get(key)), None):
        raise NoExactRecipe(f"it has `{switch}`")
    known = {*ProcessorSettings.__struct_fields__, *PROCESSORS[name].unless}
    unknown = [
        k for k, v in given.items() if not (k in known or v is None or HARMLESS.fullmatch(k))
    ]
    if unknown:
        raise NoExactRecipe(
            f"the effect of {', '.join(f'`{key}`' for key in unknown)} is not known"
        )
    return given


def _settings(processor: Processor, given: dict[str, Any]) -> ProcessorSettings:
    settings = validate(processor.defaults | given, ProcessorSettings, "")
    if settings.data_format != "channels_first":
        raise NoExactRecipe(f"its data_format is `{settings.data_format}`")
    stages = processor.stages.split()
    return replace(
        settings,
        do_resize=settings.do_resize and processor.resize != "none",
        do_rescale=settings.do_rescale and "bytes" not in stages,
        rescale_offset=settings.rescale_offset and "offset" in stages,
        do_normalize=settings.do_normalize and "normalize" in stages,
        include_top=settings.include_top and "top" in stages,
    )


def _taken_from_class(settings: ProcessorSettings, given: dict[str, Any]) -> list[str]:
    used = {
        ("do_resize", "size", "resample"): settings.do_resize,
        ("do_center_crop", "crop_size"): settings.do_center_crop,
        ("do_normalize", "image_mean", "image_std"): settings.do_normalize,
    }
    return [
        f"`{key}`" for keys, is_on in used.items() for key in keys if is_on and key not in given
    ]


def _what_it_equals(name: str, backend: str, has_other: bool) -> str:
    equals = f'this equals {name}ImageProcessor on Image.open(…).convert("RGB")'
    if not has_other:
        return f"{equals}. It has only a {backend} backend."
    other = "torchvision" if backend == "pil" else "pil"
    return (
        f'{equals}, with backend="{backend}" (use_fast={backend != "pil"}). Its {other} backend '
        f"gives other bytes: for those, add --backend {other}. transformers 5 prefers torchvision."
    )


def _decode(color: str) -> dict[str, Any]:
    return {"decode": {"library": "pillow", "exif": "ignore", "color": color}}

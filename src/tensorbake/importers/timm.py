"""timm's `pretrained_cfg`, as `create_transform(**resolve_data_config(…))` reads it."""

import math
import shlex
from typing import Annotated, Any

from msgspec import Meta, Struct

from tensorbake.errors import UserError
from tensorbake.importers.configs import NoExactRecipe, NotFetched, fetch_config
from tensorbake.support.validation import validate

FILTERS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")
Count = Annotated[int, Meta(ge=1, le=65_500)]
Share = Annotated[float, Meta(ge=0.01)]


class TimmSettings(Struct):
    """The defaults are timm's."""

    input_size: tuple[Count, Count, Count] = (3, 224, 224)
    test_input_size: tuple[Count, Count, Count] | None = None
    interpolation: str = "bicubic"
    crop_pct: Share = 0.875
    test_crop_pct: Share | None = None
    crop_mode: str = "center"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def recognises(config: dict[str, Any]) -> bool:
    return "pretrained_cfg" in config or ("input_size" in config and "interpolation" in config)


def fetch(name: str) -> dict[str, Any]:
    try:
        return fetch_config(_repository(name), "config.json")
    except NotFetched as error:
        if "/" in name:
            raise
        settings = "timm.get_pretrained_cfg(sys.argv[1]).to_dict()"
        program = f"import sys, json, timm; print(json.dumps({settings}))"
        raise UserError(
            f"{error}\nSome of timm's weights are kept elsewhere. Where timm is installed, run:\n"
            f"  python -c '{program}' {shlex.quote(name)} > config.json\n"
            "  tensorbake import timm:config.json"
        ) from None


def _repository(name: str) -> str:
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" in name:
        return name
    if "." not in name:
        raise UserError(
            f"timm:{name}: add the weights' tag, as in timm:resnet50.a1_in1k. "
            "One architecture's weights differ in their preprocessing."
        )
    # The QuickGELU variants of CLIP share the weights and settings of the plain ones.
    return f"timm/{name.replace('_clip_quickgelu_', '_clip_')}"


def translate(config: dict[str, Any], test_size: bool, notes: list[str]) -> list[dict[str, Any]]:
    given = config.get("pretrained_cfg", config)
    if not isinstance(given, dict) or not given.keys() & {"input_size", "crop_pct", "mean"}:
        raise UserError("not a timm config: it has no `pretrained_cfg`")
    settings = validate({k: v for k, v in given.items() if v}, TimmSettings, "pretrained_cfg")
    for_tests = (
        settings.test_input_size or settings.input_size,
        settings.test_crop_pct or settings.crop_pct,
    )
    usual = settings.input_size, settings.crop_pct
    (channels, height, width), share = for_tests if test_size else usual
    if not test_size and for_tests != usual:
        notes.append(
            f"these weights also have a test size of {for_tests[0][1]} with a crop of "
            f"{for_tests[1]}; --test-size prints that recipe"
        )
    if channels not in (1, 3):
        raise NoExactRecipe(f"it takes {channels} channels")
    if settings.interpolation not in FILTERS:
        raise NoExactRecipe(f"its interpolation is `{settings.interpolation}`")
    if settings.crop_mode not in ("center", "squash", "border"):
        raise NoExactRecipe(f"its crop_mode is `{settings.crop_mode}`")
    if "naflex" in str(config.get("architecture")):
        raise NoExactRecipe("NaFlex models take sequences of patches")

    outer = {"height": math.floor(height / share), "width": math.floor(width / share)}
    by_ratio = {"rounding": "half-even", "first": "inverse"}
    size: dict[str, Any]
    if settings.crop_mode == "squash":
        size = {"exact": outer}
    elif settings.crop_mode == "border":
        size = {"fit": outer, **by_ratio}
    elif outer["height"] != outer["width"]:
        size = {"cover": outer, **by_ratio}
    else:
        size = {"short_side": outer["height"], "rounding": "floor"}
    pad: dict[str, Any] = {"height": height, "width": width, "at_least": True, "align": "center"}
    if settings.crop_mode == "border":
        pad["value"] = [round(255 * level) for level in settings.mean]
    color = "rgb" if channels == 3 else "gray"
    return [
        {"decode": {"library": "pillow", "exif": "ignore", "color": color}},
        {"resize": {**size, "filter": f"pillow-{settings.interpolation}"}},
        *([{"pad": pad}] if share > 1 or "value" in pad else []),
        {"crop": {"height": height, "width": width, "rounding": "half-even"}},
        {"normalize": {"like": "torchvision", "mean": settings.mean, "std": settings.std}},
        {"tensor": {"layout": "chw", "dtype": "float32"}},
    ]

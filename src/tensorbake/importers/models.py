"""One recipe from all that is known of a model: its preprocessing, its ONNX file, or both."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from tensorbake.builder.model import ModelInput
from tensorbake.builder.model.onnx_file import OnnxModel, read_model
from tensorbake.config.loading import UNDECIDED, load_config, recipe_steps
from tensorbake.errors import UserError
from tensorbake.importers import import_recipe
from tensorbake.presets import preset_names

Steps = list[dict[str, Any]]
COLOR_CHANNELS = (1, 3)


class ModelRecipe(NamedTuple):
    steps: Steps
    notes: list[str]
    target_keys: dict[str, Any]  # the target's keys that the ONNX file decides
    onnx: OnnxModel | None = None

    @property
    def is_complete(self) -> bool:
        return UNDECIDED not in repr(self.steps)


def model_recipe(sources: list[str], **options: Any) -> ModelRecipe:
    """The recipe for a model's `sources`. `options` are passed to `import_recipe`."""
    files = [source for source in sources if source.lower().endswith(".onnx")]
    others = [source for source in sources if source not in files]
    if len(files) > 1 or len(others) > 1:
        raise UserError("give one source of the preprocessing, one ONNX file, or one of each")
    steps, notes = _preprocessing(others[0], options) if others else ([], [])
    if not files:
        return ModelRecipe(steps, notes, {})

    model = read_model(Path(files[0]).expanduser())
    inputs = model.inputs
    image = max(inputs, key=lambda one: len(one.shape or ()))
    if image.shape is None or len(image.shape) not in (3, 4):
        raise UserError(f"{files[0]} takes no image of a known layout, only {image}")
    layout = _layout(image, model.axes[image.name], steps, files[0])
    tensor: dict[str, Any] = {"layout": layout, "dtype": image.dtype}
    if image.scale is not None:
        tensor |= {"scale": image.scale, "zero_point": image.zero_point}
    if not steps:
        steps = _outline(image, layout)
        notes.append(
            "an ONNX file holds no mean, std, filter or colour order, and tensorbake does not "
            f"guess them. Replace each {UNDECIDED}, or name the model's preprocessing as well, "
            "as timm:NAME, hf:NAME or a preset."
        )
    elif "tensor" not in steps[-1]:
        raise UserError(
            f"the recipe of {others[0]} does not end in `tensor`, so it cannot be fitted"
        )
    elif "int" in image.dtype and image.scale is None and any("normalize" in s for s in steps):
        raise UserError(
            f"{files[0]} takes {image}, with no one scale and zero point, and {others[0]} gives "
            "normalised floats. If the model normalises by itself, leave `normalize` out."
        )
    notes.append(
        f"the layout and type{', scale and zero point' * ('scale' in tensor)} are those of {image}"
    )
    return ModelRecipe(
        [*steps[:-1], {"tensor": tensor}], notes, _target_keys(files[0], image, inputs), model
    )


def _preprocessing(source: str, options: dict[str, Any]) -> tuple[Steps, list[str]]:
    defaults = load_config({})
    if (
        ":" in source
        or os.path.exists(source)
        or source not in (*defaults.recipes, *preset_names())
    ):
        return import_recipe(source, **options)
    if any(options.values()):
        raise UserError(f"`{source}` is a preset, which takes no options")
    return recipe_steps(defaults, source, "the model"), []


def _layout(image: ModelInput, axes: list[str], steps: Steps, file: str) -> str:
    """The input's layout, from its axes' sizes, or else their names, or else from `steps`."""
    sides = (image.shape or ())[-3:]
    named = [bool(re.search("chan|^c$", axis, re.IGNORECASE)) for axis in axes[-3:]]
    for is_channel in ([side in COLOR_CHANNELS for side in sides], named):
        if is_channel[0] != is_channel[2]:
            return "chw" if is_channel[0] else "hwc"
    layout = steps[-1].get("tensor", {}).get("layout") if steps else None
    if layout in ("chw", "hwc") and sides[layout.index("c")] in (None, *COLOR_CHANNELS):
        return str(layout)
    raise UserError(
        f"{file} takes {image}, in which the channels could be first or last. Name the model's "
        "preprocessing as well, with another --model."
    )


def _outline(image: ModelInput, layout: str) -> Steps:
    """A skeleton recipe for this input, with `UNDECIDED` for what the ONNX file does not say."""
    sides = dict(zip(layout, (image.shape or ())[-3:], strict=True))
    size = {"height": sides["h"] or UNDECIDED, "width": sides["w"] or UNDECIDED}
    color = "gray" if sides["c"] == 1 else UNDECIDED
    steps: Steps = [
        {"decode": {"library": UNDECIDED, "exif": UNDECIDED, "color": color}},
        {"resize": {"exact": size, "filter": UNDECIDED}},
    ]
    if "float" in image.dtype or image.scale is not None:
        steps.append({"normalize": dict.fromkeys(("like", "mean", "std"), UNDECIDED)})
    return [*steps, {"tensor": {}}]


def _target_keys(file: str, image: ModelInput, inputs: list[ModelInput]) -> dict[str, Any]:
    keys: dict[str, Any] = {"model": file}
    if image.shape and len(image.shape) == 4 and (image.shape[0] or 1) > 1:
        keys |= {"naming": "batch", "batch_size": image.shape[0]}
    for one in inputs:
        if one.name == "pixel_mask":  # transformers' name for 1 on the picture and 0 on padding
            keys["tensors"] = {one.name: {"derive": "valid_mask", "dtype": one.dtype}}
    return keys

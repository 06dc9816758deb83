"""Turn a tensor back into a picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tensorbake.recipes.pipeline import ENCODINGS
from tensorbake.recipes.recipe import Recipe, compile_recipe

# Three large odd numbers scatter neighbouring class indices over distinct colours.
COLOR_STEPS = np.array([97, 57, 151])


def tensor_picture(array: NDArray[Any], described: dict[str, Any]) -> Image.Image | None:
    """`described` is the tensor's part of the provenance. A vector gives no picture."""
    if array.ndim < 2:
        return None
    steps, color = described.get("recipe"), color_of(described)
    recipe = compile_recipe(steps) if steps else None
    values = _channels_last(array, recipe.layout if recipe else described.get("layout"))
    is_mask = color == "index" or any("remap" in step for step in steps or ())
    if is_mask and not (recipe and recipe.normalization):
        return picture(values[..., :1].astype(np.int64) * COLOR_STEPS % 256)
    known = _as_pixels(values, array.dtype, recipe, color)
    return picture(stretched(values) if known is None else known)


def pixel_values(array: NDArray[Any], described: dict[str, Any]) -> NDArray[Any] | None:
    """Height, width and RGB or grey, from 0 to 255. None where the scale is not known."""
    recipe = compile_recipe(described["recipe"])
    return _as_pixels(
        _channels_last(array, recipe.layout), array.dtype, recipe, color_of(described)
    )


def color_of(described: dict[str, Any]) -> str | None:
    """The tensor's colour mode: the decoder's, with RGB and BGR swapped if a step swaps them."""
    steps = described.get("recipe") or [{}]
    color: str | None = steps[0].get("decode", {}).get("color")
    turns = sum(list(step.get("channels", {}).get("take", ())) == [2, 1, 0] for step in steps)
    return {"rgb": "bgr", "bgr": "rgb"}.get(color or "", color) if turns % 2 else color


def _as_pixels(
    values: NDArray[Any], dtype: np.dtype[Any], recipe: Recipe | None, color: str | None
) -> NDArray[Any] | None:
    calls_function = recipe and any("python" in step for step in recipe.steps)
    if not recipe or recipe.dtype is None or (calls_function and not recipe.normalization):
        return values if dtype == np.uint8 else None
    if recipe.dtype in ENCODINGS:
        return values
    tensor = recipe.steps[-1]["tensor"]
    if "scale" in tensor:
        values = (values - tensor["zero_point"]) * tensor["scale"]
    elif tensor["dtype"] == "bool" or color == "index":
        return None
    elif tensor["dtype"] == "int8" and not recipe.normalization:
        values = values % 256
    if recipe.normalization:
        mean, std = (np.array(own[: values.shape[2]]) for own in recipe.normalization)
        values = values * std + mean
    return values[..., ::-1] if color == "bgr" else values


def stretched(values: NDArray[Any]) -> NDArray[Any]:
    """Stretch values of an unknown scale to the range 0 to 255."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    if low == high:
        return np.full(values.shape, 255 if high else 0)
    return np.asarray((values - low) * (255 / (high - low)))


def picture(values: NDArray[Any]) -> Image.Image:
    pixels = np.rint(np.nan_to_num(values)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]).convert(
        "RGB"
    )


def _channels_last(array: NDArray[Any], layout: str | None) -> NDArray[Any]:
    values = array.astype(np.float64)
    while values.ndim > 3:
        values = values[0]
    if values.ndim == 2:
        return values[..., None]
    is_first = layout == "chw" if layout else values.shape[0] < values.shape[2]
    return values.transpose(1, 2, 0) if is_first else values

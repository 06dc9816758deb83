"""Apply a recipe to one image, without the workflow."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import BadSample, UserError, os_errors_as_user_errors
from tensorbake.imaging import SourceImage
from tensorbake.recipes.pipeline import ENCODINGS
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.support.files import AnyPath
from tensorbake.support.limits import Limits

if TYPE_CHECKING:
    from PIL import Image

Steps = Sequence[Mapping[str, Any]]
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


@os_errors_as_user_errors()
def apply_recipe(
    recipe: str | Steps,
    image: AnyPath | bytes | Image.Image | NDArray[Any],
    config: AnyPath | Mapping[str, Any] | None = None,
    *,
    box: Sequence[float] | None = None,
    sample: Mapping[str, Any] | None = None,
) -> NDArray[Any]:
    """The array that a target would hold for `image`. Raises UserError for a bad recipe or image.

    `recipe` is a list of steps, or the name of a preset, a default recipe or one in `config`, which
    is a file or a dict. Without `config`, a name that is not built in is looked up in
    `tensorbake.yaml`. `image` is a file, its bytes, a PIL image, or an array of RGB or grey pixels.
    `box` is x, y, width and height, for `warp_box`. `sample` is for a function `with_sample`.

    A recipe that ends in `jpeg` or `png` gives the file's bytes as uint8. One with `tiles` gives
    them all, along a new first axis.
    """
    limits = Limits()
    if isinstance(recipe, str) or config is not None:
        recipe, limits = _look_up(recipe, config)
    pipeline, source = compile_recipe(recipe), _source(image)
    if pipeline.needs_box and (box is None or len(box) != 4):
        raise UserError("`warp_box` needs `box=(x, y, width, height)`")
    if pipeline.makes_tiles and pipeline.dtype in ENCODINGS:
        raise UserError("encoded tiles differ in length, so they cannot be stacked in one array")
    if box is not None:
        source.box = float(box[0]), float(box[1]), float(box[2]), float(box[3])
    source.record = {"image": source.name, **({"box": list(source.box)} if source.box else {})}
    source.record |= sample or {}
    name = os.fspath(image) if isinstance(image, str | os.PathLike) else "the image"
    try:
        images = list(pipeline.prepare_source(source, limits))
        count = len(pipeline.outputs(list(map(pipeline.describe, images)), limits))
        arrays = [tensor.array(0) for tensor in map(pipeline.finish_tiles(images), range(count))]
    except BadSample as error:
        raise UserError(f"{name}: {error}") from None
    for warning in images[0].warnings:
        warnings.warn(f"{name}: {warning}", stacklevel=3)
    return np.stack(arrays) if pipeline.makes_tiles else np.require(arrays[0], requirements="W")


def _look_up(
    recipe: str | Steps, given: AnyPath | Mapping[str, Any] | None
) -> tuple[Steps, Limits]:
    from tensorbake.config.loading import load_config, recipe_steps
    from tensorbake.config.reading import PROJECT_CONFIG, read_config_file
    from tensorbake.presets import preset_names

    if given is None:
        is_built_in = recipe in (*load_config({}).recipes, *preset_names())
        given = {} if is_built_in or not PROJECT_CONFIG.is_file() else PROJECT_CONFIG
    config = load_config(given if isinstance(given, Mapping) else read_config_file(Path(given)))
    steps = recipe_steps(config, recipe, "recipe") if isinstance(recipe, str) else recipe
    return steps, config.limits


def _source(image: object) -> SourceImage:
    if isinstance(image, bytes):
        return SourceImage(image)
    if isinstance(image, str | os.PathLike):
        return SourceImage(Path(image).read_bytes(), name=Path(image).name, path=os.fspath(image))
    return SourceImage(_as_png(image), name="image.png")


def _as_png(image: object) -> bytes:
    """Encode pixels as a lossless PNG, so that they go through `decode` as a file would."""
    from PIL import Image

    if not isinstance(image, Image.Image):
        pixels = np.asarray(image)
        pixels = pixels[..., 0] if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels
        is_grey = pixels.ndim == 2 and pixels.dtype in (np.uint8, np.uint16)
        is_color = pixels.ndim == 3 and pixels.shape[2] in (3, 4) and pixels.dtype == np.uint8
        if not (pixels.size and (is_grey or is_color)):
            raise UserError(
                "expected a path, bytes, a PIL image, or uint8 pixels as (height, width, "
                f"channels), not {pixels.dtype} of shape {pixels.shape}"
            )
        image = Image.fromarray(pixels)
    buffer, exif = io.BytesIO(), image.getexif()
    plain = image if image.mode in PNG_MODES else image.convert("RGB")
    plain.save(buffer, "PNG", compress_level=0, exif=exif or None, icc_profile=None)
    return buffer.getvalue()

"""A contact sheet: each source beside its tensor, turned back into a picture."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from tensorbake.api import BuiltTarget
from tensorbake.builder.plan.resolve import Resolved, folder_of
from tensorbake.config.model import Config
from tensorbake.errors import UserError
from tensorbake.recipes.recipe import Recipe, compile_recipe
from tensorbake.sources import SampleReader
from tensorbake.sources.sample import Sample
from tensorbake.support.files import write_atomically
from tensorbake.support.limits import Limits

BOX, GAP, LINE, COLUMNS = 200, 12, 17, 3
CELL_WIDTH, CELL_HEIGHT = 2 * BOX + 3 * GAP, BOX + 3 * LINE + 2 * GAP
PAPER, FRAME, INK, FAINT_INK = "#ffffff", "#eef0f3", "#14171c", "#5a6270"

AS_STORED = [
    {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}},
    {"tensor": {"layout": "hwc", "dtype": "uint8"}},
]


def draw_preview(config: Config, resolved: Resolved, path: Path, count: int = 12) -> None:
    """Tensors are read from the target's files, so the sheet shows what a model would get."""
    built = BuiltTarget(folder_of(config, resolved.name).root)
    samples = {sample.source: sample for split in resolved.splits.values() for sample in split}
    places = np.linspace(0, len(built) - 1, min(count, len(built))).round().astype(int).tolist()
    size = (min(COLUMNS, len(places)) * CELL_WIDTH, -(-len(places) // COLUMNS) * CELL_HEIGHT)
    sheet = Image.new("RGB", (size[0], size[1] + GAP), PAPER)
    with SampleReader(config.limits) as reader:
        for cell, place in enumerate(places):
            line, (array, _) = built.manifest[place], built[place]
            if line["source"] not in samples:
                raise UserError(f"{resolved.name}: its sources have changed. Build it again.")
            source = _source_picture(resolved, reader.read(samples[line["source"]]), config.limits)
            pictures = [source, _tensor_picture(array, built.provenance)]
            texts = _captions(resolved, samples[line["source"]], line, array)
            row, column = divmod(cell, COLUMNS)
            _draw_cell(sheet, column * CELL_WIDTH + GAP, row * CELL_HEIGHT + GAP, pictures, texts)
    buffer = io.BytesIO()
    sheet.save(buffer, "JPEG" if path.suffix.lower() in (".jpg", ".jpeg") else "PNG", quality=88)
    write_atomically(path, buffer.getvalue())


def _source_picture(resolved: Resolved, data: bytes, limits: Limits) -> Image.Image:
    if resolved.pipeline.spec["engine"] == "rows":
        row = resolved.pipeline.prepare(data, limits).array
        return _picture(_stretched(row).transpose(1, 2, 0))
    return _picture(compile_recipe(AS_STORED).prepare(data, limits).array)


def _tensor_picture(array: NDArray[Any], provenance: dict[str, Any]) -> Image.Image:
    if provenance["dtype"] == "jpeg":
        return _picture(array)
    values = array.astype(np.float64)
    if provenance["layout"] == "chw":
        values = values.transpose(1, 2, 0)
    if not provenance["recipe"]:
        return _picture(_stretched(values))
    return _picture(_undo_values(values, compile_recipe(provenance["recipe"])))


def _undo_values(values: NDArray[Any], recipe: Recipe) -> NDArray[Any]:
    decode, tensor = recipe.steps[0]["decode"], recipe.steps[-1]["tensor"]
    if "scale" in tensor:
        values = (values - tensor["zero_point"]) * tensor["scale"]
    elif tensor["dtype"] == "int8":
        values = values % 256
    if recipe.normalization:
        mean, std = recipe.normalization
        values = values * std + mean
    return values[..., ::-1] if decode["color"] == "bgr" else values


def _stretched(values: NDArray[Any]) -> NDArray[Any]:
    """For values on a scale that is not known."""
    low, high = float(values.min()), float(values.max())
    return np.asarray((values - low) * (255 / (high - low or 1)))


def _picture(values: NDArray[Any]) -> Image.Image:
    pixels = np.rint(np.nan_to_num(values)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("RGB")


def _captions(
    resolved: Resolved, sample: Sample, line: dict[str, Any], array: NDArray[Any]
) -> list[str]:
    title = str(line.get("text", "no label"))
    if line["label"] is not None:
        place, names = line["label"] - resolved.target.label_offset, resolved.class_names
        title = f"{line['label']}  {names[place] if 0 <= place < len(names) else ''}"
    elif line.get("image_id") is not None:
        title = f"image {line['image_id']}"
    shape = " x ".join(map(str, array.shape))
    span = f"{float(array.min()):.4g} to {float(array.max()):.4g}"
    return [title, f"{shape} {line['dtype']}, {span}", sample.source]


def _draw_cell(
    sheet: Image.Image, left: int, top: int, pictures: list[Image.Image], texts: list[str]
) -> None:
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for place, picture in enumerate(pictures):
        x = left + place * (BOX + GAP // 2)
        draw.rectangle((x, top, x + BOX - 1, top + BOX - 1), FRAME)
        width, height = (max(1, side * BOX // max(picture.size)) for side in picture.size)
        corner = (x + (BOX - width) // 2, top + (BOX - height) // 2)
        sheet.paste(picture.resize((width, height), Image.Resampling.LANCZOS), corner)
    for place, text in enumerate(texts):
        text = " ".join(text.split())[:200]
        while draw.textlength(text, font) > 2 * BOX:
            text = f"{text[:-4]}..."
        draw.text((left, top + BOX + 4 + place * LINE), text, FAINT_INK if place else INK, font)

"""A contact sheet: each source beside its tensors, turned back into pictures."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from tensorbake.api import BuiltTarget
from tensorbake.builder.records import Build
from tensorbake.builder.state import State
from tensorbake.config.model import Config
from tensorbake.errors import UserError
from tensorbake.preview.pictures import tensor_picture
from tensorbake.preview.sources import Sources, find_sources
from tensorbake.recipes.tensors import MAIN
from tensorbake.support.files import read_record, write_atomically

BOX, GAP, LINE, BOXES_IN_A_ROW = 200, 12, 17, 6
PAPER, FRAME, INK, FAINT_INK = "#ffffff", "#eef0f3", "#14171c", "#5a6270"


class Cell(NamedTuple):
    pictures: list[Image.Image]
    captions: list[str]


def draw_preview(
    folder: Path,
    path: Path,
    count: int = 12,
    config: Config | None = None,
    dataset: dict[str, Any] | None = None,
) -> list[str]:
    """Write the contact sheet, and return notes for the user.

    Tensors are read from the target's files, so the sheet shows what a model would get. `dataset`
    says where the sources are now, if they have moved since the build.
    """
    built, notes = BuiltTarget(folder), []
    places = np.linspace(0, len(built) - 1, min(count, len(built))).round().astype(int).tolist()
    lines = [built.manifest[place] for place in places]
    try:
        sources = find_sources(folder, built.provenance, lines, config, dataset)
    except UserError as error:
        sources, notes = Sources({}, []), [f"showing the tensors alone, as {error}"]
    cells = [_cell(built, place, sources) for place in places]
    buffer = io.BytesIO()
    is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
    draw_sheet(cells).save(buffer, "JPEG" if is_jpeg else "PNG", quality=88)
    write_atomically(path, buffer.getvalue())
    return notes


def draw_for_report(path: Path) -> None:
    """Draw the preview for `--report`, at a `path` in a finished target's bookkeeping folder."""
    state = State(path.resolve().parent)
    build = read_record(state.build, Build)
    draw_preview(
        Path(build.folder.root) if build else state.root.parents[1] / state.root.name, path
    )


def _cell(built: BuiltTarget, place: int, sources: Sources) -> Cell:
    line, arrays, provenance = built.manifest[place], built.sample(place), built.provenance
    described = {MAIN: provenance, **provenance.get("tensors", {})}
    pictures = [tensor_picture(array, described[name]) for name, array in arrays.items()]
    if source := sources.pictures.get((line.get("split"), line["source"])):
        pictures.insert(0, source)
    title = str(line.get("text", "no label"))
    if line["label"] is not None:
        index, names = (
            line["label"] - provenance["target"].get("label_offset", 0),
            sources.class_names,
        )
        name = names[index] if 0 <= index < len(names) else line.get("class", "")
        title = f"{line['label']}  {name}"
    elif line.get("image_id") is not None:
        title = f"image {line['image_id']}"
    dtypes = {MAIN: line["dtype"]} | {k: v["dtype"] for k, v in line.get("tensors", {}).items()}
    metadata = [_facts(name, array, dtypes[name]) for name, array in arrays.items()]
    tile = f", tile {line['tile']}" if "tile" in line else ""
    return Cell([one for one in pictures if one], [title, *metadata, line["source"] + tile])


def _facts(name: str, array: NDArray[Any], dtype: str) -> str:
    prefix = "" if name == MAIN else f"{name}: "
    if array.size <= 8 and array.ndim < 2:
        return f"{prefix}{', '.join(f'{float(value):.6g}' for value in array.flat)} ({dtype})"
    span = f"{float(array.min()):.4g} to {float(array.max()):.4g}"
    return f"{prefix}{' x '.join(map(str, array.shape))} {dtype}, {span}"


def draw_sheet(cells: list[Cell]) -> Image.Image:
    boxes = max(2, *(len(cell.pictures) for cell in cells))
    width = boxes * (BOX + GAP // 2) + 2 * GAP
    height = BOX + max(len(cell.captions) for cell in cells) * LINE + 2 * GAP
    columns = min(max(1, BOXES_IN_A_ROW // boxes), len(cells))
    sheet = Image.new("RGB", (columns * width, -(-len(cells) // columns) * height + GAP), PAPER)
    for place, cell in enumerate(cells):
        row, column = divmod(place, columns)
        _draw_cell(sheet, column * width + GAP, row * height + GAP, cell, boxes * BOX)
    return sheet


def _draw_cell(sheet: Image.Image, left: int, top: int, cell: Cell, text_width: int) -> None:
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for place, picture in enumerate(cell.pictures):
        x = left + place * (BOX + GAP // 2)
        draw.rectangle((x, top, x + BOX - 1, top + BOX - 1), FRAME)
        width, height = (max(1, side * BOX // max(picture.size)) for side in picture.size)
        corner = (x + (BOX - width) // 2, top + (BOX - height) // 2)
        sheet.paste(picture.resize((width, height), Image.Resampling.LANCZOS), corner)
    for place, text in enumerate(cell.captions):
        text = " ".join(text.split())[:200]
        while draw.textlength(text, font) > text_width:
            text = f"{text[:-4]}..."
        draw.text((left, top + BOX + 4 + place * LINE), text, FAINT_INK if place else INK, font)

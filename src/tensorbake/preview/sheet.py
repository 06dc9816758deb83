"""Lay pictures and captions out in a grid."""

from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

BOX, GAP, LINE, BOXES_IN_A_ROW = 200, 12, 17, 6
PAPER, FRAME, INK, FAINT_INK = "#ffffff", "#eef0f3", "#14171c", "#5a6270"


class Cell(NamedTuple):
    pictures: list[Image.Image]
    captions: list[str]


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

"""Simple pictures in which a swapped channel, a flip or a wrong label is plain to see."""

import io
import math
import random
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

_COLOURS = {
    "red": (215, 40, 40),
    "orange": (245, 140, 25),
    "yellow": (250, 215, 40),
    "blue": (35, 70, 205),
    "purple": (135, 55, 175),
    "white": (250, 250, 250),
}
_CORNERS = {"triangle": 3, "diamond": 4, "pentagon": 5, "hexagon": 6, "star": 10, "circle": 90}
_SIZES = ((500, 375), (375, 500), (500, 333), (640, 427), (400, 400), (240, 180), (333, 500))


class Scene(NamedTuple):
    jpeg: bytes
    width: int
    height: int
    box: tuple[int, int, int, int]  # the shape's left, top, width and height


def draw_scene(subject: str, seed: str) -> Scene:
    """`subject`, such as "red circle", between sky and grass, with its name under it."""
    chance = random.Random(seed).random
    colour, shape = subject.split()
    width, height = _SIZES[int(chance() * len(_SIZES))]
    picture = Image.new("RGB", (width, height))
    draw = ImageDraw.Draw(picture)
    horizon = height * (0.55 + 0.15 * chance())
    for y in range(height):
        shade = 90 * y // height
        sky, grass = (110 + shade, 165 + shade, 240), (70, 200 - shade, 80)
        draw.line([(0, y), (width, y)], sky if y < horizon else grass)

    radius = int(min(width, height) * (0.2 + 0.08 * chance()))
    x, y = int(width * (0.42 + 0.16 * chance())), int(height * (0.38 + 0.1 * chance()))
    outline = []
    for corner in range(_CORNERS[shape]):
        angle = 2 * math.pi * corner / _CORNERS[shape]
        reach = radius * (0.45 if shape == "star" and corner % 2 else 1)
        outline.append((round(x + reach * math.sin(angle)), round(y - reach * math.cos(angle))))
    draw.polygon(outline, _COLOURS[colour], "black", width=2)
    font = ImageFont.load_default(radius // 3)
    draw.text((x - draw.textlength(subject, font) // 2, y + radius + 4), subject, "black", font)
    return Scene(_jpeg(picture), width, height, (x - radius, y - radius, 2 * radius, 2 * radius))


def draw_word(text: str) -> bytes:
    chance = random.Random(text).random
    font = ImageFont.load_default(20 + int(28 * chance()))
    left, top, right, bottom = map(int, font.getbbox(text))
    paper = tuple(170 + int(85 * chance()) for _ in range(3))
    ink = tuple(int(110 * chance()) for _ in range(3))
    picture = Image.new("RGB", (right - left + 12, bottom - top + 10), paper)
    ImageDraw.Draw(picture).text((6 - left, 5 - top), text, ink, font)
    return _jpeg(picture)


def _jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()

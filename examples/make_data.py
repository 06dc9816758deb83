"""Draw the small datasets that the examples read, into `data/` in the working directory."""

import json
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

DATA = Path("data")
SHAPES = ("ellipse", "rectangle")
ROAD, SKY, PERSON = 7, 23, 24  # Cityscapes' ids
WORDS = ("HOTEL", "exit", "Platform 9", "Keep this door closed at all times")


def save(image, name):
    (DATA / name).parent.mkdir(parents=True, exist_ok=True)
    image.save(DATA / name)


def draw_scene(size, shape, box, colours):
    """`colours` are those of the sky, the ground and the shape: triples, or a mask's numbers."""
    sky, ground, own = colours
    image = Image.new("L" if isinstance(sky, int) else "RGB", size, sky)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, size[1] * 2 // 3, *size), ground)
    x, y, width, height = box
    getattr(pen, shape)((x, y, x + width - 1, y + height - 1), own)
    return image


def make_scenes():
    """The same scenes in class folders, as COCO, and with masks."""
    chance, images, annotations = random.Random(0), [], []
    for number in range(1, 7):
        shape, size = SHAPES[number % 2], (chance.randint(300, 500), chance.randint(240, 400))
        box = [chance.randint(10, 150), chance.randint(10, 80), 90, 150]
        scene = draw_scene(size, shape, box, ((130, 180, 240), (90, 90, 95), (220, 60, 40)))
        save(scene, f"shapes/{shape}/{number}.jpg")
        save(scene, f"coco/{number}.jpg")
        save(scene, f"streets/images/{number}.png")
        save(draw_scene(size, shape, box, (SKY, ROAD, PERSON)), f"streets/masks/{number}.png")
        images.append({"id": number, "file_name": f"{number}.jpg"})
        annotations.append({"id": 100 + number, "image_id": number, "category_id": 1, "bbox": box})
    categories = [{"id": 1, "name": "person"}]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (DATA / "coco.json").write_text(json.dumps(coco))


def make_words():
    font = ImageFont.load_default(24)
    for number, word in enumerate(WORDS):
        image = Image.new("RGB", (int(font.getlength(word)) + 12, 36), "white")
        ImageDraw.Draw(image).text((6, 2), word, "black", font)
        save(image, f"words/{number}.png")
    lines = (f"{number}.png\t{word}\n" for number, word in enumerate(WORDS))
    (DATA / "words/label.txt").write_text("".join(lines))


if __name__ == "__main__":
    make_scenes()
    make_words()
    print(f"Wrote {DATA}/")

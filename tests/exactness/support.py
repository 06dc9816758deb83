"""What a claim of equal bytes is, and the images that claims are checked on."""

import __future__

import ast
import contextlib
import functools
import hashlib
import importlib.util
import io
import json
import math
import random
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from PIL import Image

HERE = Path(__file__).parent
DECODE = {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}}
BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}

# Heights and widths. Odd ones show roundings, and upright ones Pillow's order of passes.
PHOTOGRAPHS = [(375, 500), (501, 333), (147, 90), (259, 701)]
SMALL = [(48, 64), (101, 67), (35, 105), (120, 41), (57, 57), (77, 78), (90, 36), (40, 97)]
WORDS = [(21, 50), (32, 100), (17, 230), (40, 13), (64, 66), (31, 97), (25, 59), (48, 170)]


class Claim(NamedTuple):
    """That `steps` give what `real` gives, for each of `images`."""

    name: str
    steps: Sequence[dict] | Callable[[Path], Sequence[dict]]  # A function gets an empty folder.
    real: Callable[[bytes], object]  # It imports its library only when it is called.
    # Sizes, names in files/, or functions that give a file's bytes.
    images: Sequence[tuple[int, int] | str | Callable[[], bytes]] = SMALL
    boxes: int = 0  # With so many boxes in each image. `real` then also takes the box.
    # Only where the picture lies counts. `real` takes a size, and gives what `places` does.
    sizes_only: bool = False


def topics():
    return sorted(path.stem for path in (HERE / "claims").glob("*.py"))


def load(topic):
    return importlib.import_module(f"exactness.claims.{topic}")


def digests_file(topic):
    return HERE / "digests" / f"{topic}.json"


def digest_of(claim, run):
    """Of the type, shape and bytes of what `run` makes of each image."""
    total = hashlib.sha256()
    for image in claim.images:
        given = image if claim.sizes_only else file_of(image)
        for box in [[box] for box in boxes(*image, claim.boxes)] if claim.boxes else [[]]:
            array = np.asarray(run(given, *box))
            total.update(json.dumps([array.dtype.name, array.shape]).encode() + array.tobytes())
    return total.hexdigest()[:20]


def file_of(image):
    if isinstance(image, str):
        return (HERE / "files" / image).read_bytes()
    return image() if callable(image) else bmp(*image)


def places(metadata):
    """The picture's height and width, and the padding at its right."""
    return [*metadata["img_shape"][:2], metadata["padding"]["right"]]


def boxes(height, width, count):
    """Some reach over an edge. Every third has whole numbers, which make ties in the rounding."""
    draw = random.Random(height * width).random  # Only this method's numbers never change.
    for number in range(count):
        x, y = ((1.2 * draw() - 0.3) * (side - 4) for side in (width, height))
        sides = (
            4 + max(-start, 0) + draw() ** 2 * side for start, side in ((x, width), (y, height))
        )
        yield [float(round(value, 2 if number % 3 else 0)) for value in (x, y, *sides)]


def mask(height, width, dtype="uint8", levels=34):
    """A function that gives a PNG of noise below `levels`."""

    def make():
        values = pixels(height, width).astype(np.int64) @ [65536, 257, 1] % levels
        file = io.BytesIO()
        Image.fromarray(values.astype(dtype)).save(file, "PNG")
        return file.getvalue()

    return make


def imread(data):
    import cv2

    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def definitions(path, **names):
    """A file's functions and classes, without its imports, base classes and decorators.

    So a library's own code runs where its framework is not installed. `names` are its globals.
    """
    found = {"np": np, "math": math, **names}
    for top in ast.parse(Path(path).read_text(encoding="utf-8")).body:
        for node in top.body if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(node, ast.FunctionDef):
                node.decorator_list = []
                flags = __future__.annotations.compiler_flag
                code = compile(ast.Module([node], []), str(path), "exec", flags)
                own = {}
                with contextlib.suppress(NameError):  # A default may need what was not imported.
                    exec(code, found, own)
                if node is top:
                    found.update(own)
                elif own:
                    owner = found.setdefault(top.name, type(top.name, (), {}))
                    setattr(owner, node.name, own[node.name])
    return types.SimpleNamespace(**found)


def folder_of(package):
    return Path(importlib.util.find_spec(package).origin).parent


def pixels(height, width):
    """Noise over slopes, with many values at 0 and 255. No library's version can change it."""
    stream = hashlib.shake_128(b"%d %d" % (height, width)).digest(height * width * 3)
    y, x, channel = np.ogrid[:height, :width, :3]
    slopes = (y * (2 + channel) + x * (5 - channel)) % 256
    noise = np.frombuffer(stream, np.uint8).reshape(height, width, 3).astype(np.int64)
    return (slopes + noise - 128).clip(0, 255).astype(np.uint8)


@functools.cache
def bmp(height, width):
    file = io.BytesIO()
    Image.fromarray(pixels(height, width)).save(file, "BMP")
    return file.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def imported(config, *options):
    """The steps that `tensorbake import` prints for a config."""

    def steps(folder):
        from tensorbake.importers import import_recipe

        (folder / "settings.json").write_text(json.dumps(config))
        return import_recipe(str(folder / "settings.json"), *options)[0]

    return steps


def default_recipe(name):
    return yaml.safe_load((HERE.parents[1] / "config/config.yaml").read_text())["recipes"][name]

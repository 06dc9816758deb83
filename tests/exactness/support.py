"""What a claim of equal bytes is, and the images that claims are checked on."""

import functools
import hashlib
import importlib
import io
import json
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
    images: Sequence[tuple[int, int] | str] = SMALL  # Sizes, or names in files/.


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
        data = (HERE / "files" / image).read_bytes() if isinstance(image, str) else bmp(*image)
        array = np.asarray(run(data))
        total.update(json.dumps([array.dtype.name, array.shape]).encode() + array.tobytes())
    return total.hexdigest()[:20]


def pixels(height, width):
    """Noise over slopes, with many values at 0 and 255. No library's version can change it."""
    random = hashlib.shake_128(b"%d %d" % (height, width)).digest(height * width * 3)
    y, x, channel = np.ogrid[:height, :width, :3]
    slopes = (y * (2 + channel) + x * (5 - channel)) % 256
    noise = np.frombuffer(random, np.uint8).reshape(height, width, 3).astype(np.int64)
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
        from tensorbake.tools.importers import import_recipe

        (folder / "settings.json").write_text(json.dumps(config))
        return import_recipe(str(folder / "settings.json"), *options)[0]

    return steps


def default_recipe(name):
    return yaml.safe_load((HERE.parents[1] / "config/config.yaml").read_text())["recipes"][name]

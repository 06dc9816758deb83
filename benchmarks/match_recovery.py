"""How many seeded random recipes `tensorbake match` recovers, and how fast.

    python benchmarks/match_recovery.py PHOTOGRAPHS [--count 200] [--pairs 1] [--seed 0] [--jobs 1]

Each recipe makes raw tensors from random photographs. `match` gets the two folders, without the
shape, and succeeds if the recipe that it prints gives the same bytes.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml

from tensorbake.errors import BadSample
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.recipes.text import recipe_yaml
from tensorbake.steps._filters import Filter
from tensorbake.steps._sizes import ROUND, Align
from tensorbake.support.limits import Limits

Steps = list[dict[str, Any]]


def random_geometry(draw: random.Random) -> tuple[Steps, Steps]:
    """The steps before any padding, and the padding."""
    side = draw.choice([96, 128, 160, 192, 224, 224, 227, 240, 256, 299, 320, 384, 416])
    square = {"height": side, "width": side}
    box = draw.choice([square, {"height": side, "width": side + draw.randrange(8, 200)}])
    outer = side + draw.randrange(0, 65)
    way = {"filter": draw.choice(get_args(Filter)), "rounding": draw.choice(list(ROUND))}
    offset = {"rounding": draw.choice(list(ROUND))}
    if draw.random() < 0.25:
        offset = {"align": draw.choice(get_args(Align)[1:])}
    crop = {"crop": square | offset}
    align = {"align": draw.choice(["center", "top-left"])}
    turned = {"long": side * 5 // 3, "short": side}
    fraction = {"crop": {"fraction": round(draw.uniform(0.7, 1), 3)} | offset}
    return draw.choice(
        [
            ([{"resize": {"short_side": outer} | way}, crop], []),
            ([{"resize": {"short_side": outer} | way}, crop], []),
            ([{"resize": {"short_side": side} | way}], []),
            ([{"resize": {"exact": box} | way}], []),
            ([{"resize": {"exact": {"height": outer, "width": outer}} | way}, crop], []),
            ([fraction, {"resize": {"exact": square} | way}], []),
            ([{"resize": {"fit": box} | way}], [{"pad": box | align}]),
            ([{"resize": {"fit": turned} | way}], [{"pad": {"multiple": 32} | align}]),
        ]
    )


def random_normalize(draw: random.Random, channels: int) -> dict[str, Any]:
    keys: dict[str, Any] = {"like": draw.choice(["torchvision", "mmcv", "numpy"])}
    if keys["like"] == "numpy":
        keys["precision"] = draw.choice(["float32", "float64"])
    unit, places = (1, draw.randint(2, 6))
    if keys["like"] != "torchvision":
        unit, places = 255, draw.randint(0, 4)
    for key, low, high in ("mean", 0.3, 0.6), ("std", 0.15, 0.5):
        keys[key] = [round(unit * draw.uniform(low, high), places) for _ in range(channels)]
    return {"normalize": keys}


def random_recipe(draw: random.Random) -> Steps:
    color = draw.choices(["rgb", "bgr", "gray"], [6, 3, 1])[0]
    library, exif = draw.choice(["pillow", "opencv"]), draw.choice(["ignore", "apply"])
    geometry, pad = random_geometry(draw)
    if draw.random() < 0.2:
        flip = {"flip": {"axis": draw.choice(["horizontal", "vertical"])}}
        geometry.insert(draw.choice([0, len(geometry)]), flip)
    dtype = draw.choices(["float32", "float16", "uint8", "int8"], [12, 3, 3, 2])[0]
    tensor: dict[str, Any] = {"layout": draw.choice(["chw", "hwc"]), "dtype": dtype}
    values = [] if dtype == "uint8" else [random_normalize(draw, 1 if color == "gray" else 3)]
    if dtype == "int8":
        tensor |= {
            "scale": round(draw.uniform(0.015, 0.04), 4),
            "zero_point": draw.randint(-20, 20),
        }
    if pad and (not values or draw.random() < 0.5):
        pad[0]["pad"]["value"] = draw.choice([0, 114, 128, 255])
        values = pad + values
    else:
        values += pad
    decode = {"library": library, "exif": exif, "color": color}
    return [{"decode": decode}, *geometry, *values, {"tensor": tensor}]


def bake(steps: Steps, image: Path) -> bytes:
    recipe = compile_recipe(steps)
    return recipe.finish(recipe.prepare(image.read_bytes(), Limits())).array.tobytes()


def recover(tensors: dict[Path, bytes]) -> Steps | None:
    with tempfile.TemporaryDirectory() as sources, tempfile.TemporaryDirectory() as made:
        for number, (image, tensor) in enumerate(tensors.items()):
            Path(sources, f"{number}.jpg").symlink_to(image.absolute())
            Path(made, f"{number}.bin").write_bytes(tensor)
        command = [sys.executable, "-m", "tensorbake", "match", sources, made]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if done.returncode else yaml.safe_load(done.stdout)


class Outcome(NamedTuple):
    recovered: bool
    general: bool  # The recipe found also gives the bytes of another photograph.
    seconds: float
    cpu_seconds: float


def attempt(seed: int, images: list[Path], pairs: int, number: int) -> Outcome:
    draw = random.Random(f"{seed} {number}")
    steps, [unseen, *given] = random_recipe(draw), draw.sample(images, pairs + 1)
    tensors = {image: bake(steps, image) for image in given}
    before = os.times()
    found = recover(tensors)
    after = os.times()
    times = after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])
    if found is None or any(bake(found, image) != tensor for image, tensor in tensors.items()):
        print(f"Missed number {number}, on {given[0].name}:\n{recipe_yaml(steps)}", flush=True)
        return Outcome(False, False, *times)
    try:
        return Outcome(True, bake(found, unseen) == bake(steps, unseen), *times)
    except BadSample:
        return Outcome(True, False, *times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photographs", type=Path, help="a folder with JPEG files at any depth")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--pairs", type=int, default=1, help="how many `match` is given")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    images = sorted(arguments.photographs.rglob("*.[jJ][pP]*[gG]"))
    if len(images) <= arguments.pairs:
        parser.error(f"{arguments.photographs} holds too few JPEG files")
    with ProcessPoolExecutor(arguments.jobs) as pool:
        one = partial(attempt, arguments.seed, images, arguments.pairs)
        outcomes = pool.map(one, range(arguments.count))
        recovered, general, seconds, cpu_seconds = zip(*outcomes, strict=True)
    print(f"{sum(recovered)} of {arguments.count} recovered exactly")
    print(f"{sum(general)} of those also give the same bytes for a further photograph")
    for name, values in ("CPU seconds", cpu_seconds), ("seconds", seconds):
        print(f"{name} each: median {statistics.median(values):.1f}, most {max(values):.1f}")
    in_time = sum(found and taken <= 30 for found, taken in zip(recovered, seconds, strict=True))
    print(f"{in_time} were recovered within 30 seconds")
    return 0 if in_time >= 0.95 * arguments.count else 1


if __name__ == "__main__":
    sys.exit(main())

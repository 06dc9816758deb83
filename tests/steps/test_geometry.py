"""Whatever the steps, a rectangle in the tensor maps back to where it was drawn."""

import random
import re

import numpy as np
import pytest
from pictures import BYTES, encode, every_tile
from PIL import Image
from project import Project

import tensorbake
from tensorbake.errors import UserError
from tensorbake.imaging import Tile
from tensorbake.imaging.placement import Placement
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.steps._sizes import ROUND

CORNERS = ["center", "top-left", "top-right", "bottom-left", "bottom-right"]
POSE = ["mmpose", "mmpose-0.29", "mmpose-1", "hrnet", "transpose", "centernet"]
FILTERS = ["pillow-bilinear", "pillow-box", "opencv-linear", "opencv-area", "torch-bilinear"]


def random_step(draw):
    def sides(low, high):
        return {"height": draw.randint(low, high), "width": draw.randint(low, high)}

    side, rounding = draw.randint(70, 170), {"rounding": draw.choice(list(ROUND))}
    filter = {"filter": draw.choice(FILTERS)}
    way, place = rounding | filter, rounding | {"align": draw.choice(CORNERS)}
    by_factor = {"by_factor": True, "rounding": "half-even", "filter": "opencv-linear"}
    mode = {"mode": draw.choice(["constant", "edge"])}
    return draw.choice(
        [
            {"resize": {"short_side": side, "first": draw.choice(["aspect", "ratio"])} | way},
            {"resize": {draw.choice(["fit", "cover", "exact"]): sides(80, 170)} | way},
            {"resize": {"scale": side / 100, "multiple": 16, "multiple_rounding": "ceil"} | way},
            {"resize": {"scale": side / 100} | by_factor},
            {"resize_height": {"like": "paddle", "height": side, "min_width": 150} | filter},
            {"resize_paddle": {"limit_side_len": side + 30, "limit_type": "max"} | filter},
            {"crop": sides(70, 90) | place},
            {"crop": sides(70, 80) | {"top": 7, "left": 3}},
            {"crop": draw.choice([{"multiple": 16}, {"fraction": 0.9}]) | place},
            {"crop": {"aspect": sides(4, 5)} | place},
            {"crop": {"window": {"left": 0.1, "bottom": 0.85}} | rounding},
            {"pad": sides(100, 200) | {"at_least": True} | place | mode},
            {"pad": draw.choice([{"multiple": 32}, {"square": True}]) | place | mode},
            {"pad": {"margins": {"top": 5, "right": 9}} | mode},
            {"flip": {"axis": "horizontal"}},
            {"flip": {"axis": "vertical"}},
            {"tiles": sides(80, 110) | {"stride": 30}},
        ]
    )


def random_case(draw):
    """Steps, a file with a white rectangle, that rectangle as stored, and a box around it."""
    height, width = draw.randint(100, 140), draw.randint(100, 140)
    left, top = width // 2 - draw.randint(4, 20), height // 2 - draw.randint(4, 20)
    right, bottom = left + draw.randint(12, 25), top + draw.randint(12, 25)
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[top:bottom, left:right] = 255
    exif = Image.Exif()
    exif[0x112] = draw.randint(1, 8)
    steps = [{"decode": {"library": draw.choice(["pillow", "opencv"]), "exif": "apply"}}]
    if draw.random() < 0.3:
        steps.append({"warp_box": {"like": draw.choice(POSE), "height": 160, "width": 120}})
    steps += [*(random_step(draw) for _ in range(draw.randint(1, 4))), BYTES]
    box = [draw.uniform(-9, 20), draw.uniform(-9, 20), draw.uniform(80, 130), draw.uniform(80, 130)]
    return steps, encode(pixels, exif=exif), [left, top, right, bottom], box


def rectangle_in(array):
    """Its corners, to a fraction of a pixel. None if it is cut off."""
    share = array[..., 0] / 255
    if not share.any() or share[[0, -1]].any() or share[:, [0, -1]].any():
        return None
    corners = []
    for profile in share.max(axis=0), share.max(axis=1):
        centre = np.average(np.arange(len(profile)) + 0.5, weights=profile)
        corners.append([centre - profile.sum() / 2, centre + profile.sum() / 2])
    return np.transpose(corners)


def is_cut_then_padded(steps):
    names = " ".join(next(iter(step)) for step in steps)
    return bool(re.search("(crop|tiles).* (pad|resize_height) |resize_height.*tiles", names))


@pytest.mark.slow
def test_a_rectangle_maps_back_to_within_a_pixel():
    checked = set()
    for seed in range(400):
        steps, data, drawn, box = random_case(random.Random(seed))
        try:
            recipe = compile_recipe(steps)
            arrays, metadata = every_tile(recipe, data, box)
        except UserError:
            continue
        for array, own in zip(arrays if recipe.makes_tiles else [arrays], metadata, strict=True):
            # Template fields foresee the same without pixels.
            foreseen = recipe.geometry(own["ori_shape"][:2], box, Tile.of(own))
            assert foreseen["scale"] == pytest.approx(own["scale"]), steps
            assert foreseen["offset"] == pytest.approx(own["offset"]), steps
            assert foreseen["padding"] == own["padding"], steps
            # Padding may hide that a crop cut the rectangle.
            if not is_cut_then_padded(steps) and (corners := rectangle_in(array)) is not None:
                found = np.sort(Placement.from_metadata(own).to_source(corners, False), axis=0)
                assert np.abs(found.ravel() - drawn).max() < 1, steps
                checked.add(seed)
    assert len(checked) > 250


def test_a_built_target_maps_boxes_back(tmp_path):
    project, drawn = Project(tmp_path), []
    project.data.mkdir()
    for seed in range(12):
        _, data, rectangle, _ = random_case(random.Random(seed))
        (project.data / f"{seed:02}.png").write_bytes(data)
        drawn.append(rectangle)
    steps = [
        {"decode": {"library": "pillow", "exif": "apply"}},
        {"warp_box": {"like": "centernet", "height": 200, "width": 200}},
        {"crop": {"height": 180, "width": 170, "align": "bottom-right"}},
        {"flip": {"axis": "horizontal"}},
        {"pad": {"multiple": 64, "align": "center", "rounding": "ceil"}},
        BYTES,
    ]
    built = tensorbake.open_target(project.target(recipe=steps).bake())
    assert len({line.get("orientation") for line in built.manifest}) > 4
    for index, rectangle in enumerate(drawn):
        found = built.boxes_to_source(index, rectangle_in(built[index][0]).ravel())
        assert np.abs(found - rectangle).max() < 0.1

import json
import subprocess
import sys

import pytest
from pictures import BYTES, DECODE, FLOATS, NORMALIZE, bake, encode, noise

from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import load_pipeline
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.steps.crop import Crop
from tensorbake.support import versions

RESIZE = {"resize": {"short_side": 256, "filter": "pillow-bicubic", "rounding": "floor"}}
CROP = {"crop": {"height": 224, "width": 224, "rounding": "half-even"}}
PAD = {"pad": {"height": 256, "width": 256, "align": "center", "value": 0}}
JPEG = {"jpeg": {"quality": 90}}
RESCALE = {"rescale": {"divide": 255, "precision": "float32"}}
LINE = {"like": "paddle", "height": 48, "filter": "opencv-linear"}
USUAL = [DECODE, RESIZE, CROP, NORMALIZE, FLOATS]


def edit(step, **changes):
    [(name, keys)] = step.items()
    return {name: {key: value for key, value in (keys | changes).items() if value is not None}}


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([], "expected a list of steps"),
        (DECODE, "expected a list of steps"),
        ([DECODE | RESIZE], r"\[0\]: a step is one name"),
        ([DECODE, {"resise": {}}], "Did you mean `resize`"),
        ([RESIZE, BYTES], "starts with `decode`"),
        ([DECODE, DECODE, BYTES], "already decoded"),
        ([DECODE, RESIZE], "last step must be"),
        ([DECODE, BYTES, CROP], "nothing can follow `tensor`"),
        ([DECODE, NORMALIZE, RESIZE, FLOATS], r"\[2\].resize: .*before `normalize`"),
        ([DECODE, NORMALIZE, NORMALIZE, FLOATS], "already normalised"),
        ([DECODE, NORMALIZE, JPEG], "8-bit"),
        ([DECODE, NORMALIZE, BYTES], "`scale` and `zero_point`"),
        ([DECODE, edit(RESIZE, short_side=200), CROP, BYTES], "no image can pass.*too small"),
        ([DECODE, CROP, edit(PAD, height=100), BYTES], "no image can pass.*too large"),
        ([edit(DECODE, exif=None), BYTES], "`exif` is required"),
        ([DECODE, edit(RESIZE, filter=None), BYTES], "`filter` is required"),
        ([DECODE, edit(RESIZE, filter="bicubic"), BYTES], "unknown value `bicubic`"),
        ([DECODE, edit(RESIZE, rounding=None), BYTES], "`rounding` is required"),
        ([DECODE, edit(RESIZE, exact={"height": 1, "width": 1}), BYTES], "exactly one"),
        ([DECODE, edit(RESIZE, fit={"height": 1, "long": 1}), BYTES], "`long` and `short`"),
        ([DECODE, edit(RESIZE, short_side=0), BYTES], "short_side"),
        ([DECODE, edit(RESIZE, precision="float32"), FLOATS], "OpenCV's filters"),
        ([DECODE, edit(CROP, width=None), BYTES], "`height` and `width`, or"),
        ([DECODE, edit(CROP, hieght=3), BYTES], "Did you mean `height`"),
        ([DECODE, edit(PAD, value=0.5), BYTES], "whole number"),
        ([DECODE, edit(PAD, multiple=32), BYTES], "or `multiple`"),
        ([DECODE, edit(NORMALIZE, like=None), FLOATS], "`like` is required"),
        ([DECODE, edit(NORMALIZE, like="numpy"), FLOATS], "needs `precision`"),
        ([DECODE, edit(NORMALIZE, std=[1, 0, 1]), FLOATS], "must not be 0"),
        ([DECODE, edit(NORMALIZE, mean=float("nan")), FLOATS], "finite"),
        ([DECODE, edit(NORMALIZE, mean=[123, 116, 103]), FLOATS], "0-1 scale"),
        ([edit(DECODE, color="gray"), NORMALIZE, FLOATS], "each channel: 1, not 3"),
        ([DECODE, edit(BYTES, scale=1, zero_point=-1)], "from 0 to 255"),
        ([DECODE, edit(BYTES, layout="hw")], "needs one channel"),
        ([DECODE, NORMALIZE, edit(BYTES, rounding="half-even")], "`rounding` and `overflow`"),
        ([DECODE, edit(FLOATS, overflow="wrap")], "an integer type"),
        ([DECODE, edit(CROP, rounding=None), BYTES], "`rounding` is required"),
        ([DECODE, edit(CROP, top=3), BYTES], "go together"),
        ([DECODE, {"crop": {"window": {"left": 1}, "rounding": "ceil"}}, BYTES], "less than"),
        ([DECODE, edit(PAD, align=None), BYTES], "`align` is required"),
        ([DECODE, edit(PAD, mode="edge", value=3), BYTES], "does not go with `mode: edge`"),
        ([DECODE, edit(RESIZE, by_factor=True), BYTES], "OpenCV's filters"),
        ([DECODE, RESCALE, NORMALIZE, FLOATS], "divides by 255 itself"),
        ([DECODE, edit(RESCALE, divide=0), FLOATS], "must not be 0"),
        ([DECODE, {"remap": {"values": {1: 2}}}, BYTES], "`color: index`"),
        ([DECODE, {"channels": {"take": [3]}}, BYTES], "no channel 3"),
        ([DECODE, NORMALIZE, {"gray": {"like": "opencv"}}, FLOATS], "before `normalize`"),
        ([DECODE, RESIZE, {"warp_box": {"height": 9, "width": 9}}, BYTES], "before `resize`"),
        ([DECODE, {"resize_height": LINE}, BYTES], "needs its canvas"),
    ],
)
def test_refusals(steps, reason):
    with pytest.raises(UserError, match=f"^recipes.mine.*{reason}"):
        compile_recipe(steps, "recipes.mine")


def keys(steps):
    recipe = compile_recipe(steps)
    return recipe.prepare_key(), recipe.finish_key()


@pytest.mark.parametrize(
    "ending",
    [
        [edit(NORMALIZE, mean=0.5), FLOATS],
        [NORMALIZE, edit(FLOATS, layout="hwc")],
        [NORMALIZE, edit(FLOATS, dtype="float16")],
        [NORMALIZE, PAD, FLOATS],
        [PAD, NORMALIZE, FLOATS],
        [BYTES],
    ],
)
def test_cheap_changes_keep_the_cached_pixels(ending):
    prepare, finish = keys([DECODE, RESIZE, CROP, *ending])
    assert prepare == keys(USUAL)[0] and finish != keys(USUAL)[1]


def test_costly_changes_do_not(monkeypatch):
    found = [
        keys(USUAL),
        keys([edit(DECODE, exif="apply"), *USUAL[1:]]),
        keys([DECODE, edit(RESIZE, rounding="ceil"), *USUAL[2:]]),
        keys([DECODE, PAD, *USUAL[1:]]),
        keys([DECODE, RESIZE, CROP, JPEG]),
    ]
    monkeypatch.setattr(Crop, "version", Crop.version + 1)
    found.append(keys(USUAL))
    assert len({key for pair in found for key in pair}) == 2 * len(found)


def test_spelling_does_not_change_a_key():
    assert keys([edit(DECODE, color=None), edit(RESIZE, enlarge=True), *USUAL[2:]]) == keys(USUAL)


@pytest.mark.parametrize(
    ("step", "library", "version", "matters"),
    [
        (RESIZE, "pillow", "13.0.0", False),
        (RESIZE, "pillow", "14.0.0", True),
        (RESIZE, "opencv", "6.0.0", False),
        (edit(RESIZE, filter="opencv-linear"), "opencv", "5.1.0", False),
        (edit(RESIZE, filter="opencv-linear"), "opencv", "6.0.0", True),
        (edit(RESIZE, filter="opencv-area", enlarge="opencv-cubic"), "opencv", "5.1.0", True),
        (RESIZE, "simplejpeg", "1.9.1", False),
        (JPEG, "simplejpeg", "1.9.1", False),
        (JPEG, "opencv", "5.1.0", True),
    ],
)
def test_a_version_counts_only_where_it_may_decide_bytes(
    monkeypatch, step, library, version, matters
):
    installed = {"pillow": "12.3.0", "opencv": "4.10.0", "simplejpeg": "1.9.0"}
    monkeypatch.setattr(versions, "installed", installed.get)
    steps = [DECODE, step] if step is JPEG else [DECODE, step, BYTES]
    before = keys(steps)[0]
    installed[library] = version
    assert (keys(steps)[0] != before) == matters


def test_versions_are_those_of_the_imported_libraries():
    for library, module in versions.MODULES.items():
        assert versions.installed(library).startswith(__import__(module).__version__)


def test_a_spec_survives_json():
    recipe = compile_recipe([DECODE, RESIZE, CROP, NORMALIZE, PAD, FLOATS])
    again = load_pipeline(json.loads(json.dumps(recipe.spec)))
    assert (again.spec, again.finish_key()) == (recipe.spec, recipe.finish_key())
    assert (again.dtype, again.layout) == ("float32", "chw")
    assert again.normalization[0] == pytest.approx((123.675, 116.28, 103.53))
    assert again.estimate_bytes() == (224 * 224 * 3, bake(recipe.steps, noise(9, 9)).array.nbytes)


def test_only_what_is_needed_is_imported():
    script = f"""
import sys
from tensorbake.imaging import native
from tensorbake.support.limits import Limits
from tensorbake.recipes.recipe import compile_recipe
loaded = lambda: sorted({{"numpy", "PIL", "cv2"}} & set(sys.modules))
compile_recipe({[DECODE, edit(RESIZE, filter="opencv-cubic"), JPEG]}).finish_key()
recipe = compile_recipe({USUAL})
recipe.finish_key(), recipe.estimate_bytes(), native.available()
assert loaded() == [], loaded()
recipe.finish(recipe.prepare(sys.stdin.buffer.read(), Limits()))
assert loaded() == (["numpy"] if native.available() else ["PIL", "numpy"]), loaded()
"""
    subprocess.run([sys.executable, "-c", script], input=encode(noise(30, 40), "JPEG"), check=True)

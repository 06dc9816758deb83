"""Indices, and the types that hold them."""

import cv2
import numpy as np
import pytest
from pictures import DECODE, FLOATS, NORMALIZE, assert_same, encode, every_tile, noise
from project import Project, contents

import tensorbake
from tensorbake.errors import BadSample, UserError
from tensorbake.preview.pictures import tensor_picture
from tensorbake.recipes.recipe import compile_recipe

INDEX = {"decode": {"library": "pillow", "exif": "ignore", "color": "index"}}
SMALL = np.array([[0, 7, 8], [20, 7, 255]], np.uint8)
WIDE = np.array([[0, 7, 300], [20, 7, 65535]], np.uint16)


def tensor(dtype, layout="hw", **keys):
    return {"tensor": {"layout": layout, "dtype": dtype, **keys}}


def resize(filter, **keys):
    return {"resize": {"scale": 2, "rounding": "floor", "filter": filter, **keys}}


def remap(values, **keys):
    return {"remap": {"values": values, **keys}}


def pad(value):
    return {"pad": {"height": 5, "width": 7, "align": "top-left", "value": value}}


def run(mask, *steps):
    return every_tile(compile_recipe([INDEX, *steps]), encode(mask))[0]


@pytest.mark.parametrize("mask", [SMALL, WIDE])
@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64", "float32", "float64", "bool"])
def test_indices_keep_their_values(mask, dtype, either_path):
    assert_same(run(mask, tensor(dtype)), mask.astype(dtype))
    assert_same(run(mask, tensor(dtype, "chw")), mask.astype(dtype)[None])


@pytest.mark.parametrize("mask", [SMALL, WIDE])
@pytest.mark.parametrize("value", [255, -1, 70_000])
@pytest.mark.parametrize("order", ["rmp", "mrp", "rpm"])
def test_resize_remap_and_pad(mask, value, order, either_path):
    steps = {"r": resize("pillow-nearest"), "m": remap({7: 8, 8: -5}), "p": pad(value)}
    wanted = np.select([mask == 7, mask == 8], [8, -5], np.int64(mask)).repeat(2, 0).repeat(2, 1)
    found = run(mask, *map(steps.get, order), tensor("int64"))
    assert_same(found, np.pad(wanted, (0, 1), constant_values=value))


def test_remap_has_a_default_and_reads_json_keys():
    found = run(WIDE, remap({"7": 0, 65535: 1}, default=-1), tensor("int8"))
    assert_same(found, np.int8([[-1, 0, -1], [-1, 0, 1]]))
    assert run(WIDE, remap({300: 3, 65535: 255}), tensor("uint8")).max() == 255
    steps = compile_recipe([INDEX, remap({10: 1, 9: 0}), tensor("uint8")]).steps
    assert compile_recipe(steps).steps == steps


@pytest.mark.parametrize(
    ("mask", "steps", "value"),
    [
        (SMALL, [tensor("int8")], "255"),
        (WIDE, [tensor("uint8")], "65,535"),
        (SMALL, [remap({255: 255}, offset=-1), tensor("uint8")], "-1"),
        (SMALL, [remap({255: 0}, offset=240), tensor("uint8")], "260"),
        (WIDE, [tensor("int16")], "65,535"),
        (WIDE, [tensor("float16")], "65,535"),
        (WIDE, [remap({65535: 0}), tensor("uint8")], "300"),
        (SMALL, [remap({7: -1}), resize("opencv-nearest"), tensor("int8")], "255"),
        (np.arange(200, 300, dtype=np.uint16)[None], [remap({299: 0}), tensor("uint8")], "298"),
    ],
)
def test_a_value_that_the_type_cannot_hold(mask, steps, value):
    with pytest.raises(BadSample, match=f"cannot hold the value {value}\\."):
        run(mask, *steps)


def test_overflow_can_be_asked_for():
    assert run(SMALL, tensor("int8", overflow="wrap"))[1, 2] == -1
    assert run(WIDE, tensor("uint8", overflow="saturate"))[0, 2] == 255


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([resize("pillow-bilinear"), tensor("uint8")], "blend a mask's indices.*pillow-nearest"),
        ([resize("opencv-nearest", enlarge="opencv-cubic"), tensor("uint8")], "blend"),
        ([resize("opencv-linear", precision="float32"), FLOATS], "blend"),
        ([{"resize_short": {"side": 9, "filter": "torch-bilinear"}}, FLOATS], "blend"),
        ([{"warp_box": {"height": 4, "width": 4}}, FLOATS], "blend"),
        ([{"normalize": NORMALIZE["normalize"] | {"mean": 0, "std": 1}}, FLOATS], "no mean"),
        ([{"jpeg": {"quality": 100}}], "Use `png`"),
        ([pad(-1), tensor("uint8")], "uint8 cannot hold the value -1"),
        ([pad(0.5), tensor("float32")], "whole numbers"),
        ([remap({1: 2}, default=255), tensor("int8")], "int8 cannot hold the value 255"),
        ([remap({"road": 2}), tensor("int8")], "whole numbers, not `road`"),
        ([remap({1: 2, "1": 3}), tensor("int8")], "twice"),
    ],
)
def test_refusals(steps, reason):
    with pytest.raises(UserError, match=reason):
        compile_recipe([INDEX, *steps])


@pytest.fixture
def masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    project.data.mkdir()
    for number, mask in enumerate([SMALL] * 5 + [WIDE]):
        (project.data / f"{number}.png").write_bytes(encode(mask + mask.dtype.type(number == 1)))
    return project


def test_an_unfit_value_changes_no_output(masks):
    before = contents(masks.target(recipe=[INDEX, tensor("int32")], naming="stem").bake())
    masks.target(recipe=[INDEX, tensor("uint8")])
    with pytest.raises(UserError, match=r"5\.png.*uint8 cannot hold the value 65,535"):
        masks.bake()
    assert contents(masks.out) == before


@pytest.mark.parametrize(
    ("result", "steps", "wanted"),
    [
        ("image.astype('int64') % 9 - 1", [pad(255), tensor("int16")], (-1, 255)),
        ("image[..., 0] % 9", [resize("pillow-nearest"), pad(-1), tensor("int8")], (-1, 8)),
        ("image.astype('int64') % 9", [tensor("uint8")], (0, 8)),
        ("image > 7", [resize("opencv-nearest"), pad(255), tensor("uint8")], (0, 255)),
        ("image.astype('int64') - 1", [tensor("uint16")], "cannot hold the value -1"),
        ("image % 9", [resize("opencv-linear"), tensor("uint8")], "blend"),
        ("image / 2", [tensor("int64")], "floats need `rounding` and `overflow`"),
    ],
)
@pytest.mark.slow
def test_a_function_may_return_whole_numbers(masks, result, steps, wanted):
    (masks.folder / "own.py").write_text(f"def own(image):\n    return {result}\n")
    own = {"python": {"function": "own.py:own"}}
    masks.target(recipe=[INDEX, own, tensor("float64")]).bake()  # Its results are now cached.
    masks.target(recipe=[INDEX, own, *steps])
    if isinstance(wanted, str):
        with pytest.raises(UserError, match=wanted):
            masks.bake()
    else:
        values = np.array([array for array, _ in tensorbake.open_target(masks.bake())])
        assert (values.min(), values.max()) == wanted


@pytest.mark.parametrize("format", ["bin", "npy"])
def test_bfloat16_is_read_back_as_float32(project, format):
    *steps, _ = project.config["recipes"]["small"]
    exact = tensorbake.open_target(project.bake())[0][0]
    project.target(recipe=[*steps, tensor("bfloat16", "chw")], format=format)
    built = tensorbake.open_target(project.bake())
    values, line = built[0][0], built.manifest[0]
    assert (values.dtype, line["dtype"]) == ("float32", "bfloat16")
    np.testing.assert_allclose(values, exact, rtol=2**-8)
    bits = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
    assert (project.out / line["file"]).read_bytes().endswith(bits)


@pytest.mark.parametrize(
    "steps",
    [
        [NORMALIZE, tensor("float64", "chw")],
        [{"rescale": {"divide": 255, "precision": "float32"}}, FLOATS],
        [NORMALIZE, {"rescale": {"multiply": [2, 3, 4], "precision": "float32"}}, FLOATS],
        [tensor("int16", "hwc")],
    ],
)
def test_a_preview_undoes_the_values(steps):
    recipe, pixels = compile_recipe([DECODE, *steps]), noise(5, 6)
    array = every_tile(recipe, encode(pixels))[0]
    assert_same(np.asarray(tensor_picture(array, {"recipe": recipe.steps})), pixels)


def test_an_offset_shifts_the_numbers_that_values_lacks(either_path):
    found = run(SMALL, remap({0: 255, 255: 255}, offset=-1), tensor("uint8"))
    assert_same(found, np.uint8([[255, 6, 7], [19, 6, 255]]))
    assert_same(run(WIDE, {"remap": {"offset": 1}}, tensor("int32")), np.int32(WIDE) + 1)


def test_a_mask_saved_as_rgb():
    assert_same(run(np.dstack([SMALL] * 3), tensor("uint8")), SMALL)
    with pytest.raises(BadSample, match="`color: gray` with `remap`"):
        run(np.dstack([SMALL, SMALL, ~SMALL]), tensor("uint8"))
    with pytest.raises(BadSample, match="a colour image"):  # Its mask is in the alpha channel.
        run(np.dstack([0 * SMALL] * 3 + [SMALL]), tensor("uint8"))
    wide = cv2.imencode(".png", np.dstack([WIDE] * 3))[1].tobytes()
    with pytest.raises(BadSample, match="a colour image"):  # Pillow would cut it to 8 bits.
        every_tile(compile_recipe([INDEX, tensor("uint16")]), wide)

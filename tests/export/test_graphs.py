"""Exported graphs, run in ONNX Runtime, give the bytes of the recipes and of the real libraries."""

import functools
import io

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from PIL import Image

from tensorbake.config.loading import load_config
from tensorbake.errors import UserError
from tensorbake.export.checking import Runtime, compare
from tensorbake.export.model import ExportedTensors, build_model
from tensorbake.export.subject import find_subject
from tensorbake.presets import preset_names
from tensorbake.recipes.derived import Derived
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.support.limits import Limits

DECODE = {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}}
BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}
REFUSED = {
    **dict.fromkeys(["hrnet-pose", "mmpose", "transpose-pose", "uniformer-pose"], "warp_box"),
    **dict.fromkeys(["mmseg-cityscapes-slide", "mmseg-slide"], "tiles"),
    **dict.fromkeys(["mlperf-resnet50", "mlperf-retinanet", "yolov5-val"], "resize"),
    "convnet": "jpeg",
}
EXACT = sorted({*preset_names(), "smlp", "solov2", "satrn"} - REFUSED.keys())
DERIVED = {
    "mask": Derived(derive="valid_mask", stride=3, invert=True, dtype="bool"),
    "factor": Derived(derive="scale_factor", axes="xyx"),
    "inner": Derived(derive="image_size"),
    "source": Derived(derive="source_size", dtype="float32"),
}


def noise(size, channels=3):
    return np.random.default_rng(size).integers(0, 256, (*size, channels), np.uint8)


def png(pixels):
    Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels).save(
        file := io.BytesIO(), "PNG", compress_level=0
    )
    return file.getvalue()


def load(tensors, is_exact=True):
    model = build_model(tensors, is_exact, "recipe")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    return Runtime(model)


def of_steps(*steps, derived=None):
    return ExportedTensors({"image": compile_recipe([DECODE, *steps])}, derived or {})


@functools.cache
def named(name):
    return find_subject(load_config({}), name).tensors


def tally_of(runtime, tensors, *sizes):
    images = [(str(size), png(noise(size, tensors.decode.channels))) for size in sizes]
    tally = compare(runtime, tensors, images, Limits())
    assert tally.count == len(sizes)
    return tally


def test_enough_presets_are_exact():
    assert len(set(preset_names()) - REFUSED.keys()) >= 25


@pytest.mark.parametrize("name", EXACT)
def test_a_preset_at_any_size(name):
    runtime = load(tensors := named(name))

    @settings(max_examples=4)
    @given(st.integers(1, 700), st.integers(1, 700))
    @example(375, 500)
    def check(height, width):
        assume(max(height, width) < 6 * min(height, width))
        assert not tally_of(runtime, tensors, (height, width)).unequal

    check()


@pytest.mark.parametrize("name", REFUSED)
def test_a_step_that_cannot_be_exact_is_named(name):
    with pytest.raises(UserError, match=f"`{REFUSED[name]}` cannot be exported") as raised:
        load(named(name))
    assert ("--approximate" in str(raised.value)) == (REFUSED[name] == "resize")


def with_library(pixels, filter, size):
    library, kernel = filter.split("-")
    if library == "opencv":
        return cv2.resize(pixels, size[::-1], interpolation=getattr(cv2, f"INTER_{kernel.upper()}"))
    image, resample = Image.fromarray(pixels), Image.Resampling[kernel.upper()]
    return np.asarray(image.resize((size[1], image.height), resample).resize(size[::-1], resample))


PILLOW = [
    f"pillow-{name}" for name in ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")
]
FILTERS = [*PILLOW, "opencv-nearest", "opencv-linear"]
small = st.integers(1, 70)


@pytest.mark.parametrize("filter", FILTERS)
def test_a_filter_beside_its_library(filter):
    runtime = load(
        of_steps({"resize": {"exact": {"height": 24, "width": 35}, "filter": filter}}, BYTES)
    )

    @settings(max_examples=60)
    @given(st.integers(1, 300), st.integers(1, 300))
    @example(48, 70)
    def check(height, width):
        pixels = noise((height, width))
        expected = with_library(pixels, filter, (24, 35))
        np.testing.assert_array_equal(runtime.run(pixels)["tensor"][0], expected)

    check()


def keys(required, **optional):
    strategies = {k: st.sampled_from(v) if isinstance(v, list) else v for k, v in optional.items()}
    return st.fixed_dictionaries(required, optional=strategies)


def step(name, *ways):
    return st.one_of(ways).map(lambda chosen: {name: chosen})


filters = st.sampled_from([*FILTERS, "torch-bilinear", "torch-bicubic"])
roundings = st.sampled_from(["floor", "half-up", "half-even", "ceil"])
aligns = st.sampled_from(["center", "top-left", "top-right", "bottom-left", "bottom-right"])
upright = keys({"height": small, "width": small})
box = upright | keys({"long": st.integers(30, 70), "short": st.integers(1, 30)})
multiples = st.integers(1, 9)
RULES = {"short_side": small, "fit": box, "cover": box}
RESIZES = st.one_of(
    step(
        "resize",
        *(
            keys(
                {rule: value, "filter": filters, "rounding": roundings},
                enlarge=st.just(False) | filters,
                first=["product", "aspect", "ratio", "inverse"],
                min_side=multiples,
            )
            for rule, value in RULES.items()
        ),
        keys({"exact": upright, "filter": filters}, enlarge=[False]),
        keys({"exact": upright, "filter": st.sampled_from(PILLOW), "passes": st.just("pillow-13")}),
        keys(
            {"fit": box, "filter": filters, "rounding": roundings, "multiple": multiples}
            | {"multiple_rounding": roundings},
            overshoot=[True],
        ),
        keys(
            {"scale": st.sampled_from([0.5, 0.3, 0.99, 1.7]), "rounding": st.just("half-even")}
            | {"filter": st.sampled_from(FILTERS[-2:])},
            by_factor=[True],
        ),
    ),
    step(
        "resize_detr",
        keys(
            {"short_side": small, "max_long_side": small, "filter": filters},
            multiple=multiples,
            like=["yolos", "vilt"],
        ),
    ),
    step(
        "resize_dpt", keys({"height": small, "width": small, "filter": filters}, multiple=multiples)
    ),
    step("resize_short", keys({"side": small, "filter": filters}, multiple=multiples)),
    step(
        "resize_height",
        keys(
            {"height": small, "like": st.sampled_from(["mmocr-0", "mmocr-1", "paddle"])}
            | {"filter": filters},
            min_width=st.integers(1, 30),
            max_width=st.integers(30, 90),
            width_divisor=multiples,
        ),
    ),
    step(
        "resize_paddle",
        keys(
            {"limit_side_len": small, "filter": filters}
            | {"limit_type": st.sampled_from(["max", "min", "resize_long"])}
        ),
    ),
)
CROPS = step(
    "crop",
    keys({"height": multiples, "width": multiples, "rounding": roundings}, align=aligns),
    keys({"height": multiples, "width": multiples, "top": multiples, "left": multiples}),
    keys({"fraction": st.floats(0.1, 1), "rounding": roundings}),
    keys({"multiple": multiples, "rounding": roundings}),
    keys({"aspect": upright, "rounding": roundings}),
    keys({"window": keys({}, top=[0.1], right=[0.7]), "rounding": roundings}),
)
FILLS = [
    {},
    {"value": [1, 114, 255]},
    *({"mode": mode} for mode in ("edge", "reflect", "symmetric")),
]
PADS = st.builds(
    lambda rule, fill: {"pad": rule | fill},
    st.one_of(
        keys({"height": small, "align": aligns}, width=small, at_least=[True], rounding=roundings),
        keys({"multiple": multiples, "align": aligns}),
        keys({"square": st.just(True), "align": aligns}),
        keys({"margins": keys({"top": small}, right=small)}),
    ),
    st.sampled_from(FILLS),
)
FLIPS = step("flip", keys({"axis": st.sampled_from(["horizontal", "vertical"])}))
COLORS = st.sampled_from([{"channels": {"take": [2, 0, 0]}}, {"gray": {"like": "opencv"}}])
VALUES = st.sampled_from(
    [
        {"normalize": {"like": "torchvision", "mean": 0.45, "std": 0.22}},
        {"normalize": {"like": "mmcv", "mean": [120, 110, 100], "std": 57.3}},
        {"rescale": {"divide": 127.5, "precision": "float64"}},
    ]
)
TYPES = [
    *({"dtype": name} for name in ("float32", "float16", "bfloat16", "float64")),
    {"dtype": "int8", "scale": 0.02, "zero_point": -14},
    {"dtype": "uint16", "rounding": "half-even", "overflow": "wrap"},
]


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.lists(st.one_of(CROPS, PADS, FLIPS, COLORS), max_size=1),
    st.lists(RESIZES, min_size=1, max_size=2),
    st.lists(st.one_of(CROPS, PADS, FLIPS), max_size=2),
    VALUES,
    st.lists(st.one_of(CROPS, PADS, FLIPS), max_size=2),
    st.tuples(st.sampled_from(TYPES), st.sampled_from(["chw", "hwc"])),
    st.lists(st.tuples(small, small), min_size=3, max_size=3),
)
def test_any_recipe(before, resizes, after, values, last, output, sizes):
    ending = {"tensor": output[0] | {"layout": output[1]}}
    try:
        tensors = of_steps(*before, *resizes, *after, values, *last, ending, derived=DERIVED)
    except UserError:
        assume(False)
    assert not tally_of(load(tensors), tensors, *sizes).unequal


def test_halving_an_odd_side_by_its_factor():
    halve = {"scale": 0.5, "filter": "opencv-linear", "rounding": "half-even", "by_factor": True}
    tensors = of_steps({"resize": halve}, BYTES)
    assert tally_of(load(tensors), tensors, (63, 67), (61, 65), (64, 63)).equal == 3


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int64"])
def test_a_mask_with_numbers_that_no_byte_holds(dtype):
    recipe = compile_recipe(
        [
            {"decode": {"library": "pillow", "exif": "ignore", "color": "index"}},
            {"remap": {"values": {3: 300 if dtype == "uint16" else -1}}},
            {"pad": {"multiple": 7, "align": "center", "value": 1000}},
            {"resize": {"short_side": 45, "filter": "pillow-nearest", "rounding": "floor"}},
            {"tensor": {"layout": "hw", "dtype": dtype}},
        ]
    )
    tensors = ExportedTensors({"image": recipe}, {})
    assert tally_of(load(tensors), tensors, *((n, 90) for n in range(20, 60))).equal == 40


def test_a_size_that_the_recipe_refuses_fails_under_the_steps_name():
    import onnxruntime

    tensors = of_steps({"crop": {"height": 9, "width": 9, "rounding": "floor"}}, BYTES)
    session = onnxruntime.InferenceSession(build_model(tensors, True, "").SerializeToString())
    with pytest.raises(Exception, match="crop_refuses_this_image_size"):
        session.run(None, {"image": noise((8, 30))})


@pytest.mark.parametrize("name", ["smlp", "mlperf-resnet50", "mlperf-retinanet", "yolo-predict"])
def test_an_approximation_is_near_and_has_no_float64(name):
    model = build_model(tensors := named(name), False, name)
    inferred = onnx.shape_inference.infer_shapes(model).graph
    kinds = {value.type.tensor_type.elem_type for value in inferred.value_info}
    assert onnx.TensorProto.DOUBLE not in kinds | {one.data_type for one in inferred.initializer}
    smooth = cv2.resize(noise((12, 16)), (500, 375), interpolation=cv2.INTER_CUBIC)
    tally = compare(Runtime(model), tensors, [("smooth", png(smooth))], Limits())
    level = 1 / min(tensors.recipes["image"].normalization[1])
    assert (tally.unequal, tally.misplaced) == (["smooth"], 0) and 0 < tally.largest < 4 * level

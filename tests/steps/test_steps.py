import io
import json
import math

import cv2
import numpy as np
import pytest
from pictures import (
    BYTES,
    DECODE,
    FLOATS,
    MEAN,
    NORMALIZE,
    STD,
    assert_same,
    bake,
    encode,
    noise,
    pillow_resize,
    scene,
)
from PIL import Image

from tensorbake.errors import BadSample
from tensorbake.imaging import ImageArray
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.support.limits import Limits

BOX = {"height": 60, "width": 90}
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)


def resize(filter="pillow-bilinear", **keys):
    return {"resize": {"filter": filter, "rounding": "floor", **keys}}


def crop(height, width, rounding="floor"):
    return {"crop": {"height": height, "width": width, "rounding": rounding}}


def pad(align="center", **keys):
    return {"pad": {"align": align, **keys}}


def normalised(pixels):
    return (pixels.astype("f4") / np.float32(255) - np.float32(MEAN)) / np.float32(STD)


@pytest.mark.parametrize(
    ("keys", "old", "new"),
    [
        ({"short_side": 10}, (20, 45), (10, 22)),
        ({"short_side": 10, "rounding": "half-up"}, (20, 45), (10, 23)),
        ({"short_side": 10, "rounding": "half-even"}, (45, 20), (22, 10)),
        ({"short_side": 10, "rounding": "half-even"}, (47, 20), (24, 10)),
        ({"short_side": 10, "rounding": "ceil"}, (20, 41), (10, 21)),
        ({"short_side": 30, "enlarge": False}, (20, 41), (20, 41)),
        ({"fit": BOX}, (200, 100), (60, 30)),
        ({"fit": {"long": 90, "short": 60}}, (200, 100), (90, 45)),
        ({"fit": {"height": 640, "width": 640}}, (1, 1400), (1, 640)),
        ({"fit": {"height": 640, "width": 640}, "rounding": "ceil"}, (147, 147), (640, 640)),
        ({"exact": BOX}, (7, 300), (60, 90)),
        ({"exact": BOX, "enlarge": False}, (7, 300), (7, 90)),
    ],
)
def test_resize_sizes(keys, old, new):
    assert bake([DECODE, resize(**keys), BYTES], noise(*old)).array.shape == (*new, 3)


@pytest.mark.parametrize(("side", "used"), [(20, cv2.INTER_AREA), (80, cv2.INTER_CUBIC)])
def test_another_filter_enlarges(side, used):
    pixels, step = noise(50, 50), resize("opencv-area", short_side=side, enlarge="opencv-cubic")
    expected = cv2.resize(pixels, (side, side), interpolation=used)
    assert_same(bake([DECODE, step, BYTES], pixels).array, expected)


@pytest.mark.parametrize(
    ("rounding", "top", "left"),
    [("floor", 0, 1), ("half-up", 1, 2), ("half-even", 0, 2), ("ceil", 1, 2)],
)
def test_crop_offsets(rounding, top, left):
    pixels = noise(9, 11)
    kept = bake([DECODE, crop(8, 8, rounding), BYTES], pixels).array
    assert_same(kept, pixels[top : top + 8, left : left + 8])


def test_images_of_the_wrong_size_are_refused():
    with pytest.raises(BadSample, match="too small to crop to 8 high and 8 wide: it is 7 high"):
        bake([DECODE, crop(8, 8), BYTES], noise(7, 20))
    with pytest.raises(BadSample, match="too large to pad"):
        bake([DECODE, pad(**BOX), BYTES], noise(61, 20))
    with pytest.raises(BadSample, match=r"once resized.*`limits.max_pixels`"):
        bake([DECODE, resize(short_side=100), BYTES], noise(1, 200), max_pixels=10**6)


def test_steps_in_an_unusual_order(either_path):
    pixels = noise(41, 57)
    steps = [
        {"crop": {"fraction": 0.9, "rounding": "floor"}},
        pad(height=45, width=40, value=[1, 2, 3]),
        resize("pillow-lanczos", exact={"height": 70, "width": 33}),
        crop(60, 31),
        crop(50, 30),
        resize("pillow-box", short_side=15),
        pad("top-left", multiple=16, value=114),
        NORMALIZE,
        pad(height=35, width=20, value=-1.5),
        crop(33, 19),
    ]
    image = np.full((45, 40, 3), [1, 2, 3], np.uint8)
    image[4:40, 2:38] = pixels[2:38, 10:46]
    image = pillow_resize(pillow_resize(image, 70, 33, "lanczos")[10:60, 1:31], 25, 15, "box")
    image = normalised(np.pad(image, [(0, 7), (0, 1), (0, 0)], constant_values=114))
    image = np.pad(image, [(1, 2), (2, 2), (0, 0)], constant_values=-1.5)[1:34, :19]
    assert_same(bake([DECODE, *steps, FLOATS], pixels).array, image.transpose(2, 0, 1))


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint8"])
def test_layouts_and_types_with_padded_floats(either_path, layout, dtype):
    pixels, tensor = noise(19, 23), {"layout": layout, "dtype": dtype}
    expected = np.pad(normalised(pixels), [(2, 3), (0, 1), (0, 0)])
    if "int" in dtype:
        tensor |= {"scale": 0.0125, "zero_point": 9}
        limits = np.iinfo(dtype)
        expected = (np.rint(expected / np.float32(0.0125)) + 9).clip(limits.min, limits.max)
    expected = expected.transpose(2, 0, 1) if layout == "chw" else expected
    made = bake([DECODE, NORMALIZE, pad(multiple=24), {"tensor": tensor}], pixels).array
    assert made.flags.c_contiguous
    assert_same(made, expected.astype(dtype))


def test_int8_without_normalize_keeps_the_bytes():
    made = bake([DECODE, {"tensor": {"layout": "hwc", "dtype": "int8"}}], RAMP).array
    assert_same(made, RAMP.view(np.int8))


def test_each_arithmetic_rounds_its_own_way():
    mean, std = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
    centred = RAMP.astype("f4") - mean.astype("f4")
    expected = {
        ("numpy", "float32"): centred / std.astype("f4"),
        ("numpy", "float64"): (RAMP - mean) / std,
        ("mmcv", None): centred.astype("f8") * (1 / std.astype("f4").astype("f8")),
        ("caffe", None): centred * (1 / std).astype("f4"),
        ("torchvision", None): normalised(RAMP),
        ("torchvision", "float64"): (RAMP.astype("f4") / 255 - np.array(MEAN)) / np.array(STD),
    }
    for (like, precision), values in expected.items():
        given = (MEAN, STD) if like == "torchvision" else (mean.tolist(), std.tolist())
        step = {"like": like, "precision": precision, "mean": given[0], "std": given[1]}
        made = bake([DECODE, {"normalize": step}, FLOATS], RAMP).array
        assert_same(made, values.astype("f4").transpose(2, 0, 1))
    assert len({values.astype("f4").tobytes() for values in expected.values()}) >= 5


def test_floats_can_be_resized_after_normalize():
    pixels, step = noise(30, 40), resize("opencv-linear", exact=BOX, precision="float32")
    expected = cv2.resize(normalised(pixels), (90, 60)).transpose(2, 0, 1)
    assert_same(bake([DECODE, NORMALIZE, step, FLOATS], pixels).array, expected)


@pytest.mark.parametrize("filter", ["pillow-bicubic", "opencv-linear", "torch-bilinear"])
def test_grey_keeps_its_channel_axis(either_path, filter):
    grey = {"decode": DECODE["decode"] | {"color": "gray"}}
    half = {"normalize": {"like": "torchvision", "mean": 0.5, "std": [0.5]}}
    made = bake([grey, resize(filter, exact=BOX), half, FLOATS], noise(20, 20))
    assert (made.array.shape, made.metadata["img_shape"]) == ((1, 60, 90), [60, 90, 1])


def test_facts_map_a_point_of_the_source_into_the_tensor():
    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[80:88, 170:178] = 255
    steps = [crop(180, 260), resize(short_side=90), crop(80, 100), pad(height=91, width=128)]
    made = bake([DECODE, *steps, BYTES], pixels)
    metadata, weights = made.metadata, made.array[..., 0] / made.array[..., 0].sum()
    for axis, centre, places in zip("yx", (84, 174), np.indices(weights.shape), strict=True):
        seen = (weights * (places + 0.5)).sum()
        assert centre * metadata["scale"][axis] + metadata["offset"][axis] == pytest.approx(
            seen, abs=0.05
        )
    assert metadata["padding"] == {"top": 5, "left": 14, "bottom": 6, "right": 14}
    assert (metadata["ori_shape"], metadata["img_shape"]) == ([200, 300, 3], [80, 100, 3])
    assert metadata["scale_factor"] == 0.5


def test_finish_takes_a_picture_as_a_cache_returns_it():
    steps = [DECODE, resize(fit=BOX), NORMALIZE, pad(**BOX), FLOATS]
    recipe, data = compile_recipe(steps), encode(noise(77, 31))
    array, metadata, _ = recipe.prepare(data, Limits())
    stored = np.frombuffer(array.tobytes(), np.uint8).reshape(array.shape)
    again = recipe.finish(ImageArray(stored, json.loads(json.dumps(metadata))))
    assert_same(again.array, bake(steps, data).array)
    assert again.metadata == bake(steps, data).metadata


@pytest.mark.parametrize(
    ("like", "old_width", "width"),
    [
        ("mmocr-0", 10, 36),  # Bounded last.
        ("mmocr-1", 10, 32),  # Rounded last.
        ("mmocr-0", 36, 64),  # 72 is halfway, and goes to the even multiple.
        ("mmocr-1", 44, 96),
        ("mmocr-0", 300, 100),
        ("mmocr-1", 300, 96),
    ],
)
def test_resize_height(like, old_width, width):
    keys = {"height": 32, "min_width": 36, "max_width": 100, "width_divisor": 16, "like": like}
    step, pixels = {"resize_height": keys | {"filter": "opencv-linear"}}, noise(16, old_width)
    made = bake([DECODE, step, pad("top-left", width=100), BYTES], pixels)
    expected = np.pad(cv2.resize(pixels, (width, 32)), [(0, 0), (0, 100 - width), (0, 0)])
    assert_same(made.array, expected)
    assert made.metadata["valid_ratio"] == width / 100


@pytest.mark.parametrize(
    ("old", "new"), [((30, 41), (80, 109)), ((90, 23), (133, 34)), ((34, 132), (34, 132))]
)
def test_resize_detr(old, new):
    step = {"resize_detr": {"short_side": 80, "max_long_side": 133, "filter": "pillow-bilinear"}}
    assert bake([DECODE, step, BYTES], noise(*old)).array.shape[:2] == new


@pytest.mark.parametrize("kernel", ["bilinear", "bicubic"])
def test_torch_filters_are_near_pillows_but_not_equal(kernel):
    pixels = scene(131, 203)
    made = bake([DECODE, resize(f"torch-{kernel}", exact=BOX), crop(50, 51), BYTES], pixels).array
    gaps = np.abs(made.astype(int) - pillow_resize(pixels, 60, 90, kernel)[5:55, 19:70])
    assert 0 < gaps.max() <= 2


@pytest.mark.parametrize("color", ["rgb", "bgr", "gray"])
def test_a_jpeg_shows_true_colours(color):
    pixels = np.full((40, 56, 3), [200, 90, 20], np.uint8)
    decode = {"decode": DECODE["decode"] | {"color": color}}
    made = bake([decode, crop(32, 48), {"jpeg": {"quality": 95}}], pixels)
    shown = np.atleast_3d(Image.open(io.BytesIO(made.array.tobytes())))
    assert made.array.ndim == 1 and list(shown.shape) == made.metadata["shape"]
    assert math.dist(shown[9, 9], [115] if color == "gray" else [200, 90, 20]) < 3


@pytest.mark.parametrize("quality", [1, 30, 75, 95, 100])
@pytest.mark.parametrize("color", ["rgb", "bgr", "gray"])
@pytest.mark.parametrize("size", [(1, 1), (37, 3), (64, 48), (99, 131)])
def test_a_jpeg_has_the_bytes_of_opencv_and_pillow(size, color, quality):
    image = Image.fromarray(noise(*size)).convert("L" if color == "gray" else "RGB")
    decode = {"decode": DECODE["decode"] | {"color": color}}
    made = bake([decode, {"jpeg": {"quality": quality}}], image).array.tobytes()
    bgr = np.atleast_3d(image)[..., ::-1].copy()
    assert made == cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
    assert made == encode(image, "JPEG", quality=quality)

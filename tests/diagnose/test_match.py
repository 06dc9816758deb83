import numpy as np
import pytest
import yaml
from pictures import DECODE, FLOATS, NORMALIZE, bake, encode, noise, scene
from PIL import Image, ImageFilter

from tensorbake.cli import main
from tensorbake.diagnose.stored import wide_type
from tensorbake.presets import preset_steps

OPENCV = "- decode: {library: opencv, exif: apply, color: bgr}"
PILLOW = "- decode: {library: pillow, exif: ignore, color: rgb}"
RECIPES = {
    "unheard-of statistics": f"""
{PILLOW}
- resize: {{short_side: 73, filter: pillow-hamming, rounding: ceil}}
- crop: {{height: 64, width: 64, rounding: half-up}}
- normalize: {{like: torchvision, mean: [0.4914, 0.4822, 0.4465], std: [0.247, 0.2435, 0.2616]}}
- tensor: {{layout: chw, dtype: float32}}""",
    "computed statistics": f"""
{OPENCV}
- resize: {{exact: {{height: 48, width: 80}}, filter: opencv-nearest}}
- normalize: {{like: mmcv, mean: [101.2345678, 99.87654321, 3.14159265], std: 61.80339887}}
- tensor: {{layout: hwc, dtype: float32}}""",
    "letterbox in half precision": f"""
{OPENCV}
- resize: {{fit: {{height: 96, width: 96}}, filter: opencv-area, rounding: half-even}}
- pad: {{height: 96, width: 96, align: center, value: 114}}
- normalize: {{like: numpy, precision: float64, mean: [100, 110, 120.5], std: [50, 60, 70]}}
- tensor: {{layout: chw, dtype: float16}}""",
    "crop first, as bytes": f"""
{PILLOW}
- crop: {{fraction: 0.8, rounding: floor}}
- resize: {{exact: {{height: 60, width: 60}}, filter: pillow-lanczos}}
- tensor: {{layout: hwc, dtype: uint8}}""",
    "quantised, with padded floats": f"""
{PILLOW}
- resize: {{fit: {{long: 100, short: 60}}, filter: opencv-linear, rounding: half-up}}
- normalize: {{like: numpy, precision: float32, mean: [120, 110, 100], std: [60, 55, 50]}}
- pad: {{multiple: 32, align: top-left, value: 0}}
- tensor: {{layout: chw, dtype: int8, scale: 0.015, zero_point: -7}}""",
    "grey": """
- decode: {library: opencv, exif: ignore, color: gray}
- resize: {exact: {height: 32, width: 99}, filter: opencv-cubic}
- normalize: {like: caffe, mean: 127, std: 58.8235294117647}
- tensor: {layout: chw, dtype: float32}""",
    "resized floats": f"""
{OPENCV}
- resize: {{exact: {{height: 70, width: 70}}, filter: opencv-linear, precision: float32}}
- normalize: {{like: numpy, precision: float32, mean: 127.5, std: 127.5}}
- tensor: {{layout: chw, dtype: float32}}""",
    "mirrored": f"""
{PILLOW}
- resize: {{short_side: 73, filter: opencv-nearest, rounding: floor}}
- crop: {{height: 64, width: 64, rounding: floor}}
- flip: {{axis: horizontal}}
- tensor: {{layout: hwc, dtype: uint8}}""",
    "upside down, then padded": f"""
{OPENCV}
- resize: {{fit: {{height: 96, width: 96}}, filter: opencv-nearest, rounding: floor}}
- flip: {{axis: vertical}}
- pad: {{height: 96, width: 96, align: top-left, value: 114}}
- tensor: {{layout: chw, dtype: float64}}""",
    "a corner": f"""
{PILLOW}
- resize: {{short_side: 96, filter: pillow-bilinear, rounding: floor}}
- crop: {{height: 64, width: 64, align: bottom-right}}
- tensor: {{layout: chw, dtype: float32}}""",
    "the right half": f"""
{PILLOW}
- crop: {{window: {{left: 0.5}}, rounding: floor}}
- resize: {{exact: {{height: 64, width: 64}}, filter: pillow-bicubic}}
- tensor: {{layout: hwc, dtype: uint8}}""",
    "no resize": f"""
{OPENCV}
- tensor: {{layout: chw, dtype: float32}}""",
}


def photograph(height, width, **options):
    return encode(scene(height, width, seed=height), "JPEG", **options)


@pytest.fixture
def matched(tmp_path, capsys):
    def run(pairs, *options, suffix=".bin"):
        files = []
        for number, (data, tensor) in enumerate(pairs):
            files += [tmp_path / f"{number}.jpg", tmp_path / f"{number}{suffix}"]
            files[-2].write_bytes(data)
            np.save(files[-1], tensor) if suffix == ".npy" else tensor.tofile(files[-1])
        status = main(["match", *map(str, files), *options])
        out, err = capsys.readouterr()
        return status, yaml.safe_load(out), err

    return run


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_recovered_from_raw_bytes(matched, name):
    data = photograph(121, 170)
    tensor = bake(yaml.safe_load(RECIPES[name]), data).array
    status, steps, message = matched([(data, tensor)])
    assert status == 0, message
    assert bake(steps, data).array.tobytes() == tensor.tobytes()


@pytest.mark.parametrize("name", ["torchvision-v2", "tensorrt-efficientnet-v1ms", "caffe"])
@pytest.mark.slow
def test_a_preset_comes_back_in_its_own_words(matched, name):
    data = photograph(300, 411)
    _, steps, _ = matched([(data, bake(preset_steps(name), data).array[None])], suffix=".npy")
    assert steps[:3] == preset_steps(name)[:3]


@pytest.mark.slow
def test_more_pairs_narrow_what_is_open(matched):
    resize = {"short_side": 80, "filter": "opencv-area", "enlarge": "opencv-cubic"}
    steps = [
        {"decode": {"library": "pillow", "exif": "apply", "color": "rgb"}},
        {"resize": resize | {"rounding": "ceil"}},
        {"crop": {"height": 64, "width": 64, "rounding": "half-even"}},
        NORMALIZE,
        FLOATS,
    ]
    turned = Image.Exif()
    turned[0x112] = 6
    images = [photograph(100, 150), photograph(131, 97), photograph(50, 73, exif=turned)]
    images += [photograph(120, 167), photograph(120, 169), photograph(120, 172)]
    pairs = [(data, bake(steps, data).array) for data in images]
    _, _, message = matched(pairs[4:5], "--shape", "3,64,64")
    assert all(key in message for key in ("decode.exif", "resize.rounding", "crop.rounding"))
    assert "resize.first could be aspect" in message
    status, found, message = matched(pairs, "--shape", "3,64,64")
    assert (status, found[1:], found[0]["decode"]["exif"]) == (0, steps[1:], "apply")
    assert "rounding could" not in message and "exif could" not in message


@pytest.mark.slow
def test_without_an_exact_match_the_nearest_is_printed(matched):
    data = photograph(90, 120)
    resize = {"resize": {"exact": {"height": 64, "width": 64}, "filter": "pillow-bicubic"}}
    tensor = bake([DECODE, resize, NORMALIZE, FLOATS], data).array
    tensor[0, 5, 5] += 0.5
    status, steps, message = matched([(data, tensor)])
    assert (status, steps) == (1, [DECODE, resize, NORMALIZE, FLOATS])
    assert "No exact match" in message and "at most 0.5 " in message


@pytest.mark.slow
def test_a_step_that_recipes_lack_is_no_match(matched):
    data = photograph(40, 50)
    sharpened = Image.fromarray(scene(40, 50, seed=40)).filter(ImageFilter.SHARPEN)
    status, steps, message = matched([(data, np.asarray(sharpened, "u4"))], suffix=".npy")
    assert status == 1 and steps[0] == DECODE and "uint32" in message


@pytest.mark.slow
def test_the_wrong_image_is_pointed_out(matched):
    status, _, message = matched([(photograph(60, 70), noise(32, 32))], "--shape", "3,32,32")
    assert status == 1 and "does not seem to show this image" in message


@pytest.mark.parametrize(
    ("data", "count", "options", "cause"),
    [
        (b"<html>", 3072, [], "0.jpg: not an image"),
        (None, 0, [], "0.bin: the file is empty"),
        (None, 1009, [], "Give --shape"),
        (None, 3072, ["--shape", "9" * 5000 + ",3,3"], "expected C,H,W"),
        (None, 3072, ["--shape", "3,31,31"], "0.bin: its 3,072 bytes"),
        (None, 3072, ["--shape", "32,32"], "expected C,H,W"),
    ],
)
def test_bad_input(matched, data, count, options, cause):
    pair = data or photograph(40, 40), np.arange(count).astype(np.uint8)
    status, steps, message = matched([pair], *options)
    assert (status, steps) == (1, None) and cause in message


@pytest.mark.parametrize("suffix", [".bin", ".npy"])
@pytest.mark.parametrize("count", [10, 1000, 1001])
@pytest.mark.slow
def test_a_models_output_is_not_taken_for_a_picture(matched, suffix, count):
    logits = np.random.default_rng(0).normal(0, 3, (1, count)).astype(np.float32)
    status, steps, message = matched([(photograph(40, 40), logits)], suffix=suffix)
    assert (status, steps) == (
        1,
        None,
    ) and f"{count:,} values of float32 form no picture" in message


@pytest.mark.slow
def test_the_order_of_passes_is_found_or_left_open(matched):
    resize = {"exact": {"height": 64, "width": 64}, "filter": "pillow-bicubic"}
    steps = [DECODE, {"resize": resize | {"passes": "pillow-13"}}, NORMALIZE, FLOATS]
    wide, tall = ((data, bake(steps, data).array) for data in map(photograph, (90, 150), (120, 90)))
    _, found, message = matched([wide])
    assert found[1] == {"resize": resize} and "resize.passes could be pillow-13" in message
    status, found, message = matched([wide, tall])
    assert (status, found) == (0, steps) and "passes could" not in message


@pytest.fixture
def folders(tmp_path, capsys):
    """Run a recipe on images of these sizes, and match the two folders."""

    def run(steps, sizes, name="{stem}.bin", spoil=None):
        (tmp_path / "in/a").mkdir(parents=True)
        (tmp_path / "out").mkdir()
        for index, size in enumerate(sizes):
            (tmp_path / f"in/a/im{index:02}.jpg").write_bytes(data := photograph(*size))
            tensor, path = bake(steps, data).array, name.format(stem=f"im{index:02}", index=index)
            path = tmp_path / "out" / path
            np.save(path, tensor[None]) if path.suffix == ".npy" else tensor.tofile(path)
        if spoil:
            spoil(tmp_path / "out")
        status = main(["match", str(tmp_path / "in"), str(tmp_path / "out")])
        out, err = capsys.readouterr()
        return status, yaml.safe_load(out), err

    return run


@pytest.mark.slow
def test_paddles_rule_is_found_in_a_folder(folders):
    steps = preset_steps("paddleocr-rec")
    status, found, message = folders(
        steps, [(31, 100), (40, 90), (17, 85), (42, 543)], "{stem}.npy"
    )
    assert status == 0 and "holds on 4 of 4" in message
    assert found[1]["resize_height"].items() >= steps[1]["resize_height"].items()


@pytest.mark.slow
def test_a_pair_that_refutes_the_recipe_joins_the_search(folders):
    resize = {"short_side": 45, "first": "aspect", "rounding": "floor", "filter": "pillow-bicubic"}
    steps = [DECODE, {"resize": resize}, FLOATS]
    # Only for the last does the order of the arithmetic decide.
    sizes = [(60 + n, 81 + 3 * n) for n in range(11)] + [(50, 70)]
    status, found, message = folders(steps, sizes, "{index}.bin")
    assert status == 0 and "paired in order" in message and "holds on 12 of 12" in message
    assert found[1]["resize"]["first"] and "rounding could" not in message


@pytest.mark.slow
def test_a_recipe_that_fails_on_one_pair_is_not_exact(folders):
    def spoil(folder):
        (folder / "im00.bin").write_bytes(b"")
        (folder / "im01.bin").unlink()
        with (folder / "im05.bin").open("r+b") as file:
            file.write(b"\x01")

    resize = {"exact": {"height": 32, "width": 32}, "filter": "pillow-bicubic"}
    steps = [DECODE, {"resize": resize}, NORMALIZE, FLOATS]
    status, found, message = folders(steps, [(40 + n, 50) for n in range(6)], spoil=spoil)
    assert (status, found) == (1, steps) and "Exact" not in message
    assert "holds on 3 of 5 pairs" in message and "im05.bin" in message
    assert "with no tensor: 1 image (im01.jpg)" in message


def test_folders_that_cannot_be_paired(folders):
    status, _, message = folders([DECODE, FLOATS], [(20, 20), (21, 21)], "all.bin")
    assert status == 1 and "1 tensor cannot pair in order with 2 images" in message


def test_a_thin_padding_does_not_make_floats_look_wider(tmp_path):
    values = np.float32(np.random.default_rng(0).uniform(0.5, 2, (64, 61, 3)))
    np.pad(values, [(0, 0), (1, 2), (0, 0)]).tofile(path := tmp_path / "padded.bin")
    assert wide_type(path, path.stat().st_size) == "float32"

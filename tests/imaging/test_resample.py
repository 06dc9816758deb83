import cv2
import numpy as np
import pictures
import PIL
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import BYTES, DECODE, assert_same, bake, noise, pillow_resize
from PIL import Image

from tensorbake.errors import UserError
from tensorbake.imaging import native, resample
from tensorbake.imaging.native import calls
from tensorbake.recipes.recipe import compile_recipe

needs_library = pytest.mark.skipif(not native.available(), reason="the C library is not built")
sides = st.one_of(st.integers(1, 40), st.integers(1, 400), st.sampled_from([16, 32, 33, 64]))


@st.composite
def jobs(draw):
    pixels = noise(draw(sides), draw(sides), draw(st.sampled_from([1, 3])), draw(st.integers(0, 9)))
    size = tuple(draw(st.one_of(sides, sides, st.just(side))) for side in pixels.shape[:2])
    window = tuple(draw(st.one_of(st.just(side), st.integers(1, side))) for side in size)
    top, left = (draw(st.integers(0, a - b)) for a, b in zip(size, window, strict=True))
    kernel = draw(st.sampled_from(calls.FILTERS))
    expected = pillow_resize(pixels, *size, kernel)[top:, left:][: window[0], : window[1]]
    return pixels, resample.Resampling(f"pillow-{kernel}", size, top, left, window), expected


@pytest.mark.slow
@needs_library
@settings(max_examples=600)
@given(jobs())
def test_the_library_equals_pillow(job):
    pixels, wanted, expected = job
    assert_same(pictures.resample(pixels, wanted), expected)


@settings(max_examples=100)
@given(jobs())
def test_the_fallback_equals_pillow_in_strips(job):
    pixels, wanted, expected = job
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORBAKE_NO_NATIVE", "1")
        patch.setattr(resample, "STRIP_PIXELS", 2000)
        assert not native.available()
        assert_same(pictures.resample(pixels, wanted), expected)


@pytest.mark.parametrize("kernel", calls.FILTERS)
@pytest.mark.parametrize(
    ("old", "new"), [((3, 9001), (40, 7)), ((2, 3), (5, 6000)), ((4999, 35), (1, 33))]
)
def test_extreme_ratios(either_path, kernel, old, new):
    pixels = noise(*old)
    job = resample.Resampling(f"pillow-{kernel}", new, 0, 0, new)
    assert_same(pictures.resample(pixels, job), pillow_resize(pixels, *new, kernel))


@pytest.mark.parametrize(
    "view", [np.s_[5:70, 9:60], np.s_[::-1], np.s_[:, ::-1], np.s_[..., ::-1], np.s_[..., 1:2]]
)
def test_views_of_an_array(either_path, view):
    pixels = noise(80, 90)[view]
    job = resample.Resampling("pillow-bicubic", (50, 45), 0, 0, (50, 45))
    assert_same(pictures.resample(pixels, job), pillow_resize(pixels.copy(), 50, 45, "bicubic"))


@pytest.mark.parametrize("kernel", resample.OPENCV_FILTERS)
@pytest.mark.parametrize(
    ("old", "new"), [((3, 41), (77, 1053)), ((37, 5), (947, 128)), ((37, 2), (947, 128))]
)
def test_opencv_a_channel_at_a_time_equals_all_at_once(monkeypatch, kernel, old, new):
    monkeypatch.setattr(resample, "LARGE_BYTES", 0)
    pixels, window = noise(*old), (new[0], 128 if new[1] == 128 else 900)
    whole = cv2.resize(pixels, new[::-1], interpolation=resample.OPENCV_FILTERS[kernel])
    job = resample.Resampling(f"opencv-{kernel}", new, 0, 0, window)
    assert_same(pictures.resample(pixels, job), whole[:, : window[1]])


@needs_library
def test_a_window_outside_the_image_never_reaches_c():
    with pytest.raises(ValueError, match="outside"):
        calls.resample(noise(9, 9), "box", (4, 4), 1, 0, (4, 4))


@pytest.mark.skipif(PIL.__version__ < "13", reason="tests/exactness has Pillow 13's digests")
@pytest.mark.parametrize("kernel", calls.FILTERS)
def test_the_passes_of_pillow_13(either_path, kernel):
    random = np.random.default_rng(0)
    for number in range(60):
        old, new = random.integers(1, 90, (2, 2)).tolist()
        if number % 2:  # At the edge of the rule.
            old[0] = max(1, new[0] + 2 * (old[1] - new[1]) + number % 3 - 1)
        pixels, (top, left) = noise(*old, seed=number), random.integers(0, new).tolist()
        theirs = Image.fromarray(pixels).resize(new[::-1], Image.Resampling[kernel.upper()])
        window = new[0] - top, new[1] - left
        job = resample.Resampling(f"pillow-{kernel}@pillow-13", tuple(new), top, left, window)
        assert_same(pictures.resample(pixels, job), np.asarray(theirs)[top:, left:])


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("resize", {"short_side": 20, "rounding": "floor"}),
        ("resize_detr", {"short_side": 20, "max_long_side": 90}),
        ("resize_short", {"side": 20}),
        ("resize_height", {"height": 60, "like": "mmocr-1"}),
    ],
)
def test_every_resize_step_takes_passes(name, keys):
    def steps(filter="pillow-bicubic", **passes):
        return [DECODE, {name: keys | {"filter": filter} | passes}, BYTES]

    pixels = noise(120, 40)
    taller_first = pillow_resize(pillow_resize(pixels, 60, 40, "bicubic"), 60, 20, "bicubic")
    assert_same(bake(steps(passes="pillow-13"), pixels).array, taller_first)
    assert_same(bake(steps(), pixels).array, pillow_resize(pixels, 60, 20, "bicubic"))
    orders = {}, {"passes": "width-first"}, {"passes": "pillow-13"}
    default, named, other = (compile_recipe(steps(**order)).prepare_key() for order in orders)
    assert default == named != other
    with pytest.raises(UserError, match="`passes` goes with"):
        compile_recipe(steps("opencv-linear", passes="pillow-13"))


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        ({"scale": 0.5, "rounding": "floor"}, (22, 50)),
        ({"scale": 0.5, "rounding": "half-up"}, (23, 51)),
        ({"scale": 2, "rounding": "floor", "enlarge": False}, (45, 101)),
        ({"scale": 0.1, "rounding": "floor", "min_side": 7}, (7, 10)),
        ({"scale": 1, "rounding": "floor", "multiple": 32, "multiple_rounding": "ceil"}, (64, 128)),
        (
            {"scale": 1, "rounding": "floor", "multiple": 50, "multiple_rounding": "floor"},
            (50, 100),
        ),
    ],
)
def test_sizes_by_a_factor_or_to_a_multiple(keys, size):
    steps = [DECODE, {"resize": keys | {"filter": "pillow-box"}}, BYTES]
    assert_same(bake(steps, noise(45, 101)).array, pillow_resize(noise(45, 101), *size, "box"))

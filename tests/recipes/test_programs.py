"""Programs: compiled once for each size, and the same bytes in strips, in stacks or whole."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import assert_same, encode, noise

from tensorbake.containers import planes
from tensorbake.errors import BadSample
from tensorbake.imaging import ImageArray, SourceImage, program
from tensorbake.imaging.canvas import Canvas
from tensorbake.imaging.placement import Placement
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.steps.crop import Crop
from tensorbake.support.digests import digest
from tensorbake.support.limits import Limits

DECODE = {"decode": {"library": "pillow", "exif": "ignore"}}
BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}
SIDES = st.integers(1, 20)


def test_steps_run_once_for_each_size(monkeypatch):
    sizes, apply = [], Crop.apply
    monkeypatch.setattr(
        Crop, "apply", lambda s, canvas: sizes.append(canvas.size) or apply(s, canvas)
    )
    recipe = compile_recipe(
        [DECODE, {"crop": {"height": 4, "width": 4, "align": "top-left"}}, BYTES]
    )
    for seed, size in enumerate([(8, 9), (9, 8), (8, 9), (8, 9), (9, 8)]):
        pixels = noise(*size, 3, seed)
        assert_same(recipe.prepare(encode(pixels), Limits()).array, pixels[:4, :4])
    assert sizes == [(8, 9), (9, 8)]


@given(
    size=st.tuples(SIDES, SIDES),
    margins=st.none() | st.tuples(*[st.integers(0, 12)] * 4),
    channels=st.integers(1, 4),
    count=st.integers(1, 7),
    layout=st.sampled_from(["chw", "hwc"]),
    dtype=st.sampled_from([None, "uint8", "float16", "float32", "float64"]),
    flips=st.booleans(),
    chunk_bytes=st.sampled_from([16, 200, 3000, 1 << 19]),
)
def test_chunks_join_to_the_whole_tensors(
    size, margins, channels, count, layout, dtype, flips, chunk_bytes
):
    images = [noise(*size, channels, seed) for seed in range(count)]
    canvas, expected = Canvas((*size, channels)), np.stack(images)
    if flips:
        canvas.flip(1)
        expected = expected[:, :, ::-1]
    if dtype:
        canvas.map_values(lambda values: (values // 2 + np.arange(channels)).astype(dtype))
        expected = (expected // 2 + np.arange(channels)).astype(dtype)
    if margins:
        top, left, bottom, right = margins
        canvas.pad(top, left, (top + size[0] + bottom, left + size[1] + right), 9)
        expected = np.pad(
            expected, [(0, 0), (top, bottom), (left, right), (0, 0)], constant_values=9
        )
    canvas.layout = layout
    expected = expected.transpose(0, 3, 1, 2) if layout == "chw" else expected
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "CHUNK_BYTES", chunk_bytes)
        chunks = list(canvas.program().chunks(images))
    assert {chunk.dtype for chunk in chunks} == {expected.dtype}
    assert b"".join(chunk.data.cast("B") for chunk in chunks) == expected.tobytes()


def test_images_of_one_batch_keep_their_own_metadata():
    recipe = compile_recipe([DECODE, {"pad": {"height": 6, "width": 6, "align": "center"}}, BYTES])
    images = [
        ImageArray(noise(4, 4), Placement(size).metadata((4, 4), 3)) for size in [(4, 4), (8, 9)]
    ]
    metadata = recipe.finish_batch(images).metadata
    assert [values["ori_shape"] for values in metadata] == [[4, 4, 3], [8, 9, 3]]
    assert metadata == [recipe.finish(image).metadata for image in images]


def bare(shape):
    data = bytes(index * 7 % 251 for index in range(math.prod(shape)))
    images = planes.interleave([bytes(len(data)), data], shape)
    return planes.as_pngs(images)[1], images[1]


@pytest.mark.parametrize(
    ("shape", "released"),
    [
        ((3, 32, 32), "42b79dd8dda264f02078bce196663d82"),
        ((1, 28, 28), "750e941b72e4b7ee97244593c86f2a63"),
        ((3, 160, 150), "9c7777eba618ab9b878994970b303647"),
    ],
)
def test_bare_pixels_keep_the_digest_that_finds_them_in_the_cache(shape, released):
    assert digest(bare(shape)[0]) == released


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("library", ["pillow", "opencv"])
@pytest.mark.parametrize("color", ["rgb", "bgr", "gray", "index"])
def test_bare_pixels_give_what_their_png_gives(channels, library, color):
    png, pixels = bare((channels, 9, 11))
    recipe = compile_recipe(
        [{"decode": {"library": library, "exif": "apply", "color": color}}, BYTES]
    )

    def outcome(source):
        try:
            [(array, metadata, warnings)] = recipe.prepare_source(source, Limits())
        except BadSample as cause:
            return str(cause)
        return array.tobytes(), array.shape, metadata, warnings, recipe.cache_name(source)

    assert outcome(SourceImage(png, "a", pixels=pixels)) == outcome(SourceImage(png, "a"))


def test_opencv_shrinks_more_channels_than_the_c_library_takes():
    cv2, pixels = pytest.importorskip("cv2"), noise(20, 24, 5)
    canvas = Canvas(pixels.shape)
    canvas.resize((7, 9), "opencv-area")
    try:
        expected = cv2.resize(pixels, (9, 7), interpolation=cv2.INTER_AREA)
    except cv2.error:
        with pytest.raises(BadSample, match="OpenCV cannot resize it"):
            canvas.program().run(pixels)
    else:
        assert_same(canvas.program().run(pixels), expected)

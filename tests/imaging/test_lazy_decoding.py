"""Decoding only a region of a JPEG, against decoding all of it."""

import io
import os
from typing import get_args

import cv2
import numpy as np
import pytest
from pictures import assert_same, encode, noise, resample
from PIL import Image, features

from tensorbake.errors import BadSample
from tensorbake.imaging import SourceImage, decoding, native
from tensorbake.imaging.decoding import lazy_jpeg
from tensorbake.imaging.decoding.strict_jpeg import strictly
from tensorbake.imaging.native import libjpeg
from tensorbake.imaging.resample import Resampling, source_region
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.steps._filters import Filter
from tensorbake.support.limits import Limits

needs_library = pytest.mark.skipif(not native.available(), reason="the C library is not built")
ROUNDS = 40 if os.environ.get("TENSORBAKE_TEST_ALL_IMAGES") else 1
SAMPLINGS = {"444": 0x111111, "422": 0x211111, "420": 0x221111, "440": 0x121111, "411": 0x411111}


def request(color="rgb", library="opencv", exif=False, **limits):
    return decoding.DecodeRequest(library, color, exif, Limits(**limits), [])


def jpeg(height, width, sampling="420", restarts=0):
    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, SAMPLINGS.get(sampling, 0x111111)]
    options += [cv2.IMWRITE_JPEG_RST_INTERVAL, restarts, cv2.IMWRITE_JPEG_QUALITY, 60]
    pixels = noise(height, width, 1 if sampling == "grey" else 3)
    return cv2.imencode(".jpg", pixels, options)[1].tobytes()


def long_jpeg(random):
    """A file for huffman.c, and its size. Between them, such files use every kind of symbol."""
    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, int(random.choice(list(SAMPLINGS.values())))]
    options += [cv2.IMWRITE_JPEG_QUALITY, int(random.choice([10, 60, 95, 100]))]
    options += [cv2.IMWRITE_JPEG_OPTIMIZE, int(random.integers(2))]
    size, channels, data = random.integers(30, 90, 2), random.choice([1, 3]), b""
    while len(data) < 9000:
        size += size // 2
        pixels = noise(*size, channels, random.integers(99))
        rows, columns = np.indices(size)[..., None]
        flat, extreme, finest = pixels[0, 0], pixels // 128 * 255, (rows + columns) % 2 * 60
        blocks = (rows // 8 + columns // 8) % 2 * 255
        kinds = [pixels, pixels // 16, flat, extreme, finest, blocks]
        mixed = np.choose((rows // 16 + columns // 32) % random.integers(1, 7), kinds)
        data = cv2.imencode(".jpg", mixed.astype(np.uint8), options)[1].tobytes()
    return data, tuple(size.tolist())


def damaged(data, random):
    """With one bit flipped in the tables or the scan, or with bytes added or cut near the end."""
    start, faulty = data.index(b"\xff\xc4"), bytearray(data)
    if kind := random.integers(4):
        place = random.integers(start, [start + 500, len(data), len(data)][kind - 1])
        faulty[place] ^= 1 << random.integers(8)
    else:
        faulty[-2 - random.integers(3) : -2] = random.choice(
            [0, 7, 255], random.integers(3)
        ).tolist()
    return bytes(faulty)


def region_of(size, random):
    (top, bottom), (left, right) = (sorted(random.choice(side + 1, 2, False)) for side in size)
    return int(top), int(left), int(bottom - top), int(right - left)


def inside(pixels, top, left, height, width):
    return pixels[top : top + height, left : left + width]


@needs_library
@pytest.mark.parametrize("sampling", [*SAMPLINGS, "grey"])
def test_a_region_equals_that_of_the_whole(sampling):
    assert libjpeg.available()
    random = np.random.default_rng(0)
    for number in range(30 * ROUNDS):
        size = tuple(random.integers(1, random.choice([20, 150], 2)).tolist())
        data, color = jpeg(*size, sampling, number % 4), ("rgb", "bgr", "gray")[number % 3]
        whole = decoding.decode(data, request(color))
        for _ in range(10):
            region = region_of(size, random)
            part = libjpeg.decode_region(data, size, color, *region)
            assert_same(inside(part, *region), inside(whole, *region))


@needs_library
def test_our_huffman_decoding_gives_pillows_pixels():
    random = np.random.default_rng(0)
    for _ in range(60 * ROUNDS):
        data, size = long_jpeg(random)
        whole = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
        for region in (0, 0, *size), region_of(size, random):
            part = libjpeg.decode_region(data, size, "rgb", *region)
            assert_same(inside(part, *region), inside(whole, *region))


@pytest.mark.skipif(features.version("jpg") != "6.2", reason="Pillow has another ABI of libjpeg")
@needs_library
def test_long_files_reach_our_huffman_decoding():
    """It refuses a spare byte at the end, which libjpeg overlooks."""
    for side, is_ours in (40, False), (200, True):
        data = jpeg(side, side)[:-2] + b"\0\xff\xd9"
        assert (libjpeg.decode_region(data, (side, side), "rgb", 0, 0, 9, 9) is None) == is_ours


@needs_library
def test_our_huffman_decoding_accepts_damage_only_as_libjpeg_does():
    random, accepted = np.random.default_rng(0), []
    for _ in range(30 * ROUNDS):
        data, size = long_jpeg(random)
        for faulty in (damaged(data, random) for _ in range(10)):
            pixels = libjpeg.decode_region(faulty, size, "rgb", 0, 0, *size)
            accepted.append(pixels is not None)
            if accepted[-1]:
                assert_same(pixels, strictly(faulty, "rgb"))
    assert 0.2 < np.mean(accepted) < 0.8


@needs_library
def test_photographs_take_the_partial_path(photographs, monkeypatch):
    monkeypatch.setattr(lazy_jpeg, "_do_agree", None)
    decoding.open_lazily(photographs[0], request()).read(0, 0, 9, 9)
    wholes = [decoding.decode(data, request()) for data in photographs]
    random, decode, fallbacks = np.random.default_rng(0), lazy_jpeg.jpeg.decode, []
    monkeypatch.setattr(lazy_jpeg.jpeg, "decode", lambda *a: fallbacks.append(1) or decode(*a))
    for data, whole in zip(photographs, wholes, strict=True):
        image = decoding.open_lazily(data, request())
        assert image.shape == whole.shape
        region = region_of(image.shape[:2], random)
        assert_same(inside(image.read(*region), *region), inside(whole, *region))
    assert len(fallbacks) <= len(photographs) // 8


def outcome(data, region, lazily):
    asked = request(library="pillow", max_pixels=10**6)
    try:
        image = decoding.open_lazily(data, asked) if lazily else None
        is_inside = image and image.shape[:2] == (90, 120)
        pixels = image.read(*region) if is_inside else decoding.decode(data, asked)
    except BadSample as cause:
        return str(cause)
    return inside(pixels, *region).tobytes(), asked.warnings


@needs_library
@pytest.mark.parametrize(("sampling", "restarts"), [("420", 0), ("444", 3), ("grey", 0)])
def test_cut_and_damaged_files_get_the_verdict_of_the_whole(sampling, restarts, monkeypatch):
    monkeypatch.setattr(lazy_jpeg, "_do_agree", True)
    data, random, refused = jpeg(90, 120, sampling, restarts), np.random.default_rng(0), 0
    for number in range(60 * ROUNDS):
        place = len(data) - int(random.integers(1, len(data) if number % 2 else 60))
        head, junk = data[:place], random.bytes(int(random.integers(1, 9)))
        for faulty in (
            head,
            head + b"\xff\xd9",
            head + bytes(len(data) - place),
            head + bytes(999) + b"\xff\xd9",
            head + junk + data[place + len(junk) :],
            head + junk + data[place:],
            head + data[place + 40 :],
        ):
            region = (3, 5, 20, 40) if number % 3 else region_of((90, 120), random)
            expected = outcome(faulty, region, lazily=False)
            assert outcome(faulty, region, lazily=True) == expected
            refused += isinstance(expected, str)
    assert refused > 200


@needs_library
def test_anything_else_is_left_to_the_usual_decoder(monkeypatch):
    image, turned = Image.fromarray(noise(40, 60)), Image.Exif()
    turned[0x112] = 6
    plain, progressive = (encode(image, "JPEG", progressive=flag) for flag in (False, True))
    for data, asked in (
        (encode(image), request()),
        (encode(image.convert("CMYK"), "JPEG"), request()),
        (encode(image, "JPEG", exif=turned), request(exif=True)),
        (plain, request("gray", "pillow")),
        (plain, request("index")),
        (plain, request(max_pixels=99)),
        (plain[:100], request()),
    ):
        assert decoding.open_lazily(data, asked) is None
    whole = decoding.decode(progressive, request())
    assert_same(decoding.open_lazily(progressive, request()).read(1, 1, 9, 9), whole)
    assert libjpeg.decode_region(plain, (40, 61), "rgb", 0, 0, 9, 9) is None
    with pytest.raises(ValueError, match="outside"):
        decoding.open_lazily(plain, request()).read(35, 0, 9, 9)
    monkeypatch.setenv("TENSORBAKE_NO_NATIVE", "1")
    assert decoding.open_lazily(plain, request()) is None


@needs_library
def test_a_libjpeg_that_gives_other_pixels_is_not_used(monkeypatch):
    data = jpeg(40, 60)
    monkeypatch.setattr(lazy_jpeg, "_do_agree", None)
    monkeypatch.setattr(libjpeg, "decode_region", lambda *_: noise(40, 60))
    for _ in range(2):
        pixels = decoding.open_lazily(data, request()).read(1, 1, 9, 9)
        assert_same(pixels, decoding.decode(data, request()))


@needs_library
@pytest.mark.parametrize("path", ["libm.so.6", "absent.so"])
def test_another_library_is_not_used(monkeypatch, path):
    monkeypatch.setattr(libjpeg, "_path", lambda: path)
    assert libjpeg._functions.__wrapped__() is None


@pytest.mark.parametrize("filter", [*get_args(Filter), "pillow-lanczos@pillow-13"])
def test_no_pixel_outside_the_source_region_matters(filter):
    random = np.random.default_rng(0)
    for number in range(60 * ROUNDS):
        old, new = (tuple(random.integers(1, random.choice([12, 200], 2)).tolist()) for _ in "on")
        top, left, *window = region_of(new, random)
        job, pixels = Resampling(filter, new, top, left, tuple(window)), noise(*old, seed=number)
        region, other = source_region(old, job), 255 - pixels
        inside(other, *region)[...] = inside(pixels, *region)
        assert inside(other, *region).shape[:2] == region[2:]
        assert_same(resample(other, job), resample(pixels, job))


def test_the_source_region_is_little_more_than_the_window():
    job = Resampling("pillow-bicubic", (256, 341), 16, 58, (224, 224))
    assert source_region((375, 500), job) == (20, 81, 335, 336)


@needs_library
def test_a_libjpeg_that_was_not_compared_is_in_the_cache_key_of_jpegs(monkeypatch):
    steps = [{"decode": {"library": "opencv", "exif": "ignore"}}, {"jpeg": {"quality": 90}}]
    sources = [SourceImage(data, "digest") for data in (jpeg(9, 9), encode(noise(9, 9)))]
    monkeypatch.setattr(libjpeg, "if_untested", libjpeg.if_untested.__wrapped__)
    monkeypatch.setattr(libjpeg, "SAME_BYTES", ((0, 0), (99, 0)))
    assert list(map(compile_recipe(steps).cache_name, sources)) == ["digest", "digest"]
    monkeypatch.setattr(libjpeg, "SAME_BYTES", ((0, 0), (0, 0)))
    assert libjpeg.if_untested() == f"libjpeg-turbo version {features.version('libjpeg_turbo')}"
    of_jpeg, of_png = map(compile_recipe(steps).cache_name, sources)
    assert (of_jpeg != "digest", of_png) == (True, "digest")
    assert libjpeg._name_if_untested(b"one fork") != libjpeg._name_if_untested(b"another")

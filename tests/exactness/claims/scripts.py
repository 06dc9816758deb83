"""What scripts do in a line or two. Record it with Pillow 12, OpenCV 4 and torchvision."""

import functools
import io

import cv2
import numpy as np
from exactness.support import BYTES, DECODE, SMALL, Claim, imread, mask, opened
from PIL import Image, ImageOps

NEEDS = {"PIL": "12.", "cv2": "4.", "torchvision": ""}
BGR = {"decode": {"library": "opencv", "exif": "apply", "color": "bgr"}}
INDEX = {"decode": {"library": "pillow", "exif": "ignore", "color": "index"}}
FLOATS = {"tensor": {"layout": "hwc", "dtype": "float32"}}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
BORDERS = {"edge": "REPLICATE", "reflect": "REFLECT_101", "symmetric": "REFLECT"}
CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")
# The ways in which scripts write the long side for a short side of 45.
LONG_SIDES = {
    "aspect": lambda long, short: int(long / short * 45),
    "ratio": lambda long, short: int(45 / short * long),
    "inverse": lambda long, short: int(long / (short / 45)),
    "product": lambda long, short: int(45 * long / short),
}
PAIRS = [(short, long) for short in range(20, 90) for long in range(short, 130)]


def box(height, width):
    return {"height": height, "width": width}


def vision(name, *arguments, **keys):
    def run(data):
        from torchvision.transforms import functional

        return getattr(functional, name)(opened(data), *arguments, **keys)

    return run


def stored(data):
    return Image.open(io.BytesIO(data))


def in_torch(dtype, data):
    import torch

    values = (torch.from_numpy(np.array(opened(data))) / 255 - torch.tensor(MEAN)) / torch.tensor(
        STD
    )
    values = values.to(getattr(torch, dtype))
    return values.view(torch.uint16) if dtype == "bfloat16" else values


def crops():
    five = vision("five_crop", (21, 30))
    for place, align in enumerate(CORNERS):
        crop = {"crop": box(21, 30) | {"align": align}}
        yield Claim(f"crop {align}", [DECODE, crop, BYTES], lambda d, at=place: five(d)[at])
    crop = {"crop": box(20, 25) | {"top": 9, "left": 4}}
    yield Claim("crop at an offset", [DECODE, crop, BYTES], vision("crop", 9, 4, 20, 25))
    steps = [
        {"pad": box(60, 71) | {"at_least": True, "align": "center"}},
        {"crop": box(60, 71) | {"rounding": "half-even"}},
    ]
    yield Claim("a crop that pads", [DECODE, *steps, BYTES], vision("center_crop", (60, 71)))

    def right_half(data):
        width, height = (image := opened(data)).size
        return image.crop((int(width / 2), 0, width, height))

    crop = {"crop": {"window": {"left": 0.5}, "rounding": "floor"}}
    yield Claim("the right half", [DECODE, crop, BYTES], right_half)

    def to_multiple(data):
        height, width = (image := imread(data)).shape[:2]
        return image[: height // 4 * 4, : width // 4 * 4]

    crop = {"crop": {"multiple": 4, "align": "top-left"}}
    yield Claim("crop to a multiple", [BGR, crop, BYTES], to_multiple)


def pads():
    margins = {"top": 2, "left": 3, "bottom": 50, "right": 0}
    for mode, border in BORDERS.items():

        def real(data, border=border):
            return cv2.copyMakeBorder(imread(data), 2, 50, 3, 0, getattr(cv2, f"BORDER_{border}"))

        yield Claim(
            f"pad by {mode}", [BGR, {"pad": {"margins": margins, "mode": mode}}, BYTES], real
        )
    fit = {"fit": box(70, 70), "first": "aspect", "rounding": "half-even"}
    steps = [
        {"resize": fit | {"filter": "pillow-lanczos"}},
        {"pad": box(70, 70) | {"align": "center", "rounding": "half-even"}},
    ]
    yield Claim(
        "ImageOps.pad",
        [DECODE, *steps, BYTES],
        lambda data: ImageOps.pad(opened(data), (70, 70), Image.LANCZOS),
    )


def resizes():
    for kernel in "nearest", "linear", "area":
        how = getattr(cv2, f"INTER_{kernel.upper()}")
        for factor in 0.37, 0.5, 1.43:

            def real(data, how=how, factor=factor):
                return cv2.resize(imread(data), None, fx=factor, fy=factor, interpolation=how)

            keys = {"scale": factor, "by_factor": True, "rounding": "half-even"}
            resize = {"resize": keys | {"filter": f"opencv-{kernel}"}}
            yield Claim(f"{kernel} by the factor {factor}", [BGR, resize, BYTES], real)
    for first, rule in LONG_SIDES.items():
        keys = {"short_side": 45, "first": first, "rounding": "floor", "filter": "opencv-linear"}
        steps, real = [BGR, {"resize": keys}, BYTES], lambda s, rule=rule: [45, rule(*s[::-1]), 0]
        yield Claim(f"the {first} first", steps, real, PAIRS, sizes_only=True)


def masks():
    def with_pillow(size, dtype, data):
        image = stored(data) if dtype != "int32" else Image.fromarray(np.int32(stored(data)) - 1)
        return image.resize(size, Image.NEAREST)

    def with_opencv(size, dtype, data):
        values = np.asarray(stored(data), dtype) - (dtype == "int32")
        return cv2.resize(values, size, interpolation=cv2.INTER_NEAREST)

    lowered = {"remap": {"values": {number: number - 1 for number in range(34)}}}
    for dtype, levels in ("uint8", 256), ("uint16", 65536), ("int32", 34):
        images = [mask(*size, "uint16" if levels > 256 else "uint8", levels) for size in SMALL]
        for library, real in ("pillow", with_pillow), ("opencv", with_opencv):
            for height, width in (30, 28), (140, 105):
                steps = [
                    INDEX,
                    *[lowered] * (dtype == "int32"),
                    {"resize": {"exact": box(height, width), "filter": f"{library}-nearest"}},
                    {"tensor": {"layout": "hw", "dtype": dtype}},
                ]
                theirs = functools.partial(real, (width, height), dtype)
                yield Claim(f"{dtype} by {library} to {height}", steps, theirs, images)


def values():
    for order, code in ("bgr", cv2.COLOR_BGR2GRAY), ("rgb", cv2.COLOR_RGB2GRAY):
        steps = [BGR, {"gray": {"like": "opencv", "order": order}}, BYTES]
        yield Claim(
            f"grey of {order}", steps, lambda d, c=code: cv2.cvtColor(imread(d), c)[..., None]
        )
    steps = [BGR, {"gray": {"like": "pillow"}}, {"channels": {"take": [0, 0, 0]}}, BYTES]
    yield Claim("grey in three channels", steps, vision("to_grayscale", 3))
    normalize = {"normalize": {"like": "torchvision", "mean": MEAN, "std": STD}}
    for dtype in "bfloat16", "float64":
        steps = [DECODE, normalize, {"tensor": {"layout": "hwc", "dtype": dtype}}]
        yield Claim(dtype, steps, functools.partial(in_torch, dtype))
    steps = [
        {"rescale": {"divide": 255, "precision": "float64"}},
        {"normalize": {"like": "numpy", "precision": "float64", "mean": MEAN, "std": STD}},
    ]
    yield Claim(
        "all in float64",
        [BGR, *steps, FLOATS],
        lambda data: ((imread(data) / 255.0 - MEAN) / STD).astype(np.float32),
    )
    steps = [
        {"normalize": {"like": "numpy", "precision": "float32", "mean": 20.25, "std": 0.7}},
        {
            "tensor": {
                "layout": "hwc",
                "dtype": "int8",
                "rounding": "toward-zero",
                "overflow": "wrap",
            }
        },
    ]
    yield Claim(
        "floats cast to int8",
        [BGR, *steps],
        lambda data: ((np.float32(imread(data)) - 20.25) / 0.7).astype(np.int8),
    )


def claims():
    for group in crops, pads, resizes, masks, values:
        yield from group()

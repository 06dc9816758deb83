"""PaddleOCR's operators. Record it with OpenCV 4, and paddleocr 2.7.3 by `pip --no-deps`."""

import functools
import itertools
import types

import numpy as np
from exactness.support import PHOTOGRAPHS, WORDS, Claim, definitions, folder_of, imread

from tensorbake.presets import preset_steps

NEEDS = {"paddleocr": "2.7.3", "cv2": "4."}
# The first two are among the few sizes for which the order of the arithmetic decides.
LINES = [(17, 85), (42, 543), *WORDS]
LINE_SWEEP = [*itertools.product(range(9, 70, 4), range(1, 700, 3)), (17, 85), (47, 47), (75, 525)]
PAGES = [(20, 30), (9, 50), (1100, 700), PHOTOGRAPHS[3]]
PAGE_SWEEP = list(itertools.product([*range(1, 70, 9), *range(80, 2100, 48)], repeat=2))
RECOGNISERS = {"paddleocr-rec": [3, 48, 320], "paddleocr-rec-v2": [3, 32, 320]}
DETECTORS = {
    "paddleocr-det": {"limit_side_len": 960, "limit_type": "max"},
    "paddleocr-det-eval": {},
}


@functools.cache
def operators(file, with_pixels=True):
    import cv2

    def sized(image, size):
        return np.broadcast_to(np.uint8(0), (size[1], size[0], 3))

    library = cv2 if with_pixels else types.SimpleNamespace(resize=sized, INTER_LINEAR=1)
    return definitions(folder_of("paddleocr") / f"ppocr/data/imaug/{file}.py", cv2=library)


def line(name, image, with_pixels=True):
    found = operators("rec_img_aug", with_pixels)
    if name in RECOGNISERS:
        return found.RecResizeImg(RECOGNISERS[name], infer_mode=True)({"image": image})["image"]
    return found.ClsResizeImg([3, 48, 192])({"image": image})["image"]


def line_places(name, size):
    tensor = line(name, np.zeros((*size, 3), np.uint8), with_pixels=False)
    width = np.count_nonzero(tensor[0, 0])
    return [tensor.shape[1], width, tensor.shape[2] - width]


def page(keys, data):
    found, sample = operators("operators"), {"image": imread(data)}
    statistics = found.NormalizeImage(scale="1./255.", order="hwc")
    return found.ToCHWImage()(statistics(found.DetResizeForTest(**keys)(sample)))["image"]


def page_places(keys, size):
    resize = operators("operators", False).DetResizeForTest(**keys)
    return [*resize({"image": np.zeros((*size, 3), np.uint8)})["image"].shape[:2], 0]


def claims():
    for name in *RECOGNISERS, "paddleocr-cls":
        steps, sizes = preset_steps(name), functools.partial(line_places, name)
        yield Claim(name, steps, lambda data, name=name: line(name, imread(data)), LINES)
        yield Claim(f"{name}, sizes", steps, sizes, LINE_SWEEP, sizes_only=True)
    unpadded = [size for size in PAGE_SWEEP if sum(size) >= 64]
    for name, keys in DETECTORS.items():
        steps, sizes = preset_steps(name), functools.partial(page_places, keys)
        yield Claim(name, steps, functools.partial(page, keys), PAGES)
        yield Claim(f"{name}, sizes", steps, sizes, unpadded, sizes_only=True)
    keys, steps = (
        {"limit_side_len": 100, "limit_type": "resize_long"},
        preset_steps("paddleocr-det"),
    )
    steps[1]["resize_paddle"] |= keys
    yield Claim("detection by the long side", steps, functools.partial(page, keys), PAGES)

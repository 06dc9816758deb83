"""Presets against their published arithmetic, spelled out with Pillow, OpenCV and numpy."""

import math

import cv2
import numpy as np
import pytest
import yaml
from pictures import MEAN, STD, assert_same, bake, opened, pillow_resize

from tensorbake.cli import main
from tensorbake.presets import preset_names, preset_steps
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.recipes.text import recipe_yaml

CLIP = [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]


def bgr(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def rgb(data):
    return cv2.cvtColor(bgr(data), cv2.COLOR_BGR2RGB)


def shorter(pixels, side):
    return [int(side * old / min(pixels.shape[:2])) for old in pixels.shape[:2]]


def centre(pixels, side, rounded=math.floor):
    top, left = (rounded((old - side) / 2) for old in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


def classic(data, outer, kernel, side, rounded=round):
    pixels = np.asarray(opened(data))
    return centre(pillow_resize(pixels, *shorter(pixels, outer), kernel), side, rounded)


def planes(values):
    return values.transpose(2, 0, 1)


def unit(pixels, mean=0, std=1):
    return planes((pixels.astype("f4") / 255 - np.float32(mean)) / np.float32(std))


def efficientnet(data, kernel):
    pixels = np.asarray(opened(data))
    square = centre(pixels, int(224 / (224 + 32) * min(pixels.shape[:2])))
    return pillow_resize(square, 224, 224, kernel).astype("f4")


def letterbox(pixels, enlarge=True):
    ratio = min(640 / max(pixels.shape[:2]), math.inf if enlarge else 1)
    height, width = (round(side * ratio) for side in pixels.shape[:2])
    borders = [round((640 - side) / 2 + nudge) for side in (height, width) for nudge in (-0.1, 0.1)]
    fitted = cv2.resize(pixels, (width, height))
    return unit(cv2.copyMakeBorder(fitted, *borders, cv2.BORDER_CONSTANT, value=[114] * 3))


def yolo_validation(data, version):
    pixels = rgb(data)
    ratio = 640 / max(pixels.shape[:2])
    size = [math.ceil(side * ratio) for side in pixels.shape[1::-1]]
    size = size if version == 5 else [min(side, 640) for side in size]
    kernel = cv2.INTER_AREA if version == 5 and ratio < 1 else cv2.INTER_LINEAR
    return letterbox(cv2.resize(pixels, size, interpolation=kernel), enlarge=False)


def mlperf_resnet(data):
    pixels = cv2.resize(rgb(data), shorter(rgb(data), 256)[::-1], interpolation=cv2.INTER_AREA)
    return planes(centre(pixels, 224) - np.float32([123.68, 116.78, 103.94]))


def mmdetection(data):
    pixels = rgb(data)
    ratio = min(1333 / max(pixels.shape[:2]), 800 / min(pixels.shape[:2]))
    pixels = cv2.resize(pixels, [int(side * ratio + 0.5) for side in pixels.shape[1::-1]])
    inverse = 1 / np.float32([58.395, 57.12, 57.375]).astype("f8")
    values = ((pixels - np.float32([123.675, 116.28, 103.53])) * inverse).astype("f4")
    return np.pad(planes(values), [(0, 0), *((0, -side % 32) for side in pixels.shape[:2])])


REFERENCES = {
    "ascend-resnet50-aipp": lambda d: classic(d, 256, "bilinear", 256),
    "caffe": lambda d: planes(
        centre(cv2.resize(bgr(d), (256, 256)), 224) - np.float32([104, 117, 123])
    ),
    "clip": lambda d: unit(classic(d, 224, "bicubic", 224, math.floor), *CLIP),
    "clip-openai": lambda d: unit(classic(d, 224, "bicubic", 224), *CLIP),
    "deit": lambda d: unit(classic(d, 256, "bicubic", 224), MEAN, STD),
    "inception": lambda d: unit(classic(d, 341, "bicubic", 299), 0.5, 0.5),
    "inception-torchvision": lambda d: unit(classic(d, 342, "bilinear", 299), MEAN, STD),
    "mlperf-resnet50": mlperf_resnet,
    "mlperf-retinanet": lambda d: planes(cv2.resize(rgb(d).astype("f4"), (800, 800)) / 255),
    "mmdetection": mmdetection,
    "tensorrt-efficientnet-v1": lambda d: efficientnet(d, "bicubic") / 255,
    "tensorrt-efficientnet-v1ms": lambda d: np.float32(
        (efficientnet(d, "bicubic") - [123.68, 116.28, 103.53]) / [58.395, 57.12, 57.375]
    ),
    "tensorrt-efficientnet-v2": lambda d: (efficientnet(d, "bilinear") - 128) / 128,
    "torchvision-v1": lambda d: unit(classic(d, 256, "bilinear", 224), MEAN, STD),
    "torchvision-v2": lambda d: unit(classic(d, 232, "bilinear", 224), MEAN, STD),
    "vit": lambda d: unit(pillow_resize(np.asarray(opened(d)), 224, 224, "bilinear"), 0.5, 0.5),
    "yolo-predict": lambda d: letterbox(rgb(d)),
    "yolov5-val": lambda d: yolo_validation(d, 5),
    "yolov8-val": lambda d: yolo_validation(d, 8),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_preset_equals_its_arithmetic(name, photographs):
    for data in photographs:
        assert_same(bake(preset_steps(name), data).array, REFERENCES[name](data))


def test_one_photograph_overshoots_yolov5s_box(photographs):
    sides = [max(opened(data).size) for data in photographs]
    assert any(math.ceil(side * (640 / side)) == 641 for side in sides)


def test_printed_steps_read_back_the_same():
    tiny = {"tensor": {"layout": "chw", "dtype": "int8", "scale": 1e-05, "zero_point": 0}}
    for steps in [*map(preset_steps, preset_names()), [preset_steps("vit")[0], tiny]]:
        resolved = compile_recipe(steps).steps
        assert compile_recipe(yaml.safe_load(recipe_yaml(resolved))).steps == resolved


def test_the_command_lists_prints_and_suggests(capsys):
    assert main(["recipes"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert listed == ["smlp", "solov2", "satrn", "convnet", *preset_names()]
    assert main(["recipes", "clip"]) == 0
    assert yaml.safe_load(capsys.readouterr().out) == preset_steps("clip")
    assert main(["recipes", "diet"]) == 1
    assert "Did you mean `deit`?" in capsys.readouterr().err

"""MMOCR 0.x's pipelines, and what stands for mmcv 1. Record it in envs/mmocr0.yaml."""

import functools

from exactness.mmocr_claims import STATISTICS, claim_of, step
from exactness.support import PHOTOGRAPHS, Claim, default_recipe

from tensorbake.diagnose.parity.libraries import calls
from tensorbake.presets import preset_steps

NEEDS = {"mmocr": "0.6.3", "mmdet": "2.28.2", "mmcv": "1.7.1", "cv2": "4."}
LOAD = step("LoadImageFromFile")
COLLECT = step("Collect", keys=["img"], meta_keys=[])
BUNDLE = [step("DefaultFormatBundle"), COLLECT]
AS_IT_IS = [step("ImageToTensor", keys=["img"]), COLLECT]
NORMALIZE = step("Normalize", **STATISTICS)
UNIT = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
TO_UNIT = [step("ToTensorOCR"), step("NormalizeOCR", **UNIT), COLLECT]
line = functools.partial(step, "ResizeOCR", height=32)


def detector(scale, *resize_and_pad):
    inner = [resize_and_pad[0], step("RandomFlip"), NORMALIZE, *resize_and_pad[1:], *AS_IT_IS]
    return [LOAD, step("MultiScaleFlipAug", img_scale=scale, transforms=inner)]


def rotating(*transforms):
    return step("MultiRotateAugOCR", rotate_degrees=[0, 90, 270], transforms=list(transforms))


PIPELINES = {
    "a line of any width": [LOAD, line(), *TO_UNIT],
    "a padded line": [LOAD, line(min_width=40, max_width=100), *TO_UNIT],
    "a line in steps of 4": [
        LOAD,
        rotating(line(min_width=48, max_width=160, width_downsample_ratio=0.25), *TO_UNIT),
    ],
    "a stretched line": [LOAD, line(max_width=100, keep_aspect_ratio=False), *TO_UNIT],
    "from 0 to 1": [LOAD, step("ToTensorOCR"), COLLECT],
    "grey": [
        LOAD | {"color_type": "grayscale"},
        line(),
        step("Normalize", mean=[127], std=[57.3]),
        *BUNDLE,
    ],
    "grey as stored": [LOAD | {"color_type": "grayscale_ignore_orientation"}, *BUNDLE],
    "colour as stored": [LOAD | {"color_type": "color_ignore_orientation"}, *AS_IT_IS],
    "normalised in BGR": [LOAD, NORMALIZE | {"to_rgb": False}, *BUNDLE],
    "bytes in a bundle": [LOAD, step("DefaultFormatBundle", img_to_float=False), COLLECT],
    "a detector": detector((133, 74), step("Resize"), step("Pad", size_divisor=32)),
    "the first of two scales": detector([(50, 90), (9, 9)], step("Resize", keep_ratio=False)),
    **{
        name: [LOAD, step("Resize", img_scale=(30, 17), interpolation=name), *BUNDLE]
        for name in ("nearest", "bilinear", "area")
    },
}
# Recipes of ours that stand for such a pipeline.
RECIPES = {
    "mmdetection": (
        preset_steps("mmdetection"),
        detector((1333, 800), step("Resize"), step("Pad", size_divisor=32)),
    ),
    "satrn": (
        default_recipe("satrn"),
        [LOAD, line(min_width=100, max_width=100, keep_aspect_ratio=False), *TO_UNIT],
    ),
}


def config(pipeline):
    return f"data = dict(test={step('OCRDataset', ann_file='absent.txt', pipeline=pipeline)})"


def with_mmcv(steps, value):
    for call in calls("mmcv", steps):
        value = call(value)
    return value


def claims():
    for name, pipeline in PIPELINES.items():
        yield claim_of(name, config(pipeline))
    for name, (steps, pipeline) in RECIPES.items():
        yield claim_of(name, config(pipeline))._replace(steps=steps, images=PHOTOGRAPHS)
    solov2 = default_recipe("solov2")
    yield Claim("solov2", solov2, functools.partial(with_mmcv, solov2), PHOTOGRAPHS)

"""MMOCR 1.x's pipelines and data preprocessors. Record it in envs/mmocr1.yaml."""

import functools

from exactness.mmocr_claims import STATISTICS, claim_of, step

NEEDS = {"mmocr": "1.0.1", "mmcv": "2.0.1", "cv2": "4."}
LOAD = step("LoadImageFromFile")
AS_STORED = LOAD | {"color_type": "color_ignore_orientation"}
PACK = step("PackTextRecogInputs", meta_keys=("img_shape", "valid_ratio"))
PACK_SCENE = step("PackTextDetInputs", meta_keys=())
ANNOTATIONS = [
    step("LoadOCRAnnotations", with_polygon=True, with_bbox=True, with_label=True),
    step("FixInvalidPolygon"),
]
WORD = step("TextRecogDataPreprocessor", **STATISTICS)
SCENE = step("TextDetDataPreprocessor", **STATISTICS, bgr_to_rgb=True, pad_size_divisor=32)
line = functools.partial(step, "RescaleToHeight", height=32)
fixed = functools.partial(
    step, "ShortScaleAspectJitter", ratio_range=(1, 1), aspect_ratio_range=(1, 1)
)
PIPELINES = {
    "a line of any width": ([LOAD, line(), PACK], WORD),
    "a padded line": (
        [
            LOAD,
            line(min_width=42, max_width=98, width_divisor=8),
            step("PadToWidth", width=110),
            PACK,
        ],
        WORD,
    ),
    "grey": (
        [LOAD | {"color_type": "grayscale"}, line(interpolation="area"), PACK],
        WORD | {"mean": [127], "std": [127]},
    ),
    "a stretched line": (
        [LOAD, step("Resize", scale=(100, 32)), PACK],
        WORD | {"rgb_to_bgr": True},
    ),
    "a square": ([LOAD, step("Resize", scale=40, interpolation="nearest"), PACK], None),
    "a detector": (
        [LOAD, step("Resize", scale=(133, 74), keep_ratio=True), *ANNOTATIONS, PACK_SCENE],
        SCENE,
    ),
    # It makes a side of 13 into 32.5.
    "half a pixel": ([LOAD, step("Resize", scale=(100, 74), keep_ratio=True), PACK], WORD),
    "padded with a value": ([LOAD, PACK_SCENE], SCENE | {"pad_value": 1.5}),
    "padded before": ([LOAD, step("Pad", size_divisor=8), PACK], WORD),
    "by the short side": ([LOAD, fixed(short_size=45), PACK_SCENE], SCENE),
    "by the short side, to a multiple": (
        [AS_STORED, fixed(short_size=40, scale_divisor=16), PACK_SCENE],
        step("TextDetDataPreprocessor"),
    ),
}


def config(pipeline, preprocessor, kind="OCRDataset"):
    dataset = step(kind, ann_file="absent.txt", pipeline=pipeline)
    model = step("Model", data_preprocessor=preprocessor)
    return f"test_dataloader = dict(dataset={dataset})\nmodel = {model}"


def claims():
    for name, (pipeline, preprocessor) in PIPELINES.items():
        yield claim_of(name, config(pipeline, preprocessor))
    from_array = [step("LoadImageFromNDArray"), line(), PACK]
    yield claim_of("from a database", config(from_array, WORD, "RecogLMDBDataset"))
    by_default = claim_of("the usual short side", config([LOAD, fixed(), PACK_SCENE], None))
    yield by_default._replace(images=[(64, 67)])

"""`tensorbake import hf:`. Record it on x86-64 with transformers 5, torchvision and Pillow 12."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
from exactness.support import SMALL, Claim, imported, opened

from tensorbake.importers.huggingface.table import PROCESSORS

NEEDS = {"PIL": "12.", "transformers": "5.", "torchvision": ""}


def box(height, width):
    return {"height": height, "width": width}


EDGES = {"shortest_edge": 40, "longest_edge": 67}
STATISTICS = {"image_mean": [0.1, 0.4, 0.6], "image_std": [0.3, 0.2, 0.7]}
# Every switch is on, to show which of them a class has.
EVERYTHING = STATISTICS | {
    "size": box(45, 45),
    "do_center_crop": True,
    "crop_size": box(31, 34),
    "do_normalize": True,
    "do_pad": True,
    "pad_size": box(170, 171),
}
# Where a class cannot take those settings, or would do more than steps can.
EXCEPT = {
    "CHMv2": {"do_resize": True, "do_center_crop": False},
    "ConvNext": {"size": {"shortest_edge": 45}},
    "DPT": {"do_center_crop": False, "size_divisor": 4},
    "Eomt": {"size": {"shortest_edge": 48, "longest_edge": 48}},
    "LayoutLMv3": {"do_center_crop": False},
    "Perceiver": {"crop_size": box(52, 52)},
    "PPLCNet": {"resize_short": 41},
    "Sam": {"size": {"longest_edge": 60}, "do_center_crop": False},
    "Sapiens2": {"do_pad": False},
    "Swin2SR": {"pad_size": 7},
    "TextNet": {"size": {"shortest_edge": 45}},
    "Vilt": {"size": {"shortest_edge": 60}, "size_divisor": 4},
}
# Without OCR these need no Tesseract.
ALWAYS = {
    "LayoutLMv2": {"apply_ocr": False},
    "LayoutLMv3": {"apply_ocr": False},
}
FURTHER = [
    ("CLIP", {"size": 50, "do_center_crop": None}),
    ("CLIP", {"size": 50, "max_size": 60, "crop_size": 33}),
    ("ConvNext", {"size": 50, "crop_pct": 0.7}),
    ("Detr", {"size": 40, "max_size": 67}),
    ("Detr", {"size": EDGES, "max_size": 50}),
    ("Detr", {"size": EDGES, "pad_size": box(70, 80), "pad_and_return_pixel_mask": False}),
    ("DPT", {"size": 50, "keep_aspect_ratio": True, "ensure_multiple_of": 14}),
    ("DPT", {"size": box(50, 37), "ensure_multiple_of": 7, "do_pad": True, "size_divisor": 16}),
    ("EfficientNet", {"size": 40, "rescale_offset": True, "rescale_factor": 1 / 128}),
    ("GLPN", {"size_divisor": 7}),
    ("Idefics", {"image_size": 37}),
    ("Janus", {"size": 40, "min_size": 17}),
    ("Levit", {"size": 45, "crop_size": 45}),
    ("Mask2Former", {"size": EDGES, "size_divisor": 8}),
    ("MobileViT", {"size": 45, "crop_size": 40, "do_flip_channel_order": False}),
    ("MobileViT", {"size": 40, "crop_size": 47}),
    ("OwlViT", {"size": [30, 41], "rescale": False}),
    ("PoolFormer", {"size": box(40, 50), "crop_size": 40}),
    ("PoolFormer", {"size": 40, "crop_size": 40, "crop_pct": None}),
    ("ViT", {"size": [30, 41], "do_normalize": False}),
    ("ViT", {"size": {"max_height": 30, "max_width": 41}, "do_rescale": False}),
    ("ViT", {"do_resize": False, "do_rescale": False, "do_normalize": False}),
    ("ViT", {"size": 30, "rescale_factor": 0.0078}),
    ("Vilt", {"size": 50, "size_divisor": 1}),
    ("Yolos", {"size": EDGES}),
    ("Yolos", {"size": {"shortest_edge": 80, "longest_edge": 121}}),
]


@functools.cache
def processor(settings, backend):
    from transformers import AutoImageProcessor

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "preprocessor_config.json").write_text(settings)
        return AutoImageProcessor.from_pretrained(folder, backend=backend)


def real(config, backend, data):
    result = processor(json.dumps(config), backend)(opened(data))
    if hasattr(result, "keys"):
        result = next(value for key, value in result.items() if key.startswith("pixel_values"))
    array = np.asarray(result)
    return array.reshape(array.shape[-3:])  # Without its batch axis, and a video's axis of frames.


def claims():
    cases = [(name, "defaults", ALWAYS.get(name, {}), SMALL[1:2]) for name in PROCESSORS]
    for name in PROCESSORS:
        keys = ALWAYS.get(name, {}) | EVERYTHING | EXCEPT.get(name, {})
        cases.append((name, "every switch", keys, SMALL))
    # DETR leaves an image alone if its short side stays. YOLOS does not, if the image is upright.
    edges = {"size": {"shortest_edge": 50, "longest_edge": 127}}
    cases += [(name, "an unchanged short side", edges, [(128, 40)]) for name in ("Detr", "Yolos")]
    cases += [(name, json.dumps(keys), keys, SMALL) for name, keys in FURTHER]
    for name, title, keys, images in cases:
        config = {"image_processor_type": f"{name}ImageProcessor", **keys}
        for backend in PROCESSORS[name].backends:
            steps, theirs = imported(config, backend), functools.partial(real, config, backend)
            yield Claim(f"{name} on {backend}, {title}".replace('"', ""), steps, theirs, images)

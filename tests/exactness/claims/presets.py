"""The presets for classification and detection, and the `smlp` recipe.

Record it with Pillow 12, OpenCV 4, torchvision, timm, transformers and pytest. A preset without a
library of its own is held to its published arithmetic, run in real Pillow and OpenCV.
"""

import functools

import numpy as np
from exactness.support import PHOTOGRAPHS, Claim, default_recipe, opened
from presets.test_presets import REFERENCES

from tensorbake.presets import preset_steps

NEEDS = {"PIL": "12.", "cv2": "4.", "torchvision": "", "timm": "1.", "transformers": "5."}
WEIGHTS = {
    "torchvision-v1": "ResNet50_Weights.IMAGENET1K_V1",
    "torchvision-v2": "ResNet50_Weights.IMAGENET1K_V2",
    "inception-torchvision": "Inception_V3_Weights.IMAGENET1K_V1",
}
TIMM_MODELS = {"inception": "inception_v3.tf_in1k"}
PROCESSORS = {"clip": "CLIPImageProcessorPil", "vit": "ViTImageProcessorPil"}
# The last bits of its float resize move with OpenCV's version, so test_presets.py compares it live.
UNSTABLE = {"mlperf-retinanet"}


def real(name, data):
    import timm
    import transformers
    from torchvision import models, transforms

    if name in WEIGHTS:
        return models.get_weight(WEIGHTS[name]).transforms()(opened(data))
    if name in TIMM_MODELS:
        config = timm.get_pretrained_cfg(TIMM_MODELS[name]).to_dict()
        return timm.data.create_transform(**timm.data.resolve_data_config({}, config))(opened(data))
    if name in PROCESSORS:
        return np.asarray(getattr(transformers, PROCESSORS[name])()(opened(data)).pixel_values[0])
    if name in ("deit", "smlp"):
        steps = [transforms.Resize(256, 3), transforms.CenterCrop(224), transforms.ToTensor()]
        statistics = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
        return transforms.Compose([*steps, transforms.Normalize(*statistics)])(opened(data))
    return REFERENCES[name](data)


def claims():
    for name in REFERENCES:
        if name not in UNSTABLE:
            yield Claim(name, preset_steps(name), functools.partial(real, name), PHOTOGRAPHS)
    yield Claim("smlp", default_recipe("smlp"), functools.partial(real, "smlp"), PHOTOGRAPHS)

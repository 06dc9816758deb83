"""The segmentation presets, by MMSegmentation's own configs and Cityscapes' own table.

Record it in envs/mmocr0.yaml, with mmsegmentation 0.30, mmcls 0.25 and cityscapesscripts added.
"""

import functools
import io
import tempfile
from types import SimpleNamespace

import numpy as np
from exactness.support import BYTES, PHOTOGRAPHS, Claim, folder_of, imread, mask
from PIL import Image

from tensorbake.presets import preset_steps

NEEDS = {"mmseg": "0.30", "mmcv": "1.7.1", "cityscapesscripts": "2.", "cv2": "4."}
CONFIGS = {
    "mmseg-whole": "pspnet/pspnet_r50-d8_512x512_160k_ade20k.py",
    "mmseg-slide": "convnext/upernet_convnext_tiny_fp16_512x512_160k_ade20k.py",
    "mmseg-cityscapes-whole": "pspnet/pspnet_r50-d8_512x1024_40k_cityscapes.py",
    "mmseg-cityscapes-slide": "pspnet/pspnet_r50-d8_769x769_40k_cityscapes.py",
}
STATISTICS = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}


def model_inputs(name, data):
    import mmcv
    from mmseg.datasets.pipelines import Compose
    from mmseg.models import EncoderDecoder

    config = mmcv.Config.fromfile(folder_of("mmseg") / ".mim/configs" / CONFIGS[name])
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        [image] = Compose(config.data.test.pipeline)({"img_info": {"filename": file.name}})["img"]
    if config.model.test_cfg.mode == "whole":
        return image
    tiles = []
    model = SimpleNamespace(test_cfg=config.model.test_cfg, out_channels=3)
    model.encode_decode = lambda tile, _: tiles.append(tile[0].numpy()) or tile
    EncoderDecoder.slide_inference(model, image[None], None, False)
    return np.stack(tiles)


def training_ids(data):
    from cityscapesscripts.helpers.labels import id2label

    ids = np.array(Image.open(io.BytesIO(data)))
    return np.vectorize(lambda number: id2label[number].trainId)(ids).astype(np.uint8)


def annotation(data):
    import mmcv

    return mmcv.imfrombytes(data, flag="unchanged", backend="pillow").squeeze().astype(np.uint8)


def with_float64_statistics(data):
    import mmcv

    mean, std = (np.array(STATISTICS[key]) for key in ("mean", "std"))
    return mmcv.imnormalize(imread(data), mean, std)


def claims():
    for name in CONFIGS:
        images = [(128, 256)] if "cityscapes" in name else PHOTOGRAPHS[1::2]
        yield Claim(name, preset_steps(name), functools.partial(model_inputs, name), images)
    yield Claim("cityscapes-mask", preset_steps("cityscapes-mask"), training_ids, [mask(40, 50)])
    masks = ["palette.png", mask(40, 50, levels=256)]
    yield Claim("voc-mask", preset_steps("voc-mask"), annotation, masks)
    steps = [
        preset_steps("mmseg-whole")[0],
        {"normalize": {"like": "mmcv", "precision": "float64", **STATISTICS}},
        {"tensor": BYTES["tensor"] | {"dtype": "float32"}},
    ]
    yield Claim("mmcv with float64 statistics", steps, with_float64_statistics)

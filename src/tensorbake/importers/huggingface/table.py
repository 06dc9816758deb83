"""The image processors of transformers 5 that only resize, crop, rescale, normalise and pad.

To add one, add a row here, and record its digests as tests/exactness/record.py describes.
"""

from typing import Any, NamedTuple

BOTH, PIL, TORCHVISION = ("pil", "torchvision"), ("pil",), ("torchvision",)


class Processor(NamedTuple):
    defaults: dict[str, Any]  # those that differ from the defaults of `ProcessorSettings`
    resize: str = "plain"  # One of `geometry.RESIZES`, or "none".
    stages: str = "crop normalize pad"  # the optional stages that the processor's code has
    backends: tuple[str, ...] = BOTH
    unless: tuple[str, ...] = ()  # switches that make it do more than built-in steps can


IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
OPENAI = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
BILINEAR = {"resample": 2}
CROPPED = {"do_center_crop": True}
RESCALED = {"do_normalize": False}
BY_SHORT_SIDE = {"default_to_square": False}
CLIP = BY_SHORT_SIDE | CROPPED | OPENAI
MOBILENET = BY_SHORT_SIDE | CROPPED | BILINEAR | {"size": 256}
DETECTOR = BY_SHORT_SIDE | BILINEAR | IMAGENET
DETR_SIZE = {"size": {"shortest_edge": 800, "longest_edge": 1333}}
DETR = DETECTOR | DETR_SIZE | {"do_pad": True}
MASKFORMER = DETECTOR | DETR_SIZE | {"size_divisor": 32}
JANUS = OPENAI | {"size": 384, "do_pad": True}
TIPS = BILINEAR | RESCALED | {"size": 448}


def square(side: int) -> dict[str, Any]:
    return {"size": {"height": side, "width": side}}


# fmt: off
PROCESSORS = {
    "Beit": Processor({}, stages="crop normalize"),
    "Bit": Processor(CLIP),
    "Blip": Processor(OPENAI | square(384)),
    "CHMv2": Processor(
        {"size": 384, "do_resize": False, "do_pad": True, "size_divisor": 16,
         "keep_aspect_ratio": True, "ensure_multiple_of": 16,
         "image_mean": (0.42, 0.411, 0.296), "image_std": (0.213, 0.156, 0.143)},
        "dpt", "crop normalize pad-to-multiple", TORCHVISION,
    ),
    "ChineseCLIP": Processor(CLIP),
    "CLIP": Processor(CLIP, unless=("use_square_size",)),
    "ConditionalDetr": Processor(DETR, "detr", "normalize pad"),
    "ConvNext": Processor(
        BY_SHORT_SIDE | {"size": 384, "crop_pct": 0.875}, "convnext", "crop normalize"
    ),
    "DeepseekVL": Processor(JANUS, "janus", "normalize pad-to-square"),
    "DeformableDetr": Processor(DETR, "detr", "normalize pad"),
    "DeiT": Processor(CROPPED | square(256)),
    "Detr": Processor(DETR, "detr", "normalize pad"),
    "DPT": Processor(square(384), "dpt", "normalize pad-to-multiple", unless=("do_center_crop",)),
    "EfficientNet": Processor(
        square(346) | {"crop_size": 289, "include_top": True}, stages="crop offset normalize top"
    ),
    "Eomt": Processor(
        DETECTOR | {"size": {"shortest_edge": 640, "longest_edge": 640}},
        stages="normalize pad-to-edges", unless=("do_split_image",),
    ),
    "Flava": Processor(CROPPED | OPENAI, stages="crop normalize"),
    "Gemma3": Processor(BILINEAR, stages="normalize", unless=("do_pan_and_scan",)),
    "GLPN": Processor(BILINEAR | RESCALED | {"size_divisor": 32}, "glpn", "normalize"),
    "GotOcr2": Processor(OPENAI | square(384), stages="normalize", unless=("crop_to_patches",)),
    "GroundingDino": Processor(DETR, "detr", "normalize pad"),
    "Idefics": Processor(OPENAI),
    "Janus": Processor(JANUS, "janus", "normalize pad-to-square"),
    "LayoutLMv2": Processor(BILINEAR, stages="bytes bgr"),
    "LayoutLMv3": Processor(BILINEAR, stages="crop normalize"),
    "Levit": Processor(BY_SHORT_SIDE | CROPPED | IMAGENET, "levit"),
    "Llava": Processor(CLIP, stages="square-first crop normalize"),
    "Mask2Former": Processor(MASKFORMER, "maskformer", "normalize always-pad"),
    "MaskFormer": Processor(MASKFORMER, "maskformer", "normalize always-pad"),
    "MobileNetV1": Processor(MOBILENET),
    "MobileNetV2": Processor(MOBILENET, stages="crop normalize"),
    "MobileViT": Processor(
        BY_SHORT_SIDE | CROPPED | {"crop_size": 256, "do_flip_channel_order": True},
        stages="crop flip",
    ),
    "OneFormer": Processor(DETECTOR | DETR_SIZE, stages="normalize"),
    "Ovis2": Processor(OPENAI | square(384), stages="crop normalize", unless=("crop_to_patches",)),
    "OwlViT": Processor(OPENAI | square(768) | {"crop_size": 768}),
    "Perceiver": Processor(CROPPED | IMAGENET | {"crop_size": 256}, stages="crop-first normalize"),
    "PI0": Processor(
        BY_SHORT_SIDE | {"size": {"max_height": 224, "max_width": 224},
         "do_pad": True, "pad_size": 224},
        backends=TORCHVISION,
    ),
    "PoolFormer": Processor(BY_SHORT_SIDE | CROPPED | IMAGENET | {"crop_pct": 0.9}, "poolformer"),
    "PPChart2Table": Processor(OPENAI | square(1024)),
    "PPLCNet": Processor(
        BILINEAR | CROPPED | {"size": 256, "resize_short": 256, "size_divisor": 1,
         "image_mean": (0.406, 0.456, 0.485), "image_std": (0.225, 0.224, 0.229)},
        "paddle", "crop normalize bgr", TORCHVISION,
    ),
    "PromptDepthAnything": Processor(square(384), "dpt", "normalize pad-to-multiple"),
    "Pvt": Processor(IMAGENET),
    "RTDetr": Processor(DETECTOR | RESCALED | square(640), stages="normalize pad"),
    "Sam": Processor(
        BILINEAR | IMAGENET | {"size": {"longest_edge": 1024}, "do_pad": True, "pad_size": 1024},
        "sam",
    ),
    "Sam2": Processor(BILINEAR | IMAGENET | square(1024), backends=TORCHVISION),
    "Sam3": Processor(BILINEAR | square(1008), backends=TORCHVISION),
    "Sapiens2": Processor(
        BILINEAR | IMAGENET | {"size": [1024, 768]},
        stages="crop normalize", backends=TORCHVISION, unless=("do_pad",),
    ),
    "Segformer": Processor(BILINEAR | IMAGENET | square(512), stages="normalize"),
    "SegGpt": Processor(IMAGENET | square(448), stages="normalize"),
    "Siglip": Processor(BY_SHORT_SIDE | square(224)),
    "SuperPoint": Processor(
        BY_SHORT_SIDE | BILINEAR | {"size": [480, 640]}, stages="", unless=("do_grayscale",)
    ),
    "Swin2SR": Processor({"do_pad": True, "size_divisor": 8}, "none", "mirror-past-multiple"),
    "TextNet": Processor(DETECTOR | {"size": 640, "size_divisor": 32}, "textnet", "crop normalize"),
    "Tipsv2": Processor(TIPS, backends=TORCHVISION),
    "Tipsv2Dpt": Processor(TIPS, backends=TORCHVISION),
    "VideoLlava": Processor(
        CLIP, stages="crop normalize", backends=PIL, unless=("default_to_square",)
    ),
    "VideoMAE": Processor(BY_SHORT_SIDE | CROPPED | BILINEAR, stages="crop normalize"),
    "Vilt": Processor(BY_SHORT_SIDE | {"size": 384, "size_divisor": 32}, "vilt", "normalize"),
    "ViT": Processor(BILINEAR),
    "Yolos": Processor(DETR, "yolos", "normalize pad"),
}

# Old checkpoints name only their model's type. These types use a processor of another name.
MODEL_TYPES = {
    "Beit": ("data2vec-vision",),
    "Bit": ("dinov2", "focalnet", "hiera"),
    "Blip": ("blip-2", "instructblip"),
    "CLIP": ("altclip", "git", "groupvit", "xclip"),
    "ConvNext": ("convnextv2", "cvt", "regnet", "resnet"),
    "Detr": ("table-transformer",),
    "DPT": ("depth_anything",),
    "EfficientNet": ("align",),
    "MobileViT": ("mobilevitv2",),
    "Pvt": ("pvt_v2",),
    "Segformer": ("upernet",),
    "ViT": ("clipseg", "dinat", "swiftformer", "swin", "swinv2", "trocr", "vit_mae", "vit_msn"),
}
# fmt: on

# The processors that cannot be given just one image.
NEEDS = {
    **dict.fromkeys(("EfficientLoFTR", "LightGlue", "SuperGlue"), "a pair of images"),
    "VitMatte": "a trimap with each image",
    "VitPose": "boxes with each image",
}

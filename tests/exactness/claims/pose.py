"""`warp_box` and the pose presets, by each project's own loader and transform.

Record it with OpenCV 4 and torchvision. POSE_SOURCES names a folder with `hrnet` and `transpose`
(clones of deep-high-resolution-net.pytorch and TransPose), and with `mmpose-0.24`, `mmpose-0.29`
and `mmpose-1.3`, each made by `pip install --no-deps --target FOLDER mmpose==VERSION`.
"""

import copy
import functools
import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from exactness.support import BYTES, PHOTOGRAPHS, SMALL, Claim, definitions, imread

from tensorbake.presets import preset_steps

NEEDS = {"cv2": "4.", "torchvision": ""}
DECODE = {"decode": {"library": "opencv", "exif": "apply", "color": "bgr"}}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PRESETS = {"hrnet-pose": "hrnet", "transpose-pose": "transpose", "mmpose": "mmpose-0.29"}


@functools.cache
def source(path):
    import cv2

    file = Path(os.environ["POSE_SOURCES"], path)
    return definitions(file, cv2=cv2, osp=os.path, copy=copy)


def annotation(box):
    keys = {"id": 1, "image_id": 1, "category_id": 1, "area": 1}
    return keys | {"bbox": list(box), "keypoints": [1, 1, 2]}


def fill_in(loader, image, box):
    """Give a loader, made without its constructor, a COCO file with this one box."""
    loader.coco = SimpleNamespace(
        loadImgs=lambda _: [{"height": image.shape[0], "width": image.shape[1]}],
        getAnnIds=lambda **_: [1],
        loadAnns=lambda _: [annotation(box)],
    )
    return loader


def as_hrnet(project, image, box, size, clip=True):
    loader = fill_in(
        object.__new__(source(f"{project}/lib/dataset/coco.py").COCODataset), image, box
    )
    vars(loader).update(aspect_ratio=size[0] / size[1], pixel_std=200, num_joints=1)
    vars(loader).update(_coco_ind_to_class_ind={1: 1}, image_path_from_index=str)
    with mock.patch.object(np, "float", float, create=True):
        [person] = loader._load_coco_keypoint_annotation_kernal(1)
    centre, scale = (person["center"], person["scale"]) if clip else loader._box2cs(box)
    return source(f"{project}/lib/utils/transforms.py").get_affine_transform(centre, scale, 0, size)


def as_mmpose_0(version, centre, scale, size):
    found = source(f"mmpose-{version}/mmpose/core/post_processing/post_transforms.py")
    return found.get_affine_transform(centre, scale, 0, size)


def as_mmpose_demo(image, box, size):
    config = SimpleNamespace(data_cfg={"image_size": size})
    centre, scale = source("mmpose-0.24/mmpose/apis/inference.py")._box2cs(config, box)
    return as_mmpose_0("0.24", centre, scale, size)


def as_mmpose_0_29(image, box, size):
    found = source("mmpose-0.29/mmpose/datasets/datasets/top_down/topdown_coco_dataset.py")
    loader = fill_in(object.__new__(found.TopDownCocoDataset), image, box)
    vars(loader).update(ann_info={"num_joints": 1}, img_prefix="", id2name={1: ""}, dataset_name="")
    [person] = loader._load_coco_keypoint_annotation_kernel(1)
    convert = source("mmpose-0.29/mmpose/core/bbox/transforms.py").bbox_xywh2cs
    return as_mmpose_0("0.29", *convert(person["bbox"], size[0] / size[1], 1.25), size)


def as_mmpose_1(image, box, size):
    loader = source("mmpose-1.3/mmpose/datasets/datasets/base/base_coco_style_dataset.py")
    picture = {"height": image.shape[0], "width": image.shape[1], "img_path": ""}
    given = {"raw_ann_info": annotation(box), "raw_img_info": picture}
    corners = loader.BaseCocoStyleDataset.parse_data_info(None, given)["bbox"]
    transforms = source("mmpose-1.3/mmpose/structures/bbox/transforms.py")
    centre, scale = transforms.bbox_xyxy2cs(corners, 1.25)
    affine = source("mmpose-1.3/mmpose/datasets/transforms/topdown_transforms.py").TopdownAffine
    scale = affine._fix_aspect_ratio(scale, size[0] / size[1])
    return transforms.get_warp_matrix(centre[0], scale[0], 0, size)


MATRICES = {
    "mmpose": as_mmpose_demo,
    "mmpose-0.29": as_mmpose_0_29,
    "mmpose-1": as_mmpose_1,
    "hrnet": functools.partial(as_hrnet, "hrnet"),
    "transpose": functools.partial(as_hrnet, "transpose"),
}


def warped(like, size, data, box, **options):
    import cv2

    image = imread(data)
    matrix = MATRICES[like](image, box, size, **options)
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_LINEAR)


def whole_image(data):
    """CenterNet's transform is HRNet's, with a size in pixels."""
    import cv2

    image = imread(data)
    centre, long = np.float32(image.shape[1::-1]) / 2, np.full(2, max(image.shape[:2]) / 200)
    matrix = as_mmpose_0("0.29", centre, long, (64, 64))
    return cv2.warpAffine(image, matrix, (64, 64), flags=cv2.INTER_LINEAR)


def preset(like, data, box):
    from torchvision.transforms import functional

    pixels = warped(like, (192, 256), data, box)[..., ::-1].copy()
    return functional.normalize(functional.to_tensor(pixels), MEAN, STD)


def uniformer(data, box):
    """Its statistics are applied as `mmcv.imnormalize` calls OpenCV."""
    import cv2

    values = warped("mmpose", (192, 256), data, box)[..., ::-1].astype(np.float32, order="C")
    cv2.subtract(values, np.array([MEAN]) * 255, values)
    cv2.multiply(values, 1 / (np.array([STD]) * 255), values)
    return values.transpose(2, 0, 1)


def claims():
    images = [SMALL[1], PHOTOGRAPHS[0]]
    for like in MATRICES:
        steps = [DECODE, {"warp_box": {"like": like, "height": 64, "width": 48}}, BYTES]
        yield Claim(f"like {like}", steps, functools.partial(warped, like, (48, 64)), images, 60)
    keys = {"like": "transpose", "height": 31, "width": 50, "clip": False}
    real = functools.partial(warped, "transpose", (50, 31), clip=False)
    yield Claim("a detector's boxes", [DECODE, {"warp_box": keys}, BYTES], real, images, 20)
    keys = {"like": "centernet", "height": 64, "width": 64}
    yield Claim("the whole image", [DECODE, {"warp_box": keys}, BYTES], whole_image)
    for name, like in PRESETS.items():
        yield Claim(name, preset_steps(name), functools.partial(preset, like), images, 3)
    yield Claim("uniformer-pose", preset_steps("uniformer-pose"), uniformer, images, 3)

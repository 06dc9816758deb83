"""Whole jobs of 25 real scripts, against the names and digests of the files that they wrote."""

import hashlib
import json
import shutil
from pathlib import PurePath

import numpy as np
import pytest
import yaml
from PIL import Image
from project import Project

from tensorbake.presets import preset_steps

PILLOW = "- decode: {library: pillow, exif: ignore, color: rgb}"
OPENCV = "- decode: {library: opencv, exif: apply, color: bgr}"
OPENCV_RGB = OPENCV.replace("bgr", "rgb")
STATISTICS = "mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]"
IMAGENET = f"- normalize: {{like: torchvision, {STATISTICS}}}"
HALVES = "- normalize: {like: torchvision, mean: 0.5, std: 0.5}"
UNIT = "- normalize: {like: torchvision, mean: 0, std: 1}"
FLOATS = "- tensor: {layout: chw, dtype: float32}"
MIRROR = {"flip": {"axis": "horizontal"}}
BUCKETS = """
import numpy as np
from PIL import Image

def resize(image):
    short, long = sorted(image.shape[:2])
    long = min((1280, 1024, 768), key=lambda side: abs(side - 768 * long // short))
    size = (768, long) if image.shape[0] > image.shape[1] else (long, 768)
    return np.asarray(Image.fromarray(image).resize(size, Image.BILINEAR))
"""


def steps(*lines):
    return yaml.safe_load("\n".join(lines))


def changed(preset, place, **keys):
    found = preset_steps(preset)
    next(iter(found[place].values())).update(keys)
    return found


def mirrored(recipe):
    return [*recipe[:-1], MIRROR, recipe[-1]]


FACE = steps(OPENCV, HALVES, FLOATS)
# A case that is not listed brings its own recipe, and names its files by their stems.
TARGETS = {
    "crnn-grey-bicubic": {"naming": "test_{number}"},
    "detr-buckets-mask": {
        "recipe": steps(OPENCV_RGB, "- python: {function: 'own.py:resize'}", IMAGENET, FLOATS),
        "naming": "{tensor_height}_{tensor_width}/{stem}",
        "tensors": {
            "mask": {"derive": "valid_mask", "invert": True, "stride": 32, "dtype": "bool"}
        },
    },
    "edsr-float16-native": {"format": "npy", "batch_axis": True},
    "fastscnn-label-mask": {
        "recipe": steps(PILLOW, IMAGENET, FLOATS),
        "tensors": {
            "mask": {
                "source": "mask",
                "naming": "{stem}",
                "recipe": changed("cityscapes-mask", 1, default=-1)[:2]
                + steps("- tensor: {layout: hw, dtype: float32}"),
            }
        },
    },
    "lresnet-flip-pair": {
        "recipe": FACE,
        "naming": "{index}",
        "tensors": {"flip": {"recipe": mirrored(FACE), "folder": "bin", "naming": "{index}_flip"}},
    },
    "mmpose-box-affine": {"recipe": "uniformer-pose", "naming": "{id}"},
    "mmseg-sliding-tiles": {
        "recipe": changed("mmseg-slide", 3, stride=384),
        "naming": "{stem}-{left},{top},{right},{bottom}-{height},{width},3-"
        "1,{tiled_height},{tiled_width}",
    },
    "paddle-rec-growing-width": {"recipe": "paddleocr-rec-v2", "format": "npy", "batch_axis": True},
    "paddle-rec-width-rounding": {"recipe": "paddleocr-rec"},
    "pix2pix-right-half": {
        "recipe": steps(
            PILLOW,
            "- crop: {window: {left: 0.5}, rounding: floor}",
            "- resize: {exact: {height: 256, width: 256}, filter: pillow-bicubic}",
            HALVES,
            FLOATS,
        )
    },
    "pycls-float-resize-truncate": {
        "recipe": steps(
            OPENCV,
            "- resize: {short_side: 274, first: aspect, rounding: floor, filter: opencv-linear, "
            "precision: float32}",
            "- crop: {height: 224, width: 224, rounding: ceil}",
            "- tensor: {layout: hwc, dtype: int8, rounding: toward-zero, overflow: wrap}",
        ),
        "naming": "{folder}/{stem}",
    },
    "superpoint-corner-crop": {
        "recipe": steps(
            OPENCV,
            "- gray: {like: opencv, order: rgb}",
            "- crop: {aspect: {height: 240, width: 320}, align: top-left}",
            "- resize: {exact: {height: 240, width: 320}, filter: opencv-area}",
            UNIT,
            FLOATS,
        ),
        "naming": "{folder}_{stem}",
    },
    "t2t-timm-prefetch": {"naming": "{index:05d}"},
    "transpose-box-affine-flip": {
        "recipe": "transpose-pose",
        "naming": "{index:012d}",
        "tensors": {"flip": {"recipe": mirrored(preset_steps("transpose-pose"))}},
    },
    "uniformer-mmcv-float64-std": {
        "recipe": steps(
            OPENCV_RGB,
            "- resize: {fit: {height: 800, width: 1216}, filter: opencv-linear, rounding: half-up}",
            "- normalize: {like: mmcv, precision: float64, mean: [123.675, 116.28, 103.53], "
            "std: [58.395, 57.12, 57.375]}",
            "- pad: {height: 800, width: 1216, align: top-left}",
            FLOATS,
        )
    },
    "wdsr-imageops-pad": {
        "recipe": steps(
            PILLOW,
            "- resize: {fit: {height: 1020, width: 1020}, first: aspect, rounding: half-even, "
            "filter: pillow-lanczos}",
            "- pad: {height: 1020, width: 1020, align: center, rounding: half-even}",
            UNIT,
            FLOATS,
        )
    },
    "yolact-float-resize": {"naming": "{index}"},
}
PLAIN = (
    "effdet-mean-fill googlenet-floor-crop intrada-bgr-mean mmdet-centre-pad-1216 osnet-reid "
    "pspnet-float16-stats resnet34-int8-hwc yolov7-letterbox"
)
# In the recorded run, a coin's toss mirrored these.
MIRRORED = {("pix2pix-right-half", 4), ("pix2pix-right-half", 5)}


def source_name(name, entry):
    """A name from which the script would have made its output's name."""
    image, stem = PurePath(entry["image"]), PurePath(entry["outputs"][0]["file"]).stem
    if "annotation_id" in entry or name in ("mmseg-sliding-tiles", "yolact-float-resize"):
        return image.name
    if name == "superpoint-corner-crop":
        stem = "/".join(stem.rsplit("_", 1))
    elif name in ("t2t-timm-prefetch", "pycls-float-resize-truncate"):
        stem = f"class{stem[-1]}/{stem}"
    return stem + (".png" if "crop_first_ltrb" in entry else image.suffix)


def lay_out(shared, name, inputs, folder):
    """Copy the inputs, and return the dataset's keys."""
    for entry in inputs:
        source, path = shared / "data" / entry["image"], folder / source_name(name, entry)
        path.parent.mkdir(parents=True, exist_ok=True)
        if "crop_first_ltrb" in entry:
            Image.open(source).crop(entry["crop_first_ltrb"]).save(path)
        else:
            shutil.copyfile(source, path)
        if name == "fastscnn-label-mask":
            ids = np.asarray(Image.open(source).convert("RGB").convert("L")) // 8
            Image.fromarray(ids).save(str(path).replace("leftImg8bit.jpg", "gtFine_labelIds.png"))
    if name == "fastscnn-label-mask":
        return {"partners": {"mask": {"replace": {"leftImg8bit.jpg": "gtFine_labelIds.png"}}}}
    if name == "yolact-float-resize":  # Its order is that of the annotations.
        inputs = sorted(inputs, key=lambda entry: entry["outputs"][0]["file"])
    elif "annotation_id" not in inputs[0]:
        return {}
    images = [{"id": n, "file_name": source_name(name, entry)} for n, entry in enumerate(inputs)]
    annotations = [
        {"id": entry.get("annotation_id", n), "image_id": n, "category_id": 1}
        | {"bbox": entry.get("box_xywh", [0, 0, 9, 9])}
        for n, entry in enumerate(inputs)
    ]
    coco = {"images": images[::-1], "annotations": annotations, "categories": [{"id": 1}]}
    (file := folder.parent / "coco.json").write_text(json.dumps(coco))
    samples = "boxes" if "annotation_id" in inputs[0] else "annotated"
    return {"kind": "coco", "annotations": str(file), "samples": samples}


def test_no_case_is_left_out(shared):
    found = {path.stem for path in (shared / "expected/zoo").glob("*.json")}
    assert found == {*TARGETS, *PLAIN.split()}


@pytest.mark.parametrize("name", [*TARGETS, *PLAIN.split()])
def test_job(name, shared, tmp_path, monkeypatch):
    case = json.loads((shared / f"expected/zoo/{name}.json").read_text())
    project = Project(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(BUCKETS)
    dataset = lay_out(shared, name, case["inputs"], project.data)
    keys = {"naming": "stem", "recipe": yaml.safe_load(case.get("recipe_yaml", "null"))}
    keys |= {"order": "list"} if "samples" in dataset else {}
    out = project.set(datasets={"pictures": dataset}).target(**keys | TARGETS.get(name, {})).bake()

    manifest = project.manifest()
    for number, entry in enumerate(case["inputs"]):
        lines = [line for line in manifest if line["source"] == source_name(name, entry)]
        written = [one for line in lines for one in (line, *line.get("tensors", {}).values())]
        for ours, theirs in zip(written, entry["outputs"], strict=True):
            path = out / ours["file"]
            array = np.load(path) if path.suffix == ".npy" else np.fromfile(path, ours["dtype"])
            if path.suffix == ".bin":
                array = array.reshape(theirs["shape"])
                assert ours["shape"] == theirs["shape"][-len(ours["shape"]) :]
            array = array[..., ::-1] if (name, number) in MIRRORED else array
            digest = hashlib.sha256(array.tobytes()).hexdigest()
            found = {"file": path.name, "sha256": digest, "shape": list(array.shape)}
            assert found | {"dtype": array.dtype.name} == theirs
    shutil.rmtree(out)

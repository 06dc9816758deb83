"""The target that `init` writes for one way of reading a dataset."""

import re
from typing import Any, NamedTuple

from tensorbake.config.model import Config, Steps
from tensorbake.datasets import Context
from tensorbake.datasets.detect.accounts import Account
from tensorbake.datasets.detect.pairs import MASKS, words_of
from tensorbake.datasets.detect.probing import decoded, has_few_levels
from tensorbake.errors import BadSample
from tensorbake.samples import Sample, file_name, file_of, spread
from tensorbake.support.wording import some_of

# These kinds have a default target, and a default dataset that is named after the kind.
DEFAULT_TARGETS = {
    "imagenet": "imagenet_val_bin",
    "coco": "coco_val_bin",
    "ocr": "mmocr_test_bin",
    "arrays": "arrays_ofrecord",
}
MASK_PRESETS = {"voc": "voc-mask", "cityscapes": "cityscapes-mask"}
IMAGENET_MEAN_AND_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# These kinds hold small images of one size, which models take whole: their colour, mean and std.
SMALL_IMAGES = {"cifar": ("rgb", 0, 1), "mnist": ("gray", 0, 1), "insightface": ("rgb", 0.5, 0.5)}
PROBED = 6


class FirstTarget(NamedTuple):
    name: str
    dataset: dict[str, Any]
    target: dict[str, Any]
    reason: str
    skips: bool  # whether some samples are known to be bad
    notes: list[str]


def draft_target(account: Account, defaults: Config, context: Context) -> FirstTarget:
    settings, samples = account.reading.settings, account.listing.samples
    kind = settings["kind"]
    dataset = "images" if kind == "folder" else kind
    default = defaults.targets[DEFAULT_TARGETS.get(kind, "imagenet_val_bin")]
    keys: dict[str, Any] = {"dataset": dataset, "recipe": default.recipe, "format": default.format}
    if default.format == "bin":
        keys |= {"split": account.split, "naming": default.format_keys.get("naming", "batch")}
    if kind in SMALL_IMAGES:
        keys |= {"recipe": _whole_image(*SMALL_IMAGES[kind]), "format": "npy", "naming": None}
        keys |= {"order": "list", "batch_size": "all"}
    if kind == "yolo":
        keys |= {"recipe": "yolov8-val", "naming": "stem"}
    if account.reading.subset:
        keys["subset"] = {"list": account.reading.subset}

    tensors = _partner_tensors(kind, samples, context)
    if tensors or kind in MASK_PRESETS:
        # Tools for drawing masks show a photograph upright.
        exif = "ignore" if kind in MASK_PRESETS else "apply"
        are_masks = not tensors or "'rgb'" not in repr(tensors)
        mean, std = IMAGENET_MEAN_AND_STD if are_masks else (0, 1)
        recipe = _whole_image("rgb", mean, std, exif)
        keys |= {"recipe": recipe, "naming": "stem", "tensors": tensors or None}
    stems = {(name.rpartition(".")[0] or name).casefold() for name in map(file_name, samples)}
    if keys.get("naming") and len(stems) < len(samples):  # Files of those names would collide.
        keys |= {"naming": "batch", "meta": False if default.format_keys.get("meta") else None}

    sources = [None, *(tensor["source"] for tensor in tensors.values())]
    bad = {sample.source for sample in samples for name in sources if file_of(sample, name).error}
    notes = [f"warning: `on_error: skip` leaves out what cannot be read: {some_of(bad)}"] * bool(
        bad
    )
    notes += _note_no_images(samples, context) if default.recipe else []
    target = {key: value for key, value in keys.items() if value is not None}
    name = DEFAULT_TARGETS.get(kind, f"{dataset}_bin")
    return FirstTarget(name, settings, target, account.reading.reason, bool(bad), notes)


def _whole_image(color: str, mean: object, std: object, exif: str = "ignore") -> Steps:
    return [
        {"decode": {"library": "pillow", "exif": exif, "color": color}},
        {"normalize": {"like": "torchvision", "mean": mean, "std": std}},
        {"tensor": {"layout": "chw", "dtype": "float32"}},
    ]


def _partner_tensors(kind: str, samples: list[Sample], context: Context) -> dict[str, Any]:
    tensors: dict[str, Any] = {}
    for name in samples[0].partners or ():
        present = [file for sample in samples if not (file := file_of(sample, name)).error]
        # VOC's lists for detection have masks for only some of their images.
        if len(present) < (len(samples) if kind in MASK_PRESETS else 1):
            continue
        recipe = MASK_PRESETS.get(kind) or _partner_recipe(name, present, context)
        plain = re.sub(r"\W+", "_", name, flags=re.ASCII)[:90]
        is_taken = plain in ("image", "bin", "meta", *tensors)
        tensors[f"{plain}_{len(tensors) + 1}" if is_taken else plain] = {
            "source": name,
            "recipe": recipe,
        }
    return tensors


def _partner_recipe(name: str, files: list[Sample], context: Context) -> Steps:
    """A mask keeps the numbers that it stores, and any other picture its colours."""
    found = decoded(spread(files, PROBED), "index", context.limits)
    masks = [one for one in found if not isinstance(one, BadSample)]
    is_wide = any(one.itemsize > 1 for one in masks)
    is_called_so = any(map(MASKS.fullmatch, words_of(name)))
    is_mask = len(masks) == len(found) and (
        is_wide or is_called_so or all(map(has_few_levels, masks))
    )
    return [
        {"decode": {"library": "pillow", "exif": "apply", "color": "index" if is_mask else "rgb"}},
        {
            "tensor": {
                "layout": "hw" if is_mask else "chw",
                "dtype": "uint16" if is_mask and is_wide else "uint8",
            }
        },
    ]


def _note_no_images(samples: list[Sample], context: Context) -> list[str]:
    """Warn if no probed sample decodes. Packed ones are skipped, as one would unpack many."""
    probes = [one for one in spread(samples, PROBED) if not one.error and not one.unpacking]
    causes = decoded(probes, "gray", context.limits)
    if not probes or not all(isinstance(cause, BadSample) for cause in causes):
        return []
    return [
        f"warning: none of the samples that were tried can be read: {probes[0].source}: {causes[0]}"
    ]

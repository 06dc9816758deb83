"""Tell which kind of dataset lies at a path."""

import os
from pathlib import Path
from typing import Any

from tensorbake.datasets import coco, ocr
from tensorbake.datasets._common import reporting_os_errors
from tensorbake.datasets._devkit import find_devkit, packaged_classes
from tensorbake.datasets._imagenet_layout import VALIDATION_PREFIX, places_in_folder
from tensorbake.datasets._label_table import WNID
from tensorbake.sources.names import existing_path
from tensorbake.sources.tree import list_tree
from tensorbake.support.limits import Limits


@reporting_os_errors()
def detect_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    root = existing_path(path)
    settings = {"kind": _kind(root), "path": str(root)}
    if settings["kind"] == "imagenet" and not find_devkit([root, root.parent]):
        tables = (folder / "val_label.txt" for folder in (root, root.parent))
        if table := next(filter(Path.is_file, tables), None):
            settings["labels"] = str(table)
    return settings


def _kind(root: Path) -> str:
    if any(
        (root / f"{s}.npz").is_file() or _is_rows(root / f"{s}.json") for s in ("train", "test")
    ):
        return "arrays"
    if any("20" in place.name for place in coco.find_splits(root).values()):
        return "coco"
    places = [place.path for place in places_in_folder(root).values()] if root.is_dir() else []
    if any(_is_imagenet(place) for place in [*places, root] if place.is_dir()):
        return "imagenet"
    if any(place.name.startswith("ILSVRC2012_img_") for place in [*places, root]):
        return "imagenet"
    if ocr.find_annotations(root):
        return "ocr"
    images = list_tree(root, None, Limits()).listing().samples
    names = {part for image in images for part in image.source.split("/")}
    return "imagenet" if _has_imagenet_names(list(names)) else "folder"


def _is_rows(file: Path) -> bool:
    if not file.is_file():
        return False
    with open(file, "rb") as stream:
        start = stream.read(4096)
    return any(key in start for key in (b'"data"', b'"label"', b'"shape"'))


def _is_imagenet(folder: Path) -> bool:
    return _has_imagenet_names([name.removesuffix(".tar") for name in os.listdir(folder)])


def _has_imagenet_names(names: list[str]) -> bool:
    if wnids := set(filter(WNID.fullmatch, names)):
        return wnids <= set(packaged_classes().wnids)
    return any(name.startswith(VALIDATION_PREFIX) for name in names)

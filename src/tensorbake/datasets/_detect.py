"""Tell which kind of dataset lies at a path, and why. Where two kinds fit, the user decides."""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorbake.datasets import Context, _detect_packs, cityscapes, ocr, voc
from tensorbake.datasets._classes import is_number
from tensorbake.datasets._coco_layout import Place, find_annotations, find_splits
from tensorbake.datasets._common import reporting_os_errors
from tensorbake.datasets._detect_probe import Finding, Probe
from tensorbake.datasets._detect_tables import follows_folders, refuse_other_labels
from tensorbake.datasets._devkit import find_devkit, packaged_classes
from tensorbake.datasets._imagenet_classes import TINY_LABELS
from tensorbake.datasets._imagenet_layout import VALIDATION_PREFIX, places_in_folder
from tensorbake.datasets._label_table import WNID, closing_wnid
from tensorbake.datasets._ocr_annotations import read_annotations
from tensorbake.datasets._ocr_text import PLAIN_TEXTS, TextKeys
from tensorbake.datasets._parts import is_pattern
from tensorbake.datasets._split_folders import find_split_folders
from tensorbake.errors import UserError
from tensorbake.sources.files import Files
from tensorbake.sources.lmdbs import data_file
from tensorbake.sources.names import (
    TAR_SUFFIX,
    existing_path,
    is_image,
    unspell,
    without_tar_suffix,
)
from tensorbake.sources.sample import Sample
from tensorbake.sources.tree import Tree
from tensorbake.support.wording import some_of

_IMAGE_FOLDERS = {"image", "images", "img", "imgs", "jpegimages", "photos", "pictures", "data"}
_MASK_FOLDER = re.compile(
    r"(masks?|labels?|ann(otation)?s?|gt|seg|trimaps?)([_-].*)?|segmentation.*"
)


class _WalkedOnce(Files):
    """Several detectors look at all the files, and none changes what it sees."""

    def tree(self, prefix: str = "") -> Tree:
        return self._tree_of(prefix)

    @functools.cached_property
    def _tree_of(self) -> Callable[[str], Tree]:
        return functools.cache(super().tree)


@reporting_os_errors()
def detect(path: str | os.PathLike[str], context: Context, kind: str | None = None) -> Finding:
    """With `kind`, only the other keys are left to find."""
    if is_pattern(pattern := os.path.abspath(os.path.expanduser(path))):
        kind = kind or ("webdataset" if re.search(TAR_SUFFIX, pattern) else "table")
        return Finding({"kind": kind, "path": pattern}, "it is a pattern of such files")
    root = Path(os.path.abspath(existing_path(path)))
    if not kind and root.is_file() and (named := _detect_packs.kind_of_file(root)):
        return Finding({"kind": named, "path": str(root)}, f"it is called {root.name}")
    probe = Probe(_WalkedOnce(root, context.index_dir, context.limits), context, kind is not None)
    kind = kind or ("ocr" if data_file(root) else None)
    for name, detector in DETECTORS.items():
        if kind in (None, name) and (found := detector(probe)):
            return Finding({"kind": name, "path": str(root)} | found.settings, found.reason)
    return Finding({"kind": kind, "path": str(root)}, "`--kind` says so")


def _arrays(probe: Probe) -> Finding | None:
    for split in ("train", "test", "val", "valid", "validation"):
        for file in (probe.root / f"{split}.npz", probe.root / f"{split}.json"):
            if file.is_file() and (file.suffix == ".npz" or _holds_rows(file)):
                return Finding({}, f"it has {file.name}")
    return None


def _holds_rows(file: Path) -> bool:
    with open(file, "rb") as stream:
        start = stream.read(4096)
    is_object = start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{"
    return is_object and bool(re.search(rb'"(data|label|shape)"\s*:\s*\[[\s\[]*[-\d]', start))


def _voc(probe: Probe) -> Finding | None:
    tops = voc.find_years(voc.Dataset(kind="voc", path=str(probe.root)).files(probe.context))
    years = sorted(int(year) for top in tops for year in re.findall(r"VOC(20\d\d)/$", top))
    if len(tops) > 1 and years:
        return Finding({"year": years[-1]}, f"it has {some_of(tops)}, of which this is the latest")
    return Finding({}, "it has JPEGImages and ImageSets") if tops else None


def _cityscapes(probe: Probe) -> Finding | None:
    files = cityscapes.Dataset(kind="cityscapes", path=str(probe.root)).files(probe.context)
    is_there = files.find(cityscapes.IMAGES, depth=2)
    return Finding({}, f"it has {cityscapes.IMAGES}") if is_there else None


def _ocr(probe: Probe) -> Finding | None:
    root = probe.root
    candidates = ocr.find_annotations(root)
    databases = ocr.find_databases(root)
    if databases and set(candidates) <= set(databases):
        splits = ocr.Dataset(kind="ocr", path=str(root)).splits(probe.context)
        if len(databases) > len(splits or candidates[:1]):
            return Finding({"annotations": "."}, f"it holds {len(databases)} LMDB databases")
    for file in candidates:
        try:
            annotations = read_annotations(file, probe.context, TextKeys())[0]
        except UserError:
            if file in databases:
                raise
            continue
        is_sure = annotations.evidence not in ("", PLAIN_TEXTS)
        if is_sure or (annotations.evidence and not follows_folders(annotations, probe.files)):
            return Finding({}, f"{file.name} holds {annotations.evidence}")
    return None


def _coco(probe: Probe) -> Finding | None:
    places = find_splits(probe.files)
    for place in places.values():
        if "20" in (name := place.within.rstrip("/") or place.path.name):
            return Finding({}, f"it has {name}")
    for split in list(places)[::-1] or [""]:
        place = places.get(split, Place(probe.root))
        tree = place.tree(probe.files, probe.context)
        if tree.images and (
            found := find_annotations(tree, place, split, probe.files, probe.context)
        ):
            return Finding({}, f"{found[0].source} holds COCO annotations")
    return None


def _imagenet(probe: Probe) -> Finding | None:
    root = probe.root
    if not (reason := _why_imagenet(probe)):
        return None
    if not find_devkit([root, root.parent]):
        tables = (folder / "val_label.txt" for folder in (root, root.parent))
        if table := next(filter(Path.is_file, tables), None):
            return Finding({"labels": str(table)}, reason)
    return Finding({}, reason)


def _why_imagenet(probe: Probe) -> str:
    root = probe.root
    places = [place.path for place in places_in_folder(root).values()] if root.is_dir() else []
    if _is_tiny_imagenet(probe):
        return ""
    for place in (*places, root):
        if place.name.startswith("ILSVRC2012_img_"):
            return f"it has {place.name}"
        if place.is_dir():
            names = list(map(without_tar_suffix, os.listdir(place)))
            if reason := _imagenet_names(names):
                return reason
    packed = [place for place in places if place.is_file()]
    files = (
        Files(packed[-1], probe.context.index_dir, probe.context.limits) if packed else probe.files
    )
    paths = [image.source.split("/") for image in files.tree().images]
    if reason := _imagenet_names(list({part for path in paths for part in path})):
        return reason
    folders = {path[-2] if len(path) > 1 else "" for path in paths}
    if paths and all(is_number(name) and int(name) < 1000 for name in folders):
        named = re.search("imagenet|ilsvrc", f"{root.parent.name}/{root.name}/{paths[0][0]}", re.I)
        if named:
            return "it is named after ImageNet, and its folders are labels from 0 to 999"
    return ""


def _imagenet_names(names: list[str]) -> str:
    known = set(packaged_classes().wnids)
    if wnids := set(filter(WNID.fullmatch, names)):
        return "its folders are ILSVRC2012's wnids" if wnids <= known else ""
    if any(name.startswith(VALIDATION_PREFIX) for name in names):
        return f"its images are called {VALIDATION_PREFIX}*"
    endings = {closing_wnid(name.rpartition(".")[0]) for name in names if is_image(name)}
    return "each image's name ends with its wnid" if endings and endings <= known else ""


def _is_tiny_imagenet(probe: Probe) -> bool:
    prefixes = find_split_folders(probe.files, [], None).prefixes
    return "val" in prefixes and TINY_LABELS in probe.files.names(prefixes["val"])


def _folder(probe: Probe) -> Finding:
    files = probe.files
    layout = find_split_folders(files, [], None)
    if _is_tiny_imagenet(probe):
        return Finding(
            {},
            "it is laid out as Tiny ImageNet, whose own classes are numbered in sorted order "
            "(`--kind imagenet` numbers them among all 1,000)",
        )
    prefix = layout.prefixes.get("val") or next(iter(layout.prefixes.values()), layout.top)
    images = files.tree(prefix).images
    counts = Counter(_top_folder(image, prefix) for image in images)
    loose = counts.pop("", 0)
    if files.is_folder and not layout.prefixes and len(counts) == 1 and not loose:
        inner = f"{min(counts)}/"
        if any(files.holds_images(f"{inner}{name}/") for name in files.folders(inner)):
            path = files.root / os.fsdecode(unspell(inner))
            found = detect(path, probe.context, "folder" if probe.is_declared else None)
            return Finding(found.settings, f"all images are in {inner}, and {found.reason}")
    if not probe.is_declared:
        refuse_other_labels(files, probe.context)
    settings, reason = _folder_keys(counts, loose)
    if layout.prefixes:
        reason = f"it has folders of splits, and {reason}"
    return Finding(settings, reason)


def _top_folder(image: Sample, prefix: str) -> str:
    folder, slash, _ = image.source[len(prefix) :].partition("/")
    return folder if slash else ""


def _folder_keys(counts: Counter[str], loose: int) -> tuple[dict[str, Any], str]:
    """`counts` has the number of images in each top folder, and `loose` that beside them."""
    if not counts:
        return {}, "its images lie in no class folders"
    if loose >= counts.total():
        return {"classes": "none"}, "most of its images lie in no folder, so none gets a label"
    pictures = [name for name in counts if name.lower() in _IMAGE_FOLDERS]
    masks = [name for name in counts if _MASK_FOLDER.fullmatch(name.lower())]
    if len(pictures) == 1 and len(counts) == 1 + len(masks):
        include = {"include": f"{pictures[0]}/**"} if masks else {}
        return include | {"classes": "none"}, f"its images are in {pictures[0]}, which is no class"
    settings = {"loose_images": "skip"} if loose else {}
    if all(map(is_number, counts)):
        return settings | {"classes": "numbers"}, (
            "its class folders are numbers, which are taken as the labels "
            "(`classes: sorted` gives ImageFolder's labels)"
        )
    return settings, "its images lie in class folders"


# The first that recognises a path is taken.
DETECTORS: dict[str, Callable[[Probe], Finding | None]] = {
    "arrays": _arrays,
    "mnist": _detect_packs.find_mnist,
    "cifar": _detect_packs.find_cifar,
    "voc": _voc,
    "cityscapes": _cityscapes,
    "webdataset": _detect_packs.find_webdataset,
    "imagenet": _imagenet,
    "table": _detect_packs.find_table,
    "ocr": _ocr,
    "coco": _coco,
    "folder": _folder,
}
KINDS = sorted([*DETECTORS, "insightface"])  # That one is known by its suffix alone.

"""Recognise well-known datasets by the layouts in which they are published."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tensorbake.containers.lmdbs import data_file
from tensorbake.datasets import cifar, cityscapes, mnist, ocr, voc, webdataset, yolo
from tensorbake.datasets.classes import is_number
from tensorbake.datasets.coco import layout as coco
from tensorbake.datasets.detect.inventory import DatasetReading, Inventory
from tensorbake.datasets.folder import TINY_LABELS
from tensorbake.datasets.imagenet.devkit import find_devkit, packaged_classes
from tensorbake.datasets.imagenet.label_table import WNID, closing_wnid
from tensorbake.datasets.imagenet.layout import VALIDATION_PREFIX, published_places
from tensorbake.datasets.images import archives_in
from tensorbake.datasets.parts import files_in
from tensorbake.datasets.splits import find_split_folders
from tensorbake.datasets.table.files import SUFFIXES
from tensorbake.errors import UserError
from tensorbake.samples import file_name, spread
from tensorbake.samples.names import TAR_SUFFIX, TAR_SUFFIXES, is_image, without_tar_suffix
from tensorbake.support.wording import some_of

_NUMBERED_SHARD = re.compile(rf".*\d{{3}}{TAR_SUFFIX}")
_OTHER_ARCHIVE = re.compile(r"ILSVRC|n\d{8}\.|(train|val|test)_images")  # ImageNet's

# A recognised layout: the keys that its kind needs besides `path`, and the evidence for it.
Sign = tuple[dict[str, object], str] | None


def kind_of_file(file: Path) -> str | None:
    """The dataset kind that the name of a single file suggests. None for an archive."""
    name = re.sub(r"\.(gz|bz2|xz|zst)$", "", file.name.lower())
    if name.endswith((*SUFFIXES, ".txt", ".json", ".xlsx", ".xls")):
        return "table"
    if mnist.NAME.fullmatch(file.name):
        return "mnist"
    if data_file(file):
        return "ocr"
    return (
        "yolo"
        if name.endswith(yolo.YAML_SUFFIXES)
        else "insightface" * name.endswith(".bin") or None
    )


def published_readings(inventory: Inventory, kind: str | None) -> Iterator[DatasetReading]:
    """The reading of each published layout that fits, the most distinctive layout first."""
    for name, recognise in _LAYOUTS.items():
        if kind in (None, name) and (sign := recognise(inventory)):
            keys = {"kind": name, "path": str(inventory.root)} | sign[0]
            yield DatasetReading(keys, sign[1], is_published=True)


def _arrays(inventory: Inventory) -> Sign:
    for split in ("train", "test", "val", "valid", "validation"):
        for file in (inventory.root / f"{split}.npz", inventory.root / f"{split}.json"):
            if file.is_file() and (file.suffix == ".npz" or _holds_rows(file)):
                return {}, f"it has {file.name}"
    return None


def _holds_rows(file: Path) -> bool:
    with open(file, "rb") as stream:
        start = stream.read(4096)
    is_object = start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{"
    return is_object and bool(re.search(rb'"(data|label|shape)"\s*:\s*\[[\s\[]*[-\d]', start))


def _mnist(inventory: Inventory) -> Sign:
    names = filter(mnist.NAME.fullmatch, map(file_name, inventory.tree.others))
    name = inventory.files.is_folder and next(names, None)
    return ({}, f"it has {name}") if name else None


def _cifar(inventory: Inventory) -> Sign:
    for top in cifar.find_tops(files := inventory.files):
        if names := {"data_batch_1", "test_batch", "meta"}.intersection(files.names(top)):
            return {}, f"it has {top}{min(names)}"
    archives = archives_in(inventory.root, cifar.ARCHIVE)
    return ({}, f"it has {archives[0].name}") if archives else None


def _voc(inventory: Inventory) -> Sign:
    dataset = voc.VocDataset(kind="voc", path=str(inventory.root))
    tops = voc.find_years(dataset.unpacked(inventory.context))
    years = sorted(int(year) for top in tops for year in re.findall(r"VOC(20\d\d)/$", top))
    if len(tops) > 1 and years:
        return {"year": years[-1]}, f"it has {some_of(tops)}, of which this is the latest"
    return ({}, "it has JPEGImages and ImageSets") if tops else None


def _cityscapes(inventory: Inventory) -> Sign:
    dataset = cityscapes.CityscapesDataset(kind="cityscapes", path=str(inventory.root))
    is_there = dataset.unpacked(inventory.context).find(cityscapes.IMAGES, depth=2)
    return ({}, f"it has {cityscapes.IMAGES}") if is_there else None


def _yolo(inventory: Inventory) -> Sign:
    if found := yolo.find_descriptions(inventory.files):
        return {}, f"{found[0].source} names its splits and classes"
    files = [yolo.label_file(source, inventory.files) for source in spread(inventory.pictures, 16)]
    labels = [file for file in files if not file.error and file.size < 1 << 20]
    try:
        boxes = [yolo.parse_boxes(inventory.files.text(file), 0) for file in labels]
    except UserError:
        return None
    is_yolo = any(boxes) and 2 * len(labels) > len(files)
    return ({}, f"its images have label files such as {labels[0].source}") if is_yolo else None


def _webdataset(inventory: Inventory) -> Sign:
    root = inventory.root
    if root.is_dir() and inventory.pictures:
        return None
    shards = files_in(root, _is_tar) if root.is_dir() else [root]
    if not shards or not _is_tar(shards[0].name) or _OTHER_ARCHIVE.match(shards[0].name):
        return None
    if len(shards) > 1 and all(_NUMBERED_SHARD.fullmatch(shard.name) for shard in shards):
        return {}, f"it has numbered tars such as {shards[0].name}"
    groups = webdataset.group_members(inventory.files.tree_of(shards[0], "/"))
    with_images = {key: own for key, own in groups.items() if any(is_image(f".{n}") for n in own)}
    # Labelling tools also put a `.txt` or `.json` beside each image, but within folders.
    annotated = [
        key
        for key, own in with_images.items()
        if "cls" in own
        or (key.count("/") == 1 and not own.keys().isdisjoint(webdataset.ANNOTATIONS))
    ]
    if 2 * len(annotated) > len(with_images):
        return {}, f"each image in {shards[0].name} has a `.cls`, `.txt` or `.json` beside it"
    is_numbered = root.is_dir() and _NUMBERED_SHARD.fullmatch(shards[0].name)
    return ({}, f"it has the numbered tar {shards[0].name}") if is_numbered else None


def _is_tar(name: str) -> bool:
    return name.lower().endswith(TAR_SUFFIXES)


def _tiny_imagenet(inventory: Inventory) -> Sign:
    if TINY_LABELS not in map(file_name, inventory.tree.others):
        return None
    folders = find_split_folders(inventory.files)
    if not any(TINY_LABELS in inventory.files.names(one) for one in folders.of("val")):
        return None
    return {}, (
        "it is laid out as Tiny ImageNet, whose own classes are numbered in sorted order "
        "(`--kind imagenet` numbers them among all 1,000)"
    )


def _imagenet(inventory: Inventory) -> Sign:
    root = inventory.root
    if not (reason := _why_imagenet(inventory)):
        return None
    tables = [
        table for folder in (root, root.parent) if (table := folder / "val_label.txt").is_file()
    ]
    if tables and not find_devkit([root, root.parent]):
        return {"labels": str(tables[0])}, reason
    return {}, reason


def _why_imagenet(inventory: Inventory) -> str:
    root, files, pictures = inventory.root, inventory.files, inventory.pictures
    places = list(published_places(files).values()) if files.is_folder else []
    for path in (*(one for p in places for one in p.archives[:1] or [root / p.prefix]), root):
        if path.name.startswith("ILSVRC2012_img_"):
            return f"it has {path.name}"
        if path.is_dir() and (reason := _imagenet_names(map(without_tar_suffix, os.listdir(path)))):
            return reason
    if packed := [place.archives[0] for place in places if place.archives]:
        pictures = [image.source for image in files.tree_of(packed[-1]).images]
    paths = [source.split("/") for source in pictures]
    if reason := _imagenet_names(part for path in paths for part in path):
        return reason
    folders = {path[-2] if len(path) > 1 else "" for path in paths}
    if paths and all(is_number(name) and int(name) < 1000 for name in folders):
        named = re.search("imagenet|ilsvrc", f"{root.parent.name}/{root.name}/{paths[0][0]}", re.I)
        if named:
            return "it is named after ImageNet, and its folders are labels from 0 to 999"
    return ""


def _imagenet_names(given: Iterable[str]) -> str:
    names, known = set(given), set(packaged_classes().wnids)
    if wnids := set(filter(WNID.fullmatch, names)):
        return "its folders are ILSVRC2012's wnids" if wnids <= known else ""
    if any(name.startswith(VALIDATION_PREFIX) for name in names):
        return f"its images are called {VALIDATION_PREFIX}*"
    endings = {closing_wnid(name.rpartition(".")[0]) for name in names if is_image(name)}
    return "each image's name ends with its wnid" if endings and endings <= known else ""


def _coco(inventory: Inventory) -> Sign:
    places = coco.find_splits(inventory.files, search=False).values()
    names = [coco.name_of(place, inventory.files).rstrip("/") for place in places]
    return next(
        (({}, f"it has {name}") for name in names if re.search(r"201[47](\.zip)?$", name)), None
    )


def _databases(inventory: Inventory) -> Sign:
    root = inventory.root
    if not any(file.source.endswith("mdb") for file in inventory.tree.others):
        return None
    candidates, databases = ocr.find_annotations(root), ocr.find_databases(root)
    if not databases or not set(candidates) <= set(databases):
        return None
    splits = ocr.OcrDataset(kind="ocr", path=str(root)).splits(inventory.context)
    if len(databases) > len(splits or candidates[:1]):
        return {"annotations": "."}, f"it holds {len(databases)} LMDB databases"
    return {}, f"{candidates[0].name} is an LMDB database"


_LAYOUTS: dict[str, Callable[[Inventory], Sign]] = {
    "arrays": _arrays,
    "mnist": _mnist,
    "cifar": _cifar,
    "voc": _voc,
    "cityscapes": _cityscapes,
    "webdataset": _webdataset,
    "yolo": _yolo,
    "folder": _tiny_imagenet,
    "imagenet": _imagenet,
    "coco": _coco,
    "ocr": _databases,
}

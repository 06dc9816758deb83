"""Where each ImageNet split lies, in the many forms in which people keep it."""

import os
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tensorbake.datasets import Context
from tensorbake.datasets._common import archives_in
from tensorbake.datasets._splits import SPELLINGS
from tensorbake.errors import UserError
from tensorbake.sources.names import TAR_SUFFIX, TAR_SUFFIXES, without_tar_suffix
from tensorbake.sources.tree import Tree, list_tree

SPLITS = ("train", "val")
VALIDATION_PREFIX = "ILSVRC2012_val_"
_KAGGLE = "ILSVRC/Data/CLS-LOC"
_CLASS_TAR = re.compile(rf"n\d{{8}}{TAR_SUFFIX}")


class Place(NamedTuple):
    path: Path
    prefix: str = ""  # goes before the names in a folder
    within: str = ""  # the folder of an archive that holds several splits
    unused: tuple[str, ...] = ()  # other copies of the split
    more: tuple[Path, ...] = ()  # the other archives of a split that has several


def find_splits(root: Path, context: Context) -> dict[str, Place]:
    """Empty for images that do not tell which split they are."""
    if root.is_dir() and (places := places_in_folder(root)):
        return places
    if "devkit" in root.name and root.is_file():
        raise UserError(
            f"{root} is the devkit. Set `path` to the images, or to the folder of both."
        )
    for split in SPLITS:
        if without_tar_suffix(root.name) in _names_of(split):
            return {split: Place(root)}
    if not root.is_dir():
        return _places_in_archive(list_tree(root, context.index_dir, context.limits))
    names = _first_names(root, depth=2)
    if any(_CLASS_TAR.fullmatch(name) for name in names):
        return {"train": Place(root)}
    return {"val": Place(root)} if any(n.startswith(VALIDATION_PREFIX) for n in names) else {}


def places_in_folder(root: Path) -> dict[str, Place]:
    places = {}
    for split in SPLITS:
        official = f"ILSVRC2012_img_{split}"
        names = [split, official, f"{_KAGGLE}/{split}", f"{official}.tar", f"{split}.tar"]
        names += [word + suffix for word in SPELLINGS[split][1:] for suffix in ("", ".tar")]
        stems = (official, *SPELLINGS[split])
        names += [stem + suffix for stem in stems for suffix in TAR_SUFFIXES[1:]]
        present = [name for name in names if os.path.lexists(root / name)]
        # A folder that was made for unpacking, and is still empty, does not hide the archive.
        present.sort(key=lambda name: (root / name).is_dir() and not _first_names(root / name, 1))
        if present:
            path = root / present[0]
            prefix = f"{present[0]}/" if path.is_dir() else ""
            places[split] = Place(path, prefix, unused=tuple(present[1:]))
        elif parts := archives_in(root, re.compile(rf"{split}_images.*{TAR_SUFFIX}")):
            places[split] = Place(parts[0], more=tuple(parts[1:]))  # as on Hugging Face
    return places


def _names_of(split: str) -> tuple[str, ...]:
    return (*SPELLINGS[split], f"ILSVRC2012_img_{split}")


def list_place(place: Place, context: Context) -> Tree:
    if not place.path.exists():
        raise UserError(f"{place.path} is a symbolic link that leads nowhere")
    tree = list_tree(place.path, context.index_dir, context.limits, place.prefix)
    if place.within:
        tree = tree.within(place.within)
    for archive in place.more:
        tree.extend(list_tree(archive, context.index_dir, context.limits))
    if place.more and len({image.source for image in tree.images}) < len(tree.images):
        raise UserError(f"{place.path} and the archives beside it hold images of the same name")
    if place.path.is_dir():
        _open_class_tars(tree, context)
    if place.unused:
        tree.notes.append(f"reading {place.path.name}, and not {' or '.join(place.unused)}")
    return tree


def _open_class_tars(tree: Tree, context: Context) -> None:
    """Unpacking the training archive once leaves a folder of class tars."""
    archives = [s for s in tree.others if _CLASS_TAR.fullmatch(s.source.rpartition("/")[2])]
    if not archives:
        return
    unpacked = {image.source.rpartition("/")[0] for image in tree.images}
    opened = set()
    for archive in archives:
        folder = without_tar_suffix(archive.source)
        if folder in unpacked or archive.source.rpartition("/")[0] in unpacked:
            continue
        path = Path(os.fsdecode(archive.path))
        tree.extend(list_tree(path, context.index_dir, context.limits, f"{folder}/"))
        opened.add(archive.source)
        unpacked.add(folder)  # It may be there in a compressed form too.
    tree.others = [other for other in tree.others if other.source not in opened]


def _places_in_archive(tree: Tree) -> dict[str, Place]:
    places = {}
    for split in SPLITS:
        names = _names_of(split)
        if folders := [folder for folder in tree.folders if folder.rpartition("/")[2] in names]:
            within = max(folders, key=lambda folder: (_KAGGLE in folder, -len(folder)))
            places[split] = Place(tree.root, within=f"{within}/")
    if places or not tree.images:
        return places
    if VALIDATION_PREFIX in tree.images[0].source:
        return {"val": Place(tree.root)}
    return {"train": Place(tree.root)} if tree.inner_tars else {}


def _first_names(folder: Path, depth: int) -> list[str]:
    """A glimpse, which costs the same for a folder of any size."""
    with os.scandir(folder) as scan:
        entries = list(islice((entry for entry in scan if entry.name[0] != "."), 16))
    names = [entry.name for entry in entries]
    for entry in entries:
        if depth > 1 and os.path.isdir(entry):
            names += _first_names(Path(entry), depth - 1)
    return names

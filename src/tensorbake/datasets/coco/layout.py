"""Where the images and annotations of a COCO-style dataset lie."""

import re
from functools import partial
from itertools import chain
from pathlib import Path

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.datasets.splits import SPELLINGS, Place, find_places, split_in
from tensorbake.samples import Sample, file_name
from tensorbake.storage import names_in, searchable

_OFFICIAL_FILE = re.compile(r"(instances|person_keypoints|image_info)_.*\.json")
_ANNOTATIONS_ZIP = re.compile(r"(annotations_trainval|image_info_test)\d{4}\.zip")


def find_splits(files: Files, search: bool = True) -> dict[str, Place]:
    """The place of each split. Empty if the layout does not name any split."""
    for split in SPELLINGS:
        if files.root.name in _official_names(split):
            return {split: Place()}
    return find_places(files, partial(_names_of, plain=files.is_folder), search)


def _official_names(split: str) -> list[str]:
    return [f"{split}{year}{suffix}" for year in (2017, 2014) for suffix in ("", ".zip")]


def _names_of(split: str, plain: bool) -> list[str]:
    """The folder and zip names under which a split may be stored.

    Names such as `val` are included only with `plain`. Otherwise the search decides whether they
    are splits or classes.
    """
    official = [folder + name for name in _official_names(split) for folder in ("", "images/")]
    return official + [
        folder + word for folder in ("", "images/") for word in SPELLINGS[split] * plain
    ]


def name_of(place: Place, files: Files) -> str:
    return place.prefix or (*place.archives, files.root)[0].name


def find_annotations(
    tree: Tree, place: Place, split: str | None, files: Files, context: Context
) -> list[Sample]:
    """The JSON files that could annotate these images: beside them, or else in `annotations/`."""
    name = name_of(place, files)
    found = [other for other in tree.others if other.source.lower().endswith(".json")]
    if found := [file for file in found[:20] if looks_like_coco(file, files)]:
        return _of_split(found, name, split)
    # Parent folders are searched only when `path` points directly at the images.
    above = not place.prefix and not place.archives
    top = place.prefix[: place.prefix[:-1].rfind("/") + 1].removesuffix("images/")
    for root in chain([files.root], searchable(files.root.parents[: 2 * above])):
        beside = files if root == files.root else context.files(root)
        for folder in (f"{top}annotations/", top)[: 1 + (root == files.root)]:
            names = [name for name in beside.names(folder) if name.lower().endswith(".json")]
            found = _of_split([beside.file(folder + name) for name in names[:20]], name, split)
            if found := [file for file in found if looks_like_coco(file, files)]:
                return found
        if root.name != "images" and root != files.root:
            break
    return []


def zip_of_annotations(files: Files, split: str | None) -> Path | None:
    """The published zip of annotations for `split`, if exactly one is beside the images."""
    folder = files.root if files.is_folder else files.root.parent
    names = filter(_ANNOTATIONS_ZIP.fullmatch, chain(*map(names_in, searchable([folder]))))
    wanted = [name for name in names if ("test" in name) == (split == "test")]
    return folder / wanted[0] if len(wanted) == 1 else None


def _of_split(found: list[Sample], place: str, split: str | None) -> list[Sample]:
    """Narrow `found` by the split and year in the file names, and prefer official names."""
    if split:
        found = [file for file in found if split_in(file_name(file)) in (split_in(split), None)]
        found = [file for file in found if split_in(file_name(file))] or found
    if year := re.search(r"(train|val|test)20\d\d", place):
        found = [file for file in found if year[0] in file_name(file)] or found
    official = [file for file in found if _OFFICIAL_FILE.fullmatch(file_name(file))]
    return official or found


def looks_like_coco(file: Sample, files: Files) -> bool:
    if file.error:
        return False
    if _OFFICIAL_FILE.fullmatch(file_name(file)) or file.source.endswith(".coco.json"):
        return True
    if file.size > 64 << 20:
        return False
    data = files.read(file)
    return bool(re.search(rb'"images"\s*:\s*\[', data)) and b'"file_name"' in data

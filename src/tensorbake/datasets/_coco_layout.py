"""Where the images and annotations of a COCO-style dataset lie."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from tensorbake.datasets import Context
from tensorbake.datasets._split_folders import find_split_folders
from tensorbake.datasets._splits import SPELLINGS, split_in
from tensorbake.errors import UserError
from tensorbake.sources.files import Files
from tensorbake.sources.sample import Sample, file_name
from tensorbake.sources.tree import Tree, list_tree

_OFFICIAL_FILE = re.compile(r"(instances|person_keypoints|image_info)_.*\.json")
_OFFICIAL_FOLDER = re.compile(r"(train|val|test)20(14|17)")
_ANNOTATIONS_ZIP = re.compile(r"(annotations_trainval|image_info_test)\d{4}\.zip")


class Place(NamedTuple):
    path: Path  # a folder or archive
    within: str = ""  # the split's folder in an archive that holds several

    def tree(self, files: Files, context: Context) -> Tree:
        if self.path == files.root:
            return files.tree(self.within)
        prefix = f"{self.path.relative_to(files.root)}/" if self.path.is_dir() else ""
        return list_tree(self.path, context.index_dir, context.limits, prefix)


def find_splits(files: Files) -> dict[str, Place]:
    """Empty for images that do not tell which split they are."""
    root, places = files.root, {}
    for split, words in SPELLINGS.items():
        names = [f"{split}{year}{suffix}" for year in (2017, 2014) for suffix in ("", ".zip")]
        inside = [folder / name for name in names for folder in (root, root / "images")]
        official = [path for path in inside if path.is_file() or _has_entries(path)]
        plain = [folder / word for folder in (root, root / "images") for word in words]
        present = official or [path for path in plain if _has_entries(path)]
        if not official and len({path.name for path in present}) > 1:
            raise UserError(
                f"{root} has both `{present[0].name}` and `{present[-1].name}`, which are one "
                "split. Rename one, or set `path` to it."
            )
        if present or root.name in names:
            places[split] = Place(present[0] if present else root)
    return places if places or files.is_folder else _places_in_archive(files)


def _places_in_archive(files: Files) -> dict[str, Place]:
    layout = find_split_folders(files, [], None)
    prefixes = layout.prefixes
    if not prefixes:
        for above in (f"{layout.top}images/", layout.top):
            names = list(filter(_OFFICIAL_FOLDER.fullmatch, files.folders(above)))
            prefixes |= {name[:-4]: f"{above}{name}/" for name in names}
    return {split: Place(files.root, prefixes[split]) for split in SPELLINGS if split in prefixes}


def _has_entries(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    with os.scandir(folder) as scan:
        return any(True for _ in scan)


def find_annotations(
    tree: Tree, place: Place, split: str | None, files: Files, context: Context
) -> list[Sample]:
    """The JSON files that could annotate these images: among them, or else in `annotations/`."""
    found = [other for other in tree.others if other.source.lower().endswith(".json")]
    if found := [file for file in found[:20] if looks_like_coco(file, files)]:
        return _of_split(found, place, split)
    # The parent is searched only when `path` is the images themselves.
    above = place.path == files.root and not place.within
    for root in (files.root, *files.root.parents[: 2 * above]):
        beside = files if root == files.root else Files(root, context.index_dir, context.limits)
        top = place.within[: place.within[:-1].rfind("/") + 1].removesuffix("images/")
        for folder in (f"{top}annotations/", top)[: 1 + (root == files.root)]:
            names = [name for name in beside.names(folder) if name.lower().endswith(".json")]
            found = _of_split([beside.file(folder + name) for name in names[:20]], place, split)
            if found := [file for file in found if looks_like_coco(file, files)]:
                return found
        if root.name != "images" and root != files.root:
            break
    return []


def zip_of_annotations(files: Files, split: str | None) -> Path | None:
    """The published zip, beside the images."""
    folder = files.root if files.is_folder else files.root.parent
    names = sorted(filter(_ANNOTATIONS_ZIP.fullmatch, os.listdir(folder)))
    wanted = [name for name in names if ("test" in name) == (split == "test")]
    return folder / wanted[0] if len(wanted) == 1 else None


def _of_split(found: list[Sample], place: Place, split: str | None) -> list[Sample]:
    """A file that is named after another split or year is about other images."""
    if split:
        found = [file for file in found if split_in(file_name(file)) in (split, None)]
        found = [file for file in found if split_in(file_name(file))] or found
    if year := re.search(r"(train|val|test)20\d\d", place.within or place.path.name):
        found = [file for file in found if year[0] in file_name(file)] or found
    official = [file for file in found if _OFFICIAL_FILE.fullmatch(file_name(file))]
    return official or found


def looks_like_coco(file: Sample, files: Files) -> bool:
    if file.reader == "unreadable":
        return False
    if _OFFICIAL_FILE.fullmatch(file_name(file)) or file.source.endswith(".coco.json"):
        return True
    if file.size > 64 << 20:
        return False
    data = files.read(file)
    return bool(re.search(rb'"images"\s*:\s*\[', data)) and b'"file_name"' in data

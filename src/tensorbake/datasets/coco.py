"""COCO's images, each with its `image_id`."""

import os
import re
from pathlib import Path

from msgspec import Struct

from tensorbake.datasets import BaseDataset, Context
from tensorbake.datasets._common import (
    choose_split,
    note_images_outside,
    refuse_devkit_order,
    reporting_os_errors,
)
from tensorbake.errors import UserError
from tensorbake.sources import SampleReader
from tensorbake.sources.index import indexed
from tensorbake.sources.names import existing_path
from tensorbake.sources.sample import Listing
from tensorbake.sources.text import decode_text, parse_json, read_text
from tensorbake.sources.tree import list_tree
from tensorbake.support.wording import some_of

SPLITS = ("train", "val", "test")
_NUMBERED = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{1,18})\.[A-Za-z]+")


class _Image(Struct):
    id: int | str
    file_name: str


class CocoImages(Struct):
    images: list[_Image]


class Dataset(BaseDataset, frozen=True, kw_only=True):
    """`annotations` is a COCO JSON file, or the zip of them, that names exactly these images."""

    annotations: str | None = None

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        return list(find_splits(existing_path(self.path)))

    @reporting_os_errors()
    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        root = path = existing_path(self.path)
        if places := find_splits(root):
            split = choose_split(split, list(places), root)
            path = places[split]
        prefix = f"{path.relative_to(root)}/" if path != root and path.is_dir() else ""
        listing = list_tree(path, context.index_dir, context.limits, prefix).listing()
        listing.notes += note_images_outside(path, root)
        if self.annotations is None:
            for sample in listing.samples:
                numbered = _NUMBERED.fullmatch(_file_name(sample.source))
                sample.extra = {"image_id": int(numbered[1]) if numbered else None}
            return listing
        file = existing_path(self.annotations, "annotations")
        ids = _read_ids(file, split or "val", context)
        _check_names(ids, {_file_name(sample.source) for sample in listing.samples}, file, path)
        for sample in listing.samples:
            sample.extra = {"image_id": ids[_file_name(sample.source)]}
        return listing


def find_splits(root: Path) -> dict[str, Path]:
    """Empty for images that do not tell which split they are."""
    places = {}
    for split in SPLITS:
        names = [f"{split}{year}{suffix}" for year in (2017, 2014) for suffix in ("", ".zip")]
        inside = [folder / name for name in names for folder in (root, root / "images")]
        inside += [root / split, root / "images" / split]
        present = [path for path in inside if path.is_file() or _has_entries(path)]
        if present or root.name in names:
            places[split] = present[0] if present else root
    return places


def _has_entries(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    with os.scandir(folder) as scan:
        return any(True for _ in scan)


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _read_ids(file: Path, split: str, context: Context) -> dict[str, int | str]:
    def scan() -> CocoImages:
        if file.suffix.lower() != ".zip":
            return parse_json(read_text(file), CocoImages, file)
        wanted = re.compile(rf"(instances|image_info)_{split}\d*\.json")
        for member in list_tree(file, None, context.limits).others:
            if wanted.fullmatch(_file_name(member.source)):
                where = f"{file}: {member.source}"
                try:
                    with SampleReader(context.limits) as reader:
                        data = reader.read(member)
                except UserError as error:
                    raise UserError(f"{where}: {error}") from None
                return parse_json(decode_text(data, where), CocoImages, where)
        raise UserError(f"{file} holds no instances_{split}2017.json")

    ids: dict[str, int | str] = {}
    for image in indexed(file, CocoImages, scan, context.index_dir, split)[0].images:
        if ids.setdefault(_file_name(image.file_name), image.id) != image.id:
            raise UserError(f"{file} gives two ids to images called {_file_name(image.file_name)}")
    return ids


def _check_names(ids: dict[str, int | str], present: set[str], file: Path, path: Path) -> None:
    problems = []
    if missing := ids.keys() - present:
        problems.append(f"{len(missing):,} annotated images are missing: {some_of(missing)}")
    if unknown := present - ids.keys():
        problems.append(f"{len(unknown):,} images are not in the annotations: {some_of(unknown)}")
    if problems:
        raise UserError("\n  ".join([f"{file} does not match {path}", *problems]))

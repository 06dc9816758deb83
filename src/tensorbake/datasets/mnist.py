"""MNIST as published, and others in its form: pairs of idx files, gzipped or not."""

import math
import os
import re
import struct
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tensorbake.containers.array_rows import check_row_count
from tensorbake.containers.compressed import decompress, decompression, is_compressed
from tensorbake.containers.copies import use_copy
from tensorbake.containers.listings import indexed
from tensorbake.containers.planes import plane_samples
from tensorbake.containers.tars import Read
from tensorbake.containers.tree import Tree, file_at
from tensorbake.datasets import Context
from tensorbake.datasets.classes import name_groups, number_names
from tensorbake.datasets.images import ImageDataset
from tensorbake.datasets.parts import files_in
from tensorbake.datasets.splits import SPELLINGS, choose_split, split_in
from tensorbake.errors import Undecided, UserError
from tensorbake.samples import Listing, Sample
from tensorbake.samples.names import existing_path
from tensorbake.storage import reader_at
from tensorbake.support.stamps import stamp
from tensorbake.support.wording import some_of

# Browsers and Kaggle turn the dash before `idx` into a dot.
NAME = re.compile(r"(.*?)(images[-._]idx3|labels[-._]idx1)[-._]ubyte(\.gz|\.bz2|\.xz)?", re.I)
_UNSIGNED_BYTES = b"\0\0\x08"


class _Idx(Struct):
    shape: list[int]
    values: bytes  # filled only for a file of labels
    is_compressed: bool = False

    @property
    def offset(self) -> int:
        return 4 + 4 * len(self.shape)


class _IdxFiles(NamedTuple):
    images: Path
    labels: Path | None


class MnistDataset(ImageDataset, frozen=True, kw_only=True):
    """MNIST's idx files. `path` is their folder, or an image file with its labels beside it."""

    def find_splits(self, context: Context) -> list[str]:
        return [split for split in _find_pairs(existing_path(self.path)) if split]

    def list_split(self, split: str | None, context: Context) -> Listing:
        pairs = _find_pairs(root := existing_path(self.path))
        split = "" if "" in pairs else choose_split(split, list(pairs), root)
        images, labels = pairs[split]
        if labels is None:
            raise UserError(f"{images} has no file of labels, such as {_labels_name(images)}")
        pixels, file_stamp = _read_idx(images, 3, context)
        context.used(file_at(labels))
        numbers = list(_read_idx(labels, 1, context)[0].values)
        count, height, width = pixels.shape
        if count != len(numbers):
            raise UserError(
                f"{images} has {count:,} images, but {labels.name} {len(numbers):,} labels"
            )
        start = Sample("", "span", os.fsencode(images), file_stamp, pixels.offset)
        if pixels.is_compressed:
            size = pixels.offset + math.prod(pixels.shape)
            start.unpacking = decompression(images, file_stamp, size, context.index_dir)
        sources = [f"{split or 'train'}/{row:08d}.png" for row in range(count)]
        samples = plane_samples(sources, start, (1, height, width), numbers)
        names = number_names(numbers)
        name_groups(samples, names)
        tree = Tree(root)
        files = context.files(root if root.is_dir() else root.parent)
        return Listing(self.choose(samples, tree, files), names, notes=tree.notes)


def find_idx_files(root: Path) -> list[Path]:
    return files_in(root, lambda name: bool(NAME.fullmatch(name)))


def _find_pairs(root: Path) -> dict[str, _IdxFiles]:
    """The image and label files of each split, with "" for files whose name has no split.

    A plain file is preferred to its `.gz`.
    """
    found: dict[tuple[str, str], dict[Path, Path]] = {}
    for file in find_idx_files(root if root.is_dir() else root.parent):
        start, kind = _parse(file)
        # Kaggle's copy has each file a second time, in a folder of the same name.
        folder = file.parent.parent if NAME.fullmatch(file.parent.name) else file.parent
        found.setdefault((start, kind), {}).setdefault(folder, file)
    pairs: dict[str, _IdxFiles] = {}
    for (start, kind), files in found.items():
        for folder, file in files.items():
            if kind != "images" or not (root.is_dir() or _parse(root) == (start, kind)):
                continue
            split = split_in(start) or ("test" if "t10k" in start else "")
            if split in pairs or (pairs and not (split and all(pairs))):
                others = some_of([str(pair.images) for pair in pairs.values()])
                sets = [f for (_, k), own in found.items() if k == kind for f in own.values()]
                raise Undecided(
                    f"{root} holds both {others} and {file}. Set `path` to one set's folder, "
                    "or to its file of images.",
                    [{"path": str(images)} for images in sets],
                )
            images = file if root.is_dir() else root
            pairs[split] = _IdxFiles(images, found.get((start, "labels"), {}).get(folder))
    if not pairs:
        raise UserError(
            f"{root} is not a folder with idx files such as train-images-idx3-ubyte.gz, nor one "
            "such file of images"
        )
    return {split: pairs[split] for split in (*SPELLINGS, "") if split in pairs}


def _parse(file: Path) -> tuple[str, str]:
    """The start of the file's name, such as `t10k-`, and `images` or `labels`."""
    found = NAME.fullmatch(file.name)
    return (found[1].lower(), found[2][:6].lower()) if found else ("", "")


def _labels_name(images: Path) -> str:
    return images.name.replace("images", "labels").replace("idx3", "idx1")


def _read_idx(file: Path, axes: int, context: Context) -> tuple[_Idx, int]:
    def scan() -> _Idx:
        location = os.fsencode(file)
        with file.open("rb") as stream:
            status = file.stat()
            if not is_compressed(stream.read(8)):
                return _scan(reader_at(stream), status.st_size, file, axes, context)
        idx = use_copy(
            decompression(file, stamp(status), status.st_size, context.index_dir),
            location,
            lambda: decompress(location, stamp(status), context.limits),
            lambda copy: _scan(copy.read, copy.size, file, axes, context),
        )
        idx.is_compressed = True
        return idx

    return indexed(file, _Idx, scan, context.index_dir, context.limits.max_rows)


def _scan(read: Read, size: int, file: Path, axes: int, context: Context) -> _Idx:
    header = read(4 + 4 * axes, 0)
    if len(header) < 4 + 4 * axes or header[:4] != _UNSIGNED_BYTES + bytes([axes]):
        what = "labels" if axes == 1 else "images"
        raise UserError(f"{file} is not an idx file of {what} in unsigned bytes")
    idx = _Idx(list(struct.unpack_from(f">{axes}I", header, 4)), b"")
    if size != (needed := idx.offset + math.prod(idx.shape)) or 0 in idx.shape[1:]:
        cause = "truncated" if size < needed else "damaged"
        raise UserError(f"{file} is {cause}: it has {size:,} bytes, and its header says {needed:,}")
    check_row_count(idx.shape[0], file, context.limits)
    if axes == 1:
        idx.values = read(idx.shape[0], idx.offset)
    return idx


DATASET = MnistDataset

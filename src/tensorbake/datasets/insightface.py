"""InsightFace's verification sets, such as `lfw.bin`: pairs of images, and whether each matches."""

import os
from pathlib import Path

from msgspec import Struct

from tensorbake.containers.files import Files
from tensorbake.containers.listings import indexed
from tensorbake.containers.pickles import (
    byte_strings,
    find_strings,
    load_pickle,
    place_strings,
    whole_numbers,
)
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.datasets.images import ImageDataset
from tensorbake.errors import UserError
from tensorbake.samples import Listing, Sample
from tensorbake.samples.names import existing_path, spell


class _Pairs(Struct):
    sizes: list[int]
    offsets: list[int] | None
    are_png: list[bool]
    matches: list[int]


class InsightFaceDataset(ImageDataset, frozen=True, kw_only=True):
    """Both images of a pair have the label 1 if they show the same person, and else 0."""

    def list_split(self, split: str | None, context: Context) -> Listing:
        path = existing_path(self.path)
        files = context.files(path.parent)
        file = files.file(spell(os.fsencode(path.name)))
        pairs, _ = indexed(path, _Pairs, lambda: _scan(path, file, files), context.index_dir)
        samples = place_strings(file, 0, pairs.sizes, pairs.offsets, context.index_dir)
        for index, (sample, is_png) in enumerate(zip(samples, pairs.are_png, strict=True)):
            sample.source = f"{file.source}/{index:08d}.{'png' if is_png else 'jpg'}"
            sample.label, sample.extra = pairs.matches[index // 2], {"pair": index // 2}
        tree = Tree(path)
        return Listing(self.choose(samples, tree, files), ["different", "same"], notes=tree.notes)


def _scan(path: Path, file: Sample, files: Files) -> _Pairs:
    value = load_pickle(data := files.read(file), str(path))
    is_two = (
        isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], list | tuple)
    )
    matches = whole_numbers(value[1]) if is_two else None
    if not matches or not set(matches) <= {0, 1}:
        raise UserError(f"{path} is not a pickle of a list of images and a list of true or false")
    images = byte_strings(value[0])
    if len(images) != 2 * len(matches):
        raise UserError(f"{path} has {len(images):,} images for {len(matches):,} pairs")
    are_png = [image.startswith(b"\x89PNG") for image in images]
    return _Pairs(list(map(len, images)), find_strings(data, images), are_png, matches)


DATASET = InsightFaceDataset

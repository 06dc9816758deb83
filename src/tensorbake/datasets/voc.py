"""PASCAL VOC as published: the images of a list in `ImageSets`, each with its mask."""

import re
from collections import Counter
from typing import Literal

from tensorbake.datasets import Context
from tensorbake.datasets._common import archives_in, reporting_os_errors
from tensorbake.datasets._images import ImageDataset, Text
from tensorbake.datasets._splits import choose_split, split_named, splits_among
from tensorbake.errors import UserError
from tensorbake.sources.files import Files
from tensorbake.sources.names import TAR_SUFFIX, existing_path
from tensorbake.sources.sample import Listing
from tensorbake.sources.tables import SPACES, Table
from tensorbake.sources.tree import Tree
from tensorbake.support.wording import some_of

_ARCHIVE = re.compile(rf"VOC(trainval|test|2012test).*{TAR_SUFFIX}")
_LISTS = {"segmentation": "ImageSets/Segmentation/", "main": "ImageSets/Main/"}
_IMAGES = "JPEGImages"


class Dataset(ImageDataset, frozen=True, kw_only=True):
    """A split is a list of the `task`. `masks` is the folder that the partner `mask` lies in."""

    year: int | None = None
    task: Literal["segmentation", "main"] | None = None  # None: segmentation, if it has lists
    masks: Text = "SegmentationClass"

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        """Lists that repeat the images of these, such as `trainval`, are served when asked for."""
        files = self.files(context)
        lists = self._lists(files, self._top(files))
        return [split for split in lists if split_named(split)] or list(lists)[:1]

    def files(self, context: Context) -> Files:
        root = existing_path(self.path)
        return Files(root, context.index_dir, context.limits, archives_in(root, _ARCHIVE))

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.files(context)
        top = self._top(files)
        lists = self._lists(files, top)
        present = self.splits(context)
        source = lists.get(split or "") or lists[choose_split(split, present, files.root)]
        samples = [files.file(f"{top}{_IMAGES}/{stem}.jpg") for stem in _read_stems(source, files)]
        if all(sample.reader == "unreadable" for sample in samples):
            raise UserError(f"{files.root}: none of the images of {source} is in {top}{_IMAGES}")

        def mask_of(image: str) -> str:
            stem = image.removeprefix(f"{top}{_IMAGES}/").removesuffix(".jpg")
            return f"{top}{self.masks}/{stem}.png"

        tree = Tree(files.root)
        is_a_choice = self.task is None and _LISTS["segmentation"] in source
        if is_a_choice and files.names(top + _LISTS["main"]):
            tree.notes.append(f"reading {source}; `task: main` reads the lists for detection")
        return Listing(self.choose(samples, tree, files, mask=mask_of), notes=tree.notes)

    def _top(self, files: Files) -> str:
        """The prefix of the year's folder."""
        tops = find_years(files)
        if not tops:
            raise UserError(
                f"{files.root} is not PASCAL VOC: no folder has both {_IMAGES} and ImageSets"
            )
        names = [top.rstrip("/") or files.root.name for top in tops]
        if self.year is not None:
            tops = [top for top, name in zip(tops, names, strict=True) if str(self.year) in name]
        if len(tops) != 1:
            advice = "`year`" if self.year is None else "`year` or `path` to one of them"
            raise UserError(f"{files.root} holds {some_of(names)}. Set the dataset's {advice}.")
        return tops[0]

    def _lists(self, files: Files, top: str) -> dict[str, str]:
        """The source of each split's list."""
        for task in [self.task] if self.task else list(_LISTS):
            folder = top + _LISTS[task]
            if stems := [name[:-4] for name in files.names(folder) if name.endswith(".txt")]:
                others = sorted(stems, key=lambda stem: stem != "trainval")
                names = splits_among(stems, files.root)
                names |= {stem: stem for stem in others if not split_named(stem)}
                return {split: f"{folder}{stem}.txt" for split, stem in names.items()}
        raise UserError(f"{files.root} has no lists of images in {folder}")


def find_years(files: Files) -> list[str]:
    return [top for top in files.find(_IMAGES, depth=3) if "ImageSets" in files.folders(top)]


def _read_stems(source: str, files: Files) -> list[str]:
    """A class's list follows each stem with a number. SBD's give two paths in place of it."""
    file = files.file(source)
    table = Table(files.text(file), files.describe(file), separators=(SPACES,))
    names = [*table.titles, *(cells[0] for _, cells in table.bare_rows())]
    stems = [name.rpartition(f"{_IMAGES}/")[2].removesuffix(".jpg") for name in names]
    if not stems:
        raise UserError(f"{table.where} names no image")
    if len(set(stems)) < len(stems):
        repeated = [stem for stem, count in Counter(stems).items() if count > 1]
        raise UserError(f"{table.where} names images twice: {some_of(repeated)}")
    return stems

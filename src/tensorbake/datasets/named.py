"""Join the rows of an annotation file with the images that they name."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.datasets.splits import split_in
from tensorbake.errors import Undecided
from tensorbake.samples import Listing, Sample, spread
from tensorbake.samples.name_index import NameIndex
from tensorbake.samples.names import is_image, is_picture
from tensorbake.support.wording import some_of

_NAMES_TO_JUDGE_BY = 50


class NamedFiles:
    """Finds files by their full path in the dataset. The suffix may be missing, as on Kaggle."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self._index = functools.cache(self._list)

    def find(self, source: str) -> Sample:
        found = self.files.file(source)
        if not found.error or (is_picture(source) and source.isascii()):
            return found
        folder, slash, name = source.rpartition("/")
        names = [match.source for match in self._index(folder + slash).find(name)]
        if len(names := list(filter(is_image, names)) or names) > 1:
            found.error = f"it could be any of {some_of(names)}"
        return self.files.file(folder + slash + names[0]) if len(names) == 1 else found

    def _list(self, folder: str) -> NameIndex:
        names = filter(is_picture, self.files.names(folder))
        return NameIndex(Sample(name, "file", b"", 0) for name in names)


class _Start(NamedTuple):
    """Turns a name into a dataset path by replacing the prefix `above` with `folder`."""

    above: str
    folder: str

    def path_of(self, name: str) -> str:
        return self.folder + tidy(name).removeprefix(self.above)


def tidy(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


def probes_of(names: Sequence[str]) -> list[str]:
    """A sample of `names` to look up on trial.

    It includes the first names, in case only the first images were downloaded.
    """
    names = list(filter(None, names))
    some = (*names[:_NAMES_TO_JUDGE_BY], *spread(names, _NAMES_TO_JUDGE_BY))
    return list(dict.fromkeys(map(tidy, some)))


def match_names(
    names: Sequence[str], tree: Tree, table: str, key: str, context: Context
) -> Callable[[str], str]:
    """A function from a name in an annotation file to the image's path in `tree`.

    The folder that the names are relative to is decided once, for all of them. `table` is the
    annotation file's path in the tree, and `key` is the config key that sets that folder.
    """
    index = NameIndex((*tree.images, *(one for one in tree.others if is_picture(one.source))))
    probes, own = probes_of(names), table[: table.rfind("/") + 1]
    if any(os.path.isabs(name) and os.path.exists(name) for name in probes):
        return tidy
    starts = {_Start("", own)}
    for name in probes:
        # An absolute path may come from another machine, so match its file name only.
        find = index.with_file_name if re.match(r"/|\w:/", name) else index.find
        starts.update(_start_of(name, match.source) for match in find(name))
    hits = {start: sum(bool(index.at(start.path_of(name))) for name in probes) for start in starts}
    most, matches = max(hits.values()), list(map(len, map(index.find, probes)))
    if most < sum(matches) and max(matches) == 1:
        context.chose(f"the names in {table} are matched with the images of every folder")
        return lambda name: found[0].source if len(found := index.find(name)) == 1 else tidy(name)
    least = most if most == len(probes) else most / 2
    best = [start for start, count in hits.items() if count >= least]
    for is_preferred in (
        lambda folder: folder in (own, ""),
        lambda folder: folder == own,
        lambda folder: split_in(table) and split_in(folder, True) == split_in(table),
    ):
        best = [start for start in best if is_preferred(start.folder)] or best
    if len(folders := {start.folder for start in best}) > 1:
        others = "" if key == "root" else ", and `annotations` to the file"
        raise Undecided(
            f"the names in {table} fit several folders of {tree.root}: {some_of(folders)}. "
            f"Set the dataset's `{key}` to the right one{others}.",
            [{key: str(tree.root / folder)} for folder in sorted(folders) if not others],
        )
    if (start := max(best, key=lambda start: (hits[start], start))).folder != own:
        context.chose(f"the names in {table} start at {start.folder or 'the top folder'}")
    return start.path_of


def _start_of(name: str, source: str) -> _Start:
    above, folders = name.split("/")[:-1], source.split("/")[:-1]
    while above and folders and above[-1] == folders[-1]:
        del above[-1], folders[-1]
    return _Start(*("".join(f"{part}/" for part in parts) for parts in (above, folders)))


def named_listing(samples: list[Sample], tree: Tree, file_name: str) -> Listing:
    """A listing of `samples`, with a note on the images that the file `file_name` omits."""
    named = {sample.source for sample in samples}
    read = named | {file_name}
    others = [sample for sample in (*tree.images, *tree.others) if sample.source not in read]
    listing = Listing(samples, passed_over=tree.hidden + len(others), notes=list(tree.notes))
    if unnamed := {image.source for image in tree.images} - named:
        listing.passed_over -= len(unnamed)
        listing.notes.append(
            f"{len(unnamed):,} images are not in {file_name}, and are left out: {some_of(unnamed)}"
        )
    return listing

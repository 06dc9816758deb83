"""Find the image of each row of a table: a file that it names, or bytes that it holds."""

import functools
import os
import posixpath
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from tensorbake.datasets import Context
from tensorbake.datasets._splits import split_in
from tensorbake.datasets._table_columns import Images
from tensorbake.errors import UserError
from tensorbake.sources.files import Files
from tensorbake.sources.names import confine, is_image, spell
from tensorbake.sources.parquet import group_unpacking
from tensorbake.sources.sample import Sample
from tensorbake.sources.tree import unreadable
from tensorbake.support.wording import some_of

_NAMES_TO_JUDGE_BY = 50
_MAX_SUBFOLDERS = 50


class NamedFiles:
    """The files that paths lead to. Their sources start at `top`, which is above them all."""

    def __init__(self, top: Path, context: Context) -> None:
        self.files = Files(top, context.index_dir, context.limits)
        self._top = f"{spell(os.fsencode(top)).rstrip('/')}/"
        self._by_name = functools.cache(self._list_by_name)

    def find(self, path: str) -> Sample:
        """`path` is absolute. It may lack its suffix, as Kaggle's ids do.

        macOS spells accents in file names in another way than keyboards do, and either matches.
        """
        source = path.removeprefix(self._top)
        found = self.files.file(source)
        if found.reader != "unreadable" or (is_image(source) and source.isascii()):
            return found
        folder = source[: source.rfind("/") + 1]
        names = self._by_name(folder).get(normalize("NFC", source[len(folder) :]), [])
        if len(names) > 1:
            found.member = f"it could be any of {some_of(names)}"
        return self.files.file(folder + names[0]) if len(names) == 1 else found

    def _list_by_name(self, folder: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in filter(is_image, self.files.names(folder)):
            for key in (name, name.rpartition(".")[0]):
                found.setdefault(normalize("NFC", key), []).append(name)
        return found


def absolute_paths(names: Iterable[str], start: Path) -> list[str]:
    """An empty name stays empty."""
    folder = spell(os.fsencode(start))
    names = (name.replace("\\", "/") for name in names)
    return [name and posixpath.normpath(posixpath.join(folder, name)) for name in names]


def common_top(root: Path, paths: Iterable[str]) -> Path:
    """`root`, or the nearest folder above it that also holds the files which lie outside it."""
    prefix = f"{spell(os.fsencode(root))}/"
    outside = {posixpath.dirname(path) for path in paths if path and not path.startswith(prefix)}
    present = [folder for folder in outside if os.path.isdir(folder)] if root.is_dir() else []
    return Path(os.path.commonpath([root, *present]))


def find_start(table: Path, names: list[str], context: Context) -> Path:
    """The table's folder; or, if no image is there, the one folder nearby that has them."""
    if not names or has_images(folder := table.parent, names, context):
        return table.parent
    inner = _subfolders(folder)
    for nearby in (inner, [one for sub in inner for one in _subfolders(sub)], folder.parents[:2]):
        found = [start for start in nearby if has_images(start, names, context)]
        if split := split_in(table.name):
            found = [one for one in found if split_in(one.name) == split] or found
        if len(found) > 1:
            raise UserError(
                f"the names in {table} fit several folders: {some_of(list(map(str, found)))}. "
                "Set the dataset's `root` to the right one."
            )
        if found:
            return found[0]
    return folder


def has_images(start: Path, names: list[str], context: Context) -> bool:
    """Whether any of the first names leads to a file."""
    finder = NamedFiles(Path("/"), context)
    paths = absolute_paths(islice(filter(None, names), _NAMES_TO_JUDGE_BY), start)
    return any(finder.find(path).reader != "unreadable" for path in paths)


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as scan:
        found = [Path(entry) for entry in scan if entry.name[0] != "." and entry.is_dir()]
    found = [path for path in found if os.access(path, os.R_OK | os.X_OK)]
    return sorted(found) if len(found) <= _MAX_SUBFOLDERS else []


def named_rows(images: Images) -> list[int]:
    """The rows whose image is a file of its own."""
    return images.without_bytes if images.leaf else list(range(len(images.names)))


def embedded_samples(
    table: Path, name: str, stamp: int, images: Images, index_dir: Path | None
) -> list[Sample]:
    """A source tells the table, the row, and the image's own name if it has one."""
    location, stem = os.fsencode(table), name.rpartition("/")[2].partition(".")[0]
    samples: list[Sample] = []
    for group, (count, size) in enumerate(images.groups):
        rows = range(len(samples), len(samples) + count)
        unpacking = group_unpacking(table, stamp, images.leaf, group, rows, size, index_dir)
        for row in rows:
            own = images.names[row].replace("\\", "/").rpartition("/")[2]
            is_usable = own.strip(".") and "\0" not in own and len(own) < 200
            source = f"{name}/{row:08d}/{own}" if is_usable else f"{name}/{stem}_{row:08d}"
            samples.append(
                Sample(source, "parquet", location, stamp, row, 0, images.leaf, unpacking=unpacking)
            )
    return samples


def no_image(table: Path, name: str, place: str) -> Sample:
    return unreadable(confine(f"{name}/{place}"), os.fsencode(table), "it has no image")

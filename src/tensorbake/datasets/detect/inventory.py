"""Every file at a path, and what its name says about it."""

import functools
import os
import re
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any, NamedTuple

from tensorbake.containers.files import Files
from tensorbake.datasets import Context
from tensorbake.datasets.splits import split_in
from tensorbake.errors import UserError
from tensorbake.samples import Sample
from tensorbake.samples.name_index import NameIndex
from tensorbake.samples.names import (
    ARCHIVE_SUFFIXES,
    PICTURE_SUFFIX,
    is_picture,
    without_tar_suffix,
)
from tensorbake.support.wording import some_of
from tensorbake.tables.delimited import DelimitedTable

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".lst", ".list", ".names")
_DATA_SUFFIXES = (
    *(".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".arrow", ".xml", ".mat", ".xls", ".xlsx"),
    *(
        ".ods",
        ".npy",
        ".npz",
        ".pkl",
        ".pickle",
        ".h5",
        ".hdf5",
        ".mdb",
        ".tfrecord",
        ".rec",
        ".gz",
    ),
)
_CLUTTER = re.compile(
    r"readme|licen[sc]e|copying|citation|changelog|submission|(md5|sha\d*|check)sum|filestate"
    r"|dataset_(infos?|dict)|^state\.json|_stats\.json|\.(md|rst|pdf|docx?|html?|py|sh|m|ipynb|log)$"
)
_TELLING = re.compile(r"label|class|categor|annot|truth|target|(?<![a-z])gt(?![a-z])|split")
# A string of JSON, or a word with a picture's suffix.
_NAME = re.compile(
    rf'"([^"]{{1,1024}})"|(?<![^\s,;])([^\s,;"]{{1,1024}}?{PICTURE_SUFFIX})'.encode(), re.I
)
# The most tables that are opened. If a folder has more files of one suffix, they are not tables.
_MAX_TABLES = 60
_MAX_TABLE_BYTES = 256 << 20


class DatasetReading(NamedTuple):
    """One way to read the files."""

    settings: dict[str, Any]  # the dataset's config keys
    reason: str  # a clause that follows "because" in a message
    is_published: bool = False  # In a published layout, files for other tasks may stay unread.
    doubt: str = ""  # why the user must confirm this reading
    is_an_answer: bool = (
        False  # whether it is one of several readings that its kind could not choose from
    )
    subset: str = ""  # the path of a list that picks the samples
    note: str = ""

    def with_keys(self, keys: dict[str, Any]) -> "DatasetReading":
        return self._replace(settings=self.settings | keys)


class Inventory:
    def __init__(self, root: Path, context: Context) -> None:
        self.root, self.context = root, context
        self.files = Files(root, context.index_dir, context.limits, is_sample=is_picture)
        self.tree = self.files.tree()
        self.pictures = [picture.source for picture in self.tree.images]
        self.rows = functools.cache(self._rows)

    def key(self, sample: Sample) -> Hashable:
        """A key that is the same for a listed sample and for the file that holds it."""
        return sample.path if self.files.is_folder else (sample.path, sample.offset)

    def path(self, source: str) -> str:
        return os.fsdecode(self.files.file(source).path)

    @functools.cached_property
    def index(self) -> NameIndex:
        return NameIndex(self.tree.images)

    @functools.cached_property
    def texts(self) -> list[str]:
        """The text files that could describe many images, the nearest to the top first."""
        groups: dict[tuple[str, str], list[str]] = {}
        for file in self.tree.others:
            if file.source.lower().endswith(TEXT_SUFFIXES) and not is_clutter(file.source):
                place = file.source.rpartition("/")[0], file.source.rpartition(".")[2]
                groups.setdefault(place, []).append(file.source)
        few = [source for group in groups.values() if len(group) <= _MAX_TABLES for source in group]
        few = [source for source in few if not self._is_beside_an_image(source)]
        return sorted(few, key=lambda source: source.count("/"))[:_MAX_TABLES]

    def is_evidence(self, source: str) -> bool:
        """Whether a file that is not a picture may describe the pictures, or contain more."""
        name = source.rpartition("/")[2].lower()
        if is_clutter(source):
            return False
        if name.endswith(ARCHIVE_SUFFIXES):
            stem = without_tar_suffix(source).removesuffix(".zip")
            return stem not in self.tree.folders  # A folder of the same name means it was unpacked.
        if name.endswith(_DATA_SUFFIXES) or self._is_beside_an_image(source):
            return True
        if not name.endswith(TEXT_SUFFIXES):
            return False
        is_telling = _TELLING.search(source.lower()) or split_in(name)
        return bool(is_telling or source not in self.texts or self._mentions_images(source))

    def names_images(self, source: str) -> bool:
        """Whether `source` could be read as a table that names the pictures."""
        if source.lower().endswith((".json", ".jsonl", ".ndjson")):
            return self._mentions_images(source)
        return any(self.index.with_file_name(name) for name, _ in self.rows(source))

    def _mentions_images(self, source: str) -> bool:
        file = self.files.file(source)
        if file.error or file.size > _MAX_TABLE_BYTES:
            return not file.error
        names = (found[1] or found[2] for found in _NAME.finditer(self.files.read_once(file)))
        is_named = any(self.index.with_file_name(one.decode(errors="replace")) for one in names)
        return is_named or any(self.index.with_file_name(name) for name, _ in self.rows(source))

    def _rows(self, source: str) -> list[tuple[str, list[str]]]:
        """Each row's name and values, if the file is a table of text."""
        file = self.files.file(source)
        try:
            text = self.files.text(file) if file.size <= _MAX_TABLE_BYTES else ""
            table = DelimitedTable(text, source, lambda cell: bool(self.index.with_file_name(cell)))
            rows = [row for row in table.bare_rows() if len(row.cells) > table.name_column]
        except UserError:
            return []
        columns = table.value_columns(rows)
        found = [
            (cells[table.name_column], [cells[column] for column in columns if column < len(cells)])
            for _, cells in rows
        ]
        return [] if self._numbers_folders(found) else found

    def _numbers_folders(self, rows: list[tuple[str, list[str]]]) -> bool:
        """Whether the rows give each class folder a number, as in `cat,3`.

        The number may be the stem of an image, such as `3.jpg`, by chance. If every number is the
        stem of an image in that row's folder, the rows may as well be a table of those images.
        """
        folders = {folder.rpartition("/")[2] for folder in self.tree.folders}
        numbered = [(name, values[0]) for name, values in rows if values and name.isdecimal()]
        named = {folder for _, folder in numbered}
        if len(named) != len(rows) or not named <= folders:
            return False
        return not all(
            any(
                image.source.split("/")[-2:-1] == [folder] for image in self.index.with_file_name(n)
            )
            for n, folder in numbered
        )

    def _is_beside_an_image(self, source: str) -> bool:
        name = source.rpartition("/")[2]
        stems = (name.rpartition(".")[0], name.partition(".")[0])
        return any(stem and self.index.with_file_name(stem) for stem in stems)


def is_clutter(source: str) -> bool:
    return bool(_CLUTTER.search(source.rpartition("/")[2].lower()))


def summary_of(sources: Collection[str], most: int = 3) -> str:
    """Summarise paths for a message: a few in full, or else a glob for each suffix and depth."""
    groups: dict[tuple[int, str], list[list[str]]] = {}
    for source in sources:
        *folders, name = source.split("/")
        groups.setdefault((len(folders), os.path.splitext(name)[1]), []).append([*folders, name])
    patterns: list[str] = []
    for (depth, suffix), paths in groups.items():
        if len(paths) <= most or (
            not depth and len(paths) <= _MAX_TABLES and not is_picture(suffix)
        ):
            patterns += map("/".join, paths)
            continue
        levels = [set(level) for level in zip(*paths, strict=True)]
        parts = [min(names) if len(names) == 1 else "*" for names in levels]
        if 1 < len(levels[0]) <= most and len(levels) > 1:
            parts[0] = f"{{{','.join(sorted(levels[0]))}}}"
        patterns.append("/".join(parts) + suffix * (parts[-1] == "*"))
    return some_of(patterns, 6)

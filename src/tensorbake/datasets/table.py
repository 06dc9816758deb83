"""Tables with a row for each image: CSV, TSV, JSON Lines or Parquet, with paths or the images."""

import os
from pathlib import Path
from typing import NamedTuple

from tensorbake.datasets import Context
from tensorbake.datasets._classes import Numbering, name_groups
from tensorbake.datasets._common import declared_file, reject, reporting_os_errors
from tensorbake.datasets._images import ImageDataset, Text
from tensorbake.datasets._parts import Parts, find_parts
from tensorbake.datasets._splits import SPELLINGS, choose_split, split_named
from tensorbake.datasets._table_columns import SUFFIXES, Columns, Images, Keys, read_columns
from tensorbake.datasets._table_images import (
    NamedFiles,
    absolute_paths,
    common_top,
    embedded_samples,
    find_start,
    named_rows,
    no_image,
)
from tensorbake.datasets._table_labels import UNLABELLED, number_labels
from tensorbake.errors import UserError
from tensorbake.sources.sample import Listing, Sample
from tensorbake.sources.tables import Column
from tensorbake.sources.tree import Tree
from tensorbake.support.wording import printable, some_of


class _Table(NamedTuple):
    file: Path
    name: str  # within the dataset
    columns: Columns
    stamp: int

    def where(self, row: int) -> str:
        return f"{self.name}, {self.columns.place(row)}"


class Dataset(ImageDataset, frozen=True, kw_only=True):
    """`image`, `label` and `text` name columns. `root` is where the images' paths start.

    Whole numbers are labels as they are, and words are numbered in sorted order, unless `classes`
    is `sorted`, `numbers`, `none` or a file.
    """

    image: Column | None = None
    label: Column | None = None
    text: Column | None = None
    root: Text | None = None
    classes: Text | None = None

    def __post_init__(self) -> None:
        if self.classes == "none" and self.label is not None:
            raise ValueError("`label` names a column of labels, and `classes: none` wants none")

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        parts = find_tables(self.path)
        return parts.splits() or _splits_of_rows(self._read(parts, parts.files, context))

    def list_split(self, split: str | None, context: Context) -> Listing:
        parts = find_tables(self.path)
        files, notes = parts.of_split(split)
        # Every split is read, so that they share one numbering of the classes.
        others = [file for file in parts.files if parts.split_of(file) and file not in files]
        every = self._read(parts, files + others, context)
        tables = every[: len(files)]
        numbering = number_labels(
            {t.file: t.columns for t in every}, self.classes, parts.root, notes
        )
        rows_splits = [] if parts.splits() else _splits_of_rows(tables)
        wanted = choose_split(split, rows_splits, parts.files[0]) if rows_splits else None

        finder, found = self._find_images(tables, parts.root, context, notes)
        rows = [
            (table, row, sample)
            for table, samples in zip(tables, found, strict=True)
            for row, sample in enumerate(samples)
            if not wanted or _split_of_row(table, row) == wanted
        ]
        if wanted:
            notes += _note_rows_in_no_split(tables)
        _annotate(rows, numbering)
        tree = Tree(finder.files.root, notes=notes + self._note_unused(tables[0]))
        samples = self.choose(_without_repeats(rows, tree.notes), tree, finder.files)
        name_groups(samples, numbering.class_names)
        return Listing(samples, numbering.class_names, notes=tree.notes)

    def _read(self, parts: Parts, files: list[Path], context: Context) -> list[_Table]:
        keys = Keys(self.image, self.label, self.text, self.classes != "none")
        return [_Table(f, parts.name_of(f), *read_columns(f, keys, context)) for f in files]

    def _find_images(
        self, tables: list[_Table], root: Path, context: Context, notes: list[str]
    ) -> tuple[NamedFiles, list[list[Sample]]]:
        """A sample for each row of each table, with its partners."""
        if self.root:
            root = Path(os.path.abspath(declared_file(root, self.root, "root")))
        paths: dict[tuple[Path, str | None], dict[int, str]] = {}
        for table in tables:
            own = table.columns.images
            names = [own.names[row] for row in named_rows(own)]
            start = root if self.root else find_start(table.file, names, context)
            if not self.root and start != table.file.parent:
                notes.append(f"the paths in {table.name} start at {start}")
            for name, images in [(None, own), *table.columns.partners.items()]:
                rows = named_rows(images)
                absolute = absolute_paths((images.names[row] for row in rows), start)
                paths[table.file, name] = dict(zip(rows, absolute, strict=True))
        top = common_top(root, (path for own in paths.values() for path in own.values()))
        finder = NamedFiles(top, context)

        def samples_of(table: _Table, name: str | None, images: Images) -> list[Sample]:
            held = embedded_samples(table.file, table.name, table.stamp, images, context.index_dir)
            samples = dict(enumerate(held))
            for row, path in paths[table.file, name].items():
                place = table.columns.place(row)
                samples[row] = (
                    finder.find(path) if path else no_image(table.file, table.name, place)
                )
                if samples[row].reader == "unreadable":
                    reject(samples[row], f"{table.where(row)}: {samples[row].member}")
            return list(samples.values())

        found = []
        for table in tables:
            found.append(samples := samples_of(table, None, table.columns.images))
            _refuse_all_missing(table, samples)
            _check_partners(table, tables[0])
            for name, images in table.columns.partners.items():
                for sample, partner in zip(samples, samples_of(table, name, images), strict=True):
                    sample.partners = (sample.partners or {}) | {name: partner}
        return finder, found

    def _note_unused(self, table: _Table) -> list[str]:
        columns = table.columns
        if columns.labels and not any(columns.labels):
            return [f"the images get no labels, as `{printable(columns.label_heading)}` is empty"]
        if columns.label_heading or columns.texts or self.classes == "none" or not columns.unused:
            return []
        return [
            f"warning: the images get no labels, although {table.name} has "
            f"{some_of(columns.unused)}. Set the dataset's `label` to one, or `classes: none`."
        ]


def find_tables(path: str | None) -> Parts:
    """In a folder, Hugging Face's `metadata` files come first, then Parquet, then any table."""
    parts = find_parts(path, SUFFIXES, "CSV, TSV, JSON Lines or Parquet file")
    if not os.path.isdir(os.path.expanduser(path or "")):
        return parts
    files = [file for file in parts.files if is_metadata(file)]
    files = files or [file for file in parts.files if file.suffix.lower() == ".parquet"]
    files = files or [file for file in parts.files if "submission" not in file.name] or parts.files
    by_name = {(parts.split_of(file), file.name) for file in files}
    if len(by_name) < len(files) and not is_metadata(files[0]):
        folders = {parts.name_of(file.parent) for file in files}
        raise UserError(
            f"{parts.root} holds several sets of tables, in {some_of(folders)}. Set `path` to one "
            "of these folders, or to a glob that takes them all."
        )
    if unread := [parts.name_of(file) for file in set(parts.files).difference(files)]:
        parts.notes.append(f"other tables were not read: {some_of(unread)}")
    return parts._replace(files=files)


def is_metadata(file: Path) -> bool:
    return file.stem.lower() == "metadata"


def _split_of_row(table: _Table, row: int) -> str | None:
    """By a column such as `split`, or by the folders that one `metadata` file is above."""
    if table.columns.splits:
        return table.columns.splits[row]
    folders = table.columns.images.names[row].replace("\\", "/").split("/")[:-1]
    return next(filter(None, map(split_named, folders)), None)


def _splits_of_rows(tables: list[_Table]) -> list[str]:
    if not all(table.columns.splits or is_metadata(table.file) for table in tables):
        return []
    rows = ((table, row) for table in tables for row in range(len(table.columns.images.names)))
    present = {_split_of_row(*row) for row in rows}
    # One folder called `train` among others is a class.
    if None in present and len(present) < 3:
        return []
    return [split for split in SPELLINGS if split in present]


def _note_rows_in_no_split(tables: list[_Table]) -> list[str]:
    rows = ((table, row) for table in tables for row in range(len(table.columns.images.names)))
    places = [table.where(row) for table, row in rows if not _split_of_row(table, row)]
    return [f"warning: leaving out the rows that are in no split: {some_of(places)}"] * bool(places)


def _refuse_all_missing(table: _Table, samples: list[Sample]) -> None:
    if samples and all(sample.reader == "unreadable" for sample in samples):
        raise UserError(
            f"none of the images that {table.file} names is there: "
            f"{some_of([name for name in table.columns.images.names[:3] if name])}. Set the "
            "dataset's `root` to where their paths start, or `image` to the column that has them."
        )


def _check_partners(table: _Table, first: _Table) -> None:
    if names := table.columns.partners.keys() ^ first.columns.partners.keys():
        raise UserError(f"only one of {first.file} and {table.file} has {some_of(names)}")


def _annotate(rows: list[tuple[_Table, int, Sample]], numbering: Numbering) -> None:
    """A split whose column of labels is empty has none. Otherwise every row needs one."""
    has_labels = any(table.columns.labels and table.columns.labels[row] for table, row, _ in rows)
    for table, row, sample in rows:
        columns = table.columns
        if columns.texts and (text := columns.texts[row]) is not None:
            sample.extra = {"text": text}
        cell = columns.labels[row] if columns.labels else ""
        sample.label = numbering.labels.get(cell)
        if problem := columns.problems.get(row):
            reject(sample, f"{table.where(row)}: {problem}")
        elif has_labels and sample.label is None and sample.reader != "unreadable":
            if not cell:
                reject(sample, f"{table.where(row)}: it has no label")
            elif not (cell == UNLABELLED and numbering.class_names):
                reject(sample, f"{table.where(row)}: `{printable(cell):.60}` is no class's label")


def _without_repeats(rows: list[tuple[_Table, int, Sample]], notes: list[str]) -> list[Sample]:
    first: dict[str, tuple[_Table, int, Sample]] = {}
    repeated = set()
    for table, row, sample in rows:
        its_table, its_row, earlier = first.setdefault(sample.source, (table, row, sample))
        if earlier is sample or earlier.reader == "unreadable":
            continue
        if (earlier.label, earlier.extra, earlier.reader) == (
            sample.label,
            sample.extra,
            sample.reader,
        ):
            repeated.add(sample.source)
        else:
            both = f"{its_table.where(its_row)} and {table.where(row)}"
            reject(earlier, f"{both} both name it, with different labels or texts")
    if repeated:
        notes.append(f"warning: rows that are repeated count once: {some_of(repeated)}")
    return [sample for _, _, sample in first.values()]

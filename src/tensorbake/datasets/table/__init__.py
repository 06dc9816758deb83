"""Tables with a row for each image: CSV, TSV, JSON or Parquet, with paths or the images."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree, file_at
from tensorbake.datasets import Context, declared_file
from tensorbake.datasets.classes import Numbering, name_groups
from tensorbake.datasets.images import ImageDataset, Text
from tensorbake.datasets.named import NamedFiles
from tensorbake.datasets.parts import Parts
from tensorbake.datasets.splits import pick_split, split_in
from tensorbake.datasets.table.columns import Columns, Keys, read_columns
from tensorbake.datasets.table.files import (
    TableFile,
    find_tables,
    note_rows_in_no_split,
    note_several_splits,
    splits_of_rows,
)
from tensorbake.datasets.table.images import common_top, embedded_samples, find_paths, named_rows
from tensorbake.datasets.table.labels import UNLABELLED, number_labels
from tensorbake.errors import Undecided, UserError
from tensorbake.samples import Listing, Sample, bad_sample
from tensorbake.samples.names import confine, is_picture, spell
from tensorbake.storage import absolute, rooted
from tensorbake.support.wording import printable, some_of
from tensorbake.tables.columns import Column, NoSuchColumn
from tensorbake.tables.sheets import Images

_Row = tuple[TableFile, int, Sample]


class TableDataset(ImageDataset, frozen=True, kw_only=True):
    """A table with a row for each sample."""

    image: Column | None = None
    """The column of images or of their paths, by heading or by number from 1."""
    label: Column | Annotated[list[Column], Meta(min_length=2)] | None = None
    """The column of labels, or a list of one-hot columns."""
    text: Column | None = None
    """The column of texts, or `none` to read no texts."""
    root: Text | None = None
    """The folder or archive at which the images' paths start."""
    classes: Text | None = None
    """How cells become labels: `sorted`, `numbers`, `none`, or a file that lists the classes."""

    def __post_init__(self) -> None:
        if self.classes == "none" and self.label is not None:
            raise ValueError("`label` names a column of labels, and `classes: none` wants none")
        if isinstance(self.label, list) and (self.classes or len({*self.label}) < len(self.label)):
            raise ValueError("one-hot columns are the classes: list each once, without `classes`")

    def find_splits(self, context: Context) -> Iterable[str]:
        parts = find_tables(self.path, context)
        return splits_of_rows(self._read(parts, context), parts)[0] or parts.splits

    def list_split(self, split: str | None, context: Context) -> Listing:
        parts = find_tables(self.path, context)
        # Every split is read, so that they share one numbering of the classes.
        every = self._read(parts, context, split)
        splits, names = splits_of_rows(every, parts)
        wanted, notes = "", list[str]()
        if splits:
            wanted = pick_split(split, splits, parts.files[0], context)
            tables = [table for table in every if wanted in names[table.file]]
            notes += note_rows_in_no_split(every, names, set(splits.values()))
        else:
            files, notes = parts.of_split(split, context)
            tables = [table for table in every if table.file in files]
        columns = {table.file: table.columns for table in every}
        numbering = number_labels(columns, self.classes, parts.root, notes, context)
        self._explain(tables, parts, context)

        top, found = self._find_images(tables, parts.root, context)
        rows = [
            (table, row, sample)
            for table, samples in zip(tables, found, strict=True)
            for row, sample in enumerate(samples)
            if not wanted or names[table.file][row] == wanted
        ]
        _annotate(rows, numbering, notes)
        if not splits and not any(split_in(table.name) for table in tables):
            notes += note_several_splits(sample for _, _, sample in rows)
        tree = Tree(top.root, notes=notes)
        samples = self.choose(_without_repeats(rows, notes), tree, top)
        name_groups(samples, numbering.class_names)
        return Listing(samples, numbering.class_names, notes=notes)

    def _read(self, parts: Parts, context: Context, split: str | None = None) -> list[TableFile]:
        keys = Keys(self.image, self.label, self.text, self.classes != "none")
        wanted = {*parts.splits.values(), split}
        files = [file for file in parts.files if not parts.splits or parts.stems[file] in wanted]

        def read(file: Path) -> tuple[Columns, int]:
            try:
                return read_columns(file, keys, context)
            except NoSuchColumn as error:
                # A competition withholds the labels of its test split.
                if (error.key, parts.split_of(file)) != ("label", "test") or not files[1:]:
                    raise
                return read_columns(file, keys._replace(label=None, wants_labels=False), context)

        return [TableFile(file, parts.name_of(file), *read(file)) for file in files]

    def _explain(self, tables: list[TableFile], parts: Parts, context: Context) -> None:
        for table in tables:
            context.used(file_at(table.file))
        if not parts.is_picked:
            context.chose(f"reading {some_of([table.name for table in tables], 3)}")
        columns = tables[0].columns
        inferred = [
            f"{key}s from {f'column {name}' if isinstance(name, int) else f'`{printable(name)}`'}"
            for key, name in columns.chosen.items()
            if getattr(self, key, None) is None
        ]
        if inferred:
            context.chose(f"taking the {', the '.join(inferred)}")
        if self.label is not None and not columns.labels:
            context.doubt(
                Undecided(f"the images get no labels, as {tables[0].name} has no such column")
            )
        is_bare = not (columns.labels or self.label or self.classes == "none") and columns.unused
        if is_bare and (columns.one_hot or not (columns.texts or columns.partners)):
            answers: list[dict[str, object]] = [{"label": name} for name in columns.unused]
            answers = (
                [{"label": columns.one_hot}] if columns.one_hot else [*answers, {"classes": "none"}]
            )
            what = f"[{', '.join(map(str, columns.one_hot)):.200}]" if columns.one_hot else "one"
            cause = (
                f"the images get no labels, although {tables[0].name} has "
                f"{some_of(list(map(str, columns.unused)))}. Set the dataset's `label` to {what}, "
                "or `classes: none`."
            )
            context.doubt(Undecided(cause, answers))

    def _find_images(
        self, tables: list[TableFile], folder: Path, context: Context
    ) -> tuple[Files, list[list[Sample]]]:
        """The folder that is above all images, and a sample for each row of each table."""
        root = absolute(declared_file(folder, self.root, "root")) if self.root else None
        paths: dict[tuple[Path, str | None], dict[int, str]] = {}
        for table in tables:
            own = table.columns.images
            path_of = find_paths(table.file, [own.names[n] for n in named_rows(own)], root, context)
            for name, images in [(None, own), *table.columns.partners.items()]:
                paths[table.file, name] = {n: path_of(images.names[n]) for n in named_rows(images)}
        top = common_top(root or folder, (path for own in paths.values() for path in own.values()))
        finder, above = (
            NamedFiles(context.files(top)),
            f"{spell(os.fsencode(rooted(top))).rstrip('/')}/",
        )

        def samples_of(table: TableFile, name: str | None, images: Images) -> list[Sample]:
            held = embedded_samples(table.file, table.name, table.stamp, images, context.index_dir)
            samples = dict(enumerate(held))
            for row, path in paths[table.file, name].items():
                if path:
                    samples[row] = finder.find(path.removeprefix(above))
                else:
                    source = confine(f"{table.name}/{table.columns.place(row)}")
                    samples[row] = bad_sample(source, os.fsencode(table.file), "it has no image")
                if samples[row].error:
                    samples[row].error = f"{table.where(row)}: {samples[row].error}"
            return list(samples.values())

        found = []
        for table in tables:
            found.append(samples := samples_of(table, None, table.columns.images))
            _refuse_misread(table, samples)
            if names := table.columns.partners.keys() ^ tables[0].columns.partners.keys():
                raise UserError(
                    f"only one of {tables[0].file} and {table.file} has {some_of(names)}"
                )
            for name, images in table.columns.partners.items():
                for sample, partner in zip(samples, samples_of(table, name, images), strict=True):
                    sample.partners = (sample.partners or {}) | {name: partner}
        return finder.files, found


def _refuse_misread(table: TableFile, samples: list[Sample]) -> None:
    columns = table.columns
    if samples and all(sample.error for sample in samples):
        raise Undecided(
            f"none of the images that {table.file} names is there: "
            f"{some_of([name for name in columns.images.names[:3] if name])}. Set the "
            "dataset's `root` to where their paths start, or `image` to the column that has them.",
            [{"image": name} for name in columns.unused[:3]],
        )
    if not (samples and samples[0].error and isinstance(columns.chosen["image"], int)):
        return
    name = columns.images.names[0]
    if (
        name
        and not is_picture(name)
        and columns.labels
        and columns.labels.count(columns.labels[0]) == 1
    ):
        raise Undecided(
            f"{table.where(0)}: `{printable(name):.60}` names no image. If that line is the "
            "header, set the dataset's `image` to that heading. Otherwise remove it.",
            [{"image": name}],
        )


def _annotate(rows: list[_Row], numbering: Numbering, notes: list[str]) -> None:
    """Set each sample's label and text. If any row has a label, a row without one is bad."""
    has_labels = any(table.columns.labels and table.columns.labels[row] for table, row, _ in rows)
    if rows and rows[0][0].columns.labels and not has_labels:
        notes.append("the images get no labels, as their column is empty")
    for table, row, sample in rows:
        columns = table.columns
        if columns.texts and (text := columns.texts[row]) is not None:
            sample.extra = {"text": text}
        cell = columns.labels[row] if columns.labels else ""
        sample.label = numbering.labels.get(cell)
        if problem := columns.problems.get(row):
            sample.error = f"{table.where(row)}: {problem}"
        elif has_labels and sample.label is None and not sample.error:
            if not cell:
                sample.error = f"{table.where(row)}: it has no label"
            elif not (cell == UNLABELLED and numbering.class_names):
                sample.error = f"{table.where(row)}: `{printable(cell):.60}` is no class's label"


def _without_repeats(rows: list[_Row], notes: list[str]) -> list[Sample]:
    first: dict[str, _Row] = {}
    repeated = set()
    for table, row, sample in rows:
        its_table, its_row, earlier = first.setdefault(sample.source, (table, row, sample))
        if earlier is sample or earlier.error:
            continue
        if (earlier.label, earlier.extra) == (sample.label, sample.extra) and not sample.error:
            repeated.add(sample.source)
        else:
            both = f"{its_table.where(its_row)} and {table.where(row)}"
            earlier.error = f"{both} both name it, with different labels or texts"
    if repeated:
        notes.append(f"warning: rows that are repeated count once: {some_of(repeated)}")
    return [sample for _, _, sample in first.values()]


DATASET = TableDataset

"""Which tables a dataset has, and which split each of their rows is in."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tensorbake.datasets import Context
from tensorbake.datasets.named import tidy
from tensorbake.datasets.parts import Parts, files_in, find_parts
from tensorbake.datasets.splits import name_splits, split_in, split_named
from tensorbake.datasets.table.columns import Columns
from tensorbake.samples import Sample
from tensorbake.storage import as_path
from tensorbake.support.wording import some_of

SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson")


class TableFile(NamedTuple):
    file: Path
    name: str  # within the dataset
    columns: Columns
    stamp: int

    def where(self, row: int) -> str:
        return f"{self.name}, {self.columns.place(row)}"


def find_tables(path: str | None, context: Context) -> Parts:
    """The tables at `path`. A folder's `metadata` files are preferred, then its Parquet files."""
    folder = as_path(os.path.expanduser(path or ""))
    only_json = folder.is_dir() and not files_in(folder, lambda n: n.lower().endswith(SUFFIXES))
    parts = find_parts(
        path, (".json",) if only_json else SUFFIXES, "CSV, TSV, JSON or Parquet file"
    )
    if parts.is_picked:
        return parts
    if any(map(is_metadata, parts.files)):
        others = context.files(parts.root).tree().others
        tables = (as_path(one.path) for one in others if one.source.endswith(SUFFIXES))
        files = sorted(filter(is_metadata, {*tables, *parts.files}))
    else:
        files = [file for file in parts.files if file.suffix.lower() == ".parquet"]
        files = (
            files or [f for f in parts.files if "submission" not in f.name.lower()] or parts.files
        )
    if unread := [parts.name_of(file) for file in set(parts.files).difference(files)]:
        context.chose(f"other tables were not read: {some_of(unread)}")
    parts = parts.only(files)
    parts.refuse_several_sets("tables", lambda file: file if is_metadata(file) else file.name)
    return parts


def is_metadata(file: Path) -> bool:
    return file.stem.lower() == "metadata"


def splits_of_rows(
    tables: list[TableFile], parts: Parts
) -> tuple[dict[str, str], dict[Path, list[str]]]:
    """The splits, and the split name of each row. Both are empty if whole tables are the splits.

    A row's split comes from a column such as `split`, or, in a `metadata` file, from the folders in
    its image's path.
    """
    if parts.splits and all(len({*table.columns.splits} - {""}) < 2 for table in tables):
        return {}, {}
    names = {}
    for table in tables:
        paths = table.columns.images.names
        if table.columns.splits:
            names[table.file] = table.columns.splits
        elif parts.splits:
            names[table.file] = [parts.stems[table.file]] * len(paths)
        elif is_metadata(table.file):
            names[table.file] = [_split_folder(path) for path in paths]
        else:
            return {}, {}
    spelled = {name: split_named(name) or name for own in names.values() for name in set(own)}
    names = {file: list(map(spelled.__getitem__, own)) for file, own in names.items()}
    present = set(spelled.values()) - {""}
    splits = name_splits(present, parts.root)
    if any(table.columns.splits for table in tables):
        # Other values of the column are splits too, unless the column has only one value.
        others = sorted(present - {*splits.values()}) if len(present) > 1 else []
        return splits | {name: name for name in others}, names
    # One folder called `train` among others is a class.
    return splits if len(splits) > 1 or "" not in spelled else {}, names


def _split_folder(path: str) -> str:
    folders = tidy(path).split("/")[:-1]
    return next((name for name in folders if name.isalpha() and split_in(name.lower(), True)), "")


def note_rows_in_no_split(
    tables: list[TableFile], names: dict[Path, list[str]], splits: set[str]
) -> list[str]:
    rows = ((table, *row) for table in tables for row in enumerate(names[table.file]))
    places = [table.where(row) for table, row, name in rows if name not in splits]
    return [f"warning: leaving out the rows that are in no split: {some_of(places)}"] * bool(places)


def note_several_splits(samples: Iterable[Sample]) -> list[str]:
    folders = {sample.source[: sample.source.rfind("/") + 1] for sample in samples}
    found = set(filter(split_named, map(_split_folder, folders)))
    warning = (
        f"warning: the table's images lie in the folders {some_of(found)}, and are read as one "
        "split. Choose among them with `include`, or give the table a column `split`."
    )
    return [warning] if len(found) > 1 else []

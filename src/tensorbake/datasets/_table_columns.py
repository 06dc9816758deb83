"""Read the columns that matter from one table, whether it is CSV, JSON Lines or Parquet."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from msgspec import Struct, field

from tensorbake.datasets import Context
from tensorbake.datasets._splits import split_named
from tensorbake.errors import UserError
from tensorbake.sources.array_rows import check_row_count
from tensorbake.sources.index import indexed
from tensorbake.sources.names import is_image, spell
from tensorbake.sources.parquet import binary_values, leaf_of, open_parquet
from tensorbake.sources.tables import NAME_HEADINGS, Column, Table, bare, find_column, heading
from tensorbake.sources.text import numbered_lines, parse_json, read_text
from tensorbake.support.wording import printable, some_of

SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson")
_LABEL = re.compile(
    r"(true|gt|image|fine|coarse)?(labels?|class|cls|category|target|y)(id|idx|index|name)?"
)
_TEXT = re.compile(r"text|txt|caption|transcription|words")
_SPLIT = re.compile(r"split|subset|set|dataset|partition|phase")
_ROWS_TO_JUDGE_BY = 20


class Keys(NamedTuple):
    image: Column | None = None
    label: Column | None = None
    text: Column | None = None
    wants_labels: bool = True


class Images(Struct):
    """A column of images: their paths, or the names of those that lie in the table."""

    names: list[str]
    leaf: str = ""  # the Parquet column that holds their bytes
    groups: list[tuple[int, int]] = field(default_factory=list)  # its row groups' rows and bytes
    without_bytes: list[int] = field(default_factory=list)


class Columns(Struct):
    """Each list has an item for each row, or is empty if there is no such column."""

    images: Images
    partners: dict[str, Images]
    labels: list[str]
    label_heading: str
    class_names: list[str]  # as the table's schema gives them
    texts: list[str | None]
    splits: list[str]
    lines: list[int]  # in a text file
    problems: dict[int, str]  # by row
    unused: list[str]  # the other columns' headings

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row}"


class _Sheet(Struct):
    """A table of any format, whose columns are read as they are asked for."""

    header: list[str] | None
    width: int
    values: Callable[[int], list[Any]]
    image: int | None = None  # the column of images, if the format's reader has found it
    embedded: dict[int, Callable[[], Images]] = field(default_factory=dict)
    class_names: dict[int, list[str]] = field(default_factory=dict)
    holds_no_text: set[int] = field(default_factory=set)
    counters: set[int] = field(default_factory=set)  # columns that are empty or only count the rows
    lines: list[int] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)


def read_columns(file: Path, keys: Keys, context: Context) -> tuple[Columns, int]:
    """Also returns the file's stamp."""

    def scan() -> Columns:
        with open(file, "rb") as stream:
            is_parquet = stream.read(4) == b"PAR1" or file.suffix.lower() == ".parquet"
        if is_parquet:
            with open_parquet(os.fsencode(file)) as parquet:
                check_row_count(parquet.metadata.num_rows, file, context.limits)
                return _choose(_parquet_sheet(parquet), keys, file)
        text = read_text(file, context.limits)
        is_json = file.suffix.lower() in (".jsonl", ".ndjson") or re.match(r'\s*\{\s*"', text)
        if re.match(r"\s*\[\s*\{", text):
            raise UserError(
                f"{file} is one JSON list. Save it as JSON Lines, with an object on each line."
            )
        sheet = _json_sheet(text) if is_json else _csv_sheet(text, file, keys.image)
        check_row_count(len(sheet.lines), file, context.limits)
        return _choose(sheet, keys, file)

    return indexed(file, Columns, scan, context.index_dir, keys, context.limits.max_rows)


def _csv_sheet(text: str, file: Path, image: Column | None) -> _Sheet:
    table = Table(text, file, image=image)
    if table.titles and not table.header and table.separator:
        *others, last = table.titles[-1].split(table.separator)
        if others and last.strip().isdecimal():
            raise UserError(
                f"{file}: `{printable(table.titles[-1]):.80}` names no image, and could be a row "
                "or a title. Give the table a header."
            )
    rows = list(table.rows())
    width = len(table.header or []) or (len(rows[0].cells) if rows else 0)
    problems = {
        place: f"it has {len(cells)} columns, and the table {width}"
        for place, (_, cells) in enumerate(rows)
        if len(cells) > width and any(map(str.strip, cells[width:]))
    }
    return _Sheet(
        table.header,
        width,
        lambda column: [cells[column] if column < len(cells) else "" for _, cells in rows],
        image=table.name_column,
        counters=set(range(width)).difference(table.value_columns(rows)),
        lines=[row.line for row in rows],
        problems=problems,
    )


def _json_sheet(text: str) -> _Sheet:
    lines, problems = numbered_lines(text), {}
    records: list[dict[str, Any]] = []
    for place, (_, line) in enumerate(lines):
        try:
            records.append(parse_json(line, dict, "it"))
        except UserError as error:
            records.append({})
            problems[place] = str(error).removeprefix("it: ")
    header = list({key: None for record in records for key in record})
    return _Sheet(
        header,
        len(header),
        lambda column: [record.get(header[column]) for record in records],
        lines=[number for number, _ in lines],
        problems=problems,
    )


def _parquet_sheet(file: Any) -> _Sheet:
    schema = file.schema_arrow

    def values(column: int) -> list[Any]:
        table = file.read([schema.names[column]], use_threads=False)
        return list(table.column(0).to_pylist())

    sheet = _Sheet(schema.names, len(schema.names), values)
    leaves = {file.schema.column(place).path: place for place in range(len(file.schema))}
    features: dict[str, Any] = {}
    with contextlib.suppress(LookupError, TypeError, ValueError):
        features = dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    for column, (name, kind) in enumerate(zip(schema.names, map(str, schema.types), strict=True)):
        feature = own if isinstance(own := features.get(name), dict) else {}
        leaf = name if re.match(r"(dictionary<values=)?(large_)?binary", kind) else f"{name}.bytes"
        if leaf in leaves and feature.get("_type") in (None, "Image", "Value"):
            sheet.embedded[column] = functools.partial(_embedded_images, file, leaf, leaves)
        if "string" not in kind or kind.startswith(("list", "struct", "large_list", "map")):
            sheet.holds_no_text.add(column)
        if feature.get("_type") == "ClassLabel" and isinstance(feature.get("names"), list):
            sheet.class_names[column] = list(map(str, feature["names"]))
    return sheet


def _embedded_images(file: Any, leaf: str, leaves: dict[str, int]) -> Images:
    """The images' own bytes are read only where some rows of a group have none."""
    images = Images([""] * file.metadata.num_rows, leaf)
    if (paths := f"{leaf.removesuffix('.bytes')}.path") in leaves:
        chunks = file.read([paths], use_threads=False).column(0).chunks
        names = (name or "" for chunk in chunks for name in leaf_of(chunk).to_pylist())
        images.names = [spell(name) if isinstance(name, bytes) else str(name) for name in names]
    start = 0
    for group in range(file.metadata.num_row_groups):
        metadata = file.metadata.row_group(group)
        chunk, rows = metadata.column(leaves[leaf]), metadata.num_rows
        images.groups.append((rows, chunk.total_uncompressed_size))
        nulls = chunk.statistics and chunk.statistics.null_count
        if nulls or (nulls is None and chunk.total_uncompressed_size < 1000 + rows):
            values = enumerate(binary_values(file, leaf, group), start)
            images.without_bytes += [row for row, value in values if value is None]
        start += rows
    return images


def _choose(sheet: _Sheet, keys: Keys, file: Path) -> Columns:
    """What the keys declare wins. Otherwise a column is known by its heading or its content."""
    sheet.values = functools.cache(sheet.values)
    headings = sheet.header or [f"column {number}" for number in range(1, sheet.width + 1)]
    if not sheet.width:
        raise UserError(f"{file} has no rows that can be read")
    declared = {}
    for key, value in zip(("image", "label", "text"), keys[:3], strict=True):
        if value is not None:
            declared[key] = find_column(sheet.header, file, key, value)
            if declared[key] >= sheet.width:
                raise UserError(f"{file} has no column {value} (the dataset's `{key}`)")
    free = [column for column in range(sheet.width) if column not in declared.values()]
    pictures = [column for column in free if _holds_images(sheet, column)]
    image = declared["image"] if "image" in declared else _image_column(sheet, pictures, free, file)
    free = [column for column in free if column != image and column not in pictures]

    def headed(pattern: re.Pattern[str]) -> list[int]:
        return [column for column in free if pattern.fullmatch(heading(headings[column]))]

    text = declared.get("text", next(iter(headed(_TEXT)), None))
    label = declared.get("label")
    if label is None and keys.wants_labels:
        found = [column for column in free if column in sheet.class_names] or headed(_LABEL)
        if not sheet.header:
            found = [column for column in free if column not in sheet.counters]
        found = [column for column in found if heading(headings[column]) == "label"] or found
        if len(found) > 1:
            raise UserError(
                f"{file}: more than one column could be the label: "
                f"{some_of([headings[column] for column in found])}. Set the dataset's `label` to "
                "its heading or its number from 1, or set `classes: none`."
            )
        label = next(iter(found), None)
    for key, column in (("label", label), ("text", text)):
        if column in sheet.embedded:
            raise UserError(f"{file}: the dataset's `{key}` names a column of images")
    split = next((column for column in headed(_SPLIT) if _holds_splits(sheet, column)), None)
    used = {label, text, split, *sheet.counters}
    return Columns(
        images=_images(sheet, image, file),
        partners={
            headings[one].strip(): _images(sheet, one, file) for one in pictures if one != image
        },
        labels=[] if label is None else _labels(sheet, label, file),
        label_heading="" if label is None else headings[label],
        class_names=[] if label is None else sheet.class_names.get(label, []),
        texts=[] if text is None else _texts(sheet, text, "text" in declared, file),
        splits=[] if split is None else [split_named(_word(v)) or "" for v in sheet.values(split)],
        lines=sheet.lines,
        problems=sheet.problems,
        unused=[headings[column] for column in free if column not in used],
    )


def _holds_images(sheet: _Sheet, column: int) -> bool:
    if column in sheet.embedded or column in sheet.holds_no_text:
        return column in sheet.embedded
    names = list(islice(filter(None, map(_path, sheet.values(column))), _ROWS_TO_JUDGE_BY))
    return 2 * sum(is_image(name) and "://" not in name for name in names) > len(names)


def _image_column(sheet: _Sheet, pictures: list[int], free: list[int], file: Path) -> int:
    if sheet.image is not None:
        return sheet.image
    header = sheet.header or []
    candidates = [column for column in pictures if column in sheet.embedded] or pictures
    if len(candidates) == 1:
        return candidates[0]
    for known in NAME_HEADINGS:
        for column in candidates or free:
            if heading(header[column]) == known:
                return column
    raise UserError(
        f"{file}: nothing says which of {some_of(header, 20)} holds the images. "
        "Set the dataset's `image` to that column."
    )


def _holds_splits(sheet: _Sheet, column: int) -> bool:
    words = [] if column in sheet.holds_no_text else list(map(_word, sheet.values(column)))
    return 2 * sum(map(bool, map(split_named, words))) > len(words)


def _images(sheet: _Sheet, column: int, file: Path) -> Images:
    if column in sheet.embedded:
        return sheet.embedded[column]()
    values = sheet.values(column)
    if not any(names := list(map(_path, values))) and any(
        isinstance(v, list | dict) for v in values
    ):
        raise UserError(
            f"{file}: the column of images holds lists or objects, and a row needs one path or one "
            "image. Give each image a row, or set the dataset's `image` to another column."
        )
    return Images(names)


def _labels(sheet: _Sheet, column: int, file: Path) -> list[str]:
    values = sheet.values(column)
    if values and all(isinstance(value, list | dict) for value in values):
        raise UserError(
            f"{file}: the column of labels holds lists or objects, and a label is one number or "
            "word. Set the dataset's `label` to another column, or set `classes: none`."
        )
    for row, value in enumerate(values):
        if isinstance(value, list | dict):
            sheet.problems.setdefault(row, "its label is not one number or word")
    return [
        "" if isinstance(value, list | dict) else normalize("NFC", _word(value)) for value in values
    ]


def _texts(sheet: _Sheet, column: int, is_declared: bool, file: Path) -> list[str | None]:
    values = sheet.values(column)
    if not any(isinstance(value, list | dict | bytes) for value in values):
        return [None if value is None else str(value) for value in values]
    if is_declared:
        raise UserError(f"{file}: the dataset's `text` names a column that holds no plain texts")
    return []


def _path(value: object) -> str:
    path = value.get("path") if isinstance(value, dict) else value
    if isinstance(path, bytes):
        path = spell(path)
    return "" if isinstance(path, list | dict) else _word(path)


def _word(value: object) -> str:
    return "" if value is None else bare(str(value))

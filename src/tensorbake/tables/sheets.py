"""A table of any format, whose columns are read as they are asked for."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from tensorbake.containers.array_rows import check_row_count
from tensorbake.containers.compressed import check_inflation, decompress, is_compressed
from tensorbake.containers.parquet import binary_values, chunk_of, leaf_of, open_parquet
from tensorbake.errors import UserError
from tensorbake.samples.names import spell
from tensorbake.support.limits import Limits
from tensorbake.support.stamps import stamp
from tensorbake.support.text import (
    check_text_size,
    decode_text,
    numbered_lines,
    parse_json,
    read_text,
)
from tensorbake.support.wording import printable
from tensorbake.tables.columns import Column, TableHeader
from tensorbake.tables.delimited import (
    SPACES,
    WHOLE_LINE,
    DelimitedTable,
    TableRow,
    has_image_suffix,
)

_ROWS_TO_JUDGE_BY = 200
_MAX_PATH_BYTES = 4096


class Images(Struct):
    """A column of images: their paths, or their names if the table holds their bytes."""

    names: list[str]
    leaf: str = ""  # the Parquet column that holds their bytes
    groups: list[tuple[int, int]] = field(default_factory=list)  # rows and bytes of each row group
    without_bytes: list[int] = field(default_factory=list)


class Sheet(Struct):
    header: TableHeader
    width: int
    values: Callable[[int], list[Any]]
    first_values: Callable[[int], list[Any]]  # enough to judge a column by, at little cost
    image: int | None = None  # the column of images, if the format's reader has found it
    embedded: dict[int, Callable[[], Images]] = field(default_factory=dict)
    class_names: dict[int, list[str]] = field(default_factory=dict)  # as a schema gives them
    counters: set[int] = field(default_factory=set)  # columns that are empty or only count the rows
    lines: list[int] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)  # why a row is bad, by row index


@contextlib.contextmanager
def open_sheet(
    file: Path, limits: Limits, image: Column | None, headings: Iterable[object]
) -> Iterator[Sheet]:
    """Open a table, detecting its format. `image` and `headings` help to find a header."""
    with file.open("rb") as stream:
        start = stream.read(8)
    if start.startswith(b"PAR1") or file.suffix.lower() == ".parquet":
        with open_parquet(os.fsencode(file)) as parquet:
            check_row_count(parquet.metadata.num_rows, file, limits)
            yield _parquet_sheet(parquet, file, limits)
        return
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{file} is a workbook or a zip. Save its table as CSV UTF-8.")
    text = _decompressed(file, limits) if is_compressed(start) else read_text(file, limits)
    is_lines = file.suffix.lower() in (".jsonl", ".ndjson") or re.match(r'\s*\{\s*"', text)
    if not is_lines and (file.suffix.lower() == ".json" or re.match(r'\s*\[\s*[{[\]"]', text)):
        sheet = _records_sheet(parse_json(text, list, file), file)
    elif is_lines:
        sheet = _json_lines_sheet(text, file)
    else:
        sheet = _delimited_sheet(_table_of(text, file, image, headings))
    if not sheet.width:
        raise UserError(f"{file} has no rows that can be read")
    check_row_count(len(sheet.values(0)), file, limits)
    yield sheet


def _decompressed(file: Path, limits: Limits) -> str:
    data = bytearray()
    for chunk in decompress(os.fsencode(file), stamp(file.stat()), limits):
        data += chunk
        check_text_size(file, len(data), limits)
    return decode_text(bytes(data), file)


def _table_of(
    text: str, file: Path, image: Column | None, headings: Iterable[object]
) -> DelimitedTable:
    """Parse a text table. Lines such as `0034309 Boeing 707` are split at spaces.

    Without a suffix, such a line could be one name. A digit in every first word shows that it is
    not.
    """
    table = DelimitedTable(text, file, image=image, headings=headings)
    lines = (cells[0] for _, cells in table.rows()) if table.separator == WHOLE_LINE else [""]
    if all(re.match(r"\S*\d\S*\s", line) and not has_image_suffix(line) for line in lines):
        return DelimitedTable(text, file, image=image, headings=headings, separators=[SPACES])
    return table


def _delimited_sheet(table: DelimitedTable) -> Sheet:
    if table.titles and not table.header and table.separator:
        *others, last = table.titles[-1].split(table.separator)
        if others and last.strip().isdecimal():
            raise UserError(
                f"{table.where}: `{printable(table.titles[-1]):.80}` names no image, and could be "
                "a row or a title. Give the table a header."
            )
    rows = list(table.rows())
    if table.separator == SPACES and not table.header and _has_phrases(rows):
        rows = list(table.rows(columns=2))
    width = len(table.header or []) or (len(rows[0].cells) if rows else 0)
    sheet = _sheet_of([cells for _, cells in rows], table.columns, width)
    sheet.image, sheet.lines = table.name_column, [row.line for row in rows]
    sheet.counters = set(range(width)).difference(table.value_columns(rows))
    return sheet


def _has_phrases(rows: list[TableRow]) -> bool:
    """Whether what follows the names is one value, such as `golden retriever`."""
    has_words = any(re.search(r"[^\W\d]", "".join(cells[1:2])) for _, cells in rows)
    return has_words and len({len(cells) for _, cells in rows} - {1}) > 1


def _sheet_of(rows: list[list[Any]], header: TableHeader, width: int) -> Sheet:
    @functools.cache
    def values(column: int) -> list[Any]:
        return [cells[column] if column < len(cells) else "" for cells in rows]

    problems = {
        place: f"it has {len(cells)} columns, and the table {width}"
        for place, cells in enumerate(rows)
        if len(cells) > width and any(str(cell).strip() for cell in cells[width:])
    }
    return Sheet(header, width, values, values, problems=problems)


def _json_lines_sheet(text: str, file: Path) -> Sheet:
    lines, problems = numbered_lines(text), {}
    records: list[Any] = []
    for place, (_, line) in enumerate(lines):
        try:
            records.append(parse_json(line, dict, "it"))
        except UserError as error:
            records.append({})
            problems[place] = str(error).removeprefix("it: ")
    if problems and len(problems) == len(lines):
        raise UserError(
            f"{file} is neither JSON Lines nor a JSON array of rows. For COCO's form, use "
            "`kind: coco`."
        )
    sheet = _records_sheet(records, file)
    sheet.lines, sheet.problems = [number for number, _ in lines], problems
    return sheet


def _records_sheet(records: list[Any], file: Path) -> Sheet:
    """A sheet of JSON records. Objects' keys are the headings. Arrays and names have none."""
    if not any(isinstance(record, dict) for record in records):
        rows = [record if isinstance(record, list) else [record] for record in records]
        return _sheet_of(rows, TableHeader(file), len(rows[0]) if rows else 0)
    problems = {n: "it is not an object" for n, one in enumerate(records) if type(one) is not dict}
    records = [{} if place in problems else record for place, record in enumerate(records)]
    keys = list({key: None for record in records for key in record})
    values = functools.cache(lambda column: [record.get(keys[column]) for record in records])
    return Sheet(TableHeader(file, keys), len(keys), values, values, problems=problems)


def _parquet_sheet(parquet: Any, file: Path, limits: Limits) -> Sheet:
    schema, metadata = parquet.schema_arrow, parquet.metadata
    leaves = [parquet.schema.column(place).path for place in range(len(parquet.schema))]

    def unpacked_size(name: str) -> int:
        own = [n for n, leaf in enumerate(leaves) if f"{leaf}.".startswith(f"{name}.")]
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        return sum(group.column(n).total_uncompressed_size for group in groups for n in own)

    def arrays(name: str) -> Iterator[Any]:
        """Read a column in batches, rechecking the limits, as repeated values expand on reading."""
        claimed, size = unpacked_size(name), 0
        batches = parquet.iter_batches(_ROWS_TO_JUDGE_BY, columns=[name], use_threads=False)
        while True:
            check_inflation(os.fsencode(file), file.stat().st_size, max(claimed, size), limits)
            check_text_size(f"{file}: its column `{name}`", max(claimed, size), limits)
            if (batch := next(batches, None)) is None:
                return
            size += batch.nbytes
            yield batch.column(0)

    @functools.cache
    def values(column: int) -> list[Any]:
        return [value for array in arrays(schema.names[column]) for value in array.to_pylist()]

    def first_values(column: int) -> list[Any]:
        name, kind = schema.names[column], str(schema.types[column])
        is_plain = re.match(r"(dictionary<values=)?((large_)?string|u?int|float|double|bool)", kind)
        if not is_plain or unpacked_size(name) > _MAX_PATH_BYTES * metadata.num_rows:
            return []
        batches = (array.to_pylist() for array in arrays(name))
        return next((one for one in batches if one.count(None) < len(one)), [])

    def embedded(leaf: str) -> Images:
        """Describe a column of embedded images. Bytes are read only if a group may have nulls."""
        images, start = Images([""] * metadata.num_rows, leaf), 0
        if (paths := f"{leaf.removesuffix('.bytes')}.path") in leaves:
            names = (name or "" for array in arrays(paths) for name in leaf_of(array).to_pylist())
            images.names = [spell(name) if isinstance(name, bytes) else str(name) for name in names]
        for group in range(metadata.num_row_groups):
            chunk, rows = chunk_of(parquet, leaf, group), metadata.row_group(group).num_rows
            images.groups.append((rows, chunk.total_uncompressed_size))
            nulls = chunk.statistics and chunk.statistics.null_count
            if nulls or (nulls is None and chunk.total_uncompressed_size < 1000 + rows):
                held = binary_values(os.fsencode(file), parquet, leaf, group, limits)
                images.without_bytes += [n for n, data in enumerate(held, start) if data is None]
            start += rows
        return images

    sheet = Sheet(TableHeader(file, schema.names), len(schema.names), values, first_values)
    features: dict[str, Any] = {}
    with contextlib.suppress(LookupError, TypeError, ValueError):
        features = dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    for column, (name, kind) in enumerate(zip(schema.names, map(str, schema.types), strict=True)):
        feature = own if isinstance(own := features.get(name), dict) else {}
        leaf = name if re.match(r"(dictionary<values=)?(large_)?binary", kind) else f"{name}.bytes"
        if leaf in leaves and feature.get("_type") in (None, "Image", "Value"):
            sheet.embedded[column] = functools.partial(embedded, leaf)
        if feature.get("_type") == "ClassLabel" and isinstance(feature.get("names"), list):
            sheet.class_names[column] = list(map(str, feature["names"]))
    return sheet

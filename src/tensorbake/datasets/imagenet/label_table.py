"""Tables from an ImageNet image's name to its class: `val_label.txt`, Kaggle's CSV and the like."""

import functools
import re
from collections.abc import Callable

from tensorbake.errors import UserError
from tensorbake.samples.names import is_image
from tensorbake.tables.columns import Column, Role
from tensorbake.tables.delimited import DelimitedTable, TableRow, has_image_suffix

WNID = re.compile(r"n\d{8}")
# Spreadsheets and `numpy.savetxt` add decimals or an exponent; Kaggle follows a wnid with boxes.
_NUMBER = re.compile(r"[+-]?\d{1,9}(?:[.,]0*|(?:\.\d*)?[Ee][+-]?\d\d?)?")
_WNID_CELL = re.compile(r"(n\d{8})(?:\s.*)?")
_OFFICIAL_NAME = re.compile(r"ILSVRC2012_val_\d+|n\d{8}_\d+")
_LABEL = Role(
    "label",
    [
        r"(true|gt|groundtruth|imagenet|image)?"
        r"(label|class|cls|category|target|synset|wnid|gt|truth|y)(e?s)?(id|idx|index|no|num|number)?"
        r"|predictionstring"
    ],
)


def plain_name(path: str) -> str:
    """A path without its suffix and trailing wnid, which differ between copies of ImageNet."""
    stem = path.rpartition(".")[0] if is_image(path) else path
    return stem[:-10] if closing_wnid(stem) else stem


def image_key(path: str) -> str:
    return plain_name(path.rpartition("/")[2].rpartition("\\")[2])


def closing_wnid(stem: str) -> str:
    """The wnid that Hugging Face's copy appends to each file name, or "" if there is none."""
    return stem[-9:] if stem[-10:-8] == "_n" and WNID.fullmatch(stem[-9:]) else ""


def read_label_table(
    text: str,
    where: str,
    sorted_wnids: list[str],
    is_present: Callable[[str], bool],
    image: Column | None = None,
    label: Column | None = None,
) -> tuple[list[tuple[int, str, str]], str]:
    """Each row's line number, image name and wnid, and the column that gave the wnids.

    A numeric label is an index into `sorted_wnids`.
    """

    def is_name(cell: str) -> bool:
        return is_present(cell) or bool(_OFFICIAL_NAME.fullmatch(image_key(cell)))

    table = DelimitedTable(text, where, is_name, image=image, columns=2)
    rows = list(table.bare_rows())
    if not any(is_name(name := _cell(r, table.name_column)) or is_image(name) for r in rows):
        raise UserError(
            f"{where} has no rows with an image's name and its label, such as "
            "`ILSVRC2012_val_00000001.JPEG 65`. Labels are never assigned by position."
        )
    for row in rows:
        if table.separator != " ":
            table.check_width(row)
        name = _cell(row, table.name_column)
        if not name or (" " in name and not has_image_suffix(name) and not is_name(name)):
            raise table.expected("a name and a label", row)

    @functools.cache
    def wnids(column: int) -> tuple[str, ...]:
        return tuple(_wnid(table, row, column, sorted_wnids) for row in rows)

    column = _label_column(table, rows, label, wnids)
    named = zip(rows, wnids(column), strict=True)
    found = [(row.line, _cell(row, table.name_column), wnid) for row, wnid in named]
    return found, table.columns.describe([column])


def _label_column(
    table: DelimitedTable,
    rows: list[TableRow],
    declared: Column | None,
    wnids: Callable[[int], tuple[str, ...]],
) -> int:
    def holding(pattern: re.Pattern[str]) -> list[int]:
        return [c for c in values if any(pattern.fullmatch(_cell(row, c)) for row in rows)]

    header, values = table.columns, table.value_columns(rows)
    numbers, named = holding(_NUMBER), holding(_WNID_CELL)
    # A column of class names may stand beside that of their numbers.
    free = sorted({*numbers, *named})
    if not header.headed(_LABEL.vocabulary, free):
        free = [column for column in range(len(header.cells)) if column != table.name_column]
    otherwise = named or ([] if table.header else numbers or values[:1])
    column = header.choose(_LABEL, declared, free, otherwise, wnids)
    if table.header and column is None:
        cause = (
            f"no heading says which column is the label, among {header.describe(values) or 'none'}"
        )
    elif column is None and table.name_column:
        cause = "its first column counts the rows, so it may be an index and not the label"
    elif (
        not (table.header or named or declared)
        and numbers[:1] < [table.name_column]
        and values[1:]
        and numbers
    ):
        cause = f"{header.describe(numbers)} could be the label or an index"
    else:
        return 1 if column is None else column
    raise header.undecided(_LABEL, cause, values)


def _cell(row: TableRow, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _wnid(table: DelimitedTable, row: TableRow, column: int, sorted_wnids: list[str]) -> str:
    cell = _cell(row, column)
    if not _NUMBER.fullmatch(cell):
        if wnid := _WNID_CELL.fullmatch(cell):
            return wnid[1]
        place = table.columns.describe([column])
        raise table.expected(f"a name and a label (a whole number or a wnid, in {place})", row)
    if not (number := float(cell.replace(",", "."))).is_integer():
        raise UserError(f"{table.where}, line {row.line}: the label {cell} is not a whole number")
    if not 0 <= number < len(sorted_wnids):
        raise UserError(
            f"{table.where}, line {row.line}: the label {number:.0f} is not from 0 to "
            f"{len(sorted_wnids) - 1}. Labels are places among the sorted wnids, counted from 0."
        )
    return sorted_wnids[int(number)]

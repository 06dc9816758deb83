"""Tables from an ImageNet image's name to its class: `val_label.txt`, Kaggle's CSV and the like."""

import re
from collections.abc import Callable

from tensorbake.errors import UserError
from tensorbake.sources.names import is_image
from tensorbake.sources.tables import Column, Row, Table, has_image_suffix

WNID = re.compile(r"n\d{8}")
# Spreadsheets and `numpy.savetxt` add decimals or an exponent; Kaggle follows a wnid with boxes.
_NUMBER = re.compile(r"[+-]?\d{1,9}(?:[.,]0*|(?:\.\d*)?[Ee][+-]?\d\d?)?")
_WNID_CELL = re.compile(r"(n\d{8})(?:\s.*)?")
_OFFICIAL_NAME = re.compile(r"ILSVRC2012_val_\d+|n\d{8}_\d+")
_LABEL_HEADING = re.compile(
    r"(true|gt|groundtruth|imagenet|image)?"
    r"(label|class|cls|category|target|synset|wnid|gt|truth|y)(e?s)?(id|idx|index|no|num|number)?"
    r"|predictionstring"
)
_ADVICE = "Set the dataset's `label` to the column of labels: its heading, or its number from 1."


def image_key(name: str) -> str:
    """What a table's row and an image must share: the file name, without its suffix."""
    name = name.rpartition("/")[2].rpartition("\\")[2]
    stem = name.rpartition(".")[0] if is_image(name) else name
    return stem[:-10] if closing_wnid(stem) else stem


def closing_wnid(stem: str) -> str:
    """The class with which Hugging Face's copy ends each name, if there is one."""
    return stem[-9:] if stem[-10:-8] == "_n" and WNID.fullmatch(stem[-9:]) else ""


def read_label_table(
    text: str,
    where: str,
    sorted_wnids: list[str],
    key_of: Callable[[str], str],
    present: set[str],
    image: Column | None = None,
    label: Column | None = None,
) -> dict[str, str]:
    """Each row's wnid, by `key_of` its name. Numbers are places among the sorted wnids."""

    def is_name(cell: str) -> bool:
        return key_of(cell) in present or bool(_OFFICIAL_NAME.fullmatch(image_key(cell)))

    table = Table(text, where, is_name, image=image, columns=2)
    rows = list(table.bare_rows())
    if not any(is_name(name := _cell(r, table.name_column)) or is_image(name) for r in rows):
        raise UserError(
            f"{where} has no rows with an image's name and its label, such as "
            "`ILSVRC2012_val_00000001.JPEG 65`. Labels are never assigned by position."
        )
    columns = _label_columns(table, rows) if label is None else [table.column("label", label)]
    wnids: dict[str, str] = {}
    for row in rows:
        if table.separator != " ":
            table.check_width(row)
        name = _cell(row, table.name_column)
        labels = {_wnid(table, row, column, sorted_wnids) for column in columns}
        if len(labels) > 1:
            raise UserError(
                f"{where}, line {row.line}: the labels in {table.describe(columns)} disagree. "
                + _ADVICE
            )
        if not name or (" " in name and not has_image_suffix(name) and not is_name(name)):
            raise table.expected("a name and a label", row)
        if wnids.setdefault(key_of(name), wnid := labels.pop()) != wnid:
            raise UserError(f"{where}, line {row.line}: {name} already has another label")
    return wnids


def _label_columns(table: Table, rows: list[Row]) -> list[int]:
    """More than one if the header says so, and then they must agree."""

    def holding(pattern: re.Pattern[str], columns: list[int]) -> list[int]:
        return [c for c in columns if any(pattern.fullmatch(_cell(row, c)) for row in rows)]

    if headed := table.headed(_LABEL_HEADING):
        # A column of class names may stand beside that of their numbers.
        return sorted({*holding(_NUMBER, headed), *holding(_WNID_CELL, headed)}) or headed[:1]
    values = table.value_columns(rows)
    if wnids := holding(_WNID_CELL, values):
        return wnids
    numbers = holding(_NUMBER, values)
    if table.header and not values:
        cause = "no heading says which column is the label, and only the names have values"
    elif table.header:
        cause = f"no heading says which column is the label, among {table.describe(values)}"
    elif len(numbers) > 1:
        cause = f"more than one column could be the label: {table.describe(numbers)}"
    elif not values and table.name_column:
        cause = "its first column counts the rows, so it may be an index and not the label"
    elif numbers and numbers[0] < table.name_column and len(values) > 1:
        cause = f"{table.describe(numbers)} could be the label or an index"
    else:
        return numbers or values[:1] or [table.name_column + 1]
    raise UserError(f"{table.where}: {cause}. {_ADVICE}")


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _wnid(table: Table, row: Row, column: int, sorted_wnids: list[str]) -> str:
    cell = _cell(row, column)
    if not _NUMBER.fullmatch(cell):
        if wnid := _WNID_CELL.fullmatch(cell):
            return wnid[1]
        what = f"a name and a label (a whole number or a wnid, in {table.describe([column])})"
        raise table.expected(what, row)
    if not (number := float(cell.replace(",", "."))).is_integer():
        raise UserError(f"{table.where}, line {row.line}: the label {cell} is not a whole number")
    if not 0 <= number < len(sorted_wnids):
        raise UserError(
            f"{table.where}, line {row.line}: the label {number:.0f} is not from 0 to "
            f"{len(sorted_wnids) - 1}. Labels are places among the sorted wnids, counted from 0."
        )
    return sorted_wnids[int(number)]

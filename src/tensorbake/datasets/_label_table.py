"""Tables from an ImageNet image's name to its class: `val_label.txt`, Kaggle's CSV and the like."""

import csv
import re
from pathlib import Path

from tensorbake.errors import UserError
from tensorbake.sources.names import is_image
from tensorbake.sources.text import numbered_lines, read_text

WNID = re.compile(r"n\d{8}")
# Spreadsheets and `numpy.savetxt` add decimals or an exponent; Kaggle follows a wnid with boxes.
_LABEL = re.compile(r"([+-]?\d{1,9}(?:[.,]0*|(?:\.\d*)?[Ee][+-]?\d\d?)?)|(n\d{8})(?:\s.*)?")
_PLAIN_ROW = re.compile(r"([\w.-]+\.[A-Za-z]+) (\d{1,9})")


def image_key(name: str) -> str:
    """What a table's row and an image must share: the file name, without its suffix."""
    name = name.rpartition("/")[2].rpartition("\\")[2]
    return name.rpartition(".")[0] if is_image(name) else name


def read_label_table(path: Path, sorted_wnids: list[str]) -> dict[str, str]:
    """Each row's wnid, by `image_key`. Numbers are places among the sorted wnids."""
    wnids: dict[str, str] = {}
    lines = numbered_lines(read_text(path))
    for number, line in lines:
        where = f"{path}, line {number}"
        if (row := _parse_row(line, where)) is None:
            # Titles and headers come first. An image left without a row is reported later.
            if wnids and line.strip(',;|\t "') and line[0] != "#" and line != lines[0][1]:
                raise UserError(f"{where}: expected a name and a label, not `{line:.80}`")
            continue
        name, label = row
        if isinstance(label, int):
            if not 0 <= label < len(sorted_wnids):
                raise UserError(
                    f"{where}: the label {label} is not from 0 to {len(sorted_wnids) - 1}. "
                    "Labels are places among the sorted wnids, counted from 0."
                )
            label = sorted_wnids[label]
        if wnids.setdefault(image_key(name), label) != label:
            raise UserError(f"{where}: {name} already has another label")
    if not wnids:
        raise UserError(
            f"{path} has no rows with an image's name and its label, such as "
            "`ILSVRC2012_val_00000001.JPEG 65`. Labels are never assigned by position."
        )
    return wnids


def _parse_row(line: str, where: str) -> tuple[str, int | str] | None:
    if plain := _PLAIN_ROW.fullmatch(line):
        return plain[1], int(plain[2])
    if line[0] == "#":
        return None
    fields = [field for field in (field.strip(" '\xa0") for field in _split(line)) if field]
    labels = [_LABEL.fullmatch(field) for field in fields]
    names = [i for i, field in enumerate(fields) if is_image(field) or "_val_" in field]
    names = names or [i for i, label in enumerate(labels) if not label]
    if not names:
        return None
    # A number before the name is a row index, unless it is the only number.
    found = [m for m in labels[names[0] + 1 :] if m] or [m for m in labels[: names[0]] if m]
    values = {match[2] or _whole(match[1], where) for match in found}
    if not values and is_image(fields[names[0]]) and len(fields) > 1:
        raise UserError(f"{where}: expected a name and a label, not `{line:.80}`")
    if len(values) > 1:
        raise UserError(f"{where}: more than one column could be the label in `{line:.80}`")
    return (fields[names[0]], values.pop()) if values else None


def _whole(text: str, where: str) -> int:
    if not (number := float(text.replace(",", "."))).is_integer():
        raise UserError(f"{where}: the label {text} is not a whole number")
    return int(number)


def _split(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;|," if mark in line), " ")
    if delimiter == " " and '"' not in line:
        spaced = re.fullmatch(r"(.*\.[A-Za-z]{3,4})\s+(\S+)", line)  # a name may hold spaces
        return list(spaced.groups()) if spaced else line.split()
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []

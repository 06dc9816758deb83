"""OCR annotations as plain text: MMOCR's `name text` lines, and spreadsheets' tables."""

import csv
import re
from pathlib import Path
from typing import Any, NamedTuple

from tensorbake.errors import UserError
from tensorbake.sources.names import IMAGE_SUFFIXES
from tensorbake.sources.text import numbered_lines

IMAGE_SUFFIX = rf"(?:{'|'.join(re.escape(suffix) for suffix in IMAGE_SUFFIXES)}|\.gif)"
_NAME_FIRST = re.compile(rf"""(["']?)(.+?{IMAGE_SUFFIX})\1(?:( *[\t,;|]|\s)(.*))?""", re.IGNORECASE)
_NAME_COLUMNS = ("filename", "file_name", "file", "img_path", "image", "path", "name")
_TEXT_COLUMNS = ("text", "transcription", "label", "words", "word")
_TITLE_LINES = 5


class Entry(NamedTuple):
    name: str  # of an image file, or of a key in a database
    extra: dict[str, Any] | None


def parse_text(text: str, path: Path) -> list[Entry]:
    lines = numbered_lines(text)
    for number, line in lines[:_TITLE_LINES]:
        if _NAME_FIRST.fullmatch(line):
            break
        for delimiter in "\t;,|":
            header = [cell.strip(' "').lower() for cell in line.split(delimiter)]
            if {*header} & {*_NAME_COLUMNS} and {*header} & {*_TEXT_COLUMNS}:
                return _parse_table(text.split("\n"), number, delimiter, path)
    entries: list[Entry] = []
    for number, line in lines:
        where = f"{path}, line {number}"
        if line.startswith("# ") or not line.strip(',;|\t "'):
            continue
        if entry := parse_text_line(line, where):
            entries.append(entry)
        elif entries and line != lines[0][1]:  # titles and headers come first
            raise UserError(f"{where}: expected an image's name and its text, not `{line:.80}`")
    return entries


def parse_text_line(line: str, where: str) -> Entry | None:
    if not (found := _NAME_FIRST.fullmatch(line)):
        return None
    name, separator, text = found[2], found[3], found[4]
    if separator is None:
        return Entry(name, None)
    delimiter = separator[-1]
    # After a space, as MMOCR writes it, quotes and commas are part of the text: `a.jpg ,` too.
    if not found[1] and separator[0] == " " and not (text[:1] == " " and delimiter != " "):
        return Entry(name, {"text": line[found.end(2) :].strip()})
    try:
        row = csv.reader([text.strip()], delimiter=delimiter, skipinitialspace=True, strict=True)
        cells = [cell.strip() for cell in next(row, [])] or [""]
    except csv.Error:
        cells = [cell.strip() for cell in text.split(delimiter)]
    if any(cells[1:]):
        raise UserError(
            f"{where}: more than two columns in `{line:.80}`. Quote a text that holds the "
            "separator, or add a header that names the columns `filename` and `text`."
        )
    return Entry(name, {"text": cells[0]})


def _parse_table(lines: list[str], header_line: int, delimiter: str, path: Path) -> list[Entry]:
    """With a header, columns may come in any order, and a quoted text may span lines."""
    body = (f"{line}\n" for line in lines[header_line - 1 :])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    entries = []
    try:
        header = [cell.strip().lower() for cell in next(reader)]
        name = next(header.index(column) for column in _NAME_COLUMNS if column in header)
        text = next(header.index(column) for column in _TEXT_COLUMNS if column in header)
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells[0].startswith("# ") or [*map(str.lower, cells)] == header:
                continue
            if len(cells) <= max(name, text) or any(cells[len(header) :]):
                raise csv.Error(f"{len(cells)} columns, but the header has {len(header)}")
            if not cells[name]:
                raise csv.Error("the image's name is missing")
            entries.append(Entry(cells[name], {"text": cells[text]}))
    except (csv.Error, StopIteration) as error:
        cause = str(error) or "the header's quotes do not match"
        raise UserError(f"{path}, line {header_line - 1 + reader.line_num}: {cause}") from None
    return entries

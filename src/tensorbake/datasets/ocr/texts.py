"""OCR annotations as plain text. Each tool quotes differently, and one rule is used per file."""

import re
from typing import Any, Literal, NamedTuple

from tensorbake.errors import Undecided, UserError
from tensorbake.samples.names import PICTURE_SUFFIX
from tensorbake.support.text import AnyPath
from tensorbake.tables.columns import Column, Role, heading
from tensorbake.tables.delimited import (
    DELIMITERS,
    SPACES,
    DelimitedTable,
    TableRow,
    bare,
    has_image_suffix,
)

Dialect = Literal["csv", "easyocr", "icdar", "mmocr", "paddle"]

_SEPARATORS = {
    None: (*DELIMITERS, SPACES),
    "csv": DELIMITERS,
    "easyocr": (",", ";", "|"),
    "icdar": (",",),
    "mmocr": (SPACES,),
    "paddle": ("\t",),
}
_TEXT = Role("text", ["texts?|transcription|transcript|words?|gttext", "labels?|gt|groundtruth"])
_QUOTED = re.compile(r'\s*"(.*)"\s*')
_CSV_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*')
_ICDAR_QUOTED = re.compile(r'\s*"(?:[^"\\]|\\.)*"\s*')
_SWALLOWED_ROW = re.compile(rf"[\r\n].*{PICTURE_SUFFIX}\"?(?:[\t,;|]|$)", re.IGNORECASE)
_PADDLE_BOXES = re.compile(r'\s*\[\s*(\{.*"points"\s*:.*\}\s*)?\]\s*')
_SYN90K_NAME = re.compile(r"(?:.*/)?\d+_(.+)_(\d+)\.jpg")


class TextEntry(NamedTuple):
    name: str  # an image's file name, or its key in a database
    extra: dict[str, Any] | None


class TextKeys(NamedTuple):
    """What the config declares about a table of texts."""

    dialect: Dialect | None = None
    image: Column | None = None
    text: Column | None = None


class Texts(NamedTuple):
    entries: list[TextEntry]
    # What shows that these are OCR annotations, or "" if the values could be classes as well.
    evidence: str
    column: str = ""


def parse_text(text: str, where: AnyPath, keys: TextKeys) -> Texts:
    table = DelimitedTable(text, where, image=keys.image, separators=_SEPARATORS[keys.dialect])
    if keys.dialect is None and _is_text_after_a_space(table):
        table = DelimitedTable(text, where, image=keys.image, separators=(SPACES,))
    dialect = keys.dialect or _infer_dialect(table)
    rows = _read_rows(table, dialect, keys)
    names = [_name(table, row, keys) for row in rows]
    if not any(names):
        return Texts([], "")
    if not all(names):
        raise table.expected("an image's name and its text", rows[names.index("")])
    column = _text_column(table, rows, keys)
    texts = [_text(table, row, column, dialect) for row in rows]
    texts, evidence = _interpret(names, texts, table, keys)
    if dialect == "icdar":
        evidence = "ICDAR's quoted texts"
    extras = (None if text is None else {"text": text} for text in texts)
    headed = table.columns.describe([column]) if table.header and column is not None else ""
    return Texts(list(map(TextEntry, names, extras)), evidence, headed)


def _is_text_after_a_space(table: DelimitedTable) -> bool:
    """Whether the apparent delimiter is part of the text, as in MMOCR's `a.jpg ;-)`."""
    if table.header or table.separator not in DELIMITERS[1:]:
        return False
    pairs = (row.cells for row in table.rows(quoted=False, columns=2) if len(row.cells) == 2)
    return all(name[-1:] == " " and text[:1] != " " for name, text in pairs)


def _infer_dialect(table: DelimitedTable) -> Dialect:
    if table.separator == SPACES:
        return "mmocr"
    literal = _literal_dialect(table)
    pairs = list(table.rows(quoted=False, columns=2))
    if not any('"' in table.lines[row.line - 1] for row in pairs) and not _is_easyocr(table):
        return "csv"
    if pairs and all(cells[0].lstrip()[:1] == '"' for _, cells in pairs) and not table.name_column:
        return "csv"  # Only a writer of CSV quotes the names.
    if not table.header and not table.name_column:
        if table.separator == "\t":
            return "paddle"
        texts = [cells[-1] for _, cells in pairs]
        if table.separator == "," and all(map(_QUOTED.fullmatch, texts)):
            return _icdar_or_csv(texts)
    is_strict = table.header and table.separator != "\t" and not _is_easyocr(table)
    if is_strict or (table.header and '"' in table.lines[table.lines_above - 1]):
        return "csv"
    try:
        rows = _read_rows(table, "csv", TextKeys())
    except UserError:
        return literal
    if table.header and (row := _needlessly_quoted(table, rows)):
        raise Undecided(
            f"{table.where}, line {row.line}: its quotes could be CSV's or a part of the text. "
            f"Set the dataset's `dialect` to `csv`, or to `{literal}` to keep them.",
            [{"dialect": "csv"}, {"dialect": literal}],
        )
    return "csv"


def _is_easyocr(table: DelimitedTable) -> bool:
    headings = list(map(heading, table.header or []))
    return table.separator == "," and headings == ["filename", "words"]


def _icdar_or_csv(texts: list[str]) -> Dialect:
    """Tell ICDAR's quoting from CSV's.

    ICDAR puts a space before each text, and writes a quote in it as `\\"`. CSV doubles the quote.
    """
    is_csv, is_icdar = (all(map(form.fullmatch, texts)) for form in (_CSV_QUOTED, _ICDAR_QUOTED))
    if is_csv:
        return "icdar" if is_icdar and all(text[0] == " " for text in texts) else "csv"
    has_more_columns = not is_icdar and any(re.search(r'.", *"', text.strip()) for text in texts)
    return "csv" if has_more_columns else "icdar"


def _needlessly_quoted(table: DelimitedTable, rows: list[TableRow]) -> TableRow | None:
    """The first row with a quoted cell that needs no quotes.

    A CSV writer that leaves the names bare would not quote such a cell, so the quotes may be text.
    """
    special = {table.separator, '"', "\r", "\n"}
    for row in rows:
        written = table.lines[row.line - 1].rstrip("\r\n").split(table.separator)
        if any(f'"{cell}"' in written and not special & set(cell) for cell in row.cells):
            return row
    return None


def _read_rows(table: DelimitedTable, dialect: Dialect, keys: TextKeys) -> list[TableRow]:
    if dialect == "csv":
        rows = list(table.rows())
        for row in rows:
            if any(map(_SWALLOWED_ROW.search, row.cells)):
                raise UserError(
                    f"{table.where}, line {row.line}: a quote opens a text that runs on into the "
                    "next rows. If quotes are a part of the texts, set the dataset's `dialect`."
                )
        _check_widths(table, rows)
        return rows
    is_rest_of_line = dialect in ("mmocr", "icdar") or _is_easyocr(table) or keys.dialect
    if not is_rest_of_line:
        rows = list(table.rows(quoted=False))
        _check_widths(table, rows)
        return rows
    columns = len(table.header or "") or 2
    if not table.header and (keys.text is not None or table.name_column):
        columns = min((len(row.cells) for row in table.rows(quoted=False)), default=2)
    return list(table.rows(quoted=False, columns=max(columns, 2)))


def _check_widths(table: DelimitedTable, rows: list[TableRow]) -> None:
    """Refuse a row with more cells than the others.

    A separator that ends only some rows is part of their texts, as in `a.jpg,Hello,`.
    """
    literal = _literal_dialect(table)
    advice = f". Quote a text that holds the separator, or set `dialect: {literal}`."
    narrowest = min((len(cells) for _, cells in rows if len(cells) > 1), default=2)
    most = (
        len(table.header or "") if _is_easyocr(table) else max(len(table.header or ""), narrowest)
    )
    for row in rows:
        table.check_width(row, advice)
        if len(row.cells) > most:
            cause = f"more columns than the other rows have{advice}"
            raise UserError(f"{table.where}, line {row.line}: {cause}")


def _literal_dialect(table: DelimitedTable) -> Dialect:
    """The dialect that takes this table's cells as they are written, whichever tool wrote it."""
    return "paddle" if table.separator == "\t" else "easyocr"


def _name(table: DelimitedTable, row: TableRow, keys: TextKeys) -> str:
    """The row's image name, or "" if it has none. Under a header, any suffix is accepted."""
    name = bare(row.cells[table.name_column]) if table.name_column < len(row.cells) else ""
    is_declared = keys.image is not None or (table.header and not table.titles)
    return name if is_declared or has_image_suffix(name) else ""


def _text_column(table: DelimitedTable, rows: list[TableRow], keys: TextKeys) -> int | None:
    header, values = table.columns, table.value_columns(rows)
    if keys.text is None and not table.header and len(values) > 1:
        row = next(row for row in rows if any(map(str.strip, row.cells[values[1] :])))
        literal = _literal_dialect(table)
        role = _TEXT._replace(
            advice=f", or `dialect: {literal}` if it is all that follows the name"
        )
        raise header.undecided(role, f"line {row.line} has more than two columns", values)
    cells = (cell.strip() for row in rows for column in values for cell in row.cells[column:][:1])
    is_plain = len(values) == 1 and not (table.header and all(map(str.isdecimal, cells)))
    column = header.choose(_TEXT, keys.text, _free(table), values * is_plain)
    if column is None and values:
        cause = f"its header does not say which column is the text, among {header.describe(values)}"
        raise header.undecided(_TEXT, cause, values)
    return table.name_column + 1 if column is None and not table.header else column


def _free(table: DelimitedTable) -> set[int]:
    return set(range(len(table.header or ""))) - {table.name_column}


def _text(table: DelimitedTable, row: TableRow, column: int | None, dialect: Dialect) -> str | None:
    if column is None:
        return None
    if column >= len(row.cells):
        if table.header and table.separator != SPACES:
            raise table.expected(f"{len(table.header)} columns, as in the header", row)
        return None
    text = row.cells[column]
    if dialect != "icdar":
        return text
    if not (quoted := _QUOTED.fullmatch(text)):
        raise table.expected('a name and a quoted text, such as `word_1.png, "EXIT"`', row)
    return re.sub(r'\\(["\\])', r"\1", quoted[1])


def _interpret(
    names: list[str], texts: list[str | None], table: DelimitedTable, keys: TextKeys
) -> tuple[list[str | None], str]:
    """The real texts, and the evidence that the table holds OCR annotations.

    PaddleOCR's detection files have boxes in place of a text. Synth90k's lists have a number, and
    the word is in the image's name.
    """
    if keys.text is not None or table.columns.headed(_TEXT.vocabulary[:1], _free(table)):
        return texts, "a column of texts"
    if all(_PADDLE_BOXES.fullmatch(text or "") for text in texts) and any(
        "points" in (text or "") for text in texts
    ):
        return [None] * len(texts), "PaddleOCR's text boxes"
    words: list[str | None] = []
    for name, text in zip(names, texts, strict=True):
        if not (found := _SYN90K_NAME.fullmatch(name)) or found[2] != text or keys.dialect:
            break
        words.append(found[1])
    else:
        return words, "Synth90k's words"
    given = [text for text in texts if text is not None]
    could_be_classes = (
        table.header
        or table.separator in DELIMITERS[1:]
        or all(text.strip().isdecimal() for text in given)
        or 2 * len(set(given)) <= len(given)
    )
    return texts, "" if could_be_classes else "a text after each name"

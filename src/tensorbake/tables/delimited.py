"""Tables with a row for each image, as people type them and spreadsheets save them.

The separator, the header and the column of names are decided once for the file. What the other
columns mean is the caller's to decide, also once.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from tensorbake.errors import UserError
from tensorbake.samples.names import PICTURE_SUFFIX
from tensorbake.support.text import AnyPath, split_lines
from tensorbake.support.wording import printable
from tensorbake.tables.columns import NAME_HEADINGS, Column, TableHeader, heading

DELIMITERS = ("\t", ";", "|", ",")
SPACES, WHOLE_LINE = " ", ""
_NUMBERS_FIRST = "0 "  # as `SPACES`, with one or two numbers before the name
_ANY_SEPARATOR = (*DELIMITERS, WHOLE_LINE, _NUMBERS_FIRST, SPACES)
_FIRST_NAME = re.compile(rf""".+?{PICTURE_SUFFIX}(?=["']?(?:[\s,;|]|$))""", re.IGNORECASE)
_NAME_THEN_SPACE = re.compile(rf"""("[^"]*"|.+?{PICTURE_SUFFIX}'?)(?:\s+|$)""", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d[\d.,Ee+-]*|n\d{8}")
_OF_NAMES = re.compile(r"(?i)(?<![a-z])(id|name|file|image|img|path)(?![a-z])")
_DIGIT = re.compile(r"\d")
_FILLER = ',;|" \t\r\n\xa0\u3000'
_LINES_TO_JUDGE_BY = 200


class TableRow(NamedTuple):
    line: int  # its number in the file
    cells: list[str]


class _Dialect(NamedTuple):
    separator: str
    split: Callable[..., list[str]]
    name_columns: Sequence[int] = range(64)  # the columns in which a name may be


class DelimitedTable:
    """A text table whose separator, header and column of image names are detected.

    `is_name` says whether a cell names an image, for cells whose suffix does not show it. `image`
    declares the column of names, and `headings` are the headings of other columns. `separators` are
    the allowed separators, the preferred first. `columns` is the fewest columns allowed.
    """

    def __init__(
        self,
        text: str,
        where: AnyPath,
        is_name: Callable[[str], bool] = lambda cell: False,
        *,
        image: Column | None = None,
        headings: Iterable[object] = (),
        separators: Sequence[str] = _ANY_SEPARATOR,
        columns: int = 1,
    ) -> None:
        if "\0" in text:
            raise UserError(f"{where} is not a text file: it holds zero bytes")
        self.where = where
        self.lines = split_lines(text)
        self.header: list[str] | None = None
        self.titles: list[str] = []  # the lines above the rows, if no known header is among them
        self.name_column = 0
        self.lines_above = 0  # the number of lines before the rows; the header is the last
        self._is_name = is_name
        self._headings = (heading(image),) if isinstance(image, str) else NAME_HEADINGS
        self._known = {*self._headings, *(heading(h) for h in headings if isinstance(h, str))}
        self._padded = False

        filled = (
            TableRow(number, [line[:4096].strip(" \r\n")])
            for number, line in enumerate(self.lines, 1)
            if line.strip(_FILLER) and not line.startswith("sep=")
        )
        head = list(islice(filled, _LINES_TO_JUDGE_BY))
        self._layout = max(_layouts(separators, head, columns), key=partial(self._fit, head))
        self.separator = self._layout.separator
        self._find_rows(head)
        if image is not None:
            self.name_column = self.columns.find("image", image)

    def rows(self, *, quoted: bool = True, columns: int = 0) -> Iterator[TableRow]:
        """The rows with their cells as they are, without blank rows, comments and headers.

        If `quoted` is false, quotes are ordinary characters. If `columns` is then given, the last
        column takes the rest of its line.
        """
        if quoted and self.separator in DELIMITERS:
            return self._kept(self._read_csv(self.lines))
        if self.separator in DELIMITERS:
            split = partial(str.split, sep=self.separator, maxsplit=columns - 1)
        elif self.separator == SPACES and columns:
            split = partial(self._layout.split, most=columns)
        else:
            split = partial(self._layout.split)
        body = enumerate(islice(self.lines, self.lines_above, None), self.lines_above + 1)
        return self._kept(TableRow(number, split(line.rstrip("\r\n"))) for number, line in body)

    def bare_rows(self) -> Iterator[TableRow]:
        """Like `rows`, but with spaces and quotes stripped from around each cell."""
        rows = self.rows()
        if self.separator in DELIMITERS:
            rows = self._kept(self._read_csv([line.rstrip(" \r\n") + "\n" for line in self.lines]))
        return (TableRow(number, list(map(bare, cells))) for number, cells in rows)

    @property
    def columns(self) -> TableHeader:
        return TableHeader(self.where, self.header or ())

    def value_columns(self, rows: list[TableRow]) -> list[int]:
        """The columns with values: not the names, an empty column or a leading row counter."""
        filled = {i for _, cells in rows for i, cell in enumerate(cells) if cell.strip()}
        if self.name_column and len(rows) > 1 and rows[0].cells[0].strip() in ("0", "1"):
            counted = enumerate(rows, int(rows[0].cells[0]))
            if all(cells[0].strip() == str(number) for number, (_, cells) in counted):
                filled.discard(0)
        return sorted(filled - {self.name_column})

    def check_width(self, row: TableRow, advice: str = "") -> None:
        """Refuse a row that is wider than the header, as a value must hold a separator."""
        if self.header and any(map(str.strip, row.cells[len(self.header) :])):
            cause = f"{len(row.cells)} columns, but the header has {len(self.header)}"
            raise UserError(f"{self.where}, line {row.line}: {cause}{advice}")

    def expected(self, what: str, row: TableRow) -> UserError:
        line = printable(self.lines[row.line - 1].strip()[:80])
        return UserError(f"{self.where}, line {row.line}: expected {what}, not `{line}`")

    def _names(self, cells: list[str], layout: _Dialect) -> Iterator[tuple[int, bool, bool]]:
        """Each cell that could be a name, as (column, has an image suffix, passes `is_name`)."""
        for column, cell in enumerate(cells):
            if column in layout.name_columns and not cell.startswith("# "):
                by_suffix, known = has_image_suffix(cell), bool(cell) and self._is_name(cell)
                if by_suffix or known:
                    yield column, by_suffix, known

    def _fit(self, head: list[TableRow], layout: _Dialect) -> tuple[int, bool]:
        scores: Counter[int] = Counter()
        has_header = False
        for _, (line,) in head:
            cells = layout.split(line)
            for column, by_suffix, known in self._names(cells, layout):
                scores[column] += by_suffix + known
            if not scores and len(cells) > 1 and layout.separator != SPACES:
                has_header = has_header or self._is_header(cells)
        return max(scores.values(), default=0), has_header

    def _is_header(self, cells: list[str]) -> bool:
        return any(heading(cell) in self._known for cell in cells)

    def _find_rows(self, head: list[TableRow]) -> None:
        rows = [TableRow(number, self._layout.split(line)) for number, (line,) in head]
        names = [list(self._names(cells, self._layout)) for _, cells in rows]
        if (first := next((i for i, found in enumerate(names) if found), None)) is not None:
            self.lines_above = rows[first].line - 1
            self._find_header(head[:first][::-1], len(rows[first].cells))
        else:
            self._find_header(head[:10], 0)
            if not self.lines_above and self.separator != SPACES:
                self._find_header_by_shape(rows)

        by_suffix: Counter[int] = Counter()
        known: Counter[int] = Counter()
        for column, has_suffix, is_known in (name for found in names for name in found):
            by_suffix[column] += has_suffix
            known[column] += is_known
        cells = enumerate(map(heading, self.header or []))
        ranks = {i: self._headings.index(cell) for i, cell in cells if cell in self._headings}

        def merit(column: int) -> tuple[int, ...]:
            # An `id` may count the rows, and so may equal the stems of numbered images by chance.
            is_headed = column in ranks and heading((self.header or [])[column]) != "id"
            holds_names = by_suffix[column] + known[column] > 0
            return (
                *(is_headed and holds_names, by_suffix[column], column in ranks),
                *(known[column], -ranks.get(column, len(self._headings)), -column),
            )

        self.name_column = max({0, *known, *ranks}, key=merit)
        if self.separator in DELIMITERS[1:]:
            padded = re.compile(rf'("[^"]*"|[^{self.separator}]*)[{self.separator}]( |$)')
            fits = [bool(padded.match(line)) for n, (line,) in head if n > self.lines_above]
            in_header = self.header and padded.match(self.lines[self.lines_above - 1])
            self._padded = bool(in_header) or all(fits)

    def _find_header(self, candidates: list[TableRow], width: int) -> None:
        """Find the header among `candidates`, the lines above the rows, likeliest first."""
        for number, (line,) in candidates:
            cells = self._header_cells(line)
            is_comment = line[0] == "#" and len(cells) != width
            if self._is_header(cells) and not is_comment and not any(map(str.isdecimal, cells)):
                self.lines_above = number
                if self.separator in DELIMITERS or len(cells) == width:
                    self.header = cells
                return
        if not width:
            return
        remarks = [row for row in candidates if row.cells[0][0] != "#"]
        self.titles = [line for _, (line,) in reversed(remarks)]
        if remarks and self.separator in DELIMITERS:
            cells = self._header_cells(remarks[0].cells[0])
            words = [cell for cell in cells if cell]
            if len(cells) == width and len(words) > 1 and not any(map(_NUMBER.fullmatch, words)):
                self.header, self.lines_above = cells, remarks[0].line

    def _find_header_by_shape(self, rows: list[TableRow]) -> None:
        """Take a row as the header if it has a word above a column with a digit in every row."""

        def could_be_header(cells: list[str]) -> bool:
            is_alone = self.separator == WHOLE_LINE  # A lone word could also be a name.
            return bool(_OF_NAMES.search(cells[0])) if is_alone else sum(map(bool, cells)) > 1

        top = next((i for i, row in enumerate(rows[:10]) if could_be_header(row.cells)), len(rows))
        if len(rows) < top + 2 or any(map(_NUMBER.fullmatch, rows[top].cells)):
            return
        for first, *others in zip(*(row.cells for row in rows[top:]), strict=False):
            if first and not _DIGIT.search(first) and all(map(_DIGIT.search, others)):
                self.header, self.lines_above = rows[top].cells, rows[top].line

    def _header_cells(self, line: str) -> list[str]:
        if self.separator in DELIMITERS:
            return self._layout.split(line)
        return re.sub(r"(?i)\b(file|image) (name|path|id)\b", r"\1_\2", line.lstrip("# ")).split()

    def _read_csv(self, lines: list[str]) -> Iterator[TableRow]:
        body = islice(lines, self.lines_above, None)
        reader = csv.reader(
            body, delimiter=self.separator, skipinitialspace=self._padded, strict=True
        )
        number = self.lines_above + 1
        try:
            for cells in reader:
                yield TableRow(number, cells)
                number = self.lines_above + reader.line_num + 1
        except csv.Error as error:
            raise UserError(
                f"{self.where}, line {number}: its quotes do not pair up as in CSV ({error})"
            ) from None

    def _kept(self, rows: Iterator[TableRow]) -> Iterator[TableRow]:
        # Concatenated files repeat their titles and header, so skip the repeats.
        above = {line.strip().lower() for line in self.lines[: self.lines_above]}
        for row in rows:
            line = self.lines[row.line - 1]
            if not line.strip(_FILLER) and not any(cell.strip(_FILLER) for cell in row.cells):
                continue
            if above and line.strip().lower() in above:
                continue
            if line.lstrip()[:1] != "#" or self._is_named(row):
                yield row

    def _is_named(self, row: TableRow) -> bool:
        names = self._names(list(map(bare, row.cells)), self._layout)
        return any(column == self.name_column for column, _, _ in names)


def bare(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1] if len(cell) > 1 and cell[0] in "\"'" and cell[-1] == cell[0] else cell


def has_image_suffix(cell: str) -> bool:
    """Whether a cell is an image's name, and not a name with something after it."""
    found = _FIRST_NAME.match(cell)
    return found is not None and found.end() == len(cell)


def _layouts(separators: Sequence[str], head: list[TableRow], columns: int) -> list[_Dialect]:
    layouts = []
    for separator in separators:
        if separator == _NUMBERS_FIRST:
            layouts += [_Dialect(SPACES, partial(_split_at_spaces, before=n), [n]) for n in (2, 1)]
        elif separator == SPACES:
            layouts.append(_Dialect(SPACES, _split_at_spaces, [0]))
            layouts.append(_Dialect(SPACES, partial(_split_at_spaces, at_last=True), [0]))
        elif separator == WHOLE_LINE:
            layouts.append(_Dialect(WHOLE_LINE, lambda line: [bare(line)]))
        else:
            layouts.append(_Dialect(separator, partial(_split_loosely, delimiter=separator)))

    def divides(layout: _Dialect) -> bool:
        if layout.separator == WHOLE_LINE:
            return columns == 1
        return any(len(layout.split(line)) > 1 for _, (line,) in head)

    return list(filter(divides, layouts)) or layouts[-1:]


def _split_loosely(line: str, delimiter: str) -> list[str]:
    return list(map(bare, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))


def _split_at_spaces(line: str, before: int = 0, at_last: bool = False, most: int = 0) -> list[str]:
    """Split a line into `before` numbers, a name that may hold spaces, and further cells.

    A name without a suffix ends at the first space, or with `at_last` at the last one.
    """
    *numbers, rest = line.strip().split(None, before) or [""]
    if len(numbers) < before or not all(map(_NUMBER.fullmatch, numbers)):
        return [""]
    if named := _NAME_THEN_SPACE.match(rest):
        name, rest = named[1], rest[named.end() :]
    else:
        name, rest = [*(rest.rsplit(None, 1) if at_last else rest.split(None, 1)), "", ""][:2]
    if before and _NUMBER.fullmatch(name):  # Of several numbers, only the first can be a stem.
        return [""]
    return [*numbers, bare(name), *rest.split(None, most - before - 2 if most else -1)]

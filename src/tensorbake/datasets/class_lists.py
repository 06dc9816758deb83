"""The dataset key `classes`: how the names of classes become labels."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from tensorbake.containers.tree import file_at
from tensorbake.datasets import Context, declared_file
from tensorbake.datasets.classes import Numbering, is_number, number_names, whole_number
from tensorbake.errors import Undecided, UserError
from tensorbake.support.text import numbered_lines, parse_json, read_text
from tensorbake.support.wording import printable, some_of
from tensorbake.tables.columns import TableHeader, heading
from tensorbake.tables.delimited import DELIMITERS, bare

_HEADING = re.compile(
    r"(class(es)?|labels?|categor(y|ies)|names?|ids?|index|idx|number|no|wnid|counts?)+"
)
_NUMBERED = (
    re.compile(r"(?P<number>\d{1,6})(?:\s*[,;:|=)]\s*|\.?\s+)(?P<name>.+)"),
    re.compile(r"(?P<name>.+?)(?:\s*[,;:|=]\s*|\s+)(?P<number>\d{1,6})"),
)
_ID_HEADING = "(class|label|category)?(id|idx|index|number|no)"
_NAME_HEADING = "(class|label|category)?names?|class|label|category|wnid"


def number_classes(classes: str, names: Collection[str], root: Path, context: Context) -> Numbering:
    """`classes` is `sorted`, `numbers`, or a file with one class on each line."""
    if classes == "sorted":
        return Numbering({name: label for label, name in enumerate(sorted(names))}, sorted(names))
    if classes == "numbers":
        return _by_number(names, root)
    file = declared_file(root, classes, "classes")
    numbering = read_class_list(file, names, context)
    if unknown := set(names).difference(numbering.labels):
        raise UserError(f"{file} (the dataset's `classes`) does not name {some_of(unknown)}")
    return numbering


def _by_number(names: Collection[str], root: Path) -> Numbering:
    if words := [name for name in names if not is_number(name)]:
        raise UserError(
            f"{root}: `classes: numbers` needs whole numbers as names, not {some_of(words)}"
        )
    labels = {name: int(name) for name in names}
    return Numbering(labels, number_names(labels.values()))


def read_class_list(file: Path, names: Collection[str], context: Context) -> Numbering:
    context.used(file_at(file))
    return parse_class_list(read_text(file, context.limits), file, names, context)


def parse_class_list(text: str, file: Path, names: Collection[str], context: Context) -> Numbering:
    """Parse a class list. A label is the number beside the class, or else its index from 0.

    `names` are the class names that occur in the data, if any. Of the possible ways to read the
    file, the one that matches the most `names` is used.
    """
    lines, has_number_column = _lines(text, file, names)
    if not lines:
        return Numbering({}, [])

    def fit(reading: tuple[list[str], list[int], list[str]]) -> int:
        return len(set(reading[0]).intersection(names))

    readings = list(_readings(lines))
    keys, numbers, shown = max(readings, key=fit)
    doubt = ""
    if shown is not lines and not (has_number_column or _is_a_numbering(numbers)):
        doubt = (
            f"the numbers in {file} do not count from 0 or 1, so its classes are numbered by their "
            "places. If the numbers are the labels, give the file a heading such as `name,id`."
        )
        placed = max(readings[-2:], key=fit)
        keys, numbers, shown = (
            placed
            if fit(placed) == fit((keys, numbers, shown))
            else (keys, list(range(len(keys))), shown)
        )
    elif shown is not lines:
        context.chose(f"the labels are the numbers in {file.name}, from {min(numbers)}")
    elif keys is not lines and 2 * sum(bool(_NUMBERED[1].fullmatch(one)) for one in lines) > len(
        lines
    ):
        doubt = (
            f"not every line of {file} has a number, so its classes are numbered by their places"
        )
    elif _could_be_a_title(keys, lines, names):
        doubt = (
            f"the first line of {file}, `{printable(lines[0]):.60}`, takes the label 0, but no "
            "image has that class. If it is a title, start it with `#`."
        )
    if doubt:
        context.doubt(Undecided(doubt))
    if repeated := [key for key, count in Counter(keys).items() if count > 1 and key in names]:
        raise UserError(f"{file} (the dataset's `classes`) names {some_of(repeated)} twice")
    class_names = number_names(numbers)
    for number, name in reversed(list(zip(numbers, shown, strict=True))):
        class_names[number] = name
    return Numbering(dict(zip(keys, numbers, strict=True)), class_names)


def _is_a_numbering(numbers: list[int]) -> bool:
    """Whether `numbers` are labels that count from 0 or 1, rather than counts of images.

    Labels from 0 may repeat: classes may share a label, and a count is never 0.
    """
    found = sorted(set(numbers))
    return found == list(range(len(found))) or found == list(range(1, len(numbers) + 1))


def _could_be_a_title(keys: list[str], lines: list[str], names: Collection[str]) -> bool:
    is_the_one_absent = {*names} == {*keys[1:]} and "background" not in keys[0].lower()
    is_a_phrase = " " in lines[0] and not any(" " in line for line in lines[1:])
    return keys[0] not in names and len(keys) > 1 and (is_the_one_absent or is_a_phrase)


def _lines(text: str, file: Path, names: Collection[str]) -> tuple[list[str], bool]:
    """One line for each class, and whether the file says that its numbers are labels.

    Comments and titles are left out.
    """
    if file.suffix.lower() == ".json":
        listed = parse_json(text, list[str] | dict[str, int | str | list[str]], file)  # type: ignore[arg-type]
        if isinstance(listed, list):
            return listed, False
        return [
            f"{k}\t{' '.join(v) if isinstance(v, list) else v}" for k, v in listed.items()
        ], True
    if rows := _from_columns(text, file, names):
        return rows, True
    lines = [bare(line.rstrip(",;\t") or line[:1]) for _, line in numbered_lines(text)]
    if len(lines) == 1 and lines[0] not in names:
        lines = list(map(bare, re.split("[,;\t]", lines[0])))
    lines = [one for one in lines if one in names or not re.match("#.|sep=.?$", one)]
    for place, line in reversed(list(enumerate(lines[:3]))):
        is_above = _HEADING.fullmatch(heading(line)) or (line[-1:] == ":" and len(line) > 1)
        is_above = is_above and not re.search(r"\d", line)
        if is_above and not any(one in names for one in lines[: place + 1]):
            return lines[place + 1 :], bool(re.search("id|index|label|number", heading(line)))
    return lines, False


def _from_columns(text: str, file: Path, names: Collection[str]) -> list[str]:
    """`number<TAB>name` for each row, if the text is a table with such columns in its header."""
    lines = [(n, line) for n, line in numbered_lines(text) if re.search(r"\w", line)]
    for top, delimiter in itertools.product(range(min(5, len(lines))), DELIMITERS):
        cells, *rows = csv.reader((line[:4096] for _, line in lines[top:]), delimiter=delimiter)
        header, every = TableHeader(file, cells), set(range(len(cells)))
        numbered = header.headed([_ID_HEADING, "label|class"], every)[:1]
        if not numbered or not (named := header.headed([_NAME_HEADING], every - {*numbered})):
            continue
        rows = [[bare(cell) for cell in row] + [""] * len(cells) for row in rows]
        numbers = [whole_number(row[numbered[0]]) for row in rows]
        if not any(number is not None for number in numbers):
            break
        name = max(named, key=lambda column: len({row[column] for row in rows} & {*names}))
        for (line, _), number in zip(lines[top + 1 :], numbers, strict=False):
            if number is None or not 0 <= number < 1_000_000:
                place = header.describe(numbered)
                raise UserError(f"{file}, line {line}: {place} is not a class's number")
        return [f"{number}\t{row[name]}" for number, row in zip(numbers, rows, strict=True)]
    return []


def _readings(lines: list[str]) -> Iterator[tuple[list[str], list[int], list[str]]]:
    """Yield each way to read `lines`, as the classes' keys, labels and display names.

    A key may be just the first word, because ImageNet's lists follow each wnid with a description.
    """

    def first_words(names: list[str]) -> list[str]:
        return [bare(re.split(r"[\s,;]", name)[0] or name) for name in names]

    for pattern in _NUMBERED:
        matches = list(map(pattern.fullmatch, lines))
        rows = [row for row in matches if row]
        found = [bare(row["name"]) for row in rows]
        # The first line may lack a number, as it may be a title.
        if all(matches[1:]) and len(set(found)) == len(found) > 1:
            numbers = [int(row["number"]) for row in rows]
            yield from ((keys, numbers, found) for keys in (found, first_words(found)))
    for keys in (lines, first_words(lines)):
        yield keys, list(range(len(lines))), lines

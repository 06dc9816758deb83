"""Turn the cells of a table's column into labels, with one numbering for all its splits."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from unicodedata import normalize

from tensorbake.datasets import Context, declared_file
from tensorbake.datasets.class_lists import number_classes, read_class_list
from tensorbake.datasets.classes import NUMBER, Numbering, number_names, whole_number
from tensorbake.datasets.table.columns import Columns
from tensorbake.errors import Undecided, UserError
from tensorbake.support.wording import printable, some_of
from tensorbake.tables.columns import heading

UNLABELLED = "-1"  # "no label" where a schema names the classes, as in Hugging Face's test splits
_NO_VALUE = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-"}


def number_labels(
    tables: Mapping[Path, Columns],
    classes: str | None,
    root: Path,
    notes: list[str],
    context: Context,
) -> Numbering:
    """Map the tables' label cells to labels. A cell that is left out makes its row a bad sample."""
    counts = Counter(cell for columns in tables.values() for cell in columns.labels if cell)
    numbers = {cell: number for cell in counts if (number := whole_number(cell)) is not None}
    words = {cell for cell in counts.keys() - numbers if cell.lower() not in _NO_VALUE}
    if not words and not numbers:
        return Numbering({}, [])
    if classes == "numbers" or (classes is None and not words):
        names = _schema_names(tables)
        return (
            _within(numbers, names) if names else Numbering(numbers, number_names(numbers.values()))
        )
    if classes is None:
        _refuse_numbers_among_words(tables, words, numbers)
    elif classes != "sorted" and not words:
        names = read_class_list(declared_file(root, classes, "classes"), (), context).class_names
        if not numbers.keys() <= set(names):
            return _within(numbers, names)
    # `none` or `NA` may well be a class, so among words only these markers mean a missing value.
    found = {cell for cell in counts if cell not in ("#N/A", "<NA>", "NaN", "nan")}
    plain = {cell: heading(normalize("NFKC", cell)) for cell in found}
    spellings = Counter(plain.values())
    if alike := [cell for cell, key in plain.items() if spellings[key] > 1 and len(key) > 1]:
        notes.append(f"warning: these are separate classes, though spelled alike: {some_of(alike)}")
    return number_classes(classes or "sorted", found if words else numbers, root, context)


def _within(numbers: dict[str, int], names: list[str]) -> Numbering:
    return Numbering({cell: n for cell, n in numbers.items() if 0 <= n < len(names)}, names)


def _schema_names(tables: Mapping[Path, Columns]) -> list[str]:
    found = {tuple(one.class_names): file for file, one in tables.items() if one.class_names}
    if len(found) > 1:
        first, second = list(found.values())[:2]
        raise UserError(f"{first} and {second} name other classes, so their labels do not agree")
    return list(next(iter(found), ()))


def _refuse_numbers_among_words(
    tables: Mapping[Path, Columns], words: set[str], numbers: dict[str, int]
) -> None:
    """Refuse a word in a column of numbers, so that one typo cannot renumber every label."""
    fractions = {cell for cell in words if NUMBER.fullmatch(cell)}
    if not numbers and fractions != words:
        return
    for file, columns in tables.items():
        for row, cell in enumerate(columns.labels):
            if cell in words:
                raise Undecided(
                    f"{file}, {columns.place(row)}: the label `{printable(cell):.60}` is not a "
                    "whole number, in a column of numbers. Mend it; or set the dataset's "
                    "`classes: numbers` to make such rows bad samples, or `classes: sorted` to "
                    "take every label as a word.",
                    [{"classes": "sorted"}, {"classes": "numbers"}],
                )

"""Read the columns that matter from one table."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from msgspec import Struct, field

from tensorbake.containers.listings import indexed
from tensorbake.datasets import Context
from tensorbake.datasets.classes import whole_number
from tensorbake.datasets.splits import split_in
from tensorbake.errors import Undecided, UserError
from tensorbake.samples.names import is_picture, spell
from tensorbake.tables.columns import NAME_HEADINGS, Column, Role
from tensorbake.tables.delimited import bare
from tensorbake.tables.sheets import Images, Sheet, open_sheet

_IMAGE = Role("image", NAME_HEADINGS)
_ANY_LABEL = "(true|gt|image|fine|coarse)?(labels?|class|cls|category|target|y)(id|idx|index|name)?"
_LABEL = Role("label", ["label"], ", or set `classes: none`")
_TEXT_HEADINGS = ["text|txt|caption|transcription|words"]
_PLAIN_SPLIT, _ANY_SPLIT = "split|partition", "split|partition|subset|set|dataset|phase"
_NAMES_TO_JUDGE_BY = 20


class Keys(NamedTuple):
    image: Column | None = None
    label: Column | list[Column] | None = None
    text: Column | None = None
    wants_labels: bool = True


class Columns(Struct):
    """A table's columns. Each list has an item per row, or is empty if the column is absent."""

    images: Images
    partners: dict[str, Images]
    lines: list[int]  # each row's line number, for a text file
    problems: dict[int, str]  # why a row is bad, by row index
    labels: list[str] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)  # from a schema or one-hot headings
    texts: list[str | None] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    chosen: dict[str, Column] = field(default_factory=dict)  # the column chosen for each role
    unused: list[Column] = field(default_factory=list)
    one_hot: list[Column] = field(default_factory=list)  # unused columns that look one-hot

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row}"


def read_columns(file: Path, keys: Keys, context: Context) -> tuple[Columns, int]:
    """The table's columns, and the file's stamp."""

    def scan() -> Columns:
        labels = keys.label if isinstance(keys.label, list) else [keys.label]
        with open_sheet(file, context.limits, keys.image, [*labels, keys.text, "label"]) as sheet:
            return _choose(sheet, keys)

    return indexed(file, Columns, scan, context.index_dir, keys, context.limits)


def _choose(sheet: Sheet, keys: Keys) -> Columns:
    """Choose each role's column: as `keys` declare, or else by its heading or its content."""
    header = sheet.header
    wants_texts = keys.text != "none" or "none" in header.cells
    declared = {
        key: [_find(sheet, key, one) for one in (value if isinstance(value, list) else [value])]
        for key, value in zip(("image", "label", "text"), keys[: 2 + wants_texts], strict=False)
        if value is not None
    }
    free = [c for c in range(sheet.width) if not any(c in own for own in declared.values())]
    pictures = [column for column in free if _holds_images(sheet, column)]
    [image] = declared.get("image") or [_image_column(sheet, pictures, free)]
    free = [column for column in free if column != image and column not in pictures]
    partners = {_partner_name(sheet, one): _images(sheet, one) for one in pictures if one != image}
    columns = Columns(_images(sheet, image), partners, sheet.lines, sheet.problems)
    found = {"image": image}

    if isinstance(keys.label, list):
        columns.labels = _one_hot_labels(sheet, declared["label"], columns.problems)
        columns.class_names = [str(header.name(column)) for column in declared["label"]]
    elif keys.wants_labels and (label := declared.get("label") or _label_column(sheet, free)):
        found["label"], columns.labels = label[0], _labels(sheet, label[0])
        columns.class_names = sheet.class_names.get(label[0], [])
    if wants_texts and (text := declared.get("text") or header.headed(_TEXT_HEADINGS, free)):
        found["text"], columns.texts = text[0], _texts(sheet, text[0])
    for column in header.headed([_ANY_SPLIT], free):
        words = list(map(_word, sheet.values(column)))
        is_plain = header.headed([_PLAIN_SPLIT], [column])
        told = {word: bool(split_in(word, synonyms=True)) for word in set(words)}
        if "split" not in found and (
            is_plain or 2 * sum(map(told.__getitem__, words)) > len(words)
        ):
            found["split"], columns.splits = column, words

    unused = [c for c in free if c not in found.values() and c not in sheet.counters]
    columns.chosen = {key: header.name(column) for key, column in found.items()}
    columns.unused = list(map(header.name, unused))
    if keys.wants_labels and not columns.labels:
        columns.one_hot = list(map(header.name, _one_hot_columns(sheet, unused)))
    return columns


def _find(sheet: Sheet, key: str, declared: Column) -> int:
    column, file = sheet.header.find(key, declared), sheet.header.where
    if column >= sheet.width:
        raise UserError(f"{file} has no column {declared} (the dataset's `{key}`)")
    if key != "image" and column in sheet.embedded:
        raise UserError(f"{file}: the dataset's `{key}` names a column of images")
    return column


def _partner_name(sheet: Sheet, column: int) -> str:
    name = sheet.header.name(column)
    return name if isinstance(name, str) else f"column {name}"


def _holds_images(sheet: Sheet, column: int) -> bool:
    if column in sheet.embedded:
        return True
    names = list(islice(filter(None, map(_path, sheet.first_values(column))), _NAMES_TO_JUDGE_BY))
    return 2 * sum(is_picture(name) and "://" not in name for name in names) > len(names)


def _image_column(sheet: Sheet, pictures: list[int], free: list[int]) -> int:
    if sheet.image is not None:  # If a key has claimed the name column, use the first free column.
        return sheet.image if sheet.image in free or not free else free[0]
    header = sheet.header
    found = [column for column in pictures if column in sheet.embedded] or pictures
    if (
        column := header.choose(_IMAGE, None, found or free, found or free * (sheet.width == 1))
    ) is None:
        cause = f"nothing says which of {header.describe(free[:20])} holds the images"
        raise header.undecided(_IMAGE, cause, free)
    return column


def _label_column(sheet: Sheet, free: list[int]) -> list[int]:
    """The label column as a list of one, or an empty list.

    A schema's `ClassLabel` can mark any column of categories, so it counts no more than a heading.
    """
    header, schema = sheet.header, [column for column in free if column in sheet.class_names]
    headed = header.headed([_ANY_LABEL], free)

    def words(column: int) -> tuple[str, ...]:
        return tuple(map(_word, sheet.values(column)))

    def repeats(column: int, other: int) -> bool:
        names = {str(number): name for number, name in enumerate(sheet.class_names[other])}
        return words(column) in (words(other), tuple(names.get(w, w) for w in words(other)))

    headed = [c for c in headed if c in schema or not any(repeats(c, other) for other in schema)]
    found = [column for column in schema if column in headed] or sorted({*schema, *headed})
    if not header.cells:
        found = [column for column in free if column not in sheet.counters]
    column = header.choose(_LABEL, None, headed, found, words)
    return [] if column is None else [column]


def _images(sheet: Sheet, column: int) -> Images:
    if column in sheet.embedded:
        return sheet.embedded[column]()
    values = sheet.values(column)
    if not any(names := list(map(_path, values))) and any(map(_is_nested, values)):
        raise UserError(
            f"{sheet.header.where}: the column of images holds lists or objects, and a row needs "
            "one path or one image. Give each image a row, or set the dataset's `image` to another "
            "column."
        )
    return Images(names)


def _labels(sheet: Sheet, column: int) -> list[str]:
    values = sheet.values(column)
    if values and all(map(_is_nested, values)):
        raise Undecided(
            f"{sheet.header.where}: {sheet.header.describe([column])} holds lists or objects, and "
            "a label is one number or word. Set the dataset's `label` to another column, or set "
            "`classes: none`.",
            [{"classes": "none"}],
        )
    for row in (row for row, value in enumerate(values) if _is_nested(value)):
        sheet.problems.setdefault(row, "its label is not one number or word")
    return ["" if _is_nested(value) else normalize("NFC", _word(value)) for value in values]


def _flags(values: list[Any]) -> list[int | None]:
    """Each value as 1 or 0, or None if it is neither. An empty cell is 0."""
    words = list(map(_word, values))
    flags = {word: whole_number(word) for word in set(words)}
    flags |= {
        word: int(word.lower() == "true") for word in flags if word.lower() in ("true", "false", "")
    }
    return [flags[word] if flags[word] in (0, 1) else None for word in words]


def _one_hot_labels(sheet: Sheet, columns: list[int], problems: dict[int, str]) -> list[str]:
    rows = list(zip(*(_flags(sheet.values(column)) for column in columns), strict=True))
    for row, flags in enumerate(rows):
        if None in flags:
            odd = sheet.header.describe([columns[flags.index(None)]])
            problems.setdefault(row, f"its {odd} is neither 0 nor 1")
        elif flags.count(1) > 1:
            ones = (column for column, flag in zip(columns, flags, strict=True) if flag)
            problems.setdefault(row, f"it has several classes: {sheet.header.describe(ones)}")
    return [str(flags.index(1)) if 1 in flags else "" for flags in rows]


def _one_hot_columns(sheet: Sheet, unused: list[int]) -> list[int]:
    """The columns of 0 and 1, if each row has a 1 in just one of them."""
    narrow = (column for column in unused if sheet.first_values(column))
    found = [column for column in narrow if None not in _flags(sheet.first_values(column))]
    problems: dict[int, str] = {}
    is_one_hot = len(found) > 1 and all(_one_hot_labels(sheet, found, problems)) and not problems
    return found if is_one_hot else []


def _texts(sheet: Sheet, column: int) -> list[str | None]:
    values = sheet.values(column)
    if any(isinstance(value, list | dict | bytes) for value in values):
        raise Undecided(
            f"{sheet.header.where}: {sheet.header.describe([column])} holds lists, objects or "
            "bytes, and not plain texts. Set the dataset's `text` to another column, or to `none`.",
            [{"text": "none"}],
        )
    return [None if value is None else str(value) for value in values]


def _is_nested(value: object) -> bool:
    return isinstance(value, list | dict)


def _path(value: object) -> str:
    path = value.get("path") if isinstance(value, dict) else value
    return "" if _is_nested(path) else _word(spell(path) if isinstance(path, bytes) else path)


def _word(value: object) -> str:
    return "" if value is None else bare(str(value))

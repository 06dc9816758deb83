"""The dataset key `classes`: how the names of classes become labels."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from tensorbake.datasets._common import declared_file
from tensorbake.errors import UserError
from tensorbake.sources.sample import Sample
from tensorbake.sources.tables import bare
from tensorbake.sources.text import read_lines
from tensorbake.support.wording import some_of

_MAX_NAMED_NUMBERS = 1_000_000


class Numbering(NamedTuple):
    labels: dict[str, int]
    class_names: list[str]  # by label


def number_classes(classes: str, names: Collection[str], root: Path) -> Numbering:
    """`classes` is `sorted`, `numbers`, or a file with one class on each line."""
    if classes == "sorted":
        return Numbering({name: label for label, name in enumerate(sorted(names))}, sorted(names))
    if classes == "numbers":
        return _by_number(names, root)
    return _by_file(declared_file(root, classes, "classes"), names)


def number_names(labels: Iterable[int | None]) -> list[str]:
    """The names of classes that have none but their numbers."""
    count = max((label for label in labels if label is not None), default=-1) + 1
    return list(map(str, range(count))) if count <= _MAX_NAMED_NUMBERS else []


def name_groups(samples: list[Sample], class_names: list[str]) -> None:
    """Put each labelled sample in its class, where there is no class folder to tell.

    Numbers get leading zeros, so that they sort as numbers do. Namesakes get their labels.
    """
    labels = {sample.label for sample in samples if sample.label is not None}
    width, counts = len(str(max([len(class_names) - 1, *labels]))), Counter(class_names)
    groups: dict[int | None, str] = {None: ""}
    for label in labels:
        name = class_names[label] if 0 <= label < len(class_names) else ""
        if name in ("", str(label)):
            name = f"{label:0{width}d}"
        groups[label] = f"{name} {label}" if counts[name] > 1 else name
    for sample in samples:
        sample.group = groups[sample.label]


def class_file_lines(file: Path) -> list[str]:
    return list(map(bare, read_lines(file)))


def is_number(name: str) -> bool:
    return name.isascii() and name.isdecimal() and len(name) < 10


def _by_number(names: Collection[str], root: Path) -> Numbering:
    if words := [name for name in names if not is_number(name)]:
        raise UserError(
            f"{root}: `classes: numbers` needs whole numbers as names, not {some_of(words)}"
        )
    labels = {name: int(name) for name in names}
    return Numbering(labels, number_names(labels.values()))


def _by_file(file: Path, names: Collection[str]) -> Numbering:
    lines = class_file_lines(file)
    # ImageNet's lists follow each wnid with words.
    first_words = [line.replace(",", " ").split()[0] if line.strip(", ") else "" for line in lines]
    keys = max(lines, first_words, key=lambda keys: len(set(keys).intersection(names)))
    if unknown := set(names).difference(keys):
        raise UserError(f"{file} (the dataset's `classes`) does not name {some_of(unknown)}")
    if repeated := [key for key, count in Counter(keys).items() if count > 1 and key in names]:
        raise UserError(f"{file} (the dataset's `classes`) names {some_of(repeated)} twice")
    if keys[0] not in names and lines[0].lower() in ("class", "classes", "label", "labels", "name"):
        raise UserError(
            f"{file}: its first line, `{lines[0]}`, looks like a heading, and would take the "
            "label 0. Remove it: the file has one class on each line."
        )
    return Numbering({key: label for label, key in enumerate(keys)}, lines)

"""Labels as numbers, and the classes that they stand for."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from tensorbake.samples import Sample

# pandas adds `.0` to a column with gaps, and `numpy.savetxt` an exponent.
NUMBER = re.compile(r"[+-]?(\d{1,18}([.,]\d*)?|\.\d+)([Ee][+-]?\d\d?)?", re.ASCII)
_MAX_NAMED_NUMBERS = 1_000_000


class Numbering(NamedTuple):
    labels: dict[str, int]
    class_names: list[str]  # by label


def number_names(labels: Iterable[int | None]) -> list[str]:
    """Class names for a dataset that has only numeric labels: "0", "1" and so on."""
    count = max((label for label in labels if label is not None), default=-1) + 1
    return list(map(str, range(count))) if count <= _MAX_NAMED_NUMBERS else []


def name_groups(samples: list[Sample], class_names: list[str]) -> None:
    """Set each sample's `group` from its label, for datasets that have no class folders.

    Numbers get leading zeros, so that they sort numerically. If classes share a name, each gets its
    label appended.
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


def whole_number(cell: str) -> int | None:
    # `1,000` may be a thousand or one.
    if not NUMBER.fullmatch(cell) or re.fullmatch(r".*,\d{3}", cell):
        return None
    number = Decimal(cell.replace(",", "."))
    return int(number) if number == int(number) and abs(number) < 2**63 else None


def is_number(name: str) -> bool:
    return name.isascii() and name.isdecimal() and len(name) < 10

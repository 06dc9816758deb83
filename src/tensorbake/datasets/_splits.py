"""The names of splits, and which one a target gets."""

import re
from collections.abc import Iterable
from pathlib import Path

from tensorbake.errors import UserError

# The training split comes first.
SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_SPLITS = {word: split for split, words in SPELLINGS.items() for word in words}


def split_named(name: str) -> str | None:
    return _SPLITS.get(name.lower())


def split_in(name: str) -> str | None:
    """The split that a word in a longer name stands for, as in `instances_training.json`."""
    words = {_SPLITS.get(word) for word in re.findall("[a-z]+", name.lower())}
    return next((split for split in SPELLINGS if split in words), None)


def splits_among(names: Iterable[str], where: object) -> dict[str, str]:
    """The names that are those of splits, by split, the training one first."""
    found: dict[str, str] = {}
    for name in names:
        if (split := split_named(name)) and found.setdefault(split, name) != name:
            raise UserError(
                f"{where} has both `{found[split]}` and `{name}`, which are one split. "
                "Rename one, or set `path` to it."
            )
    return {split: found[split] for split in SPELLINGS if split in found}


def choose_split(split: str | None, present: list[str], root: Path) -> str:
    """The split that was asked for in any spelling, or the only one."""
    if split is None and len(present) == 1:
        return present[0]
    if split is None:
        raise UserError(
            f"{root} holds the splits {' and '.join(present)}. Set the target's `split`."
        )
    if (chosen := split_named(split) or split) not in present:
        raise UserError(f"{root} has no `{split}` split, only {' and '.join(present)}")
    return chosen

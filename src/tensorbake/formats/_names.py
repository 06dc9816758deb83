"""Refuse output names that collide, are too long, or lead outside their folder."""

import sys
import unicodedata
from collections.abc import Iterable, Iterator

from tensorbake.errors import UserError
from tensorbake.support.wording import counted, table

LONGEST_PART = 255  # bytes, on common file systems
LONGEST_NAME = 2048
MAX_SHOWN = 20


def check_names(names: Iterable[tuple[str, str]], key: str = "`naming`") -> None:
    """Check (name, source) pairs, where the name is the output's path in the target's folder."""

    def usable() -> Iterator[tuple[str, str]]:
        for name, source in names:
            if problem := name_problem(name):
                raise UserError(
                    f"an output's name {problem}\n{table([(name[:300], source)])}\n"
                    f"Rename the source, or choose another {key}."
                )
            yield name, source

    if clashes := find_clashes(usable()):
        rows = [
            (name, f"{first}, and a folder for {second}" if is_folder else f"{first} and {second}")
            for name, first, second, is_folder in clashes[:MAX_SHOWN]
        ]
        raise UserError(
            f"{counted(len(clashes), 'output name')} would be used twice\n"
            f"{table(rows)}\nRename the sources, or choose another {key}."
        )


def find_clashes(names: Iterable[tuple[str, str]]) -> list[tuple[str, str, str, bool]]:
    """The clashes among (name, owner) pairs.

    Each is the name, both owners, and whether the second owner needs the name as a folder.
    """
    owners: dict[str, str] = {}
    folders: dict[str, str] = {}
    clashes = []
    for name, owner in names:
        key = _as_macos_compares(name) if sys.platform == "darwin" else name
        if key in owners:
            clashes.append((name, owners[key], owner, False))
        owners.setdefault(key, owner)
        folder = key
        while (folder := folder.rpartition("/")[0]) and folder not in folders:
            folders[folder] = owner
    return clashes + [(n, owners[n], folders[n], True) for n in folders if n in owners]


def _as_macos_compares(name: str) -> str:
    """macOS file systems ignore letter case and the Unicode form of accents by default."""
    return unicodedata.normalize("NFD", name).casefold()


def name_problem(name: str) -> str | None:
    parts = name.split("/")
    if ".." in parts:
        return "would lead outside its folder"
    if "" in parts or "." in parts or "\0" in name:
        return "would have an empty part, or a zero byte"
    if len(name) > LONGEST_PART // 4:
        encoded = name.encode(errors="replace")
        if len(encoded) > LONGEST_NAME or max(map(len, encoded.split(b"/"))) > LONGEST_PART:
            return f"would be too long: a part may have {LONGEST_PART} bytes"
    return None

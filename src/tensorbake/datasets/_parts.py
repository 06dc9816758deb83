"""Find the files of a dataset that is one file, a folder of them or a glob, and their splits."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tensorbake.datasets._splits import SPELLINGS, choose_split, split_in, split_named
from tensorbake.errors import UserError
from tensorbake.sources.names import existing_path, spell
from tensorbake.support.wording import some_of

_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")  # as in WebDataset's `shard-{000..146}.tar`
_NUMBERED = re.compile(r"(.+)-\d{5}-of-(\d{5})\b.*")  # as in `extra-00000-of-00002.parquet`
_DEEPEST = 3


class Parts(NamedTuple):
    root: Path  # the folder that their names start from
    files: list[Path]
    is_one_file: bool  # whether `path` names the file itself
    notes: list[str]

    def name_of(self, file: Path) -> str:
        return spell(os.fsencode(file.relative_to(self.root)))

    def split_of(self, file: Path) -> str | None:
        """By its name, or else its nearest folder's. A file that the user picked has none."""
        if self.is_one_file:
            return None
        names = reversed(file.relative_to(self.root).parts)
        return next(filter(None, map(split_in, names)), None)

    def splits(self) -> list[str]:
        present = set(map(self.split_of, self.files))
        return [split for split in SPELLINGS if split in present]

    def of_split(self, split: str | None) -> tuple[list[Path], list[str]]:
        """Its files, and notes. A split such as `extra` is served if it is asked for."""
        notes, chosen = list(self.notes), self.files
        unsplit = [file for file in self.files if not self.split_of(file)]
        if split and (own := [file for file in unsplit if _own_split(file) == split]):
            chosen = own
        elif splits := self.splits():
            wanted = choose_split(split, splits, self.root)
            chosen = [file for file in self.files if self.split_of(file) == wanted]
            if unsplit:
                names = some_of(list(map(self.name_of, unsplit)))
                notes.append(f"warning: leaving out what is named after no split: {names}")
        elif (
            self.is_one_file
            and len({split_named(split or ""), split_in(chosen[0].name)} - {None}) > 1
        ):
            notes.append(f"warning: reading {chosen[0].name} as the split `{split}`")
        return chosen, notes + ([] if self.is_one_file else _note_missing(chosen))


def find_parts(path: str | None, suffixes: tuple[str, ...], what: str) -> Parts:
    """`what` names such files in a message."""

    def is_wanted(name: str) -> bool:
        return name.lower().endswith(suffixes)

    pattern = os.path.abspath(os.path.expanduser(path)) if path else ""
    if is_pattern(pattern):
        root = next(p for p in Path(pattern).parents if p.exists() or not is_pattern(str(p)))
        files = _matches(root, os.path.relpath(pattern, root))
        files = [file for file in files if is_wanted(file.name)] or files
    elif (root := Path(os.path.abspath(existing_path(path)))).is_dir():
        files = files_in(root, is_wanted)
    else:
        files = [root]
    if not files:
        raise UserError(f"{pattern} {'matches' if is_pattern(pattern) else 'holds'} no {what}")
    for file in files:
        if not existing_path(file).is_file():
            raise UserError(f"{file} is not a regular file")
    return Parts(root.parent, files, True, []) if files == [root] else Parts(root, files, False, [])


def is_pattern(path: str) -> bool:
    return bool(re.search(r"[*?[]", path) or _RANGE.search(path)) and not os.path.lexists(path)


def files_in(root: Path, is_wanted: Callable[[str], bool]) -> list[Path]:
    """Those at the top, in `data/` and in splits' folders; or else the nearest further down."""
    found, level = list[Path](), [root]
    for depth in range(_DEEPEST + 1):
        inner = []
        for folder in level:
            with os.scandir(folder) as scan:
                for entry in (entry for entry in scan if entry.name[0] != "."):
                    if entry.is_dir():
                        inner.append(Path(entry))
                    elif is_wanted(entry.name):
                        found.append(Path(entry))
        if found and depth:
            break
        level = [one for one in inner if not found or one.name == "data" or split_named(one.name)]
    return sorted(found)


def _matches(root: Path, pattern: str) -> list[Path]:
    if found := _RANGE.search(pattern):
        first, last = found.groups()
        files = []
        for number in range(int(first), int(last) + 1):
            one = f"{pattern[: found.start()]}{number:0{len(first)}d}{pattern[found.end() :]}"
            files += _matches(root, one) or [existing_path(root / one)]
        return files
    paths = (root / name for name in glob.glob(pattern, root_dir=root, recursive=True))
    return sorted(path for path in paths if not path.is_dir())


def _own_split(file: Path) -> str:
    return found[1] if (found := _NUMBERED.fullmatch(file.name)) else file.parent.name


def _note_missing(files: list[Path]) -> list[str]:
    numbered = filter(None, (_NUMBERED.fullmatch(file.name) for file in files))
    return [
        f"warning: reading only {count:,} of the {total:,} files of `{name}`"
        for (name, total), count in Counter((one[1], int(one[2])) for one in numbered).items()
        if count < total
    ]

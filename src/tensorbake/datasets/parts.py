"""Find the files of a dataset that is one file, a folder of them or a glob, and their splits."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path

from tensorbake.datasets import Context
from tensorbake.datasets.splits import name_splits, pick_split, split_in, split_named
from tensorbake.errors import Undecided, UserError
from tensorbake.samples.names import existing_path, spell, without_tar_suffix
from tensorbake.storage import absolute, as_path, is_url, lexists, names_in, rooted, scan
from tensorbake.support.wording import some_of

_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")  # as in WebDataset's `shard-{000..146}.tar`
_NUMBERED = re.compile(r"(.+)[-._]\d+-of-(\d+)\b.*")  # as in `extra-00000-of-00002.parquet`
_COUNTER = re.compile(r"(^|[-._ ])(\d+|(?=\D*\d)[0-9a-f]{8,})(?=[-._ ]|$)|\d+$")
_DEEPEST = 3


class Parts:
    """The files that make up a dataset, and the split of each.

    Their names are relative to `root`. `is_picked` is true if `path` names the files themselves,
    rather than their folder.
    """

    def __init__(self, root: Path, files: list[Path], is_picked: bool, is_one_file: bool = False):
        self.root, self.files, self.is_picked = root, files, is_picked
        self._is_one_file = is_one_file
        self.stems = {file: self._stem(file) for file in files}
        numbered = {found[1] for file in files if (found := _NUMBERED.fullmatch(file.name))}
        words = {split_in(stem) for stem in self.stems.values()}
        if is_picked and not numbered and len(words) == 1 and (word := words.pop()):
            # Files that one glob picks, such as `train_a` and `train_b`, form one split.
            self.stems = dict.fromkeys(files, word)
        self.splits = {} if is_one_file else name_splits(self.stems.values(), root)
        if not self.splits and len(numbered) > 1:
            self.splits = {stem: stem for stem in sorted(numbered)}

    def only(self, files: list[Path]) -> "Parts":
        return Parts(self.root, files, self.is_picked, self._is_one_file)

    def name_of(self, file: Path) -> str:
        return spell(os.fsencode(file.relative_to(self.root)))

    def split_of(self, file: Path) -> str | None:
        return next(
            (split for split, name in self.splits.items() if name == self.stems[file]), None
        )

    def of_split(self, split: str | None, context: Context) -> tuple[list[Path], list[str]]:
        """The files of `split`, and notes. A name such as `extra` also works as a split."""
        notes, chosen = [], [file for file in self.files if self.stems[file] == split]
        if not chosen and self.splits:
            if split not in self.splits and len(alike := self._alike(split)) > 1:
                raise UserError(
                    f"{self.root} has the splits {some_of(alike)}. Set the target's `split` to "
                    "one, or `path` to a glob if they are parts of one split."
                )
            name = pick_split(split, self.splits, self.root, context)
            chosen = [file for file in self.files if self.stems[file] == name]
        named = set(self.splits.values())
        if unsplit := [f for f in self.files if self.stems[f] not in {*named, split}] * bool(
            chosen
        ):
            names = some_of(list(map(self.name_of, unsplit)))
            notes.append(f"warning: leaving out what is named after no split: {names}")
        chosen = chosen or self.files
        if not self._is_one_file:
            return chosen, notes + _note_missing(chosen)
        is_other = len({split_named(split or ""), split_in(chosen[0].name)} - {None}) > 1
        return chosen, [f"warning: reading {chosen[0].name} as the split `{split}`"] * is_other

    def refuse_several_sets(self, what: str, is_same: Callable[[Path], object]) -> None:
        """Raise Undecided if one split has files in several folders, such as two configurations.

        Files without a split are compared by the value that `is_same` gives for them.
        """
        folders: dict[object, set[Path]] = {}
        for file in [] if self.is_picked else self.files:
            is_named = self.split_of(file) or _NUMBERED.fullmatch(file.name)
            parts = file.parent.relative_to(self.root).parts
            own = self.root.joinpath(*takewhile(self.stems[file].__ne__, parts))
            folders.setdefault(self.stems[file] if is_named else is_same(file), set()).add(own)
        if sets := sorted({one for same in folders.values() if len(same) > 1 for one in same}):
            raise Undecided(
                f"{self.root} holds several sets of {what}, in "
                f"{some_of(list(map(self.name_of, sets)))}. Set `path` to one of these folders, or "
                "to a glob that takes them all.",
                [{"path": str(folder)} for folder in sets if folder != self.root],
            )

    def _alike(self, split: str | None) -> list[str]:
        wanted = split_named(split or "")
        return [name for name in self.splits if wanted and split_in(name, True) == wanted]

    def _stem(self, file: Path) -> str:
        """The name that may give the file's split: its stem without counters, or a folder's."""
        numbered = _NUMBERED.fullmatch(file.name)
        name = without_tar_suffix(file.name)
        stem = (
            numbered[1] if numbered else _COUNTER.sub("", file.stem if name == file.name else name)
        )
        names = [stem.strip("-._ "), *reversed(file.parent.relative_to(self.root).parts)]
        told = (name for synonyms in (False, True) for name in names if split_in(name, synonyms))
        found = next(told, stem if numbered else "".join(names[1:2]))
        return spell(os.fsencode(found))


def find_parts(path: str | None, suffixes: tuple[str, ...], what: str) -> Parts:
    """The files that `path` names, holds or matches. `what` describes them in messages."""

    def is_wanted(name: str) -> bool:
        return name.lower().endswith(suffixes)

    pattern = str(absolute(path)) if path else ""
    if is_pattern(pattern):
        root = next(p for p in as_path(pattern).parents if not is_pattern(str(p)))
        files = _matches(root, os.path.relpath(rooted(pattern), rooted(root)))
        files = [file for file in files if is_wanted(file.name)] or files
    elif (root := absolute(existing_path(path))).is_dir():
        files = files_in(root, is_wanted)
    else:
        files = [root]
    if not files:
        raise UserError(f"{pattern} {'matches' if is_pattern(pattern) else 'holds'} no {what}")
    for file in files:
        if not existing_path(file).is_file():
            raise UserError(f"{file} is not a regular file")
    if files == [root]:
        return Parts(root.parent, files, is_picked=True, is_one_file=True)
    return Parts(root, files, is_picked=is_pattern(pattern))


def is_pattern(path: str) -> bool:
    return bool(re.search(r"[*?[]", path) or _RANGE.search(path)) and not lexists(path)


def files_in(root: Path, is_wanted: Callable[[str], bool]) -> list[Path]:
    """The wanted files in `root`, `data/` and split folders, or else the nearest deeper ones."""
    found, level = list[Path](), [root]
    for depth in range(_DEEPEST + 1):
        inner = []
        for folder in level:
            for entry in (entry for entry in scan(folder) if entry.name[:1] != b"."):
                if entry.is_dir():
                    inner.append(as_path(entry.path))
                elif is_wanted(os.fsdecode(entry.name)):
                    found.append(as_path(entry.path))
        if found and depth:
            break
        level = [one for one in inner if not found or one.name == "data" or _is_split(one.name)]
    return sorted(found)


def _is_split(name: str) -> bool:
    return name.isalpha() and bool(split_in(name.lower(), synonyms=True))


def _matches(root: Path, pattern: str) -> list[Path]:
    if found := _RANGE.search(pattern):
        first, last = found.groups()
        files = []
        for number in range(int(first), int(last) + 1):
            one = f"{pattern[: found.start()]}{number:0{len(first)}d}{pattern[found.end() :]}"
            files += _matches(root, one) or [existing_path(root / one)]
        return files
    return sorted({path for path in _expand(root, pattern.split("/")) if not path.is_dir()})


def _expand(start: Path, parts: list[str]) -> Iterator[Path]:
    """Expand a pattern like `glob`, but in object storage too."""
    if not parts:
        yield from [start] * lexists(start)
    elif not re.search(r"[*?[]", part := parts[0]):
        yield from _expand(start / part, parts[1:])
    else:
        names = names_in(start) if is_url(start) or os.access(start, os.R_OK) else []
        names = [name for name in names if name[0] != "." or part[0] == "."]
        if part == "**":
            yield from _expand(start, parts[1:])
        for name in fnmatch.filter(names, part):
            yield from _expand(start / name, parts if part == "**" else parts[1:])


def _note_missing(files: list[Path]) -> list[str]:
    numbered = filter(None, (_NUMBERED.fullmatch(file.name) for file in files))
    return [
        f"warning: reading only {count:,} of the {total:,} files of `{name}`"
        for (name, total), count in Counter((one[1], int(one[2])) for one in numbered).items()
        if count < total
    ]

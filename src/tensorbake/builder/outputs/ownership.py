"""Which files tensorbake wrote, and so may delete; and hiding a target while it is unfinished.

A finished build lists its files in one record. Until then each job appends a name to its journal
before that file appears, so that no kill leaves a file of ours unaccounted for.
"""

import contextlib
import functools
import itertools
import os
import shutil
from pathlib import Path

from msgspec import Struct, field

from tensorbake.builder.outputs.checksums import read_checksums
from tensorbake.builder.outputs.draft import move_into_place
from tensorbake.builder.outputs.folder import CHECKSUMS, PROVENANCE, Folder, is_plain_name
from tensorbake.builder.state import State
from tensorbake.errors import UserError
from tensorbake.support.files import read_record, write_all, write_record


class Owned(Struct):
    data: list[str] = field(default_factory=list)
    published: list[str] = field(default_factory=list)  # the files that describe the whole


class Journal:
    def __init__(self, state: State) -> None:
        self._path = state.journals / os.urandom(8).hex()
        self._descriptor: int | None = None

    def claim(self, name: str) -> None:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        write_all(self._descriptor, name.encode() + b"\0")

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class Keeper:
    """Saves a file that we did not write from being replaced by an output of its name."""

    def __init__(self, state: State, folder: Folder) -> None:
        self._state = state
        self._folder = folder

    @functools.cached_property
    def _ours(self) -> set[str]:
        return all_files(self._state, self._folder)

    def make_room(self, name: str) -> None:
        path = self._folder.path(name)
        # A drop-in command writes over its script's files, as the script itself would.
        if self._folder.routes or not os.path.isfile(path) or name in self._ours:
            return
        places = (self._state.displaced / str(number) / name for number in itertools.count(1))
        move_into_place(path, str(next(place for place in places if not place.exists())))


def has_unsealed_files(state: State) -> bool:
    return any(state.journals.glob("*")) or any(state.held.glob("*"))


def sealed_files(state: State, folder: Folder) -> Owned:
    """The files of the last finished build. If its record is gone, the checksums name them."""
    if owned := read_record(state.owned, Owned):
        return owned
    for path in (folder.path(CHECKSUMS), state.held / CHECKSUMS):
        with contextlib.suppress(UserError, OSError):
            names = [*read_checksums(Path(path)), CHECKSUMS]
            return Owned([n for n in names if "/" in n], [n for n in names if "/" not in n])
    return Owned()


def all_files(state: State, folder: Folder) -> set[str]:
    sealed = sealed_files(state, folder)
    names = {*sealed.data, *sealed.published}
    for journal in state.journals.glob("*"):
        names.update(journal.read_bytes().decode(errors="replace").split("\0")[:-1])
    return set(filter(is_plain_name, names))


def record_sealed_files(state: State, owned: Owned) -> None:
    write_record(state.owned, owned)
    for folder in (state.journals, state.held):
        shutil.rmtree(folder)
        folder.mkdir()


def withdraw(state: State, folder: Folder, names: list[str]) -> None:
    """Move published files aside. Those whose bytes stay the same come back, mtime and all."""
    for name in sorted(names, key=lambda name: name != PROVENANCE):
        if os.path.isfile(folder.path(name)):
            with contextlib.suppress(FileNotFoundError):  # another job was first
                move_into_place(folder.path(name), str(state.held / name))


def remove_files(folder: Folder, names: set[str]) -> int:
    """Delete files of ours, and the folders that this empties. Returns how many were there."""
    removed = 0
    for name in names:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            os.unlink(folder.path(name))
            removed += 1
    for subfolder in {name.rpartition("/")[0] for name in names} - {""}:
        with contextlib.suppress(OSError):
            os.rmdir(folder.path(subfolder))
    return removed

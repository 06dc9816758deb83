"""Which files tensorbake wrote, and so may replace or delete.

A name alone proves nothing, so each file that we write gets a *signature*: a digest of its name,
size and mtime. A finished build keeps its signatures in one record. A file whose signature no
longer matches, as after `touch` or `cp`, is still ours if it matches the folder's checksums.

Until the build finishes, each job notes a file in its journal before the file appears, so that a
kill leaves none of our files unrecorded. A journal's *claim* uses the file's digest, because
another node may see a different mtime.
"""

import bisect
import contextlib
import functools
import itertools
import os
import shutil
import stat
from array import array
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field
from xxhash import xxh3_64_intdigest

from tensorbake.builder.outputs.checksums import read_checksums
from tensorbake.builder.outputs.folder import (
    CHECKSUMS,
    DESCRIPTIONS,
    PROVENANCE,
    Folder,
    plain_names,
)
from tensorbake.builder.state import State
from tensorbake.errors import UserError
from tensorbake.support.atomic import AtomicWriter, move_into_place
from tensorbake.support.digests import file_digest
from tensorbake.support.files import read_record, write_all, write_record


class Marks(Struct):
    marks: bytes = b""  # sorted 64-bit signatures. Version 1 had none.


class Owned(Marks):
    data: list[str] = field(default_factory=list)
    published: list[str] = field(default_factory=list)  # the files that describe the whole target


def signature_of(name: str, status: os.stat_result) -> int:
    return xxh3_64_intdigest(f"{name}\0{status.st_size} {status.st_mtime_ns}".encode())


def _claim(name: str, digest: str) -> int:
    return xxh3_64_intdigest(f"{name}\0{digest}".encode())


class Journal:
    """Notes files before they appear. Each gets two NUL-ended entries: its name, and `/<claim>`."""

    def __init__(self, state: State) -> None:
        self._path = state.journals / os.urandom(8).hex()
        self._descriptor: int | None = None

    def claim(self, files: Iterable[AtomicWriter]) -> None:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        entries = [f"{file.name}\0/{_claim(file.name, file.digest)}\0" for file in files]
        write_all(self._descriptor, "".join(entries).encode())

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class Ownership:
    """Tells our files from foreign ones, and moves foreign ones aside instead of deleting them."""

    def __init__(self, state: State, folder: Folder) -> None:
        self._state = state
        self._folder = folder

    def is_ours(self, name: str, path: str, digest: str | None = None) -> bool:
        """Whether we wrote the file at `path`. Pass its `digest` if that is already known."""
        try:
            status = os.lstat(path)
            if not stat.S_ISREG(status.st_mode):
                return False
            signature, finished = signature_of(name, status), self._finished_signatures
            index = bisect.bisect_left(finished, signature)
            if signature in finished[index : index + 1] or {signature, name} & self._journalled:
                return True
            if name == CHECKSUMS:
                return bool(_checksums_at(path))
            if not (self._journalled or name in self._checksums):
                return False
            digest = digest or file_digest(path)
            return _claim(name, digest) in self._journalled or self._checksums.get(name) == digest
        except FileNotFoundError:
            return False

    def sign(self, file: AtomicWriter) -> int:
        """Close a finished file, and return its signature."""
        try:
            # Never adopt a foreign file, even with equal bytes: a later run would delete it.
            if not file.changed and not self.is_ours(file.name, file.current, file.digest):
                file.write_anew()
            return signature_of(file.name, file.close())
        except OSError as error:
            error.filename = error.filename or file.current
            raise

    def make_room(self, name: str) -> None:
        """Move a foreign file aside, before a new output takes its name."""
        path = self._folder.path(name)
        # A `compat` command overwrites files, as the script that it replaces would.
        if not (self._folder.routes or self.is_ours(name, path)):
            self._displace(name, path)

    def unpublish(self, names: Iterable[str]) -> None:
        """Move descriptions to `State.held`. Unchanged ones return later, with their mtimes."""
        for name in sorted(names, key=lambda name: name != PROVENANCE):
            path = self._folder.path(name)
            if self.is_ours(name, path):
                with contextlib.suppress(FileNotFoundError):  # Another job moved it first.
                    move_into_place(path, str(self._state.held / name))
            else:
                self.make_room(name)

    def remove(self, names: set[str]) -> int:
        """Remove former outputs and the folders that this empties. Returns the number of files."""
        removed = 0
        # After `rm -r` of the target, whatever lies at an old name was put there by someone else.
        was_emptied = not any(
            os.path.lexists(path)
            for name in DESCRIPTIONS
            for path in (self._folder.path(name), self._state.held / name)
        )
        for name in names:
            path = self._folder.path(name)
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if self.is_ours(name, path):
                    os.unlink(path)
                    removed += 1
                elif not was_emptied:
                    self._displace(name, path)
        folders = {str(parent) for name in names for parent in Path(name).parents[:-1]}
        for subfolder in sorted(folders, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(self._folder.path(subfolder))
        return removed

    def _displace(self, name: str, path: str) -> None:
        if os.path.lexists(path) and not os.path.isdir(path):
            paths = (self._state.displaced / str(number) / name for number in itertools.count(1))
            with contextlib.suppress(FileNotFoundError):  # Another job moved it first.
                move_into_place(path, str(next(p for p in paths if not os.path.lexists(p))))

    @functools.cached_property
    def _finished_signatures(self) -> memoryview:
        return memoryview((read_record(self._state.owned, Marks) or Marks()).marks).cast("Q")

    @functools.cached_property
    def _journalled(self) -> set[int | str]:
        """The claims in all journals. Version 2 noted signatures instead, and version 1 names."""
        found: set[int | str] = set()
        for entries in _journals(self._state):
            marks = [
                int(entry[1:]) for entry in entries if entry[1:].isdecimal() and entry[0] == "/"
            ]
            found.update(marks or entries)
        return found

    @functools.cached_property
    def _checksums(self) -> dict[str, str]:
        return _own_checksums(self._state, self._folder)


def has_unfinished_run(state: State) -> bool:
    return any(state.journals.glob("*")) or any(state.held.glob("*"))


def finished_files(state: State, folder: Folder) -> Owned:
    """The files of the last finished build. If its record is gone, the checksums name them."""
    if owned := read_record(state.owned, Owned):
        return owned
    names = [*found, CHECKSUMS] if (found := _own_checksums(state, folder)) else []
    return Owned(data=[n for n in names if "/" in n], published=[n for n in names if "/" not in n])


def all_files(state: State, folder: Folder) -> set[str]:
    """Every name that we have written, and have not removed since."""
    finished = finished_files(state, folder)
    journalled = [entry for entries in _journals(state) for entry in entries if entry[:1] != "/"]
    return plain_names({*finished.data, *finished.published, *journalled})


def record_finished(state: State, data: list[str], published: list[str], marks: list[int]) -> None:
    write_record(state.owned, Owned(array("Q", sorted(marks)).tobytes(), data, published))
    for folder in (state.journals, state.held):
        shutil.rmtree(folder)
        folder.mkdir()


def _journals(state: State) -> list[list[str]]:
    texts = (path.read_bytes().decode(errors="replace") for path in state.journals.glob("*"))
    return [text.split("\0")[:-1] for text in texts]


def _own_checksums(state: State, folder: Folder) -> dict[str, str]:
    return _checksums_at(folder.path(CHECKSUMS)) or _checksums_at(str(state.held / CHECKSUMS))


def _checksums_at(path: str) -> dict[str, str]:
    try:
        return read_checksums(Path(path))
    except (UserError, FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return {}

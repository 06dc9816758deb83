"""Write one output so that it is whole or absent, and untouched if its bytes would not change."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from typing import BinaryIO

import xxhash

from tensorbake.support.files import temporary_name

MODE = 0o644  # ais_bench refuses inputs that the group or others can write
COPY_CHUNK = 1 << 22


class Draft:
    """The new bytes of a file.

    They are compared with `current` as they come. Only at the first difference does a temporary
    file appear in `scratch`, so an unchanged output costs no disk space and no write.
    """

    def __init__(self, current: str, scratch: str) -> None:
        self._scratch = scratch
        self._hash = xxhash.xxh3_128()
        self._matched = 0
        self._old = _open_plain_file(current)
        self._replaces = self._old is not None
        self._new: BinaryIO | None = None
        self._temporary: str | None = None

    @property
    def changed(self) -> bool:
        return self._temporary is not None

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def write(self, data: bytes | memoryview) -> None:
        self._hash.update(data)
        if self._new is None and self._matches(data):
            self._matched += len(data)
        else:
            self._diverge().write(data)

    def close(self) -> None:
        if self._new is None and (self._old is None or self._old.read(1)):
            self._diverge()
        if self._old is not None:
            if stat.S_IMODE(os.fstat(self._old.fileno()).st_mode) != MODE:
                os.fchmod(self._old.fileno(), MODE)
            self._old.close()
        if self._new is not None:
            self._new.close()

    def install(self, path: str) -> None:
        assert self._temporary is not None
        # ext4 answers a rename over a file by writing the new one out at once, which takes
        # several times as long. A kill in between leaves the file missing, and that is noticed.
        if self._replaces:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        move_into_place(self._temporary, path)

    def discard(self) -> None:
        for file in (self._old, self._new):
            if file is not None:
                with contextlib.suppress(OSError):
                    file.close()
        if self._temporary is not None:
            with contextlib.suppress(OSError):
                os.unlink(self._temporary)

    def _matches(self, data: bytes | memoryview) -> bool:
        if self._old is None:
            return False
        # A stale file nearly always differs at once, which saves reading the rest.
        return all(self._old.read(len(part)) == bytes(part) for part in (data[:4096], data[4096:]))

    def _diverge(self) -> BinaryIO:
        if self._new is None:
            self._temporary = temporary_name(self._scratch)
            self._new = open(self._temporary, "wb")  # noqa: SIM115
            os.fchmod(self._new.fileno(), MODE)
            if self._old is not None:
                with self._old as old:
                    old.seek(0)
                    for done in range(0, self._matched, COPY_CHUNK):
                        self._new.write(old.read(min(COPY_CHUNK, self._matched - done)))
                self._old = None
        return self._new


@contextlib.contextmanager
def drafting(current: str, scratch: str) -> Iterator[Draft]:
    """A draft that leaves nothing behind on failure, and names its file in a disk error."""
    draft = Draft(current, scratch)
    try:
        yield draft
    except BaseException as error:
        draft.discard()
        if isinstance(error, OSError) and error.filename is None:
            error.filename = current
        raise


def move_into_place(source: str, path: str) -> None:
    try:
        try:
            os.replace(source, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(source, path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # Another file system: only a rename within the destination's folder is atomic.
        os.makedirs(os.path.dirname(path), exist_ok=True)
        nearby = temporary_name(os.path.dirname(path))
        try:
            shutil.copy2(source, nearby)
            os.replace(nearby, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(nearby)
        os.unlink(source)


def _open_plain_file(path: str) -> BinaryIO | None:
    try:
        return open(path, "rb") if stat.S_ISREG(os.lstat(path).st_mode) else None
    except OSError:
        return None

"""Files on a disk and objects in a bucket, behind one set of calls.

Code that may meet a URL gets its paths from `as_path`, and uses their methods or the functions
here. A missing object raises FileNotFoundError, as a file does. Nothing is imported or requested
for a local path.
"""

import contextlib
import errno
import functools
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path, PosixPath
from stat import S_ISDIR, S_ISREG
from typing import IO, Any, NamedTuple

from tensorbake.storage.urls import AnyPath, is_url, parse_url, rooted
from tensorbake.support.files import read_all
from tensorbake.support.stamps import stamp

__all__ = ["as_path", "is_url", "rooted"]

ReadAt = Callable[[int, int], bytes]  # from a size and an offset, as `os.pread`


class ObjectPath(PosixPath):
    """The path of an object in a bucket. It stores the URL's rooted form, but prints as the URL."""

    def __str__(self) -> str:
        text = str(PosixPath(*self.parts))
        return str(parse_url(text)) if text[0] == "/" and is_url(text) else text

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return stat(self)

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return bool(self._mode())

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return S_ISDIR(self._mode())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return S_ISREG(self._mode())

    def resolve(self, strict: bool = False) -> Any:
        return absolute(self) if is_url(self) else Path(self).resolve()

    def open(self, mode: str = "rb", *arguments: Any, **keywords: Any) -> Any:
        assert mode == "rb"
        return open_file(self)

    def read_bytes(self) -> bytes:
        with open_file(self) as file:
            return file.read()

    def _mode(self) -> int:
        try:
            return stat(self).st_mode
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return 0


class ObjectEntry(NamedTuple):
    """The counterpart of `os.DirEntry` for a bucket."""

    name: bytes
    path: bytes
    is_folder: bool

    def is_dir(self) -> bool:
        return self.is_folder

    def is_symlink(self) -> bool:
        return False


Entry = os.DirEntry[bytes] | ObjectEntry


def as_path(path: AnyPath) -> Path:
    return ObjectPath(rooted(path)) if is_url(path) else Path(os.fsdecode(path))


def absolute(path: AnyPath) -> Path:
    """The absolute path, with `~`, `.` and `..` resolved."""
    return as_path(os.path.abspath(os.path.expanduser(rooted(path))))


def stat(path: AnyPath) -> os.stat_result:
    if (isinstance(path, bytes) and path[:1] == b"/" and b":" not in path) or not is_url(path):
        return os.stat(path)  # The first test saves an `is_url` call for each dataset file.
    from tensorbake.storage import catalog

    if (found := catalog.find(url := parse_url(path))) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(url))
    return catalog.status_of(url, found)


def stamp_now(path: AnyPath) -> int:
    """The path's current stamp, bypassing cached listings, or 0 if the path does not exist."""
    if not is_url(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return stamp(os.stat(path))
        return 0
    from tensorbake.storage import catalog, requests

    found = requests.head(url := parse_url(path))
    return catalog.stamp_of(url, found[0]) if found else 0


def lexists(path: AnyPath) -> bool:
    return as_path(path).exists() if is_url(path) else os.path.lexists(path)


def searchable(folders: Iterable[Path]) -> Iterator[Path]:
    """Those of a dataset's surrounding folders that can be listed.

    Credentials for a bucket may cover only the dataset itself.
    """
    for folder in folders:
        if is_url(folder):
            from tensorbake.storage import catalog

            if catalog.can_list(parse_url(folder)):
                yield folder
        elif not isinstance(folder, ObjectPath):  # Above a bucket there is nothing.
            yield folder


def scan(folder: AnyPath, whole: bool = False, most: int | None = None) -> list[Entry]:
    """List a folder in any order. Pass `whole` if all of its subfolders will be scanned too."""
    if not is_url(folder):
        with os.scandir(os.fsencode(folder)) as entries:
            return list(islice(entries, most))
    from tensorbake.storage import catalog

    found, start = catalog.listed(url := parse_url(folder), whole), f"{url}/".encode()
    kinds = (False, found.objects), (True, sorted(found.folders))
    named = ((name.encode(), is_folder) for is_folder, names in kinds for name in names)
    return [ObjectEntry(name, start + name, kind) for name, kind in islice(named, most)]


def names_in(folder: Path) -> list[str]:
    """The sorted names in a folder, or none if the path is not a folder."""
    return sorted(os.fsdecode(entry.name) for entry in scan(folder)) if folder.is_dir() else []


def open_file(path: AnyPath) -> io.BufferedReader:
    if not is_url(path):
        return open(path, "rb")
    from tensorbake.storage.objects import ObjectFile

    if S_ISDIR((status := stat(path)).st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fsdecode(path))
    return io.BufferedReader(ObjectFile(parse_url(path), status.st_size, stamp(status)))


def reader_at(file: IO[bytes]) -> ReadAt:
    """A thread-safe function that reads from the open file at an offset."""
    pread: ReadAt | None = getattr(getattr(file, "raw", None), "pread", None)
    return pread or functools.partial(read_all, file.fileno())


@contextlib.contextmanager
def open_on_disk(path: AnyPath) -> Iterator[IO[bytes]]:
    """Open a real file, for a reader that memory-maps it.

    An object is downloaded to a temporary file, which lasts until the block ends.
    """
    with open_file(path) as file:
        if not is_url(path):
            yield file
            return
        import shutil
        import tempfile

        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def forget_listings() -> None:
    """Drop the cached bucket listings, because objects may have changed since."""
    if catalog := sys.modules.get(f"{__name__}.catalog"):
        catalog.forget()

"""Open LMDB databases without writing anything, not even a lock file."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tensorbake.errors import UserError
from tensorbake.storage import is_url

Lookup = Callable[[str], bytes | None]

# The `lmdb` package refuses to open a database twice in one process, so callers share one handle.
_lock = threading.Lock()
_environments: dict[Path, Any] = {}
_users: Counter[Path] = Counter()

_READ_EVERY_VALUE = """
import lmdb, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
environment = lmdb.open(os.fsencode(sys.argv[1]), subdir=False, readonly=True, lock=False)
for key, value in environment.begin(buffers=True).cursor():
    bytes(value[-1:])
"""


def data_file(path: Path) -> Path | None:
    """The file that holds the database at `path`, if there is one."""
    file = path / "data.mdb" if path.is_dir() else path
    return file if file.suffix in (".mdb", ".lmdb") and file.is_file() else None


@contextlib.contextmanager
def open_lmdb(file: Path) -> Iterator[Lookup]:
    """Yield a thread-safe function from a key to its value. Call `refuse_truncated` first."""
    import lmdb

    def lookup(key: str) -> bytes | None:
        try:
            with environment.begin() as transaction:
                value: bytes | None = transaction.get(key.encode())
        except lmdb.Error as error:
            raise UserError(f"{file} is a damaged LMDB database: {error}") from None
        return value

    with _shared_environment(file) as environment:
        yield lookup


@contextlib.contextmanager
def _shared_environment(file: Path) -> Iterator[Any]:
    real = file.resolve()
    with _lock:
        if real not in _environments:
            _environments[real] = _open(file)
        environment = _environments[real]
        _users[real] += 1
    try:
        yield environment
    finally:
        with _lock:
            _users[real] -= 1
            if not _users[real]:
                _environments.pop(real).close()


def _open(file: Path) -> Any:
    import lmdb

    if is_url(file):
        raise UserError(
            f"{file}: an LMDB database is mapped into memory, so it cannot be read from object "
            "storage. Copy it to a disk, and give that path."
        )
    try:
        return lmdb.open(os.fsencode(file), subdir=False, readonly=True, lock=False)
    except lmdb.Error as error:
        cause = str(error).removeprefix(f"{file}: ")
        raise UserError(f"{file} cannot be opened as an LMDB database: {cause}") from None


def refuse_truncated(file: Path) -> None:
    """Refuse a truncated database, as reading a mapped page past its end kills the process.

    A healthy file may be short too, as pages that were freed before a commit are never written.
    Only reading every value tells the two apart, so a short file is read in a subprocess.
    """
    import subprocess
    import sys

    with _shared_environment(file) as environment:
        page = environment.stat()["psize"]
        needed = (environment.info()["last_pgno"] + 1) * page
    if (size := file.stat().st_size) >= needed:
        return
    if size % page == 0:
        command = [sys.executable, "-P", "-c", _READ_EVERY_VALUE, os.fspath(file)]
        if subprocess.run(command, capture_output=True).returncode == 0:
            return
    raise UserError(f"{file} is truncated: it has {size:,} of {needed:,} bytes")

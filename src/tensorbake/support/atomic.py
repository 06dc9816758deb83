"""Write one output so that it is whole or absent, and untouched if its bytes would not change."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable
from itertools import pairwise

import xxhash

from tensorbake.support.files import NEW_FILE, read_all, temporary_name, write_all

MODE = 0o644  # ais_bench refuses inputs that the group or others can write
COPY_CHUNK = 1 << 22
BUFFER_BYTES = 1 << 18
FIRST_LOOK = 4096


class AtomicWriter:
    """Writes new content for the file at `current`, and leaves nothing behind on an exception.

    The new bytes are compared with the old file as they arrive. A temporary file is created in
    `scratch` only at the first difference, so an unchanged output costs no disk space and no write.
    """

    def __init__(
        self, name: str, current: str, scratch: str, on_end: Callable[["AtomicWriter"], None]
    ) -> None:
        """`on_end` is called when the `with` block has written everything."""
        self.name, self.current, self.size = name, current, 0
        self._scratch, self._on_end = scratch, on_end
        self._hash = xxhash.xxh3_128()
        self._buffer = bytearray()
        self._old: int | None = None
        self._new: int | None = None
        self._temporary: str | None = None
        try:
            self.replaces = True
            if stat.S_ISREG(os.lstat(current).st_mode):
                self._old = os.open(current, os.O_RDONLY)
        except OSError as error:
            self.replaces = not isinstance(error, FileNotFoundError | NotADirectoryError)

    def __enter__(self) -> "AtomicWriter":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error:
                raise error
            self._flush()
            if self._new is None and (self._old is None or os.pread(self._old, 1, self.size)):
                self.write_anew()
        except BaseException as failure:
            self.discard()
            if isinstance(failure, OSError) and failure.filename is None:
                failure.filename = self.current
            raise
        self._on_end(self)

    def discard(self) -> None:
        for descriptor in (self._old, self._new):
            if descriptor is not None:
                with contextlib.suppress(OSError):
                    os.close(descriptor)
        self._old = self._new = None
        if self._temporary is not None:
            with contextlib.suppress(OSError):
                os.unlink(self._temporary)

    @property
    def changed(self) -> bool:
        return self._temporary is not None

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def write(self, data: bytes | memoryview) -> None:
        if len(data) >= BUFFER_BYTES // 8:
            self._flush()
            self._put(data)
        else:
            self._buffer += data
            if len(self._buffer) >= BUFFER_BYTES:
                self._flush()

    def write_anew(self) -> int:
        """Create the temporary file if needed, and copy in the bytes that matched so far."""
        if self._new is None:
            self._temporary = temporary_name(self._scratch)
            self._new = os.open(self._temporary, NEW_FILE, MODE)
            if self._old is not None:
                for done in range(0, self.size, COPY_CHUNK):
                    size = min(COPY_CHUNK, self.size - done)
                    write_all(self._new, read_all(self._old, size, done))
                old, self._old = self._old, None
                os.close(old)
        return self._new

    def close(self) -> os.stat_result:
        """Close the file that holds the content, new or unchanged, and return its status."""
        descriptor = self._old if self._new is None else self._new
        assert descriptor is not None
        status = os.fstat(descriptor)
        if stat.S_IMODE(status.st_mode) != MODE:
            os.fchmod(descriptor, MODE)
        self._old = self._new = None
        os.close(descriptor)
        return status

    def install(self, path: str) -> None:
        assert self._temporary is not None
        # Renaming over an existing file makes ext4 flush the new one at once, which is several
        # times slower, so unlink first. A kill in between leaves the file missing, which the next
        # run notices.
        if self.replaces:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        move_into_place(self._temporary, path)

    def _flush(self) -> None:
        if self._buffer:
            data, self._buffer = self._buffer, bytearray()
            self._put(memoryview(data))

    def _put(self, data: bytes | memoryview) -> None:
        self._hash.update(data)
        if self._old is None or not self._matches(self._old, data):
            write_all(self.write_anew(), data)
        self.size += len(data)

    def _matches(self, old: int, data: bytes | memoryview) -> bool:
        # A stale file nearly always differs in its first bytes, so compare a small block first.
        view, bounds = memoryview(data), [0, *range(FIRST_LOOK, len(data), COPY_CHUNK), len(data)]
        return all(
            read_all(old, stop - start, self.size + start) == bytes(view[start:stop])
            for start, stop in pairwise(bounds)
        )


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
        import shutil

        # Another file system: only a rename within the destination's folder is atomic.
        os.makedirs(os.path.dirname(path), exist_ok=True)
        nearby = temporary_name(os.path.dirname(path))
        try:
            shutil.copy2(source, nearby, follow_symlinks=False)
            os.replace(nearby, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(nearby)
        os.unlink(source)

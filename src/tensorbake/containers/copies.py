"""Unpacked copies, in the cache, of data that cannot be read in place.

    data | a checksum for each block of it | its size, magic

A copy is named after its source's path and stamp. Every read is held against the checksums, so one
that is damaged counts as missing, and is made again.
"""

import contextlib
import errno
import fcntl
import functools
import os
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from tensorbake.errors import UserError
from tensorbake.samples import Unpacking
from tensorbake.samples.names import spell
from tensorbake.support.digests import fingerprint
from tensorbake.support.files import TEMPORARY_SUFFIX, read_all
from tensorbake.support.stamps import released_stamp
from tensorbake.support.wording import size_text

T = TypeVar("T")
Chunks = Iterable[bytes | memoryview]

FOLDER = "unpacked-v1"
SUFFIX = ".copy"
MAGIC = b"TBCOPY01"
FOOTER = struct.Struct("<Q8s")
BLOCK = 1 << 15
CHECKSUM_BYTES = 8
SECONDS_BETWEEN_TOUCHES = 24 * 3600


def copy_path(index_dir: Path | None, source: Path, stamp: int, *part: object) -> bytes:
    """The path of the unpacked copy of one part of `source`.

    Without a cache, the copy goes in a temporary folder that is removed when the process exits.
    """
    folder = index_dir.absolute().with_name(FOLDER) if index_dir else _passing_folder()
    folder /= fingerprint(os.fsencode(source.resolve()))
    with contextlib.suppress(OSError):
        if any(folder.glob(f"{(released := released_stamp(os.stat(source))):016x}-*{SUFFIX}")):
            stamp = released
    return os.fsencode(folder / f"{stamp:016x}-{fingerprint(part)[:16]}{SUFFIX}")


class _Damaged(Exception):
    pass


class Copy:
    def __init__(self, descriptor: int, path: bytes) -> None:
        self._descriptor, self._seed = descriptor, _seed(path)
        status = os.fstat(descriptor)
        if status.st_size < FOOTER.size:
            raise _Damaged
        size, magic = FOOTER.unpack(self._pread(FOOTER.size, status.st_size - FOOTER.size))
        self.size: int = size
        if (magic, status.st_size) != (MAGIC, size + _blocks(size) * CHECKSUM_BYTES + FOOTER.size):
            raise _Damaged
        if time.time() - status.st_mtime > SECONDS_BETWEEN_TOUCHES:
            with contextlib.suppress(OSError):
                os.utime(descriptor)  # `gc` removes the files with the oldest mtime first.

    def read(self, size: int, offset: int) -> bytes:
        """Read like `os.pread`, and verify the checksum of every block that is touched."""
        first, stop = offset // BLOCK, _blocks(min(offset + size, self.size))
        if stop <= first:
            return b""
        data = self._pread(min(stop * BLOCK, self.size) - first * BLOCK, first * BLOCK)
        recorded = self._pread((stop - first) * CHECKSUM_BYTES, self.size + first * CHECKSUM_BYTES)
        if _checksums(data, self._seed + first) != recorded:
            raise _Damaged
        return data[offset % BLOCK : offset % BLOCK + size]

    def _pread(self, size: int, offset: int) -> bytes:
        if len(data := read_all(self._descriptor, size, offset)) < size:
            raise _Damaged
        return data


def use_copy(
    unpacking: Unpacking, source: bytes, unpack: Callable[[], Chunks], use: Callable[[Copy], T]
) -> T:
    """Return `use(copy)`. If the copy is missing or damaged, it is first made with `unpack`."""
    path = unpacking.copy
    for _ in range(3):
        damaged = None
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except (FileNotFoundError, NotADirectoryError):
            pass
        else:
            try:
                return use(Copy(descriptor, path))
            except _Damaged:
                damaged = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        make_copy(unpacking, source, unpack, damaged)
    raise UserError(f"{spell(path)} is damaged or removed as soon as it is written")


def make_copy(
    unpacking: Unpacking,
    source: bytes,
    unpack: Callable[[], Chunks],
    damaged: os.stat_result | None = None,
    wait: bool = True,
) -> None:
    """Write the copy under a lock, so that only one of several processes does the work.

    The other processes wait for the copy, or return at once if `wait` is false.
    """
    path = unpacking.copy
    folder = os.path.dirname(path)
    try:
        os.makedirs(folder, exist_ok=True)
        with contextlib.suppress(BlockingIOError), _locked(path, wait) as temporary:
            with contextlib.suppress(FileNotFoundError):
                present = os.stat(path)
                if not damaged or present.st_ctime_ns != damaged.st_ctime_ns:
                    return
                os.unlink(path)
            _remove_earlier_states(path)
            status = os.statvfs(folder)
            if status.f_blocks and unpacking.size > status.f_bavail * status.f_frsize:
                raise OSError(errno.ENOSPC, "")
            _write(temporary, path, unpack())
    except OSError as error:
        cache = spell(os.path.dirname(os.path.dirname(folder)))
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            cause = (error.strerror or str(error)).lower()
            raise UserError(f"{spell(source)} cannot be unpacked into {cache}: {cause}") from None
        status = os.statvfs(next(p for p in Path(os.fsdecode(path)).parents if p.exists()))
        free = status.f_bavail * status.f_frsize
        raise UserError(
            f"not enough disk space: unpacking {spell(source)} into {cache} needs "
            f"{size_text(max(unpacking.size, free))} or more, and {size_text(free)} is free. "
            "Free some (`tensorbake gc` trims the cache), or set another `cache_dir`."
        ) from None


@contextlib.contextmanager
def _locked(path: bytes, wait: bool) -> Iterator[bytes]:
    """Lock the copy at `path`, and yield the name of the temporary file to write it to.

    Every attempt gets the same name, so killed runs do not pile up temporary files.
    """
    lock = b"%b.lock%b" % (path, TEMPORARY_SUFFIX.encode())
    try:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:  # The lock file belongs to another user of a shared cache.
        descriptor = os.open(lock, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        # A lock may only hold within one mount, so each mount gets a separate temporary file.
        owner = f"{os.uname().nodename}-{os.fstat(descriptor).st_dev}"
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:  # Without locks, each process writes its own file, with equal bytes.
            owner += f"-{os.getpid()}"
        yield path + os.fsencode(f".{owner}{TEMPORARY_SUFFIX}")
        # The lock file can go: a process that still waits on it will find the finished copy.
        with contextlib.suppress(OSError):
            os.unlink(lock)
    finally:
        os.close(descriptor)


def _write(temporary: bytes, path: bytes, chunks: Chunks) -> None:
    seed, size = _seed(path), 0
    checksums, pending = bytearray(), bytearray()
    with contextlib.suppress(FileNotFoundError):
        os.unlink(temporary)
    try:
        with open(temporary, "xb", buffering=1 << 20) as file:
            for chunk in chunks:
                file.write(chunk)
                size += len(chunk)
                pending += chunk
                if whole := len(pending) // BLOCK * BLOCK:
                    first = seed + len(checksums) // CHECKSUM_BYTES
                    checksums += _checksums(memoryview(pending)[:whole], first)
                    pending = pending[whole:]
            checksums += _checksums(memoryview(pending), seed + size // BLOCK)
            file.write(checksums + FOOTER.pack(size, MAGIC))
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _remove_earlier_states(path: bytes) -> None:
    folder, name = os.path.split(path)
    for other in os.listdir(folder):
        if not other.startswith(name.partition(b"-")[0]):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(folder, other))


def _checksums(data: bytes | memoryview, seed: int) -> bytes:
    view, starts = memoryview(data), enumerate(range(0, len(data), BLOCK), seed)
    return b"".join([xxh3_64_digest(view[start : start + BLOCK], own) for own, start in starts])


def _seed(path: bytes) -> int:
    """The checksum seed for a copy, derived from its file name.

    Each block adds its index to the seed, so a block from another position or copy fails the check.
    """
    return xxh3_64_intdigest(path.rpartition(b"/")[2]) >> 1


def _blocks(size: int) -> int:
    return -(-size // BLOCK)


@functools.cache
def _passing_folder() -> Path:
    import atexit
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="tensorbake-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)

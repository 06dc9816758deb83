"""What a function found at a path, in a form that can be stored and compared with the disk."""

import os
import stat
from collections.abc import Iterable

from msgspec import Struct

from tensorbake import storage
from tensorbake.errors import Unrepeatable
from tensorbake.support.digests import file_digest, fingerprint
from tensorbake.support.stamps import agree, stamp

ABSENT = 0  # the stamp of a path with nothing at it
UNSETTLED = 1  # No file has this stamp, so a result that depends on such a read is always rebuilt.
MAX_DIGESTED_BYTES = 256 << 20  # A larger file is compared by its stamp alone.


class Read(Struct, frozen=True, array_like=True, order=True, gc=False):
    """A file's content, its absence, or the names in a folder, whose `path` then ends in `/`."""

    path: bytes  # absolute
    stamp: int
    digest: str = ""

    @property
    def is_listing(self) -> bool:
        return self.path.endswith(b"/")

    @property
    def is_content(self) -> bool:
        return self.stamp > UNSETTLED and not self.is_listing

    def is_untouched(self) -> bool:
        """Whether the path is unchanged. Unlike `renewed`, this notices a reverted file change."""
        return _is_as_stamped(self.path, self.stamp) or (self.is_listing and bool(self.renewed()))

    def renewed(self) -> "Read | None":
        """This read with the current stamp, or None if the content has changed."""
        if not self.digest:
            return self if _is_as_stamped(self.path, self.stamp) else None
        if stamp_at(self.path) == self.stamp:
            return self
        now = look_at(self.path)
        return now if now and now.digest == self.digest else None


def stamp_at(path: bytes) -> int:
    try:
        return stamp(storage.stat(path))
    except (OSError, ValueError):
        return ABSENT


def _is_as_stamped(path: bytes, then: int) -> bool:
    return then != UNSETTLED and agree(stamp_at(path), then)


def look_at(path: bytes, with_digest: bool = True) -> Read | None:
    """The current `Read` of a path, or None for a device, a pipe or a folder with no final `/`."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return Read(path, ABSENT)
    try:
        if path.endswith(b"/"):
            names = (
                name for name in os.listdir(path) if not name.startswith((b".", b"__pycache__"))
            )
            return Read(path, stamp(status), fingerprint(sorted(names)))
        if not stat.S_ISREG(status.st_mode):
            return None
        if with_digest and status.st_size <= MAX_DIGESTED_BYTES:
            return Read(path, stamp(status), file_digest(os.fsdecode(path)))
    except OSError:
        pass  # The function will fail to read it too.
    return Read(path, stamp(status))


def changed(path: bytes | str, reader: str = "your function") -> Unrepeatable:
    return Unrepeatable(
        f"{os.fsdecode(path)}, which {reader} reads, changed during the run. "
        "Run the same command again."
    )


def refuse_two_versions(reads: Iterable[Read], seen: dict[bytes, Read]) -> None:
    """Raise Unrepeatable if two jobs read different versions of a file.

    `seen` collects the first read of each path, across calls.
    """
    for read in reads:
        first = seen.setdefault(read.path, read) if read.is_content else read
        if not (first.digest == read.digest if read.digest else agree(first.stamp, read.stamp)):
            raise changed(read.path)

"""A file's stamp: one number that changes whenever its content may have.

    size and whole seconds of mtime | coarse? | size, mtime and ctime | inode

Nodes that mount one folder may show different inodes and more or less precise times. So a stamp
keeps its parts apart, and two can be compared by what both mounts show.
"""

import os
from pathlib import Path
from typing import NamedTuple

import xxhash

_SECOND = 10**9
# Each part is a remainder of the largest prime that fits its bits.
_OUTLINE, _OUTLINE_SHIFT = 2**24 - 3, 40
_TIMES, _TIMES_SHIFT = 2**27 - 39, 12
_INODE = 2**12 - 3
_COARSE = 1 << 39
_MIX = 1_000_003


def stamp(status: os.stat_result) -> int:
    size, mtime, ctime = status.st_size * _MIX, status.st_mtime_ns, status.st_ctime_ns
    return (
        (size + mtime // _SECOND) % _OUTLINE + 1 << _OUTLINE_SHIFT
        | (0 if mtime % _SECOND or ctime % _SECOND else _COARSE)
        | ((size + mtime) * _MIX + ctime) % _TIMES << _TIMES_SHIFT
        | status.st_ino % _INODE
    )


def released_stamp(status: os.stat_result) -> int:
    """The stamp format that version 1 of the cached listings and unpacked copies may contain."""
    fields = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return xxhash.xxh3_64_intdigest(b"%d %d %d %d" % fields)


def is_coarse(one: int) -> bool:
    """Whether the stamp comes from a mount whose times have whole seconds only."""
    return bool(one & _COARSE)


def agree(one: int, other: int) -> bool:
    """Whether two stamps could describe the same state of a file, seen through two mounts."""
    differences = one ^ other
    return not differences >> (_OUTLINE_SHIFT if differences & _COARSE else _TIMES_SHIFT)


class FolderState(NamedTuple):
    """A folder's real path and stamp, which show whether a file in it may have been replaced.

    If none was, a file's different inode only means that the mount is different.
    """

    real_path: bytes
    stamp: int

    @classmethod
    def of(cls, folder: bytes) -> "FolderState | None":
        try:
            return cls(os.path.realpath(folder), stamp(os.stat(folder)))
        except OSError:
            return None

    def has_same_files(self, earlier: "FolderState | None") -> bool:
        if earlier is None or earlier.real_path != self.real_path:
            return False
        # Every run changes the working directory's times. For that folder, it is enough that its
        # own inode or a coarse stamp points to a different mount.
        is_other_mount = is_coarse(self.stamp) or (self.stamp ^ earlier.stamp) % 2**_TIMES_SHIFT
        return agree(self.stamp, earlier.stamp) or bool(
            is_other_mount and self.real_path == os.getcwdb()
        )


def can_stand_for(earlier: int, now: int, path: bytes, older: Path) -> bool:
    """Whether the stamp `earlier` is still valid for a file whose stamp is `now`.

    The caller must have checked that the file's folder has the same files. `older` is a file that
    was written before `earlier` was taken, or right after.
    """
    if is_coarse(now) or not is_coarse(earlier):
        return agree(earlier, now)
    # The earlier, coarse stamp may have hidden a change within one second, so check the ctime.
    try:
        return agree(earlier, now) and os.stat(path).st_ctime_ns < older.stat().st_mtime_ns
    except OSError:
        return False

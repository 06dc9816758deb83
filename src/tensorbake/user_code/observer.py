"""Keep the list of what one script has read in this process. `events` reports to it."""

import os
import time
from collections.abc import Callable, Iterable

from tensorbake.user_code.reads import ABSENT, UNSETTLED, Read, changed, look_at, stamp_at

# Every read is checked again after each call, unless that would exceed this share of the time.
SHARE_FOR_CHECKS = 0.02


class Observer:
    """Records the files that one script reads and writes.

    A call's reads are recorded when the call ends, because only then is it known which files the
    script wrote itself. `reads` only grows: a script may keep what it has read, so any later result
    may depend on it.
    """

    def __init__(self, with_digests: bool) -> None:
        self.reads: list[Read] = []
        self.written: set[bytes] = set()
        # Set for each call: its input file or folder, and a callback that may refuse a write.
        self.given = b""
        self.guard: Callable[[str], None] | None = None
        self._with_digests = with_digests
        self._settled: dict[bytes, Read] = {}  # what `reads` holds, by path
        self._expected: dict[bytes, Read] = {}
        self._pending: dict[bytes, Read] = {}
        self._read_again: set[bytes] = set()
        self._maybe_written: set[bytes] = set()
        self._made_folders: set[bytes] = set()
        self._busy_folders = {os.getcwdb()}  # folders whose listings are expected to change
        self._next_check = 0.0

    def expect(self, reads: Iterable[Read]) -> None:
        """Watch files that a cache key already covers, only to check that they do not change."""
        self._expected = {read.path: read for read in reads} | self._expected

    def is_current(self) -> bool:
        """Whether all that the script has read is unchanged, so that it need not be reloaded."""
        return all(read.is_untouched() or read.path in self.written for read in self._watched())

    def is_own(self, path: bytes) -> bool:
        """Whether `path` is the call's input, or something that the script has created."""
        if path in self.written or os.path.dirname(path) in self._made_folders:
            return True
        given = self.given
        if given.endswith(b"/"):
            return path.startswith(given)
        return bool(given) and (path == given or path == os.path.realpath(given))

    def read(self, path: bytes, may_write: bool = False, with_digest: bool = True) -> None:
        """Note a read of `path`.

        With `may_write`, a file that changes during the first call that uses it counts as written
        by the script.
        """
        if may_write:
            self._maybe_written.add(path)
        earlier = self._pending.get(path)
        if earlier and (earlier.stamp != ABSENT or path in self._maybe_written):
            return
        if path in self._settled:
            self._read_again.add(path)
        elif now := look_at(path, with_digest and self._with_digests):
            self._pending[path] = now

    def wrote(self, path: bytes, is_new_folder: bool = False) -> None:
        if self.guard:
            self.guard(os.fsdecode(path))
        self.written.add(path)
        self._busy_folders.add(os.path.dirname(path))
        if is_new_folder:
            self._made_folders.add(path)

    def end_call(self) -> None:
        """Record the call's reads. Raises Unrepeatable if something that was read has changed."""
        pending, again, unsure = self._pending, self._read_again, self._maybe_written
        if pending or again or unsure:
            self._pending, self._read_again, self._maybe_written = {}, set(), set()
            for path in unsure:
                if path in pending and not pending[path].is_untouched():
                    self.wrote(path)
            for path in again:
                self._check(self._settled[path], is_reread=True)
            for path, read in pending.items():
                is_gone = read.stamp != ABSENT and stamp_at(path) == ABSENT  # a temporary file
                if not (is_gone or path in self.written):
                    self.reads.append(read)
                    self._settled[path] = read
                    self._check(read)
        if time.monotonic() >= self._next_check:
            self.check_all()

    def check_all(self) -> None:
        start = time.monotonic()
        for read in self._watched():
            self._check(read)
        self._next_check = start + (time.monotonic() - start) / SHARE_FOR_CHECKS

    def _watched(self) -> Iterable[Read]:
        """The expected and the observed reads, without duplicates: a file may be among both."""
        reads = (*self._expected.values(), *self._settled.values())
        return {(read.path, read.stamp): read for read in reads}.values()

    def _check(self, read: Read, is_reread: bool = False) -> None:
        if read.stamp == UNSETTLED or read.is_untouched() or read.path in self.written:
            return
        if read.is_listing:
            may_change = os.path.dirname(read.path) in self._busy_folders
        else:
            may_change = read.stamp == ABSENT and not is_reread
        if not may_change:
            raise changed(read.path)
        self._settled[read.path] = Read(read.path, UNSETTLED)
        self.reads.append(self._settled[read.path])

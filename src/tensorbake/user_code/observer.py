"""Keep the list of what one script has read in this process. `events` reports to it."""

import os
import time
from collections.abc import Callable, Iterable

from tensorbake.user_code.reads import ABSENT, UNSETTLED, Read, changed, look_at, stamp_at

# All that was read is checked after each call, unless that would take more than this share of time.
SHARE_FOR_CHECKS = 0.02


class Observer:
    """A call's reads are judged when it ends, as only then is it known which files are its own.

    The list only grows: a script may keep what it has read, so any later result may rest on it.
    """

    def __init__(self, with_digests: bool) -> None:
        self.reads: list[Read] = []
        self.written: set[bytes] = set()
        # For one call: the file or folder that it was given, and what may refuse its writes.
        self.given = b""
        self.guard: Callable[[str], None] | None = None
        self._with_digests = with_digests
        self._settled: dict[bytes, Read] = {}  # what `reads` holds, by path
        self._expected: dict[bytes, Read] = {}
        self._pending: dict[bytes, Read] = {}
        self._read_again: set[bytes] = set()
        self._maybe_written: set[bytes] = set()
        self._made_folders: set[bytes] = set()
        self._busy_folders = {os.getcwdb()}  # Their names change as a matter of course.
        self._next_check = 0.0

    def expect(self, reads: Iterable[Read]) -> None:
        """These are in a cache key already, and must only stay as they are."""
        self._expected = {read.path: read for read in reads} | self._expected

    def is_current(self) -> bool:
        """Whether a fresh import of the script would find all as this one has."""
        return all(read.is_untouched() or read.path in self.written for read in self._watched())

    def is_own(self, path: bytes) -> bool:
        """Whether it is the call's input, or something that the script has made."""
        if path in self.written or os.path.dirname(path) in self._made_folders:
            return True
        given = self.given
        if given.endswith(b"/"):
            return path.startswith(given)
        return bool(given) and (path == given or path == os.path.realpath(given))

    def read(self, path: bytes, may_write: bool = False, with_digest: bool = True) -> None:
        """With `may_write`, a file that changes in the first call that names it is its own."""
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
        """Raises Unrepeatable if something that was read has changed."""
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
        """A foreseen file is also observed, and needs only one look."""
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

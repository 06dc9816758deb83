"""Find and store the pixels that a user's function made, with the reads that they depend on."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from tensorbake.cache.packs import Location
from tensorbake.cache.pixel_store import Images, PixelStore
from tensorbake.cache.read_chains import ReadChains, observed_name
from tensorbake.errors import BadSample
from tensorbake.imaging import ImageArray

if TYPE_CHECKING:
    from tensorbake.user_code.function import UserFunction


class FunctionResults:
    """The cached results of user functions for one input of a target, in one worker."""

    def __init__(self, store: PixelStore, functions: Sequence["UserFunction"], place: str) -> None:
        self._store, self._functions = store, functions
        self.chains = ReadChains(store, place)
        self._trusts_unobserved: bool | None = None

    def find(
        self, name: str, make: Callable[[], Iterable[ImageArray]]
    ) -> tuple[str, tuple[Images, Location] | None]:
        """The name that the entry has or will get, and the entry itself if it is still valid."""
        observed = observed_name(name)
        if found := self._store.find(observed, self.chains.holds):
            return observed, found
        if self._trusts_unobserved is not False and (found := self._store.find(name)):
            self._trusts_unobserved = self._trusts_unobserved or self._passes_trial(found[0], make)
            if self._trusts_unobserved:
                return name, found
        return observed, None

    def reads_so_far(self) -> str:
        return self.chains.extend([read for one in self._functions for read in one.new_reads()])

    def check_reads(self) -> None:
        for function in self._functions:
            function.check_reads()

    def _passes_trial(self, stored: Images, make: Callable[[], Iterable[ImageArray]]) -> bool:
        """Whether to trust entries from a release that did not observe reads.

        One entry is recomputed and must match. The functions must also read no further files and
        keep none of theirs open, because that release's workers shared the script's open files.
        """
        try:
            for old, new in zip(stored, make(), strict=False):
                if old.array.tobytes() != new.array.tobytes():
                    return False
        except BadSample:
            return False
        open_files = _open_files()
        return not any(one.reads() or open_files & one.code.files.keys() for one in self._functions)


def _open_files() -> set[str]:
    found = set()
    with contextlib.suppress(OSError):
        found = {os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")}
    return found

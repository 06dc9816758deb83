"""Record the files that a user's function read for an entry, beyond those in the store's key.

The reads of one process form a chain. Each link holds the new reads and the name of the previous
link, and is stored as a cache entry named by its digest. An image's entry names the newest link, so
a function that reads one file per image costs one small link per image.
"""

import msgspec
import numpy as np

from tensorbake.cache.pixel_store import PixelStore
from tensorbake.imaging import ImageArray
from tensorbake.support.digests import digest, fingerprint
from tensorbake.user_code.reads import Read

VERSION = 1

_decode_link = msgspec.msgpack.Decoder(tuple[str, list[Read]]).decode


def observed_name(name: str) -> str:
    """The entry name to use when reads are observed.

    It differs from `name`, so that no entry is shared with releases that do not observe reads.
    """
    return fingerprint(name, "observed", VERSION)


class ReadChains:
    def __init__(self, store: PixelStore, place: str) -> None:
        """Chains start at `place`, as the same code may read other files in another project."""
        self._store, self._place = store, place
        self._newest = ""  # this process's newest link; empty until something is read
        self._verdicts = {"": True, place: True}
        self._renewed: dict[Read, Read | None] = {}
        self.reads: set[Read] = set()  # every read that the entries used so far depend on

    def extend(self, reads: list[Read]) -> str:
        """Add a link for `reads`, if there are any, and return the name of the newest link."""
        if reads:
            link = msgspec.msgpack.encode((self._newest or self._place, reads))
            self._newest = digest(link)
            self._store.put(self._newest, ImageArray(np.frombuffer(link, np.uint8), {}))
            self._verdicts[self._newest] = True
            self.reads.update(reads)
        return self._newest

    def holds(self, name: str) -> bool:
        """Whether every read in the chain up to the link `name` would still give its result."""
        links = []
        while name not in self._verdicts:
            if not (found := self._store.find(name)):
                self._verdicts[name] = False
                break
            previous, reads = _decode_link(found[0][0].array.data)
            links.append((name, reads))
            name = previous
        verdict = self._verdicts[name]
        for name, reads in reversed(links):
            verdict = self._verdicts[name] = verdict and all(map(self._renew, reads))
            if verdict:
                self.reads.update(filter(None, map(self._renew, reads)))
        return verdict

    def _renew(self, read: Read) -> Read | None:
        if read not in self._renewed:
            self._renewed[read] = read.renewed()
        return self._renewed[read]

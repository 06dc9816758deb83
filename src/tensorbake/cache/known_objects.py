"""Find the cached pixels of an object in a bucket without downloading the object.

Pixels are found by the digest of their source. So for each version of an object that a job reads,
the job stores an entry that holds this digest and no pixels.
"""

from typing import Any, NamedTuple

import numpy as np

from tensorbake.cache.pixel_store import PixelStore
from tensorbake.imaging import ImageArray
from tensorbake.imaging.decoding.salt import every_salt
from tensorbake.imaging.native import libjpeg
from tensorbake.samples import Sample
from tensorbake.support.digests import fingerprint
from tensorbake.support.limits import Limits

VERSION = 1


class Known(NamedTuple):
    digest: str
    name: str  # the name of the cache entry that holds the pixels
    pose: list[Any] | None


class KnownObjects:
    """The known objects of one `Pipeline.prepare_key`."""

    def __init__(self, cache_dir: str, key: str, writer: str, expected: int) -> None:
        own = fingerprint("objects", VERSION, key, every_salt(), libjpeg.if_untested())
        self.store = PixelStore(cache_dir, own, Limits(), writer, expected)

    @staticmethod
    def name_of(file: Sample, use: object) -> str:
        """The entry's name. `use` holds the sample's other properties that affect its pixels."""
        place = file.path, file.stamp, file.offset, file.size, file.member
        return fingerprint(place, file.source, use)

    def find(self, name: str) -> Known | None:
        found = self.store.find(name)
        return Known(*found[0][0].metadata["known"]) if found else None

    def put(self, name: str, known: Known) -> None:
        self.store.put(name, ImageArray(np.zeros(1, np.uint8), {"known": list(known)}))

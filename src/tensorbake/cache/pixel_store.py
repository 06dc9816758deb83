"""Prepared images, found by the digest of the bytes that they were made from."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter

import msgspec

from tensorbake.cache import entries, pixels_folder, version1
from tensorbake.cache.packs import Location, PackIndex, PackWriter
from tensorbake.errors import UserError
from tensorbake.imaging import ImageArray
from tensorbake.support.files import read_all, read_spans
from tensorbake.support.limits import Limits

SECONDS_BETWEEN_TOUCHES = 24 * 3600
MAX_OPEN_PACKS = 64

Images = Sequence[ImageArray]  # those of one source: one, or one for each tile


class PixelStore:
    """The cache entries of one `Pipeline.prepare_key`. It is safe to fork until the first write."""

    def __init__(
        self, cache_dir: str, key: str, limits: Limits, writer: str = "pixels", expected: int = 1
    ) -> None:
        """`writer` is the name prefix of new packs, which are sized for `expected` entries."""
        self.folder = pixels_folder(cache_dir) / key
        self._old_folder = pixels_folder(cache_dir, 1) / key
        self._has_version_1 = self._old_folder.is_dir()
        self._limits: tuple[int, ...] = msgspec.structs.astuple(limits)
        self._writer = PackWriter(self.folder, writer, expected)
        self._written: dict[str, Location] = {}
        self._open_packs: dict[str, int] = {}
        self._index: PackIndex | None = None

    def load_index(self) -> PackIndex:
        self._index = self._index or PackIndex(self.folder)
        return self._index

    def find(
        self, name: str, holds: Callable[[str], bool] | None = None
    ) -> tuple[Images, Location] | None:
        """Look up an entry.

        If it depends on files that a user's function read, `holds` is asked whether those are
        unchanged.
        """
        written, index = self._written.get(name), self._index or self.load_index()
        for location in [written] if written else index.find(int(name[:16], 16)):
            [entry] = self._read_entries([name], [location])
            if entry and (not entry.reads or (holds and holds(entry.reads))):
                return entry.images, location
        return None

    def find_in_version_1(self, name: str) -> ImageArray | None:
        entry = version1.read_entry(self._old_folder, name) if self._has_version_1 else None
        return entry[0] if entry and self._allows(entry[1]) else None

    def read_batch(
        self, names: Sequence[str], locations: Sequence[Location]
    ) -> list[Images | None]:
        """None stands for an entry that is gone or damaged."""
        return [entry and entry.images for entry in self._read_entries(names, locations)]

    def read_back(self, name: str, location: Location) -> Images:
        """Read an entry that was just stored or found. Raises UserError if it is damaged."""
        if not (images := self.read_batch([name], [location])[0]):
            raise UserError(f"{self.folder / location[0]} is damaged as soon as it is written")
        return images

    def put(self, name: str, image: ImageArray, reads: str = "") -> Location:
        """The image must not change until `flush`."""
        chunks = entries.encode(name, self._limits, image, reads)
        location = self._written[name] = self._writer.add(int(name[:16], 16), chunks)
        return location

    def put_tiles(
        self, name: str, images: Iterable[ImageArray], reads_after: Callable[[], str] = str
    ) -> Location:
        chunks = entries.encode_tiles(name, self._limits, images, self.folder, reads_after)
        first = next(chunks)  # This consumes every tile, so a bad tile leaves nothing in the pack.
        location = self._written[name] = self._writer.add(
            int(name[:16], 16), chain([first], chunks)
        )
        return location

    def discard(self, name: str) -> None:
        """Spoil the checksum of each entry of this name, which then counts as missing."""
        for pack, offset, _ in self.load_index().find(int(name[:16], 16)):
            with contextlib.suppress(FileNotFoundError), open(self.folder / pack, "r+b") as file:
                os.pwrite(file.fileno(), bytes(8), offset)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._close_packs()
        self._writer.close()

    def _read_entries(
        self, names: Sequence[str], locations: Sequence[Location]
    ) -> list[entries.CachedPixels | None]:
        found: list[entries.CachedPixels | None] = []
        for pack, neighbours in groupby(locations, itemgetter(0)):
            spans = [location[1:] for location in neighbours]
            if pack == self._writer.name:
                self._writer.flush()
            try:
                found += self._read(pack, names[len(found) : len(found) + len(spans)], spans)
            except (OSError, OverflowError):  # A damaged slot may hold any number.
                found += [None] * len(spans)
        limits = self._limits
        return [
            entry if entry and (entry.limits == limits or self._allows(entry.limits)) else None
            for entry in found
        ]

    def _read(
        self, pack: str, names: Sequence[str], spans: list[tuple[int, int]]
    ) -> list[entries.CachedPixels | None]:
        descriptor = self._open(pack)
        if max(map(itemgetter(1), spans)) <= entries.MAX_HELD_BYTES:
            return list(
                map(entries.decode, names, read_spans(partial(read_all, descriptor), spans))
            )
        end = os.fstat(descriptor).st_size
        return [
            entries.open_large(name, descriptor, *span) if sum(span) <= end else None
            for name, span in zip(names, spans, strict=True)
        ]

    def _allows(self, limits: tuple[int, ...]) -> bool:
        """Whether no limit is lower than when the entry was made.

        A lower limit might refuse the image, and a cache hit must not bypass that check.
        """
        return all(now >= then for now, then in zip(self._limits, limits, strict=False))

    def _open(self, pack: str) -> int:
        if pack == self._writer.name:  # Reuse the descriptor: `gc` may have unlinked the pack.
            return self._writer.descriptor
        if pack not in self._open_packs:
            if len(self._open_packs) >= MAX_OPEN_PACKS:
                self._close_packs()
            descriptor = self._open_packs[pack] = os.open(self.folder / pack, os.O_RDONLY)
            if time.time() - os.fstat(descriptor).st_mtime > SECONDS_BETWEEN_TOUCHES:
                with contextlib.suppress(OSError):
                    os.utime(descriptor)  # `gc` goes by mtime, as many file systems keep no atime.
        return self._open_packs[pack]

    def _close_packs(self) -> None:
        while self._open_packs:
            os.close(self._open_packs.popitem()[1])

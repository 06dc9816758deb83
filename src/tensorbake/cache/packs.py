"""Pack files: many cache entries in one file, behind a table that finds them.

    magic, capacity | `capacity` slots of (key, offset, size) | entries

One process writes a pack, and only ever adds to it: first entries, then their slots. So readers
need no lock, and what a killed job had written is still found. An empty slot is all zeros.
"""

import bisect
import os
import struct
from collections.abc import Iterable
from pathlib import Path

from tensorbake.support.files import write_all

MAGIC = b"TBPIX003"
READABLE = (b"TBPIX002", MAGIC)  # Version 2 differs only in that no entry is compressed.
SUFFIX = ".pack"
HEAD = struct.Struct("<8sQ")
SLOT = struct.Struct("<QQQ")
# `gc` removes whole packs, so each pack should be a small part of the cache.
MAX_ENTRIES = 1024
MAX_BYTES = 256 << 20
BUFFER_BYTES = 1 << 19

Location = tuple[str, int, int]  # a pack's file name, and an offset and a size within it


def pack_names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name.endswith(SUFFIX)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def read_slots(path: Path) -> bytes:
    """The slots that are in use. A pack that is gone or damaged has none."""
    try:
        with open(path, "rb", buffering=0) as file:
            head = file.read(HEAD.size + MAX_ENTRIES * SLOT.size)
        magic, capacity = HEAD.unpack_from(head)
    except (OSError, struct.error):
        return b""
    slots = head[HEAD.size :][: capacity * SLOT.size] if magic in READABLE else b""
    used = min(-(-len(slots.rstrip(b"\0")) // SLOT.size), len(slots) // SLOT.size)
    return slots[: used * SLOT.size]


def count_entries(folder: Path) -> int:
    return sum(len(read_slots(folder / name)) for name in pack_names(folder)) // SLOT.size


def remove_packs(folder: Path, prefix: str) -> None:
    for name in pack_names(folder):
        if name.startswith(f"{prefix}-"):
            (folder / name).unlink(missing_ok=True)


class PackIndex:
    """Finds a key in the packs that were in a folder when the index was built."""

    def __init__(self, folder: Path) -> None:
        import numpy as np

        self._names = pack_names(folder)
        tables = [read_slots(folder / name) for name in self._names]
        self._ends = np.cumsum([len(table) // SLOT.size for table in tables]).tolist()
        self._slots = np.frombuffer(b"".join(tables), "<u8").reshape(-1, 3)
        self._order = self._slots[:, 0].argsort()
        self._keys = self._slots[self._order, 0].astype("=u8").data

    def find(self, key: int) -> list[Location]:
        """All locations of a key.

        There may be several, because a damaged entry is written again.
        """
        found = []
        index = bisect.bisect_left(self._keys, key)
        while index < len(self._keys) and self._keys[index] == key:
            slot = self._order.item(index)
            _, offset, size = self._slots[slot].tolist()
            found.append((self._names[bisect.bisect_right(self._ends, slot)], offset, size))
            index += 1
        return found


class PackWriter:
    """Writes new packs, whose names start with `prefix`, for about `expected` entries.

    Small entries wait for `flush`, so that a batch of them takes two writes.
    """

    def __init__(self, folder: Path, prefix: str, expected: int) -> None:
        self._folder = folder
        self._prefix = prefix
        self._capacity = min(max(expected, 1), MAX_ENTRIES)
        self.name = ""  # of the open pack
        self.descriptor = -1
        self._count = self._end = self._flushed = 0
        self._chunks: list[bytes | memoryview] = []
        self._slots: list[bytes] = []

    def add(self, key: int, chunks: Iterable[bytes | memoryview]) -> Location:
        if not self.name or self._count == self._capacity or self._end > MAX_BYTES:
            self._create()
        start = self._end
        for chunk in chunks:
            if self._end - self._flushed >= BUFFER_BYTES:
                self.flush()
            self._chunks.append(chunk)
            self._end += len(chunk)
        self._slots.append(SLOT.pack(key, start, self._end - start))
        self._count += 1
        if self._end - self._flushed >= BUFFER_BYTES:
            self.flush()
        return self.name, start, self._end - start

    def flush(self) -> None:
        chunks, slots = self._chunks, self._slots
        self._chunks, self._slots, self._flushed = [], [], self._end
        try:
            if chunks:
                write_all(self.descriptor, *chunks)
            if slots:
                offset = HEAD.size + (self._count - len(slots)) * SLOT.size
                os.pwrite(self.descriptor, b"".join(slots), offset)
        except OSError as error:
            error.filename = str(self._folder / self.name)
            raise

    def close(self) -> None:
        if self.name:
            try:
                self.flush()
            finally:
                self.name = ""
                os.close(self.descriptor)

    def _create(self) -> None:
        self.close()
        name = f"{self._prefix}-{os.urandom(8).hex()}{SUFFIX}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self.descriptor = os.open(self._folder / name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        self._chunks = [HEAD.pack(MAGIC, self._capacity) + bytes(self._capacity * SLOT.size)]
        self.name, self._count, self._flushed, self._end = name, 0, 0, len(self._chunks[0])

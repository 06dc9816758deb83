"""Pack files: many cache entries in one file, behind a table that finds them.

    magic, capacity | `capacity` slots of (key, offset, size) | entries

One process writes a pack, and only ever adds to it: first an entry, then its slot. So readers need
no lock, and what a killed job had written is still found. An empty slot is all zeros.
"""

import os
import struct
from pathlib import Path
from typing import NamedTuple

from tensorbake.support.files import NEW_FILE, write_all

MAGIC = b"TBPIX002"
SUFFIX = ".pack"
HEAD = struct.Struct("<8sQ")
SLOT = struct.Struct("<QQQ")
# `gc` removes whole packs, so one should be a small part of a cache.
MAX_ENTRIES = 1024
MAX_BYTES = 256 << 20


class Location(NamedTuple):
    pack: str  # its file name
    offset: int
    size: int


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
    slots = head[HEAD.size :][: capacity * SLOT.size] if magic == MAGIC else b""
    used = min(-(-len(slots.rstrip(b"\0")) // SLOT.size), len(slots) // SLOT.size)
    return slots[: used * SLOT.size]


class PackIndex:
    """Finds a key in any of the packs that lay in a folder when it was made."""

    def __init__(self, folder: Path) -> None:
        import numpy as np

        self._names = pack_names(folder)
        tables = [read_slots(folder / name) for name in self._names]
        self._ends = np.cumsum([len(table) // SLOT.size for table in tables])
        self._slots = np.frombuffer(b"".join(tables), "<u8").reshape(-1, 3)
        self._order = self._slots[:, 0].argsort()
        self._keys = self._slots[self._order, 0]

    def find(self, key: int) -> list[Location]:
        """There may be several, as a damaged entry is made again in a later pack."""
        if not len(self._keys):
            return []
        found = []
        place = int(self._keys.searchsorted(self._keys.dtype.type(key)))
        while place < len(self._keys) and self._keys.item(place) == key:
            slot = self._order.item(place)
            _, offset, size = self._slots[slot].tolist()
            found.append(
                Location(self._names[self._ends.searchsorted(slot, "right")], offset, size)
            )
            place += 1
        return found


class PackWriter:
    """Writes new packs, whose names start with `prefix`, for about `expected` entries."""

    def __init__(self, folder: Path, prefix: str, expected: int) -> None:
        self._folder = folder
        self._prefix = prefix
        self._capacity = min(max(expected, 1), MAX_ENTRIES)
        self._descriptor: int | None = None
        self._name = ""
        self._count = self._end = 0

    def add(self, key: int, chunks: list[bytes | memoryview]) -> Location:
        if self._count == self._capacity or self._end > MAX_BYTES:
            self.close()
        try:
            if self._descriptor is None:
                self._descriptor = self._create()
            location = Location(self._name, self._end, sum(map(len, chunks)))
            write_all(self._descriptor, *chunks)
            slot = SLOT.pack(key, location.offset, location.size)
            os.pwrite(self._descriptor, slot, HEAD.size + self._count * SLOT.size)
        except OSError as error:
            error.filename = error.filename or str(self._folder / self._name)
            raise
        self._count += 1
        self._end += location.size
        return location

    def close(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            self._count = self._end = 0
            os.close(descriptor)

    def _create(self) -> int:
        self._name = f"{self._prefix}-{os.urandom(8).hex()}{SUFFIX}"
        self._folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._folder / self._name, NEW_FILE, 0o666)
        head = HEAD.pack(MAGIC, self._capacity) + bytes(self._capacity * SLOT.size)
        write_all(descriptor, head)
        self._end = len(head)
        return descriptor

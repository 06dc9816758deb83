"""Read one version of an object by ranges."""

import io
import os
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from tensorbake.errors import StorageError
from tensorbake.storage import catalog, requests
from tensorbake.storage.urls import Url
from tensorbake.support.stamps import agree

MIN_WINDOW, MAX_WINDOW = 1 << 16, 16 << 20
# Bytes between two wanted ranges cost less than another request, up to about this many.
MAX_GAP, MAX_PIECE = 1 << 16, 4 << 20

Span = tuple[int, int]  # a start and a stop


def read_range(url: Url, stamp: int, span: Span | None = None) -> bytes:
    """Read `span`, or the whole object. Fails if the object's version does not match `stamp`."""
    try:
        found = requests.get(url, span)
    except StorageError:  # A range may lie beyond the end of a shorter version.
        if not span or (
            (now := requests.head(url)) and agree(catalog.stamp_of(url, now[0]), stamp)
        ):
            raise
        found = now and (now[0], b"")
    if not found or not agree(catalog.stamp_of(url, found[0]), stamp):
        how = "changed" if found else "was removed"
        raise StorageError(f"{url} {how} after the run was planned. Run again.")
    return found[1]


class Piece(NamedTuple):
    """A range of bytes that is being downloaded."""

    start: int
    stop: int
    data: "Future[bytes]"


def fetch_pieces(url: Url, stamp: int, spans: Iterable[Span], pool: Executor) -> dict[int, Piece]:
    """Start downloading the spans, merging close ones. Returns their pieces, by span start."""
    runs: list[list[Span]] = []
    for start, stop in sorted(spans):
        if runs and start <= runs[-1][-1][1] + MAX_GAP and stop <= runs[-1][0][0] + MAX_PIECE:
            runs[-1].append((start, stop))
        else:
            runs.append([(start, stop)])
    pieces: dict[int, Piece] = {}
    for run in runs:
        span = run[0][0], max(stop for _, stop in run)
        piece = Piece(*span, pool.submit(read_range, url, stamp, span))
        pieces |= {start: piece for start, _ in run}
    return pieces


class ObjectFile(io.RawIOBase):
    """An object as a file, whose read-ahead grows while reads go forward.

    `pread` is thread-safe.
    """

    def __init__(self, url: Url, size: int, stamp: int) -> None:
        self.name, self.size = str(url), size
        self._url, self._stamp = url, stamp
        self._position = 0
        self._held = 0, b""

    def pread(self, size: int, offset: int) -> bytes:
        stop, (start, data) = min(offset + size, self.size), self._held
        if stop <= offset:
            return b""
        if offset < start or stop > start + len(data):
            is_forward = data and start <= offset <= start + len(data) + MAX_PIECE
            ahead = min(4 * len(data), MAX_WINDOW) if is_forward else MIN_WINDOW
            span = offset, min(max(stop, offset + ahead), self.size)
            data = read_range(self._url, self._stamp, None if span == (0, self.size) else span)
            self._held = start, data = offset, data
        return data[offset - start : stop - start]

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def read(self, size: int | None = -1) -> bytes:
        data = self.pread(self.size if size is None or size < 0 else size, self._position)
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self.read()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := (0, self._position, self.size)[whence] + offset) < 0:
            raise OSError("a position before the start")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

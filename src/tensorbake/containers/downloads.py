"""Download samples' bytes from object storage, many at a time and before they are needed."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from tensorbake.containers.zips import member_span
from tensorbake.samples import Sample
from tensorbake.storage import ReadAt
from tensorbake.storage.objects import Piece, Span, fetch_pieces, read_range
from tensorbake.storage.requests import request_pool
from tensorbake.storage.urls import Url, parse_url


class Downloads:
    def __init__(self) -> None:
        self._pool = request_pool()
        self._coming: dict[tuple[bytes, int], Piece] = {}

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def start(self, samples: Iterable[Sample]) -> None:
        spans: dict[tuple[bytes, int], list[Span]] = defaultdict(list)
        for sample in samples:
            if (key := (sample.path, sample.offset)) in self._coming or sample.unpacking:
                continue
            if sample.reader == "file":  # Fetch it whole: a web server may not support ranges.
                whole = self._pool.submit(read_range, parse_url(sample.path), sample.stamp)
                self._coming[key] = Piece(0, sample.size, whole)
            elif sample.reader == "zip":
                spans[sample.path, sample.stamp].append(member_span(sample))
            elif sample.reader in ("span", "planes") and sample.size:
                spans[sample.path, sample.stamp].append((key[1], key[1] + sample.size))
        for (path, stamp), own in spans.items():
            pieces = fetch_pieces(parse_url(path), stamp, own, self._pool)
            self._coming |= {(path, start): piece for start, piece in pieces.items()}

    def take(self, samples: list[Sample]) -> ReadAt:
        """A read function for the object that holds `samples`, backed by their downloads."""
        keys = ((sample.path, sample.offset) for sample in samples)
        pieces = {piece for key in keys if (piece := self._coming.pop(key, None))}
        return partial(_read, parse_url(samples[0].path), samples[0].stamp, pieces)


def _read(url: Url, stamp: int, pieces: set[Piece], size: int, offset: int) -> bytes:
    for start, stop, data in pieces:
        if start <= offset and offset + size <= stop:
            return data.result()[offset - start : offset - start + size]
    return read_range(url, stamp, (offset, offset + size)) if size else b""

"""Read the bytes of listed samples, a batch at a time.

`Sample.reader` is a key of `CONTAINERS`, or `named`. A `named` sample is looked up by its `source`
in the folder, archive or JSON file when it is read. This serves demo data, which is planned before
it exists.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from tensorbake.containers import planes
from tensorbake.errors import BadSample, UserError
from tensorbake.samples import Sample, Storage
from tensorbake.samples.names import cannot_read
from tensorbake.storage import ReadAt, as_path, is_url, stat
from tensorbake.storage.urls import urls_among
from tensorbake.support.files import read_all, read_spans
from tensorbake.support.limits import Limits
from tensorbake.support.stamps import agree, stamp

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.containers.copies import Copy
    from tensorbake.containers.downloads import Downloads

T = TypeVar("T")

SMALL_FILES_AT_A_TIME = 256

_container_of = attrgetter("reader", "path", "stamp", "unpacking")


class Content(Struct, gc=False):
    data: bytes
    pixels: NDArray[Any] | None = None  # `data` decoded, if the dataset stores raw pixels


class SampleReader:
    """A context manager that may be used from several threads at once."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._lock = threading.Lock()
        self._kept: dict[tuple[str, bytes], Any] = {}
        self._cleanup = contextlib.ExitStack()
        self._downloads: Downloads | None = None

    def __enter__(self) -> SampleReader:
        return self

    def __exit__(self, *exception: object) -> None:
        self._kept.clear()
        self._downloads = None
        self._cleanup.close()

    def read(self, sample: Sample) -> bytes:
        """Raises BadSample if this sample is at fault, and UserError if the run must stop."""
        [content] = self.read_batch([sample])
        if isinstance(content, BadSample):
            raise content
        return content.data

    def read_all(self, samples: Sequence[Sample]) -> Iterator[bytes | BadSample]:
        """Read any number of small files, in batches."""
        for start in range(0, len(samples), SMALL_FILES_AT_A_TIME):
            for found in self.read_batch(samples[start : start + SMALL_FILES_AT_A_TIME]):
                yield found if isinstance(found, BadSample) else found.data

    def expect(self, samples: Sequence[Sample]) -> None:
        """Start to download the samples that are in object storage."""
        if not (urls := urls_among({sample.path for sample in samples})):
            return
        from tensorbake.containers.downloads import Downloads

        with self._lock:
            if self._downloads is None:
                self._downloads = self._cleanup.enter_context(contextlib.closing(Downloads()))
            most = self.limits.max_member_mb << 20
            self._downloads.start(
                s for s in samples if s.path in urls and not s.error and s.size <= most
            )

    def read_batch(self, samples: Sequence[Sample]) -> list[Content | BadSample]:
        """Read `samples`, opening a file once for consecutive samples that it holds.

        A faulty sample gives a BadSample in the result. An error that must stop the run raises
        UserError.
        """
        most = self.limits.max_member_mb << 20
        samples = [self._find(s) if s.reader == "named" else s for s in samples]
        readable = [s for s in samples if not s.error and s.size <= most]
        found: list[Content | BadSample] = []
        self.expect(readable)
        for _, neighbours in groupby(readable, _container_of):
            found += self._read_file(list(neighbours))
        for index, sample in enumerate(samples) if len(found) < len(samples) else ():
            if sample.error:
                found.insert(index, BadSample(sample.error))
            elif sample.size > most:
                found.insert(index, self._too_large(sample.size))
        return found

    def keep_open(self, sample: Sample, open_file: Callable[[Path], Any]) -> Any:
        """Open the sample's file with `open_file` once. It stays open until the reader closes."""
        path = as_path(sample.path)
        return self._keep(sample, lambda: self._cleanup.enter_context(open_file(path)))

    def use_copy(self, sample: Sample, use: Callable[[Copy], T]) -> T:
        from tensorbake.containers.copies import use_copy

        assert sample.unpacking
        return use_copy(
            sample.unpacking, sample.path, lambda: unchanged(sample, self._unpack(sample)), use
        )

    def check_size(self, size: int) -> None:
        if size > self.limits.max_member_mb << 20:
            raise self._too_large(size)

    def _read_file(self, samples: list[Sample]) -> list[Content | BadSample]:
        first = samples[0]
        try:
            if self._downloads and is_url(first.path):
                return CONTAINERS[first.reader](self, self._downloads.take(samples)).read_batch(
                    samples
                )
            # Reopen the file for each batch. Opening costs microseconds, and keeping a thousand
            # class tars open would exhaust the file descriptors.
            descriptor = os.open(first.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                read = partial(read_all, descriptor)
                return CONTAINERS[first.reader](self, read).read_batch(samples)
            finally:
                # If the file changed, report that instead of any read error that it caused.
                now = stamp(os.fstat(descriptor))
                os.close(descriptor)
                if now != first.stamp and not agree(now, first.stamp):
                    raise _changed(first, "changed")
        except BadSample as cause:
            return [cause] * len(samples)
        except (FileNotFoundError, NotADirectoryError):
            raise _changed(first, "was removed") from None
        except OSError as error:
            # Permission, disk and network errors may be temporary, so the sample is not marked bad.
            raise cannot_read(first.path, error) from None

    def _unpack(self, sample: Sample) -> Iterable[bytes | memoryview]:
        unpacking = sample.unpacking
        assert unpacking
        if unpacking.method == "decompress":
            from tensorbake.containers.compressed import decompress

            return decompress(sample.path, sample.stamp, self.limits)
        if unpacking.method == "parquet":
            from tensorbake.containers.parquet import unpack_group

            return unpack_group(sample.path, unpacking, self.limits)
        from tensorbake.containers.pickles import byte_strings, load_pickle

        assert unpacking.within
        value = load_pickle(self.read(unpacking.within), unpacking.within.source)
        return byte_strings(value[unpacking.part[0]])

    def _find(self, sample: Sample) -> Sample:
        from tensorbake.containers.json_rows import list_json_rows
        from tensorbake.containers.tree import list_tree

        def by_name() -> dict[str, Sample]:
            path = as_path(sample.path)
            if not path.exists():
                raise _changed(sample, "was removed")
            if path.suffix == ".json":
                rows = list_json_rows(path, None, self.limits).samples
                return {row.source: row for row in rows}
            return {image.source: image for image in list_tree(path, None, self.limits).images}

        if (found := self._keep(sample, by_name).get(sample.source)) is None:
            raise _changed(sample, f"lost {sample.source}")
        return found

    def _keep(self, sample: Sample, make: Callable[[], T]) -> T:
        """The result of `make`, which is called once for each file."""
        key = (sample.reader, sample.path)
        with self._lock:
            if key not in self._kept:
                self._kept[key] = make()
            kept: T = self._kept[key]
        return kept

    def _too_large(self, size: int) -> BadSample:
        return BadSample(
            f"too large: {size:,} bytes is over the limit of {self.limits.max_member_mb} MB; "
            "raise `limits.max_member_mb` to read it"
        )


class Container(Struct):
    """An open file that holds samples. A subclass defines `read` or `read_batch`."""

    reader: SampleReader
    read_at: ReadAt

    def read(self, sample: Sample) -> bytes:
        """Raises BadSample."""
        raise NotImplementedError

    def read_batch(self, samples: list[Sample]) -> list[Content | BadSample]:
        found: list[Content | BadSample] = []
        for sample in samples:
            try:
                found.append(Content(self.read(sample)))
            except BadSample as cause:
                found.append(cause.with_traceback(None))
        return found


class Spans(Container):
    """`size` bytes at `offset`: a whole file, or a member of a tar."""

    def read_batch(self, samples: list[Sample]) -> list[Content | BadSample]:
        spans = [(sample.offset, sample.size) for sample in samples]
        if samples[0].unpacking:
            parts = self.reader.use_copy(samples[0], lambda copy: read_spans(copy.read, spans))
        else:
            parts = read_spans(self.read_at, spans)
        return [
            Content(bytes(part))
            if len(part) == size
            else BadSample(f"truncated: ends after {len(part):,} of {size:,} bytes")
            for part, (_, size) in zip(parts, spans, strict=True)
        ]


class Planes(Spans):
    """Spans of raw pixels. `member` gives their shape, which is the same throughout a file."""

    def read_batch(self, samples: list[Sample]) -> list[Content | BadSample]:
        found = super().read_batch(samples)
        whole = [content for content in found if isinstance(content, Content)]
        images = planes.interleave([content.data for content in whole], planes.shape_of(samples[0]))
        for content, png, pixels in zip(whole, planes.as_pngs(images), images, strict=True):
            content.data, content.pixels = png, pixels
        return found


class ParquetRows(Container):
    """The value in the row `offset`."""

    def read(self, sample: Sample) -> bytes:
        from tensorbake.containers.parquet import find_row

        def read_row(copy: Copy) -> bytes:
            size, offset = find_row(copy, sample)
            self.reader.check_size(size)
            return copy.read(size, offset)

        return self.reader.use_copy(sample, read_row)


class ZipMembers(Container):
    """The member whose header is at `offset`."""

    def read(self, sample: Sample) -> bytes:
        from tensorbake.containers.zips import read_zip_member

        return read_zip_member(self.read_at, sample)


class NpzArrays(Container):
    """The row `offset` of an array."""

    def read(self, sample: Sample) -> bytes:
        from tensorbake.containers.npz import open_rows

        _refuse_changed(sample)
        row: bytes = self.reader.keep_open(sample, open_rows)(sample.offset)
        return row


class LmdbValues(Container):
    """The value of the key `member`."""

    def read(self, sample: Sample) -> bytes:
        from tensorbake.containers.lmdbs import open_lmdb

        # Touching the memory map of a file that has shrunk kills the process.
        _refuse_changed(sample)
        value: bytes | None = self.reader.keep_open(sample, open_lmdb)(sample.member)
        if value is None:
            raise BadSample(f"the database has no key {sample.member}")
        self.reader.check_size(len(value))
        return value


CONTAINERS: dict[Storage, type[Container]] = {
    "file": Spans,
    "span": Spans,
    "planes": Planes,
    "parquet": ParquetRows,
    "zip": ZipMembers,
    "npz": NpzArrays,
    "lmdb": LmdbValues,
}


def unchanged(sample: Sample, values: Iterable[T]) -> Iterator[T]:
    """Yield `values`, checking before and after that the sample's file has not changed."""
    _refuse_changed(sample)
    yield from values
    _refuse_changed(sample)


def _refuse_changed(sample: Sample) -> None:
    try:
        if not agree(stamp(stat(sample.path)), sample.stamp):
            raise _changed(sample, "changed")
    except FileNotFoundError:
        raise _changed(sample, "was removed") from None


def _changed(sample: Sample, how: str) -> UserError:
    return UserError(f"{os.fsdecode(sample.path)} {how} after the run was planned. Run again.")

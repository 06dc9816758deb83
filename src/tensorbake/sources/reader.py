"""Get a listed sample's bytes."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tensorbake.errors import BadSample, UserError
from tensorbake.sources.names import cannot_read
from tensorbake.sources.sample import Sample, Unpacking
from tensorbake.sources.spans import read_span
from tensorbake.support.digests import stamp
from tensorbake.support.limits import Limits

T = TypeVar("T")


class SampleReader:
    """A context manager whose `read` may be called from several threads at once.

    `Sample.reader` is one of:

    - `file`: the whole of the file;
    - `span`: `size` bytes at `offset`;
    - `planes`: such a span of bare pixels, whose shape is `member`, as a PNG file;
    - `parquet`: the value in the row `offset`;
    - `zip`: the member whose header is at `offset`;
    - `lmdb`: the value of the key `member`;
    - `npz`: one row of an array;
    - `named`: whichever sample of the folder, archive or JSON file is called `source`. It is for
      data that is planned before it exists, so its stamp is not a file's;
    - `unreadable`: nothing, for the reason in `member`.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._kept: dict[tuple[str, bytes], Any] = {}
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "SampleReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self._kept.clear()
        self._cleanup.close()

    def read(self, sample: Sample) -> bytes:
        """Raises BadSample for a fault of this sample, and UserError for one of the run."""
        if sample.reader == "named":
            sample = self._find(sample)
        if sample.reader == "unreadable":
            raise BadSample(sample.member)
        self._check_size(sample.size)
        try:
            # Opening costs microseconds, and a thousand class tars would exhaust the descriptors.
            descriptor = os.open(sample.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                return self._read(descriptor, sample)
            finally:
                # A change explains any failure above, so it is reported in place of one.
                changed = stamp(os.fstat(descriptor)) != sample.stamp
                os.close(descriptor)
                if changed:
                    raise _changed(sample, "changed")
        except (FileNotFoundError, NotADirectoryError):
            raise _changed(sample, "was removed") from None
        except OSError as error:
            # Permissions and faults of the disk or network may pass, so they are no bad sample.
            raise cannot_read(sample.path, error) from None

    def _read(self, descriptor: int, sample: Sample) -> bytes:
        if sample.reader in ("file", "span", "planes", "parquet"):
            if sample.unpacking:
                data = self._read_copy(sample, sample.unpacking)
            else:
                data = read_span(descriptor, sample.offset, sample.size)
            if sample.reader == "planes":
                from tensorbake.sources.planes import png_of

                return png_of(data, sample.member)
            return data
        if sample.reader == "zip":
            from tensorbake.sources.zips import read_zip_member

            return read_zip_member(descriptor, sample)
        path = Path(os.fsdecode(sample.path))
        if sample.reader == "npz":
            from tensorbake.sources.npz import open_rows

            rows = self._keep(sample, lambda: self._cleanup.enter_context(open_rows(path)))
            return rows(sample.offset)
        if sample.reader == "lmdb":
            from tensorbake.sources.lmdbs import open_lmdb

            _refuse_changed(sample)  # A shortened map is fatal to touch.
            lookup = self._keep(sample, lambda: self._cleanup.enter_context(open_lmdb(path)))
            if (value := lookup(sample.member)) is None:
                raise BadSample(f"the database has no key {sample.member}")
            self._check_size(len(value))
            return value
        raise ValueError(f"unknown reader {sample.reader!r}")

    def _read_copy(self, sample: Sample, unpacking: Unpacking) -> bytes:
        from tensorbake.sources.copies import Copy, use_copy

        def read(copy: Copy) -> bytes:
            if sample.reader != "parquet":
                return copy.read(sample.size, sample.offset)
            from tensorbake.sources.parquet import find_row

            size, offset = find_row(copy, sample)
            self._check_size(size)
            return copy.read(size, offset)

        return use_copy(
            unpacking, sample.path, lambda: unchanged(sample, self._unpack(sample, unpacking)), read
        )

    def _unpack(self, sample: Sample, unpacking: Unpacking) -> Iterable[bytes | memoryview]:
        if unpacking.method == "decompress":
            from tensorbake.sources.compressed import decompress

            return decompress(sample.path, sample.stamp, self._limits)
        if unpacking.method == "parquet":
            from tensorbake.sources.parquet import unpack_group

            return unpack_group(sample.path, unpacking, self._limits)
        from tensorbake.sources.pickles import byte_strings, load_pickle

        assert unpacking.within
        value = load_pickle(self.read(unpacking.within), unpacking.within.source)
        return byte_strings(value[unpacking.part[0]])

    def _find(self, sample: Sample) -> Sample:
        from tensorbake.sources.json_rows import list_json_rows
        from tensorbake.sources.tree import list_tree

        def by_name() -> dict[str, Sample]:
            path = Path(os.fsdecode(sample.path))
            if not path.exists():
                raise _changed(sample, "was removed")
            if path.suffix == ".json":
                rows = list_json_rows(path, None, self._limits).samples
                return {row.source: row for row in rows}
            return {image.source: image for image in list_tree(path, None, self._limits).images}

        if (found := self._keep(sample, by_name).get(sample.source)) is None:
            raise _changed(sample, f"lost {sample.source}")
        return found

    def _keep(self, sample: Sample, make: Callable[[], T]) -> T:
        """What `make` gives, made once for each file."""
        key = (sample.reader, sample.path)
        with self._lock:
            if key not in self._kept:
                self._kept[key] = make()
            kept: T = self._kept[key]
        return kept

    def _check_size(self, size: int) -> None:
        if size > self._limits.max_member_mb << 20:
            raise BadSample(
                f"too large: {size:,} bytes is over the limit of {self._limits.max_member_mb} MB; "
                "raise `limits.max_member_mb` to read it"
            )


def unchanged(sample: Sample, values: Iterable[T]) -> Iterator[T]:
    """The values, if the sample's file is as planned both before and after them."""
    _refuse_changed(sample)
    yield from values
    _refuse_changed(sample)


def _refuse_changed(sample: Sample) -> None:
    try:
        if stamp(os.stat(sample.path)) != sample.stamp:
            raise _changed(sample, "changed")
    except FileNotFoundError:
        raise _changed(sample, "was removed") from None


def _changed(sample: Sample, how: str) -> UserError:
    return UserError(f"{os.fsdecode(sample.path)} {how} after the run was planned. Run again.")

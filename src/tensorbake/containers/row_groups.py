"""Unpack the Parquet row groups of a job before its workers start.

If the workers unpacked them, every job would wait for the same first group, and even a small subset
of rows would leave whole groups in the cache.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from tensorbake.containers.copies import make_copy
from tensorbake.containers.parquet import group_values, rows_of, unpack_group
from tensorbake.containers.reader import unchanged
from tensorbake.samples import Sample, file_of
from tensorbake.support.limits import Limits
from tensorbake.support.stamps import stamp

MAX_READERS = 3  # A row group that more jobs than this may read gets a copy in the cache.


def needs_no_copy(samples: list[Sample], jobs: int) -> set[bytes]:
    """The copy paths of the row groups that too few of the `jobs` read to be worth caching."""
    return {
        copy
        for copy, own in _by_group(samples).items()
        if own[0].unpacking and min(jobs, len(rows_of(own[0].unpacking)) / len(own)) <= MAX_READERS
    }


@contextlib.contextmanager
def unpacked(
    samples: list[Sample], sources: set[str | None], jobs: int, scratch: Path, limits: Limits
) -> Iterator[None]:
    """Unpack the row groups that hold the samples' `sources`, for the duration of the block.

    A group that many jobs read is copied into the cache. Of any other group, only the wanted rows
    are written to `scratch`, and their samples are changed to point there.
    """
    files = files_of(samples, sources)
    if not (groups := _by_group(files)):
        yield
        return
    import tempfile

    private = needs_no_copy(files, jobs)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for number, (copy, own) in enumerate(groups.items()):
            first = own[0]
            assert first.unpacking
            if os.path.exists(copy):
                continue
            if copy in private:
                _keep_rows(own, os.fsencode(f"{folder}/{number}"), limits)
            else:
                chunks = unchanged(first, unpack_group(first.path, first.unpacking, limits))
                make_copy(first.unpacking, first.path, partial(iter, chunks), wait=False)
        yield


def files_of(samples: list[Sample], sources: set[str | None]) -> list[Sample]:
    """The samples' files for `sources`, which are partners' names or None for the image."""
    return [file_of(sample, name) for name in sources for sample in samples]


def _by_group(samples: list[Sample]) -> dict[bytes, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        if sample.reader == "parquet" and sample.unpacking and not sample.error:
            groups[sample.unpacking.copy].append(sample)
    return groups


def _keep_rows(samples: list[Sample], path: bytes, limits: Limits) -> None:
    first, spans = samples[0], dict.fromkeys((sample.offset for sample in samples), (0, 0))
    assert first.unpacking
    rows = range(rows_of(first.unpacking).start, max(spans) + 1)
    values = islice(group_values(first.path, first.unpacking, limits), len(rows))
    with open(path, "wb") as file:
        for row, value in zip(rows, unchanged(first, values), strict=True):
            if row in spans:
                spans[row] = file.tell(), file.write(value)
    file_stamp = stamp(os.stat(path))
    for sample in samples:
        sample.reader, sample.path, sample.stamp, sample.unpacking = "span", path, file_stamp, None
        sample.offset, sample.size = spans[sample.offset]

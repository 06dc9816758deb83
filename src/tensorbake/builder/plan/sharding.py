"""Cut a split into jobs. The cuts change no output; they decide only how much a change costs."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tensorbake.formats import BaseFormat
from tensorbake.sources.ordering import seeded_rank
from tensorbake.sources.sample import Sample

# A job costs about 0.2 s to start and a cluster's queue far more, so a shard is seconds of work.
LARGEST_SHARD = 2048
SMALLEST_SHARD = 256
SHARD_WITH_USER_CODE = 8192  # Each job imports that code, which may take seconds.
SHARD_OF_ROWS = 4096  # A row of an array takes far less time than an image.
BYTES_PER_SHARD = 4 << 30
MAX_SHARDS = 256


class Cut(NamedTuple):
    """The files of one `emit_shard` job, and the positions that bound its `decode_shard` jobs."""

    split: str
    first_file: int
    stop_file: int
    bounds: list[int]


def cut(split: str, samples: list[Sample], output: BaseFormat, size: int | None) -> list[Cut]:
    count = len(samples)
    size = size or _shard_size(count, output)
    if not output.positional:
        return [Cut(split, a, b, [a, b]) for a, b in pairwise(_bounds_by_name(samples, size))]
    files = output.file_count(count)
    step = max(1, size // output.file_start(1, count))
    cuts = []
    # Sources that are too few for one file may still give enough tiles.
    for first in range(0, max(files, 1), step):
        stop = min(first + step, files)
        # The last job also takes a tail that is to be dropped: skipping may move it up.
        begin = output.file_start(first, count)
        end = output.file_start(stop, count) if stop < files else count
        cuts.append(Cut(split, first, stop, [*range(begin, end, size), end]))
    return cuts


def _shard_size(count: int, output: BaseFormat) -> int:
    """A power of two, so that it seldom changes as the dataset grows."""
    by_bytes = BYTES_PER_SHARD // max(output.tensors.estimate_bytes()[1], 1)
    largest = LARGEST_SHARD if output.pipeline.holds_images else SHARD_OF_ROWS
    largest = SHARD_WITH_USER_CODE if output.tensors.runs_user_code else largest
    return 1 << int(math.log2(max(min(by_bytes, largest), SMALLEST_SHARD, count / MAX_SHARDS)))


def _bounds_by_name(samples: list[Sample], size: int) -> Iterator[int]:
    """End a shard where a name's hash says so. A new image then disturbs only its own shard."""
    least = max(size // 2, 1)
    yield (start := 0)
    for stop, sample in enumerate(samples[:-1], 1):
        length = stop - start
        if length >= least and (length >= 2 * size or seeded_rank(sample.source, 0) % least == 0):
            yield (start := stop)
    yield len(samples)

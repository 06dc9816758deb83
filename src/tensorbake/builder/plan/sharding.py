"""Cut a split into jobs. The cuts change no output; they decide only how much a change costs."""

import math
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from tensorbake.formats import BaseFormat
from tensorbake.samples import TYPICAL_BYTES, Sample
from tensorbake.samples.ordering import seeded_rank

# Costs are in microseconds of one core, to within a factor of two. A job takes about 0.3 s to
# start, and far longer in a cluster's queue, so a shard should be seconds of work.
SHARD_COST = 15_000_000
SAMPLE_COST = 30
SOURCE_BYTES_PER_MICROSECOND = 80
OUTPUT_BYTES_PER_MICROSECOND = 600
PIXELS_PER_BYTE = 2
TYPICAL_PIXELS = 375 * 500
SMALLEST_SHARD = 256
LARGEST_SHARD = 1 << 15  # A job holds about 2 kB for each sample.
SHARD_WITH_USER_CODE = 8192  # Each job imports that code, which may take seconds.
MAX_SHARDS = 256


class Cut(NamedTuple):
    """The files of one `emit_shard` job, and the positions that bound its `decode_shard` jobs."""

    split: str
    first_file: int
    stop_file: int
    bounds: list[int]


def cut(split: str, samples: list[Sample], output: BaseFormat, size: int | None) -> list[Cut]:
    count = len(samples)
    size = size or _shard_size(samples, output)
    if not output.positional:
        return [Cut(split, a, b, [a, b]) for a, b in pairwise(_bounds_by_name(samples, size))]
    files = output.file_count(count)
    step = max(1, size // output.file_start(1, count))
    cuts = []
    # Sources that are too few for one file may still give enough tiles.
    for first in range(0, max(files, 1), step):
        stop = min(first + step, files)
        # The last job also takes the tail to be dropped, as skips may move it into a file.
        begin = output.file_start(first, count)
        end = output.file_start(stop, count) if stop < files else count
        cuts.append(Cut(split, first, stop, [*range(begin, end, size), end]))
    return cuts


def _shard_size(samples: list[Sample], output: BaseFormat) -> int:
    """The samples per shard, in coarse steps, so that it seldom changes as the dataset grows."""
    source_bytes = sum(map(attrgetter("size"), samples)) / len(samples) or TYPICAL_BYTES
    # Estimate the image's size from its file's, for recipes whose output is as large as the image.
    side = math.isqrt(min(int(source_bytes * PIXELS_PER_BYTE), TYPICAL_PIXELS)) or 1
    output_bytes = output.tensors.estimate_bytes((side, side))[1]
    cost = SAMPLE_COST + source_bytes / SOURCE_BYTES_PER_MICROSECOND
    cost += output_bytes / OUTPUT_BYTES_PER_MICROSECOND
    size = SHARD_WITH_USER_CODE if output.tensors.functions else SHARD_COST / cost
    least = max(SMALLEST_SHARD, len(samples) / MAX_SHARDS)
    size = 1 << int(math.log2(max(min(size, LARGEST_SHARD), least)))
    if not output.positional or len(samples) <= size:
        return size
    # Two, four or eight equal shards fill the cores better than one more that is nearly empty.
    shards, step = min(1 << (-(-len(samples) // size) - 1).bit_length(), MAX_SHARDS), size // 16
    return -(-len(samples) // (shards * step)) * step


def _bounds_by_name(samples: list[Sample], size: int) -> Iterator[int]:
    """End shards at names with certain hashes, so that a new image changes only its own shard."""
    least = max(size // 2, 1)
    yield (start := 0)
    for stop, sample in enumerate(samples[:-1], 1):
        length = stop - start
        if length >= least and (length >= 2 * size or seeded_rank(sample.source, 0) % least == 0):
            yield (start := stop)
    yield len(samples)

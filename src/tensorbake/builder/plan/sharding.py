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
BYTES_PER_SHARD = 4 << 30
MOST_SHARDS = 256


class Cut(NamedTuple):
    """The pieces of one `emit_shard` job, and the positions that bound its `decode_shard` jobs."""

    first_piece: int
    stop_piece: int
    bounds: list[int]


def shard_size(count: int, sample_bytes: int) -> int:
    """A power of two, so that it seldom changes as the dataset grows."""
    by_bytes = min(max(BYTES_PER_SHARD // max(sample_bytes, 1), SMALLEST_SHARD), LARGEST_SHARD)
    return 1 << int(math.log2(max(by_bytes, count / MOST_SHARDS)))


def cut(samples: list[Sample], output: BaseFormat, size: int) -> list[Cut]:
    if not output.positional:
        return [Cut(a, b, [a, b]) for a, b in pairwise(_bounds_by_name(samples, size))]
    count = len(samples)
    pieces = output.piece_count(count)
    step = max(1, size // output.piece_start(1, count))
    cuts = []
    for first in range(0, pieces, step):
        stop = min(first + step, pieces)
        # The last job also takes a tail that is to be dropped: skipping may move it up.
        begin = output.piece_start(first, count)
        end = output.piece_start(stop, count) if stop < pieces else count
        cuts.append(Cut(first, stop, [*range(begin, end, size), end]))
    return cuts


def _bounds_by_name(samples: list[Sample], size: int) -> Iterator[int]:
    """End a shard where a name's hash says so. A new image then disturbs only its own shard."""
    least = max(size // 2, 1)
    yield (start := 0)
    for stop, sample in enumerate(samples[:-1], 1):
        length = stop - start
        if length >= least and (length >= 2 * size or seeded_rank(sample.source, 0) % least == 0):
            yield (start := stop)
    yield len(samples)

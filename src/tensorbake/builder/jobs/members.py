"""Which samples go into each piece of an `emit_shard` job."""

from collections.abc import Iterator
from typing import NamedTuple

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.records import Bundle, PixelIndex, Screening
from tensorbake.formats import BaseFormat, Piece
from tensorbake.sources.sample import Sample


class Member(NamedTuple):
    sample: Sample
    store_key: str
    digest: str  # of its source; empty if that was rejected


def pieces_of(job: Job, bundle: Bundle, output: BaseFormat) -> Iterator[tuple[Piece, list[Member]]]:
    build, split = job.build, bundle.split
    if build.closes_up(output):
        screening = job.read(job.state.file(build.screen_job), Screening)
        counts = screening.counts
        pieces = range(
            bundle.first_piece, min(bundle.stop_piece, output.piece_count(counts[split]))
        )
        span = range(*(output.piece_start(i, counts[split]) for i in (pieces.start, pieces.stop)))
        members, origin = _survivors(job, split, screening, span), span.start
    else:
        counts, pieces = build.counts, range(bundle.first_piece, bundle.stop_piece)
        members = [member for index in bundle.shards for member in _members(job, index)]
        origin = build.shards[bundle.shards[0]].start
    for index in pieces:
        start, stop = (output.piece_start(i, counts[split]) - origin for i in (index, index + 1))
        own = members[start:stop]
        # A rejected sample either has a file to itself, or is about to fail the run.
        if all(member.digest for member in own):
            name = output.piece_name(split, index, own[0].sample, counts)
            yield Piece(name, split, len(own), split == next(iter(counts))), own


def _members(job: Job, shard_index: int) -> list[Member]:
    shard = job.build.shards[shard_index]
    index = job.read(job.state.file(shard.job), PixelIndex)
    pairs = zip(job.samples_of(shard), index.digests, strict=True)
    return [Member(sample, index.store_key, digest) for sample, digest in pairs]


def _survivors(job: Job, split: str, screening: Screening, span: range) -> list[Member]:
    """The samples at the positions `span`, once the gaps of skipped ones have closed."""
    found, start = [], 0
    for index, (shard, count) in enumerate(zip(job.build.shards, screening.survivors, strict=True)):
        if shard.split != split:
            continue
        if start < span.stop and start + count > span.start:
            kept = [member for member in _members(job, index) if member.digest]
            found += kept[max(0, span.start - start) : span.stop - start]
        start += count
    return found

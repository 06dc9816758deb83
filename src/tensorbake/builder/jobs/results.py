"""Read back what the `emit_shard` jobs recorded, with one job's rows in memory at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.records import Details, Row, Screening, Totals
from tensorbake.formats import add_tallies
from tensorbake.sources.sample import Sample


def totals(job: Job) -> tuple[dict[str, str], NDArray[Any] | None]:
    """The digest of each data file, and the sum of what the format's `write` returned."""
    digests, tally = {}, None
    for bundle in job.build.bundles:
        own = job.read(job.state.details_of(bundle.job), Totals)
        digests.update(own.digests)
        if own.tally is not None:
            tally = add_tallies(tally, np.frombuffer(own.tally), min(own.digests))
    return digests, tally


def rows(job: Job, screening: Screening) -> Iterator[tuple[Sample, Row | None]]:
    """Each sample that was not skipped, with its row. One that `tail: drop` left out has none."""
    build = job.build
    skipped = {(split, source) for split, source, _ in screening.skipped}
    for split in build.counts:
        samples = _survivors(job, split, skipped)
        for bundle in (bundle for bundle in build.bundles if bundle.split == split):
            details = job.read(job.state.details_of(bundle.job), Details)
            for row, sample in zip(details.rows, samples, strict=False):
                if row.source != sample.source:
                    raise AssertionError(f"{row.file} holds {row.source}, not {sample.source}")
                yield sample, row
        for sample in samples:
            if build.target.tail != "drop":
                raise AssertionError(f"{sample.source} is in no output")
            yield sample, None


def _survivors(job: Job, split: str, skipped: set[tuple[str, str]]) -> Iterator[Sample]:
    for shard in job.build.shards:
        if shard.split == split:
            yield from (s for s in job.samples_of(shard) if (split, s.source) not in skipped)

"""Which files an `emit_shard` job writes, and which samples go into each."""

import bisect
import math
from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import NamedTuple

from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.jobs.members import Outcomes, sample_count
from tensorbake.builder.records import CacheEntry, DecodeResults, EmitShard, ShardIndex, Validation
from tensorbake.formats import BaseFormat, Counts, Member

MAX_BATCH_BYTES = 1 << 21  # of cached pixels, or values of the tensors


class Rows(NamedTuple):
    """Consecutive samples with the same prepared shapes and types, or else a single tile."""

    shard: int  # its index in `Build.decode_shards`
    members: list[Member]
    sources: list[int]  # each sample's index in that shard
    entries: list[tuple[CacheEntry, ...]]


class Assignment:
    """The files of one `emit_shard` job, and the samples that go into them.

    Only one decoded shard is loaded at a time, so memory does not grow with a file's samples.
    """

    def __init__(
        self,
        job: TargetJob,
        shard: EmitShard,
        output: BaseFormat,
        validation: Validation | None = None,
    ) -> None:
        build = job.build
        self._job, self._output, self._outcomes = job, output, Outcomes(job, output)
        self.job_name, self._loaded = shard.job, -1
        self._is_last = shard is [s for s in build.emit_shards if s.split == shard.split][-1]
        self._shards, decoded = shard.sources, [build.decode_shards[i] for i in shard.sources]
        self.counts: Counts = build.counts
        self.files = range(shard.first_file, shard.stop_file)
        self.first_shard, origin = shard.sources[0], decoded[0].start
        results = [job.read(job.state.file(s.job), DecodeResults) for s in decoded]
        self.store_keys = results[0].store_keys
        if build.positions_shift:
            validation = validation or job.read(job.state.file(build.screen_job), Validation)
            self.counts, origin = validation.counts, 0
            self._shards = [i for i, s in enumerate(build.decode_shards) if s.split == shard.split]
            sizes = [validation.shard_counts[index] for index in self._shards]
            # The file count may differ from the plan's, so each job keeps its planned share.
            files = output.file_count(self.counts[shard.split])
            planned = max(output.file_count(build.counts[shard.split]), 1)
            stop = files if self._is_last else shard.stop_file * files // planned
            self.files = range(shard.first_file * files // planned, stop)
        else:
            sizes = [sample_count(self._outcomes.of_shard(result)) for result in results]
            if not output.positional:
                self.files = range(origin, origin + sum(sizes))
            elif sizes != [s.count for s in decoded]:
                # A rejected source leaves a gap, so write nothing: `screen_samples` fails the run.
                self.files, self._is_last = range(0), False
        self._starts = list(accumulate(sizes, initial=origin))
        self._count = self.counts[shard.split]

    def span(self, files: range) -> range:
        """The positions of these files' samples."""
        if not self._output.positional:
            return files
        start_of = self._output.file_start
        return range(start_of(files.start, self._count), start_of(files.stop, self._count))

    def dropped(self) -> list[str]:
        """The sources that are dropped because they come after the split's last file."""
        if not (self._is_last and self._output.positional):
            return []
        end = self._output.file_start(self._output.file_count(self._count), self._count)
        batches = self.batches(range(end, self._count))
        return [member.sample.source for rows in batches for member in rows.members]

    def batches(self, span: range) -> Iterator[Rows]:
        position = span.start
        while position < span.stop:
            number = bisect.bisect_right(self._starts, position) - 1
            if number != self._loaded:
                self._load(number)
            start = position - self._starts[number]
            end = self._ends[bisect.bisect_right(self._ends, start)]
            stop = min(end, start + span.stop - position)
            shard, members, sources, entries = self._rows
            yield Rows(shard, members[start:stop], sources[start:stop], entries[start:stop])
            position += stop - start

    def _load(self, number: int) -> None:
        shard = self._job.build.decode_shards[self._shards[number]]
        index = self._job.read(self._job.state.file(shard.job), ShardIndex)
        sources, members = self._outcomes.members(shard, index, self._starts[number])
        entries = [index.entries[source] for source in sources]
        self._loaded, self._rows = number, Rows(self._shards[number], members, sources, entries)
        self._ends = [0]  # of the batches
        for _, alike in groupby(map(index.spec_of.__getitem__, sources)):
            start, stop = self._ends[-1], self._ends[-1] + len(list(alike))
            cached = sum([location[2] for _, _, location in entries[start]])
            values = sum([math.prod(spec.shape) for spec in members[start].tensors.values()])
            step = MAX_BATCH_BYTES // max(cached, values)
            step = 1 if self._output.pipeline.makes_tiles else max(step, 1)
            self._ends += [*range(start + step, stop, step), stop]

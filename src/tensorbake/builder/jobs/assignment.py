"""Which files an `emit_shard` job writes, and which samples go into each."""

import bisect
from collections.abc import Iterator
from itertools import accumulate

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.members import Decoded, Outcomes, shard_members
from tensorbake.builder.records import DecodeResults, EmitShard, Validation
from tensorbake.formats import BaseFormat, Counts


class Assignment:
    """It holds one decoded shard at a time, so memory does not grow with a file's samples."""

    def __init__(self, job: Job, shard: EmitShard, output: BaseFormat) -> None:
        build = job.build
        self._job, self._output, self._outcomes = job, output, Outcomes(job, output)
        self._loaded: tuple[int, list[Decoded | None]] = -1, []
        self.counts: Counts = build.counts
        self.first_source = build.decode_shards[shard.sources[0]].start
        self.files = range(shard.first_file, shard.stop_file)
        self._shards, origin = shard.sources, self.first_source
        planned_files = output.file_count(build.counts[shard.split])
        self.is_last = shard is _last_of_split(job, shard)
        if build.positions_shift:
            validation = job.read(job.state.file(build.screen_job), Validation)
            self.counts, origin = validation.counts, 0
            self._shards = [i for i, s in enumerate(build.decode_shards) if s.split == shard.split]
            sizes = [validation.shard_counts[place] for place in self._shards]
            # Each job takes the share of the files that it was planned to.
            files, planned = output.file_count(self.counts[shard.split]), max(planned_files, 1)
            stop = files if self.is_last else shard.stop_file * files // planned
            self.files = range(shard.first_file * files // planned, stop)
        elif output.pipeline.makes_tiles:
            sizes = [len(self._members(place, origin)) for place in self._shards]
            self.files = range(origin, origin + sum(sizes))
        else:
            sizes = [build.decode_shards[place].count for place in self._shards]
        self._starts = list(accumulate(sizes, initial=origin))
        self._count = self.counts[shard.split]

    def span(self, file: int) -> range:
        """The positions of a file's samples."""
        if not self._output.positional:
            return range(file, file + 1)
        start_of = self._output.file_start
        return range(start_of(file, self._count), start_of(file + 1, self._count))

    def dropped(self) -> list[str]:
        """The sources after the split's last file."""
        if not (self.is_last and self._output.positional):
            return []
        end = self._output.file_start(self._output.file_count(self._count), self._count)
        return [one.member.sample.source for one in self.members(range(end, self._count)) if one]

    def has_rejects(self) -> bool:
        """Whether a rejected source leaves a gap in a file of several. The run will then fail."""
        build, state = self._job.build, self._job.state
        if build.positions_shift or not self._output.positional:
            return False
        jobs = (build.decode_shards[place].job for place in self._shards)
        results = (self._job.read(state.file(job), DecodeResults) for job in jobs)
        return any(isinstance(one, str) for own in results for one in self._outcomes.of_shard(own))

    def members(self, span: range) -> Iterator[Decoded | None]:
        """None stands for a rejected source."""
        position = span.start
        while position < span.stop:
            place = bisect.bisect_right(self._starts, position) - 1
            start = self._starts[place]
            own = self._members(self._shards[place], start)[position - start : span.stop - start]
            yield from own
            position += len(own)

    def _members(self, shard: int, start: int) -> list[Decoded | None]:
        if self._loaded[0] != shard:
            keep_gaps = not self._job.build.positions_shift
            self._loaded = shard, shard_members(self._job, self._outcomes, shard, start, keep_gaps)
        return self._loaded[1]


def _last_of_split(job: Job, shard: EmitShard) -> EmitShard:
    return next(one for one in reversed(job.build.emit_shards) if one.split == shard.split)

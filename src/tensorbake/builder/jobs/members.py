"""What a decoded shard gives: for each source, its samples or the reason why it gives none."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.records import DecodeResults, Prepared, ShardIndex
from tensorbake.errors import BadSample
from tensorbake.formats import BaseFormat, Counts, Member, Placed
from tensorbake.recipes.tensors import Outputs


class Outcomes:
    """The cheap half of a recipe may reject a source too. Sizes alone tell, so no pixel is read."""

    def __init__(self, job: Job, output: BaseFormat) -> None:
        self._tensors, self._limits = output.tensors, job.build.limits
        self._known: dict[Prepared, list[Outputs] | str] = {}

    def of_shard(self, results: DecodeResults | ShardIndex) -> list[list[Outputs] | str]:
        by_kind = [self._of_kind(kind) for kind in results.kinds]
        outcomes = [by_kind[kind] for kind in results.kind_of]
        for place, reason in results.rejected.items():
            outcomes[place] = reason
        return outcomes

    def variants(self) -> list[Outputs]:
        """The distinct shapes and types among all that were seen."""
        found = {}
        for outcome in self._known.values():
            for outputs in () if isinstance(outcome, str) else outcome:
                plain = {name: one._replace(tile=None) for name, one in outputs.items()}
                found[tuple(plain.values())] = plain
        return list(found.values())

    def _of_kind(self, kind: Prepared) -> list[Outputs] | str:
        if kind not in self._known:
            try:
                self._known[kind] = self._tensors.outputs(kind, self._limits) if kind else ""
            except BadSample as cause:
                self._known[kind] = str(cause)
        return self._known[kind]


class Decoded(NamedTuple):
    """A member, and where its pixels are."""

    member: Member
    source_place: int  # in the split, as planned
    tile: int
    shard: ShardIndex
    place: int  # in the shard


def shard_members(
    job: Job, outcomes: Outcomes, shard_place: int, position: int, keep_gaps: bool
) -> list[Decoded | None]:
    """From `position` on. With `keep_gaps`, None stands in for each rejected source."""
    shard = job.build.decode_shards[shard_place]
    index = job.read(job.state.file(shard.job), ShardIndex)
    found: list[Decoded | None] = []
    pairs = zip(job.samples_of(shard), outcomes.of_shard(index), strict=True)
    for place, (sample, outcome) in enumerate(pairs):
        if isinstance(outcome, str):
            found += [None] * keep_gaps
            continue
        for tile, outputs in enumerate(outcome):
            size = index.source_sizes[place]
            member = Member(sample, shard.split, position + len(found), size, outputs)
            found.append(Decoded(member, shard.start + place, tile, index, place))
    return found


def placed_members(
    job: Job, output: BaseFormat, outcomes: Outcomes, counts: Counts
) -> Iterator[Placed]:
    """Where every sample will go, once the bad ones are left out."""
    for split, count in counts.items():
        members = _split_members(job, outcomes, split)
        for index in range(output.file_count(count)):
            size = output.file_start(index + 1, count) - output.file_start(index, count)
            name = ""
            for row, member in zip(range(size), members, strict=False):
                name = name or output.file_name(index, member, counts)
                yield Placed(member, name, row)


def _split_members(job: Job, outcomes: Outcomes, split: str) -> Iterator[Member]:
    position = 0
    for place, shard in enumerate(job.build.decode_shards):
        if shard.split == split:
            own: Sequence[Decoded | None] = shard_members(job, outcomes, place, position, False)
            position += len(own)
            yield from (one.member for one in own if one)

"""The outcome of a decoded shard: for each source, its samples or why it was rejected."""

from collections.abc import Iterator
from itertools import count, islice, repeat

from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.records import DecodeResults, DecodeShard, Prepared, Validation
from tensorbake.errors import BadSample
from tensorbake.formats import BaseFormat, Member, Placed, TargetLayout
from tensorbake.recipes.tensors import Outputs


class Outcomes:
    """Works out each source's samples from its shapes, without reading pixels.

    The recipe's `finish` stage may also reject a source at this point.
    """

    def __init__(self, job: TargetJob, output: BaseFormat) -> None:
        self._job, self._output = job, output
        self._known: dict[Prepared, list[Outputs] | str] = {(): []}
        self.variants: dict[object, Outputs] = {}  # the distinct shapes and types that were seen

    def of_shard(self, results: DecodeResults) -> list[list[Outputs] | str]:
        by_spec = list(map(self._of_spec, results.specs))
        outcomes = [by_spec[spec] for spec in results.spec_of]
        for index, reason in results.rejected.items():
            outcomes[index] = reason
        return outcomes

    def members(
        self, shard: DecodeShard, results: DecodeResults, position: int
    ) -> tuple[list[int], list[Member]]:
        """Each sample's source index in the shard, and the samples, numbered from `position`."""
        accepted = [
            () if isinstance(outcome, str) else outcome for outcome in self.of_shard(results)
        ]
        sources = [index for index, outcome in enumerate(accepted) for _ in outcome]
        samples = map(self._job.samples_of(shard).__getitem__, sources)
        sizes = map(results.source_sizes.__getitem__, sources)
        tensors = [outputs for outcome in accepted for outputs in outcome]
        return sources, list(
            map(Member, samples, repeat(shard.split), count(position), sizes, tensors)
        )

    def layout(self, validation: Validation) -> TargetLayout:
        build, output, counts = self._job.build, self._output, validation.counts

        def placed() -> Iterator[Placed]:
            for split, total in counts.items():
                members = self._of_split(split)
                for file in range(output.file_count(total)):
                    size = output.file_start(file + 1, total) - output.file_start(file, total)
                    name = ""
                    for row, member in enumerate(islice(members, size)):
                        name = name or output.file_name(file, member, counts)
                        yield Placed(member, name, row)

        variants, locate = validation.variants, build.folder.absolute_path
        return TargetLayout(counts, build.class_names, build.dataset, variants, placed, locate)

    def _of_split(self, split: str) -> Iterator[Member]:
        job, position = self._job, 0
        for shard in job.build.decode_shards:
            if shard.split == split:
                results = job.read(job.state.file(shard.job), DecodeResults)
                members = self.members(shard, results, position)[1]
                position += len(members)
                yield from members

    def _of_spec(self, spec: Prepared) -> list[Outputs] | str:
        if spec not in self._known:
            try:
                self._known[spec] = found = self._output.tensors.outputs(
                    spec, self._job.build.limits
                )
            except BadSample as cause:
                self._known[spec], found = str(cause), []
            for outputs in found:
                plain = {name: tensor._replace(tile=None) for name, tensor in outputs.items()}
                self.variants[tuple(plain.values())] = plain
        return self._known[spec]


def sample_count(outcomes: list[list[Outputs] | str]) -> int:
    return sum([len(outcome) for outcome in outcomes if not isinstance(outcome, str)])

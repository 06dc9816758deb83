"""Decode and resize one shard into the pixel cache."""

from collections import deque
from collections.abc import Iterator
from operator import attrgetter

from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.jobs.pixels import Cached, PixelSupply
from tensorbake.builder.jobs.workers import run_tasks
from tensorbake.builder.records import Prepared, ShardIndex
from tensorbake.containers.row_groups import files_of, unpacked
from tensorbake.recipes.tensors import TensorSet
from tensorbake.samples import TYPICAL_BYTES, Sample, file_of
from tensorbake.storage.urls import urls_among
from tensorbake.user_code.reads import Read, refuse_two_versions

MAX_BATCH_SAMPLES = 256
MAX_BATCH_BYTES = 4 << 20  # of sources
BATCHES_FOR_A_WORKER = 16
BATCHES_AHEAD = 2  # that are downloaded while a worker decodes

_location = attrgetter("path", "offset", "source")


def decode_shard(job: TargetJob) -> None:
    """Decode the job's shard. Bad images are recorded, to be reported together later."""
    build, tensors = job.build, TensorSet(job.build.tensors)
    samples = job.samples_of(next(s for s in build.decode_shards if s.job == job.name))
    keys, partners = [t.key for t in tensors.inputs], {t.source for t in tensors.inputs}
    supply = PixelSupply(job, tensors, keys, len(samples))
    supply.start()
    is_remote = bool(urls_among({sample.path for sample in files_of(samples, partners)}))
    results = supply.recall(samples) if is_remote else {}
    wanted = [index for index in range(len(samples)) if index not in results]

    def downloading_ahead(batches: Iterator[list[int]]) -> Iterator[list[int]]:
        waiting: deque[list[int]] = deque()
        for batch in batches:
            supply.expect([samples[index] for index in batch])
            waiting.append(batch)
            if len(waiting) > BATCHES_AHEAD:
                yield waiting.popleft()
        yield from waiting

    def work(batches: Iterator[list[int]]) -> tuple[dict[int, Cached | str], set[Read], bool]:
        part: dict[int, Cached | str] = {}
        with supply:
            for batch in downloading_ahead(batches) if is_remote else batches:
                part.update(zip(batch, supply.prepare([samples[i] for i in batch]), strict=True))
        return part, supply.reads(), supply.has_failures

    to_read = [samples[index] for index in wanted]
    with (
        unpacked(to_read, partners, len(build.decode_shards), job.state.scratch, build.limits),
        supply.dropping_unsound_results(),
    ):
        length = min(len(wanted) // (job.threads * BATCHES_FOR_A_WORKER), MAX_BATCH_SAMPLES)
        batches = _batches(samples, wanted, partners, length)
        done = run_tasks(job, batches, work, isolate=bool(tensors.functions))
        parts, all_reads, failures = zip(*done, strict=True)
        reads = sorted(set().union(*all_reads))
        refuse_two_versions(reads, {})
    results |= {index: result for part in parts for index, result in part.items()}
    record = _index([results[index] for index in range(len(samples))], keys)
    record.reads, record.has_failures = reads, any(failures)
    job.finish(record)


def _batches(
    samples: list[Sample], wanted: list[int], partners: set[str | None], length: int
) -> list[list[int]]:
    """Group the `wanted` samples into batches, in the order of their location on disk.

    A shuffled shard is thus still read front to back, and the boxes of an image stay together.
    """
    locations, sizes = list(map(_location, samples)), [s.size or TYPICAL_BYTES for s in samples]
    for name in filter(None, partners):
        sizes = [size + file_of(s, name).size for size, s in zip(sizes, samples, strict=True)]
    batch, size, previous = list[int](), 0, None
    batches = [batch]
    for index in sorted(wanted, key=locations.__getitem__):
        if (
            batch
            and locations[index] != previous
            and (len(batch) >= length or size >= MAX_BATCH_BYTES)
        ):
            batch, size = [], 0
            batches.append(batch)
        batch.append(index)
        size, previous = size + sizes[index], locations[index]
    return batches


def _index(results: list[Cached | str], keys: list[str]) -> ShardIndex:
    rejected = {index: reason for index, reason in enumerate(results) if isinstance(reason, str)}
    rows = [((), None, (), (), True) if isinstance(result, str) else result for result in results]
    specs, sizes, warnings, entries, placed = zip(*rows, strict=True)
    numbers: dict[Prepared, int] = {}
    spec_of = [numbers.setdefault(spec, len(numbers)) for spec in specs]
    return ShardIndex(
        store_keys=keys,
        packs=[sorted({row[n][2][0] for row in entries if row}) for n in range(len(keys))],
        specs=list(numbers),
        spec_of=spec_of,
        source_sizes=list(sizes),
        rejected=rejected,
        warnings={index: texts for index, texts in enumerate(warnings) if texts},
        unplaced=[index for index, is_placed in enumerate(placed) if not is_placed],
        entries=list(entries),
    )

"""Decode and resize one shard into the pixel cache."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.pixels import PixelSupply
from tensorbake.builder.jobs.workers import run_tasks
from tensorbake.builder.records import CacheEntry, Prepared, ShardIndex
from tensorbake.builder.state import flat
from tensorbake.errors import BadSample, Unrepeatable
from tensorbake.imaging import Size
from tensorbake.recipes.tensors import TensorSet
from tensorbake.sources.sample import Sample

MAX_IN_A_TASK = 8
TASKS_FOR_A_WORKER = 16

Result = tuple[Prepared, Size | None, tuple[str, ...], list[CacheEntry]]


def decode_shard(job: Job) -> None:
    """A bad image is recorded, not raised, so that all of them can be reported together."""
    samples = job.samples_of(next(s for s in job.build.decode_shards if s.job == job.name))
    tensors = TensorSet(job.build.tensors)
    supply = PixelSupply(job, tensors, len(samples))
    supply.start()

    def decode(sample: Sample) -> Result:
        found = [supply.prepare(sample, place) for place in range(len(tensors.inputs))]
        pairs = zip(tensors.inputs, found, strict=True)
        kind = tuple(tuple(map(one.pipeline.describe, own.pictures)) for one, own in pairs)
        size = found[0].pictures[0].metadata.get("ori_shape")
        warnings = tuple(dict.fromkeys(w for own in found for w in own.pictures[0].warnings))
        return kind, size and (size[0], size[1]), warnings, [own.entry for own in found]

    def work(tasks: Iterator[list[int]]) -> dict[int, Result | str]:
        results: dict[int, Result | str] = {}
        with supply:
            for place in (place for task in tasks for place in task):
                try:
                    results[place] = decode(samples[place])
                except BadSample as cause:
                    results[place] = str(cause)
                job.counters.samples += 1
                job.tick()
        return results

    try:
        with _unpacked(job, samples, {one.source for one in tensors.inputs}):
            parts = run_tasks(job, _tasks(samples, job.threads), work, tensors.runs_user_code)
    except Unrepeatable:
        for one in tensors.inputs:
            supply.store(one.key).remove_packs(flat(job.name))
        raise
    results = {place: result for part in parts for place, result in part.items()}
    job.finish(_index([results[place] for place in range(len(samples))], tensors))


def _unpacked(
    job: Job, samples: list[Sample], sources: set[str | None]
) -> AbstractContextManager[None]:
    if not any(sample.unpacking for sample in samples):
        return nullcontext()
    from tensorbake.sources.row_groups import unpacked

    build = job.build
    return unpacked(samples, sources, len(build.decode_shards), job.state.scratch, build.limits)


def _tasks(samples: list[Sample], workers: int) -> list[list[int]]:
    """A shuffled shard is still read front to back, and the boxes of an image stay together."""

    def location(place: int) -> tuple[bytes, int, str]:
        return samples[place].path, samples[place].offset, samples[place].source

    size = min(MAX_IN_A_TASK, len(samples) // (workers * TASKS_FOR_A_WORKER))
    tasks: list[list[int]] = []
    for _, places in groupby(sorted(range(len(samples)), key=location), location):
        if not tasks or len(tasks[-1]) >= size:
            tasks.append([])
        tasks[-1] += places
    return tasks


def _index(results: list[Result | str], tensors: TensorSet) -> ShardIndex:
    index = ShardIndex([], [], [], {}, {}, [one.key for one in tensors.inputs], [], [])
    kinds: dict[Prepared, int] = {}
    for place, result in enumerate(results):
        if isinstance(result, str):
            index.rejected[place] = result
        kind, size, warnings, entries = ((), None, (), []) if isinstance(result, str) else result
        index.kind_of.append(kinds.setdefault(kind, len(kinds)))
        index.source_sizes.append(size)
        index.entries.append(entries)
        if warnings:
            index.warnings[place] = warnings
    index.kinds = list(kinds)
    for place in range(len(tensors.inputs)):
        index.packs.append(sorted({own[place].location.pack for own in index.entries if own}))
    return index

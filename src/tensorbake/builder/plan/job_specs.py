"""Each job's inputs, cores, memory and time."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from tensorbake.builder.plan.resolve import Resolved
from tensorbake.builder.plan.staleness import Jobs
from tensorbake.builder.records import DecodeShard, JobSpec
from tensorbake.support.wording import printable


class Cost(NamedTuple):
    base_mb: int
    mb_per_core: int
    seconds_per_sample: float
    max_cores: int
    min_samples_per_core: int  # For fewer, starting a worker costs more than it saves.


# Measured on ImageNet photographs, with room for slower nodes and disks.
# docs/guides/clusters.md repeats these figures for users.
OURS = Cost(250, 100, 0.05, 16, 16)
USER_CODE = Cost(500, 1000, 0.5, 64, 1)  # Each worker imports the script and its libraries.
MMOCR = Cost(2000, 100, 0.5, 1, 1)
ROW_GROUP_MB = 400  # for pyarrow, and the Parquet pages that it holds
UPLOAD_MB = 800  # for the parts of uploads in progress
MB_PER_SECOND = 20
START_MINUTES = 5
CLUSTER_CORES = 4
SAMPLES_PER_MB = 1000  # memory use of `screen_samples` and `publish_target`
ROWS_PER_MB = 300  # manifest rows, as they are passed to a user's function


def job_specs(
    resolved: Resolved, jobs: Jobs, cores: int | None, all_wait: bool, stale_wait: bool
) -> dict[str, JobSpec]:
    """The spec of each job, by name. `cores` is None on a cluster.

    `all_wait` makes every `emit_shard` job wait for `screen_samples`, and `stale_wait` only the
    stale ones.
    """
    tensors, output = resolved.tensors, resolved.format
    through_mmocr = tensors.environment.startswith("mmocr")
    decoding = MMOCR if through_mmocr else USER_CODE if tensors.functions else OURS
    emitting = MMOCR if through_mmocr else USER_CODE if output.functions else OURS
    sample_mb = sum(tensors.estimate_bytes()) / 1e6
    decode_jobs = [shard.job for shard in jobs.decode_shards]
    emit_jobs = [shard.job for shard in jobs.emit_shards]

    def spec(inputs: list[str], count: int, cost: Cost, most: int, group: str | None) -> JobSpec:
        enough = most if output.pipeline.makes_tiles else count // cost.min_samples_per_core
        threads = max(1, min(most, cost.max_cores, enough))
        seconds = count * (cost.seconds_per_sample + sample_mb / MB_PER_SECOND) / threads
        return JobSpec(
            inputs=inputs,
            environment=tensors.environment,
            threads=threads,
            mem_mb=math.ceil(cost.base_mb + threads * (cost.mb_per_core + 4 * sample_mb)),
            minutes=START_MINUTES + math.ceil(seconds / 60),
            group=group,
        )

    demo = [jobs.demo_job] if jobs.demo_job else []
    specs = {job: JobSpec(inputs=[], mem_mb=OURS.base_mb, minutes=START_MINUTES) for job in demo}
    decode_cores = _fair_share([s.count for s in jobs.decode_shards if s.job in jobs.stale], cores)
    emit_cores = _fair_share(
        [jobs.size_of(s) for s in jobs.emit_shards if s.job in jobs.stale], cores
    )
    # A shard is written as soon as it is decoded. The disk then works while the other cores decode,
    # and the pixels are read back while they are still in memory.
    for priority, shard in enumerate(reversed(jobs.emit_shards), 1):
        sources = [jobs.decode_shards[index] for index in shard.sources]
        # An up-to-date job must not depend on `screen_samples`, or would run again whenever that
        # does.
        waits = all_wait or (stale_wait and shard.job in jobs.stale)
        group = "shard" if not waits and len(sources) == 1 else None
        for source in sources:
            job = spec(demo, source.count, decoding, decode_cores, group)
            is_parquet = resolved.splits[source.split][source.start].reader == "parquet"
            memory = job.mem_mb + ROW_GROUP_MB * is_parquet
            specs[source.job] = replace(
                job, priority=priority, mem_mb=memory, covers=_range_of([source], resolved)
            )
        inputs = [source.job for source in sources] + [jobs.screen_job] * waits
        files = emit_cores if output.pipeline.makes_tiles else shard.stop_file - shard.first_file
        job = spec(inputs, jobs.size_of(shard), emitting, min(emit_cores, files), group)
        specs[shard.job] = replace(job, priority=priority, covers=_range_of(sources, resolved))

    total = sum(shard.count for shard in jobs.decode_shards) * len(tensors.specs)
    memory, minutes = OURS.base_mb + total // SAMPLES_PER_MB, START_MINUTES + total // 100_000
    first = len(emit_jobs) + 1  # the top priority, so that bad images are reported at once
    whole = JobSpec(inputs=[jobs.screen_job, *emit_jobs], mem_mb=memory, minutes=minutes)
    if output.functions or resolved.target.list_functions:
        memory += USER_CODE.mb_per_core + total // ROWS_PER_MB
        whole = replace(whole, environment=tensors.environment, mem_mb=memory)
    specs[jobs.screen_job] = replace(whole, inputs=decode_jobs, priority=first)
    specs[jobs.publish_job] = whole
    return specs


def upload_spec(jobs: Jobs) -> JobSpec:
    total = sum(shard.count for shard in jobs.decode_shards)
    memory = UPLOAD_MB + total // ROWS_PER_MB
    return JobSpec(inputs=[jobs.publish_job], mem_mb=memory, minutes=START_MINUTES + total // 100)


def _range_of(shards: list[DecodeShard], resolved: Resolved) -> str:
    split, stop = shards[0].split, shards[-1].start + shards[-1].count
    text = f"samples {shards[0].start + 1:,} to {stop:,} of {len(resolved.splits[split]):,}"
    return f"{text} in the split {printable(split)}" if split else text


def _fair_share(sizes: list[int], cores: int | None) -> int:
    """The cores for each job: several if there are few jobs, or one if the jobs fill the cores."""
    if cores is None:
        return CLUSTER_CORES
    load = sum(sizes) / max(sizes) if sizes else 1  # in jobs of full size
    if load > 1.75 * cores or 0.9 * cores < load <= cores:
        return 1
    # Otherwise give each job at least two cores, so that the last jobs do not run alone for long.
    return min(max(cores // round(load), 2), cores)

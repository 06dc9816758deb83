"""Each job's inputs, threads, memory and time."""

import math

from tensorbake.builder.plan.staleness import Plan
from tensorbake.builder.records import Card

# Measured on ImageNet photographs (see docs/clusters.md), with room for slower nodes and disks.
BASE_MB = 250
MB_PER_THREAD = 100
MMOCR_MB = 2000
SECONDS_PER_SAMPLE = 0.05
SECONDS_PER_MMOCR_SAMPLE = 0.5
MB_PER_SECOND = 20
START_MINUTES = 5

# Beyond this, threads mostly wait for Python's lock.
MOST_THREADS = 8
CLUSTER_THREADS = 4
SMALL_SOURCE_BYTES = 8000


def deal_cards(plan: Plan, local_cores: int | None, always_wait: bool = False) -> dict[str, Card]:
    """`local_cores` is None on a cluster."""
    build, pipeline = plan.build, plan.resolved.pipeline
    is_mmocr = pipeline.environment != "core"
    sample_mb = sum(pipeline.estimate_bytes()) / 1e6

    def threads_for(jobs: list[str]) -> int:
        if is_mmocr or _is_bound_by_python(plan):
            return 1
        if local_cores is None:
            return CLUSTER_THREADS
        # Few jobs share the cores among their threads; many keep them busy by themselves.
        running = max(1, sum(job in plan.stale for job in jobs))
        return min(math.ceil(2 * local_cores / running), local_cores, MOST_THREADS)

    def card(inputs: list[str], count: int, threads: int, group: str | None) -> Card:
        per_sample = SECONDS_PER_MMOCR_SAMPLE if is_mmocr else SECONDS_PER_SAMPLE
        seconds = count * (per_sample + sample_mb / MB_PER_SECOND) / threads
        memory = (MMOCR_MB if is_mmocr else BASE_MB) + threads * (MB_PER_THREAD + 4 * sample_mb)
        minutes = START_MINUTES + math.ceil(seconds / 60)
        return Card(inputs, pipeline.environment, threads, math.ceil(memory), minutes, group)

    # Waiting for the screen keeps earlier outputs whole when an image is bad. A first build has
    # none to keep, so there a shard goes straight on, and its two stages are one cluster job.
    # A job that is not stale must not wait, or each new screen would make it run again.
    all_wait = always_wait or build.closes_up(plan.resolved.format)
    stale_wait = plan.has_earlier_outputs
    decode_jobs = [shard.job for shard in build.shards]
    emit_jobs = [bundle.job for bundle in build.bundles]
    decode_threads = threads_for(decode_jobs)
    emit_threads = threads_for(emit_jobs)
    demo = [build.demo_job] if build.demo_job else []
    cards = {job: Card([], mem_mb=BASE_MB, minutes=START_MINUTES) for job in demo}
    for bundle in build.bundles:
        shards = [build.shards[index] for index in bundle.shards]
        waits = all_wait or (stale_wait and bundle.job in plan.stale)
        group = "shard" if not waits and len(shards) == 1 else None
        for shard in shards:
            cards[shard.job] = card(demo, shard.count, decode_threads, group)
        inputs = [shard.job for shard in shards] + [build.screen_job] * waits
        threads = min(emit_threads, bundle.stop_piece - bundle.first_piece)
        cards[bundle.job] = card(inputs, plan.size_of(bundle), threads, group)

    # Writing follows decoding at a distance. The disk then works while the cores decode, pixels
    # are read back while still in memory, and short jobs are left to fill the end.
    lead = 2 * (local_cores or 0) // decode_threads
    for place, bundle in enumerate(reversed(build.bundles), 1):
        cards[bundle.job].priority = place
        for index in bundle.shards:
            cards[build.shards[index].job].priority = place + lead

    total = sum(build.counts.values())
    memory, minutes = BASE_MB + total // 1000, START_MINUTES + total // 100_000
    first = len(build.bundles) + lead + 1  # so that bad images are reported at once
    cards[build.screen_job] = Card(decode_jobs, mem_mb=memory, minutes=minutes, priority=first)
    cards[build.seal_job] = Card([build.screen_job, *emit_jobs], mem_mb=memory, minutes=minutes)
    return cards


def _is_bound_by_python(plan: Plan) -> bool:
    """Parsing rows and handling tiny images hold Python's lock, so threads would only contend."""
    if plan.resolved.pipeline.spec["engine"] == "rows":
        return True
    probes = [sample for split in plan.resolved.splits.values() for sample in split[:100]]
    is_small = all(0 < sample.size < SMALL_SOURCE_BYTES for sample in probes)
    return is_small and plan.resolved.pipeline.estimate_bytes()[1] < 10 * SMALL_SOURCE_BYTES

"""Time every job of `imagenet_val_bin`, and replay those times on more cores than are here.

The replay is a projection: it knows nothing of the disk, or of cores that slow each other down.
"""

import argparse
import contextlib
import heapq
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import inputs
from benchmarks.timing import (
    SNAKEMAKE,
    bake,
    covered,
    machine,
    shard_job_spans,
    timed,
    touch_memory,
)
from tensorbake.builder.plan.planner import Execution, Plan, make_plan
from tensorbake.config.loading import load_config

TARGET = "imagenet_val_bin"
JOB_START = "import tensorbake.builder.jobs.emit_shard, tensorbake.recipes.compiled"
SECONDS_TO_SCHEDULE = 0.02  # Snakemake starts one job at a time.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=50_000)
    parser.add_argument("--cores", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--scratch", help="a folder with 45 GB free")
    arguments = parser.parse_args()
    print(machine(), "\n")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name, contextlib.chdir(name):
        folder = Path(name)
        inputs.class_folders(folder / "data", inputs.photographs("imagenet/*/*"), arguments.samples)
        config = load_config({"imagenet": "data"})
        plans = {cores: make_plan(config, TARGET, Execution(cores)) for cores in arguments.cores}
        (folder / "trivial.smk").write_text("rule all:\n    input: []\n")
        trivial = typical([SNAKEMAKE, "-s", "trivial.smk", "--cores", "32"], folder)
        start = typical([sys.executable, "-c", JOB_START], folder)
        touch_memory(arguments.samples * 850_000)
        seconds = timed(bake(TARGET, "--config", "imagenet=data"), folder).seconds
        end = time.time()
        spans = shard_job_spans(folder / "results/.tensorbake" / TARGET)

    first = min(begin for begin, _ in spans.values())
    last = max(stop for _, stop in spans.values())
    before, after = first - (end - seconds), end - last
    idle = seconds - covered(spans.values())
    print(f"Measured: {seconds:.1f} s, of which {idle:.1f} s with no shard job running")
    print(f"({before:.1f} s before the first, and {after:.1f} s after the last).")
    print(
        f"A trivial Snakefile takes {trivial:.1f} s, so that is {idle / trivial:.1f} times as long."
    )
    print("\n| Cores | Projected seconds | Of those, in shard jobs | Cores at work in those |")
    print("| --: | --: | --: | --: |")
    work = {job: stop - begin for job, (begin, stop) in spans.items()}
    for cores, plan in plans.items():
        length = replay(plan, work, start, cores)
        busy = sum(work.values()) / (length * cores)
        print(f"| {cores} | {before + length + after:.1f} | {length:.1f} | {busy:.0%} |")


def typical(command: list, folder: Path) -> float:
    return statistics.median(timed(command, folder).seconds for _ in range(5))


def replay(plan: Plan, work: dict[str, float], start: float, cores: int) -> float:
    """As Snakemake's greedy scheduler would. A job's start is serial, and the rest divides."""
    specs = plan.build.jobs
    waiting = sorted(work, key=lambda job: -specs[job].priority)
    running: list[tuple[float, str]] = []
    done: set[str] = set()
    now, free = 0.0, cores
    while waiting or running:
        for job in list(waiting):
            if specs[job].threads <= free and done.issuperset(specs[job].inputs):
                waiting.remove(job)
                free, now = free - specs[job].threads, now + SECONDS_TO_SCHEDULE
                length = start + (work[job] - start) / specs[job].threads
                heapq.heappush(running, (now + length, job))
        end, job = heapq.heappop(running)
        now, free = max(now, end), free + specs[job].threads
        done.add(job)
    return now


if __name__ == "__main__":
    main()

"""Spread a job's tasks over forked processes.

Unlike threads, processes use every core even for code that holds the GIL or is not thread-safe. The
job also survives a worker's crash, so it can name the image that caused it.
"""

import functools
import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tensorbake.builder.jobs.harness import SECONDS_BETWEEN_REPORTS, TargetJob
from tensorbake.builder.records import Counters
from tensorbake.support.processes import Child

T = TypeVar("T")
R = TypeVar("R")

COUNTS = struct.Struct("3q")


def run_tasks(
    job: TargetJob, tasks: Sequence[T], work: Callable[[Iterator[T]], R], isolate: bool = False
) -> list[R]:
    """Call `work` once in each worker, with the tasks that it takes, and return the results.

    With one core, `work` runs in the job's own process, unless `isolate` is set.
    """
    count = min(job.threads, len(tasks))
    if count <= 1 and not (isolate and tasks):
        return [work(iter(tasks))]

    import multiprocessing

    next_task = multiprocessing.get_context("fork").Value("q", 0)
    counts = mmap.mmap(-1, count * COUNTS.size)

    def take_tasks() -> Iterator[T]:
        while True:
            with next_task.get_lock():
                index, next_task.value = next_task.value, next_task.value + 1
            if index >= len(tasks):
                return
            yield tasks[index]

    def serve(number: int) -> R:
        own = job.counters = Counters()
        job.report = lambda: COUNTS.pack_into(
            counts, number * COUNTS.size, own.samples, own.decoded, own.written
        )
        try:
            return work(take_tasks())
        finally:
            job.report()

    workers: list[Child[R]] = []
    try:
        for number in range(count):
            own_work = functools.partial(serve, number)
            workers.append(Child(own_work, "a job", " What was finished is kept."))
        return _gather(job, workers, counts)
    finally:
        for worker in workers:
            worker.close()


def _gather(job: TargetJob, workers: list[Child[R]], counts: mmap.mmap) -> list[R]:
    from multiprocessing.connection import wait

    results, waiting = [], list(workers)
    while waiting:
        wait([worker.receiver for worker in waiting], SECONDS_BETWEEN_REPORTS)
        for worker in [worker for worker in waiting if worker.is_done()]:
            waiting.remove(worker)
            results.append(worker.result())
        job.counters = Counters(*map(sum, zip(*COUNTS.iter_unpack(counts), strict=True)))
        job.tick()
    return results

"""Spread a job's tasks over forked processes.

Unlike threads, they use every core for code that holds Python's lock or is not thread-safe, and the
job outlives one that crashes, so that it can name the image.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import signal
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from tensorbake.builder.jobs.harness import SECONDS_BETWEEN_REPORTS, Job
from tensorbake.builder.records import Counters
from tensorbake.errors import UserError

T = TypeVar("T")
R = TypeVar("R")

COUNTS = struct.Struct("3q")
CURRENT = struct.Struct("1000s")  # the name of the source that a worker is on
SLOT_BYTES = COUNTS.size + CURRENT.size
PR_SET_PDEATHSIG = 1

_own_slot: memoryview | None = None


def working_on(source: str) -> None:
    if _own_slot is not None:
        CURRENT.pack_into(_own_slot, COUNTS.size, source.encode())


def run_tasks(
    job: Job, tasks: Sequence[T], work: Callable[[Iterator[T]], R], isolate: bool = False
) -> list[R]:
    """Call `work` once in each worker, with the tasks that fall to it. Returns each one's result.

    With one core that is the job's own process, unless the work is to be `isolate`d.
    """
    count = min(job.threads, len(tasks))
    if count <= 1 and not (isolate and tasks):
        return [work(iter(tasks))]

    import multiprocessing

    context = multiprocessing.get_context("fork")
    next_task = context.Value("q", 0)
    shared = memoryview(mmap.mmap(-1, count * SLOT_BYTES))

    def take_tasks() -> Iterator[T]:
        while True:
            with next_task.get_lock():
                index, next_task.value = next_task.value, next_task.value + 1
            if index >= len(tasks):
                return
            yield tasks[index]

    workers = {}
    try:
        for number in range(count):
            slot = shared[number * SLOT_BYTES :][:SLOT_BYTES]
            receiver, sender = context.Pipe(duplex=False)
            arguments = (job, slot, sender, os.getpid(), lambda: work(take_tasks()))
            process = context.Process(target=_serve, args=arguments)
            process.start()
            sender.close()
            workers[receiver] = process, slot
        return _gather(job, workers)
    finally:
        for process, _ in workers.values():
            process.kill()
            process.join()


def _gather(job: Job, workers: dict[Any, tuple[Any, memoryview]]) -> list[Any]:
    from multiprocessing.connection import wait

    results, waiting = [], list(workers)
    while waiting:
        ready: list[Any] = wait(waiting, SECONDS_BETWEEN_REPORTS)
        for receiver in ready:
            waiting.remove(receiver)
            try:
                error, result = receiver.recv()
            except EOFError:
                raise _crash(*workers[receiver]) from None
            if error:
                raise error
            results.append(result)
        counts = [COUNTS.unpack_from(slot) for _, slot in workers.values()]
        job.counters = Counters(*map(sum, zip(*counts, strict=True)))
        job.tick()
    return results


def _serve(job: Job, slot: memoryview, sender: Any, parent: int, work: Callable[[], Any]) -> None:
    global _own_slot
    # A worker that outlived its job would keep the target locked.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        return
    _own_slot = slot
    job.counters, job.report = Counters(), functools.partial(_share_counters, job, slot)
    try:
        outcome: tuple[BaseException | None, Any] = None, work()
    except (UserError, OSError, MemoryError, KeyboardInterrupt) as error:
        outcome = error, None
    job.report()
    sys.stdout.flush()
    sender.send(outcome)


def _share_counters(job: Job, slot: memoryview) -> None:
    COUNTS.pack_into(slot, 0, job.counters.samples, job.counters.decoded, job.counters.written)


def _crash(process: Any, slot: memoryview) -> UserError:
    process.join()
    source = CURRENT.unpack_from(slot, COUNTS.size)[0].rstrip(b"\0").decode(errors="replace")
    if process.exitcode >= 0:
        how = f"ended with status {process.exitcode}"
    elif process.exitcode == -signal.SIGKILL:
        how = "was killed, perhaps for lack of memory"
    else:
        how = f"crashed ({signal.strsignal(-process.exitcode)})"
    return UserError(
        f"{source or 'a job'}: the process that worked on it {how}. What was finished is kept."
    )

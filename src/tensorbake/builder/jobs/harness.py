"""Run one job: read its plan, report its progress, and hand a user's mistake to the driver."""

import contextlib
import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn, TypeVar

from tensorbake.builder.locks import join_run
from tensorbake.builder.outputs.folder import stamp_of
from tensorbake.builder.records import Build, Counters, Shard
from tensorbake.builder.state import State, flat
from tensorbake.errors import UserError, describe_os_error
from tensorbake.sources.sample import Sample
from tensorbake.support.files import read_record, write_atomically, write_record

T = TypeVar("T")
R = TypeVar("R")

SECONDS_BETWEEN_REPORTS = 0.25
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class Job:
    def __init__(self, state: State, name: str, threads: int) -> None:
        self.state = state
        self.name = name
        self.threads = threads
        self.counters = Counters()
        self._plan_stamp = stamp_of(str(state.build))
        self.build = self.read(state.build, Build)
        if name not in self.build.cards:
            raise UserError(f"{state.file(name)} belongs to an earlier run")

    def read(self, path: Path, model: type[T]) -> T:
        record = read_record(path, model)
        if record is None:
            raise UserError(f"{path} went missing or was damaged. Run the same command again.")
        return record

    def samples_of(self, shard: Shard) -> list[Sample]:
        return self.read(self.state.samples_of(shard.job), list[Sample])

    def finish(self, record: object) -> None:
        """Write the job's own file. It comes last, as it says that all else is done."""
        write_record(self.state.file(self.name), record)

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """In order, on the job's threads. Decoders, kernels and writes release Python's lock."""
        if self.threads == 1:
            yield from map(work, items)
            return
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(self.threads)
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)

    def report(self) -> None:
        with contextlib.suppress(OSError):
            write_record(self.state.progress / flat(self.name), self.counters)

    def watch(self) -> None:
        while True:
            time.sleep(SECONDS_BETWEEN_REPORTS)
            if stamp_of(str(self.state.build)) != self._plan_stamp:
                print("stopping: another run has taken over", file=sys.stderr, flush=True)
                os._exit(1)
            self.report()


def run_job(work: Callable[[Job], None]) -> NoReturn:
    """The arguments are the job's output file and its number of threads."""
    output, threads = Path(sys.argv[1]), int(sys.argv[2])
    state, name = State(output.parents[1]), "/".join(output.parts[-2:])
    _tune_process()
    status = 1
    try:
        join_run(state)
        job = Job(state, name, threads)
        threading.Thread(target=job.watch, daemon=True).start()
        work(job)
        job.report()
        status = 0
    except KeyboardInterrupt:
        status = 130
    except UserError as error:
        _hand_over(state, name, str(error))
    except OSError as error:
        _hand_over(state, name, describe_os_error(error))
    except MemoryError:
        _hand_over(state, name, f"{name} ran out of memory")
    sys.stdout.flush()
    os._exit(status)  # tearing down the interpreter would only cost time


def _tune_process() -> None:
    # The job spreads its own work; a library's pool would only compete with it.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ[variable] = "1"
    # Keep freed image buffers, so that the next image does not fault its pages in afresh.
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 64 << 20)


def _hand_over(state: State, name: str, message: str) -> None:
    text = message.encode(errors="backslashreplace")
    with contextlib.suppress(OSError):
        # An empty file takes no space, so on a full disk it is the message.
        (state.errors / flat(name)).touch()
        write_atomically(state.errors / flat(name), text)
    with contextlib.suppress(OSError):
        os.write(sys.stderr.fileno(), b"error: %b\n" % text)

"""Run one job: read its plan, report its progress, and pass any user error to the driver."""

import contextlib
import ctypes
import gc
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from tensorbake.builder.locks import join_run
from tensorbake.builder.records import Build, Counters, DecodeShard, Observed, Planned, RunJobs
from tensorbake.builder.state import State, flat
from tensorbake.errors import UserError, describe_os_error
from tensorbake.samples import Sample
from tensorbake.support.files import read_record, write_atomically, write_record
from tensorbake.support.mounts import wait_for

if TYPE_CHECKING:
    from tensorbake.user_code.function import UserFunction

T = TypeVar("T")
B = TypeVar("B", bound=Planned)
J = TypeVar("J", bound="BaseJob[Any]")

SECONDS_BETWEEN_REPORTS = 0.25
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class BaseJob(Generic[B]):
    def __init__(self, state: State, name: str, threads: int, plan: type[B]) -> None:
        self.state = state
        self.name = name
        self.threads = threads
        self.counters = Counters()
        # A worker replaces this, to report to its job.
        self.report: Callable[[], None] = self._report
        self._next_report = time.monotonic() + SECONDS_BETWEEN_REPORTS
        self._latency = 0.0
        self._run_id = self.read(state.run_id, str)
        self.build = self.read(state.build, plan)
        self._latency = self.build.latency
        if name not in self.build.jobs:
            raise UserError(f"{state.file(name)} belongs to an earlier run")

    def read(self, path: Path, model: type[T]) -> T:
        if (record := wait_for(lambda: read_record(path, model), self._latency)) is None:
            raise UserError(f"{path} went missing or was damaged. Run the same command again.")
        return record

    def check_code(self, functions: Iterable["UserFunction"]) -> None:
        """Refuse to run if the user's code has changed since planning."""
        for path, digest in (file for one in functions for file in one.code.files.items()):
            if self.build.code_files.get(path, digest) != digest:
                raise UserError(f"{path} changed after the run was planned. Run again.")

    def finish(self, record: object) -> None:
        """Write the job's output file. This must come last, because it marks the job as done."""
        write_record(self.state.file(self.name), record)

    def check_run(self) -> None:
        if self._is_replaced():
            raise UserError("stopping: the run was interrupted, or another has taken over")

    def tick(self, samples: int = 0) -> None:
        """Count the samples done since the last call, and report progress if it is due.

        Call it often.
        """
        self.counters.samples += samples
        if (now := time.monotonic()) > self._next_report:
            self._next_report = now + SECONDS_BETWEEN_REPORTS
            self.report()

    def write_progress(self) -> None:
        with contextlib.suppress(OSError):
            write_record(self.state.progress / flat(self.name), self.counters)

    def _report(self) -> None:
        self.check_run()
        self.write_progress()

    def _is_replaced(self) -> bool:
        """Whether the run has ended or been replaced. A transient I/O error does not count."""
        try:
            os.stat(self.state.run_id)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return read_record(self.state.run_id, str) not in (self._run_id, None)


class TargetJob(BaseJob[Build]):
    """A job that builds part of a target."""

    def __init__(self, state: State, name: str, threads: int) -> None:
        super().__init__(state, name, threads, Build)

    def samples_of(self, shard: DecodeShard) -> list[Sample]:
        return self.read(self.state.samples_of(shard.job), list[Sample])

    def finish(self, record: object) -> None:
        if isinstance(record, Observed):
            record.place = self.build.place
        super().finish(record)


def run_job(rule: str, libraries: Iterable[str] = ()) -> NoReturn:
    """Run the function `rule` of the module `rule`, which needs these large `libraries`."""
    _tune_process()
    gc.disable()  # Imports leave little garbage, and `serve` freezes what they made.
    # Deep in a chain of imports, Python may map and unmap a block of its stack for every call.
    for library in libraries:
        importlib.import_module(library)
    serve(TargetJob, getattr(importlib.import_module(f"{__package__}.{rule}"), rule))


def serve(kind: Callable[[State, str, int], J], work: Callable[[J], None]) -> NoReturn:
    """Run `work` as a job, and exit. `sys.argv` holds the job's output file and its cores."""
    gc.freeze()
    gc.enable()
    output, threads = Path(sys.argv[1]), int(sys.argv[2])
    state, name = State(output.parents[1]), "/".join(output.parts[-2:])
    status = 1
    try:
        join_run(state)
        (state.errors / flat(name)).unlink(missing_ok=True)  # left by an earlier attempt
        job = kind(state, name, threads)
        work(job)
        job.write_progress()
        status = 0
    except KeyboardInterrupt:
        status = 130
    except UserError as error:
        _hand_over(state, name, str(error))
    except OSError as error:
        _hand_over(state, name, describe_os_error(error))
    except MemoryError:
        _hand_over(state, name, "a job ran out of memory. Give it more, or use fewer `--cores`.")
    sys.stdout.flush()
    os._exit(status)  # Tearing down the interpreter would only cost time.


def _tune_process() -> None:
    """Tune threads, malloc and the GC. Call this before numpy and OpenCV are imported."""
    # The job runs its own workers, so a library's thread pool would only compete with them.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    # Keep freed image buffers, so that the next image does not fault its pages in afresh.
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 64 << 20)
    gc.set_threshold(700, 10, 1000)  # A full collection would walk every sample, and find nothing.


def _hand_over(state: State, name: str, message: str) -> None:
    text, run = message.encode(errors="backslashreplace"), read_record(state.build, RunJobs)
    with contextlib.suppress(OSError):
        if run is None or name in run.jobs:  # Do not report the error to a later run.
            write_atomically(state.errors / flat(name), text)
    with contextlib.suppress(OSError):
        os.write(sys.stderr.fileno(), b"error: %b\n" % text)

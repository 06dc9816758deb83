"""Write down a plan for its jobs."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain

from tensorbake.builder.plan.other_mounts import record_folders
from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.records import Planned
from tensorbake.builder.state import STAGES, State, attempt_of
from tensorbake.support.files import read_record, write_record
from tensorbake.support.installation import expose_packages
from tensorbake.support.mounts import refresh
from tensorbake.support.plugins import entry_points


def stage(plan: Plan) -> None:
    """Write the files that the plan's jobs read. The caller must hold the target's lock."""
    state, build = plan.state, plan.build
    tensors = repr(build.tensors)
    steps = entry_points("tensorbake.steps").values() if plan.execution.use_conda else ()
    with new_run(state, build, [build.format.reference, *(s for s in steps if repr(s) in tensors)]):
        for folder in (state.journals, state.held):
            folder.mkdir(exist_ok=True)
        if plan.resolved.is_demo:
            state.origin.unlink(missing_ok=True)
        for shard in build.decode_shards:
            write_record(state.samples_of(shard.job), plan.samples_of(shard))
        record_folders(state, chain(*plan.resolved.splits.values()))


@contextlib.contextmanager
def new_run(state: State, build: Planned, plugins: Iterable[str]) -> Iterator[None]:
    """Recreate the run's folder. Jobs can start once the `with` block has added its files."""
    shutil.rmtree(state.run, ignore_errors=True)
    for folder in (state.scratch, state.progress, state.errors):
        folder.mkdir(parents=True, exist_ok=True)
    expose_packages(state.library, plugins)
    yield
    attempts = [attempt_of(job) for job in build.jobs]
    write_record(state.runs, max(read_record(state.runs, int) or 0, *attempts) + 1)
    write_record(state.build, build)
    write_record(state.run_id, os.urandom(8).hex())


def set_back_future_times(state: State, stages: Iterable[str] = STAGES) -> None:
    """Reset mtimes that a fast clock set in the future, or Snakemake would repeat later jobs."""
    for folder in map(state.file, stages):
        now = refresh(folder)
        for path in folder.glob("*"):
            with contextlib.suppress(OSError):
                if now and path.stat().st_mtime > now:
                    os.utime(path)

"""Write down a plan for its jobs."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator

from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.state import STAGES, State
from tensorbake.support.files import write_record
from tensorbake.support.installation import expose_packages
from tensorbake.support.plugins import entry_points


def stage(plan: Plan) -> None:
    """The caller holds the target's lock."""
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


@contextlib.contextmanager
def new_run(state: State, build: object, plugins: Iterable[str]) -> Iterator[None]:
    """Begin the run's folder afresh. Jobs can start once the block has added its own files."""
    shutil.rmtree(state.run, ignore_errors=True)
    for folder in (state.scratch, state.progress, state.errors):
        folder.mkdir(parents=True, exist_ok=True)
    expose_packages(state.library, plugins)
    yield
    write_record(state.build, build)
    write_record(state.run_id, os.urandom(8).hex())


def set_back_future_times(state: State, stages: Iterable[str] = STAGES) -> None:
    """Snakemake refuses a new file that is older than its input, as one from a fast clock is."""
    now = time.time()
    for path in (path for stage in stages for path in state.file(stage).glob("*")):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime > now:
                os.utime(path)

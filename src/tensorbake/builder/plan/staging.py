"""Write down a plan for its jobs."""

import contextlib
import importlib.util
import os
import shutil
import time
from pathlib import Path

from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.state import STAGES, State
from tensorbake.support.files import write_record
from tensorbake.support.installation import PACKAGE
from tensorbake.support.plugins import entry_points


def stage(plan: Plan) -> None:
    """The caller holds the target's lock."""
    state, build = plan.state, plan.build
    shutil.rmtree(state.run, ignore_errors=True)
    for folder in (state.scratch, state.progress, state.errors):
        folder.mkdir(parents=True, exist_ok=True)
    for folder in (state.journals, state.held):
        folder.mkdir(exist_ok=True)
    if plan.resolved.is_demo:
        state.origin.unlink(missing_ok=True)
    link_library(state)
    if plan.execution.use_conda:
        _link_plugins(plan)
    for shard in build.decode_shards:
        write_record(state.samples_of(shard.job), plan.samples_of(shard))
    write_record(state.build, build)
    write_record(state.run_id, os.urandom(8).hex())


def link_library(state: State, package: Path = PACKAGE) -> None:
    """Under conda a job's PYTHONPATH holds these links alone, and all else is its environment's."""
    link = state.library / package.name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(package)


def set_back_future_times(state: State) -> None:
    """Snakemake refuses a new file that is older than its input, as one from a fast clock is."""
    now = time.time()
    for path in (path for stage in STAGES for path in state.file(stage).glob("*")):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime > now:
                os.utime(path)


def _link_plugins(plan: Plan) -> None:
    specs = repr(plan.build.tensors)
    used = [one for one in entry_points("tensorbake.steps").values() if repr(one) in specs]
    used += [] if plan.build.format.is_ours else [plan.build.format.reference]
    for reference in used:
        spec = importlib.util.find_spec(reference.partition(":")[0].partition(".")[0])
        if spec and (place := [*(spec.submodule_search_locations or ()), spec.origin][0]):
            link_library(plan.state, Path(place))

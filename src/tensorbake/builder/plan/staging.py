"""Write down a plan for its jobs."""

import contextlib
import importlib.util
import os
import shutil
import time
from collections.abc import Iterable

from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.records import Build
from tensorbake.builder.state import STAGES, State
from tensorbake.support.files import write_atomically, write_record
from tensorbake.support.installation import PACKAGE
from tensorbake.support.plugins import entry_points

FINDER = """\
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None, folders={!a}):
        if name in folders:
            return importlib.machinery.PathFinder.find_spec(name, [folders[name]])
sys.meta_path.insert(0, Finder)
"""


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
    expose_packages(state, _plugin_packages(build) if plan.execution.use_conda else ())
    for shard in build.decode_shards:
        write_record(state.samples_of(shard.job), plan.samples_of(shard))
    write_record(state.build, build)
    write_record(state.run_id, os.urandom(8).hex())


def expose_packages(state: State, plugins: Iterable[str] = ()) -> None:
    """Under conda a job takes tensorbake and its plugins from here, and all else from its own.

    Symbolic links would do too, but a tool that follows them would reach the installation.
    """
    folders = {PACKAGE.name: str(PACKAGE.parent)}
    for name in plugins:
        spec = importlib.util.find_spec(name)
        if spec and (path := [*(spec.submodule_search_locations or ()), spec.origin][0]):
            folders[name] = os.path.dirname(path)
    write_atomically(state.library / "sitecustomize.py", FINDER.format(folders).encode())


def set_back_future_times(state: State) -> None:
    """Snakemake refuses a new file that is older than its input, as one from a fast clock is."""
    now = time.time()
    for path in (path for stage in STAGES for path in state.file(stage).glob("*")):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime > now:
                os.utime(path)


def _plugin_packages(build: Build) -> list[str]:
    specs = repr(build.tensors)
    used = [name for name in entry_points("tensorbake.steps").values() if repr(name) in specs]
    used += [] if build.format.is_ours else [build.format.reference]
    return [reference.partition(":")[0].partition(".")[0] for reference in used]

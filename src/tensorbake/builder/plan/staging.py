"""Write down a plan for its jobs."""

import shutil

from tensorbake.builder.outputs.ownership import sealed_files
from tensorbake.builder.plan.staleness import Plan
from tensorbake.builder.records import Basis
from tensorbake.builder.state import State
from tensorbake.support.files import read_record, write_record
from tensorbake.support.installation import PACKAGE


def stage(plan: Plan) -> None:
    """The caller holds the target's lock."""
    state, build = plan.state, plan.build
    shutil.rmtree(state.run, ignore_errors=True)
    for folder in (state.scratch, state.progress, state.errors):
        folder.mkdir(parents=True, exist_ok=True)
    for folder in (state.journals, state.held):
        folder.mkdir(exist_ok=True)
    link_library(state)

    # While only damaged outputs are being mended, what was published stays true.
    if read_record(state.basis, Basis) != build.basis:
        build.to_withdraw = sealed_files(state, build.folder).published
    for shard in build.shards:
        write_record(state.samples_of(shard.job), plan.samples_of(shard))
    write_record(state.build, build)


def link_library(state: State) -> None:
    """A job's PYTHONPATH holds this package alone, so all else comes from its own environment."""
    link = state.library / PACKAGE.name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(PACKAGE)

"""Say what a plan will do, and why."""

import contextlib
import os
from pathlib import Path

from tensorbake.builder.outputs.ownership import all_files, has_unsealed_files
from tensorbake.builder.outputs.provenance import read_provenance
from tensorbake.builder.plan.disk import needed
from tensorbake.builder.plan.staleness import Plan
from tensorbake.builder.records import Basis, Seal
from tensorbake.builder.state import STATE_FOLDER
from tensorbake.errors import UserError
from tensorbake.support.files import read_record
from tensorbake.support.wording import counted, size_text, some_of

CHANGES = {
    "sources": "sources were added, removed, reordered, touched or changed",
    "geometry": "decoding or resizing changed, or a library or limit behind them",
    "values": "normalisation, padding, layout or type changed",
    "format": "the format, names or batches changed",
    "labels": "labels changed",
    "description": "settings or library versions in the provenance changed",
}
IMPLIES = {"sources": "labels", "geometry": "values"}


def explain(plan: Plan) -> list[str]:
    build = plan.build
    total = sum(build.counts.values())
    if not plan.stale:
        seal = read_record(plan.state.file(build.seal_job), Seal)
        samples = counted(seal.samples if seal else total, "sample")
        return [f"up to date: {samples} in {build.folder.shown}"]
    shards = [shard for shard in build.shards if shard.job in plan.stale]
    bundles = [bundle for bundle in build.bundles if bundle.job in plan.stale]
    need = needed(plan)
    return [
        f"stale: {'; '.join(_reasons(plan))}",
        f"read {sum(shard.count for shard in shards):,} of {counted(total, 'sample')} "
        f"in {counted(len(shards), 'job')}, and decode those that the cache lacks",
        f"check the files of {counted(sum(map(plan.size_of, bundles)), 'sample')} "
        f"in {counted(len(bundles), 'job')}, and write those that differ",
        f"disk: about {size_text(need.outputs)} more in {build.folder.shown}, "
        f"and {size_text(need.cache)} in {build.cache_dir}",
    ]


def opening_remarks(plan: Plan) -> list[str]:
    remarks = list(plan.resolved.notes)
    if plan.stale and plan.resolved.is_demo:
        with contextlib.suppress(UserError):
            if not read_provenance(Path(plan.build.folder.root))["dataset"]["demo"]:
                remarks.append(f"warning: demo data replaces the real in {plan.build.folder.shown}")
    return remarks


def closing_remarks(plan: Plan) -> list[str]:
    """What to know about a finished target. Said after every run, also one with nothing to do."""
    seal = read_record(plan.state.file(plan.build.seal_job), Seal)
    remarks = list(seal.remarks) if seal else []
    folder, tensors = plan.build.folder, plan.build.target.format
    if os.path.isdir(folder.path(tensors)):
        ours = all_files(plan.state, folder) if plan.stale else plan.intact
        present = os.listdir(folder.path(tensors))
        foreign = sorted(name for name in present if f"{tensors}/{name}" not in ours)
        if folder.routes:  # these may lead other outputs into the same folder
            paths = set(map(folder.path, ours))
            foreign = [n for n in foreign if folder.path(f"{tensors}/{n}") not in paths]
            foreign = [name for name in foreign if name != STATE_FOLDER]
        if foreign:
            remarks.append(
                f"warning: {folder.path(tensors)} also holds {counted(len(foreign), 'file')} that "
                f"tensorbake did not write, and a runner may take for input: {some_of(foreign)}"
            )
    if plan.state.displaced.exists():
        remarks.append(
            "warning: files that tensorbake did not write lay at its outputs' names. "
            f"They are kept in {plan.state.displaced}"
        )
    return remarks


def _reasons(plan: Plan) -> list[str]:
    reasons = []
    if has_unsealed_files(plan.state):
        reasons.append("an earlier run did not finish")
    before = read_record(plan.state.basis, Basis)
    if before is None:
        return reasons or ["not built yet"]
    changed = [key for key in CHANGES if getattr(before, key) != getattr(plan.build.basis, key)]
    implied = {IMPLIES.get(key) for key in changed}
    changed = [key for key in changed if key not in implied]
    reasons += [CHANGES[key] for key in changed if key != "description" or len(changed) == 1]
    if plan.altered:
        outputs = counted(len(plan.altered), "output")
        reasons.append(f"{outputs} missing or touched ({some_of(plan.altered)})")
    if plan.pixels_lost:
        reasons.append("pixels are gone from the cache")
    return reasons or ["its bookkeeping is missing"]

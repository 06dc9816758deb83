"""Say what a plan will do, and why."""

import os
import shlex

from tensorbake.builder.outputs.ownership import all_files, has_unfinished_run
from tensorbake.builder.plan.disk import needed
from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.records import Completion, Fingerprints
from tensorbake.builder.state import STATE_FOLDER
from tensorbake.recipes.tensors import MAIN
from tensorbake.support.files import read_record
from tensorbake.support.wording import counted, size_text, some_of

CHANGES = {
    "sources": "sources were added, removed, reordered, touched or changed",
    "geometry": "decoding, resizing or your own code changed, or a library or limit behind them",
    "values": "normalisation, padding, layout, type or the further tensors changed",
    "format": "the format, names or batches changed",
    "labels": "labels changed",
    "description": "lists, settings or library versions in the provenance changed",
}
IMPLIES = {"sources": "labels", "geometry": "values"}
FORMATS_FOR_RUNNERS = ("bin", "npy")


def explain(plan: Plan) -> list[str]:
    build = plan.build
    total = sum(build.counts.values())
    if not plan.stale:
        completion = read_completion(plan)
        samples = counted(completion.samples if completion else total, "sample")
        return [f"up to date: {samples} in {build.folder.shown}", *_upload(plan)]
    decodes, emits, need = plan.to_decode, plan.to_emit, needed(plan)
    further = [name for name in build.tensors if name != MAIN]
    unknown = ", besides what your functions return" if plan.resolved.tensors.functions else ""
    return [
        f"stale: {'; '.join(reasons(plan))}",
        *([f"each sample has the tensors {', '.join([MAIN, *further])}"] if further else []),
        f"read {sum(decodes.values()):,} of {counted(total, 'sample')} "
        f"in {counted(len(decodes), 'job')}, and decode those that the cache lacks",
        f"check the files of {counted(sum(emits.values()), 'sample')} "
        f"in {counted(len(emits), 'job')}, and write those that differ",
        f"disk: about {size_text(need.outputs)} more in {build.folder.shown}, "
        f"and {size_text(need.cache)} in {build.cache_dir}{unknown}",
        *_upload(plan),
    ]


def _upload(plan: Plan) -> list[str]:
    if not (upload := plan.upload):
        return []
    if not upload.reason:
        return [f"its copy in {upload.url} is up to date"]
    return [f"upload what differs to {upload.url}, as {upload.reason}"]


def demo_note(plans: list[Plan]) -> str:
    key = plans[0].build.target.dataset
    return f"using generated demo data. For your own: --config {key}=/path/to/data"


def leaving_out_demos(demos: list[Plan], plans: list[Plan]) -> list[str]:
    """Advice on leaving out the demo targets, for a user who also has real ones."""
    if not (own := [plan.build.name for plan in plans if not plan.resolved.is_demo]):
        return []
    return [
        f"to leave {'these' if demos[1:] else 'it'} out, name your own targets (`tensorbake run "
        f"{' '.join(own)}`), or put `{demos[0].build.name}: null` and the like under `targets`"
    ]


def read_completion(plan: Plan) -> Completion | None:
    return read_record(plan.state.file(plan.build.publish_job), Completion)


def closing_remarks(plan: Plan) -> list[str]:
    """Remarks on a finished target. They are shown after every run, even one with no work."""
    completion = read_completion(plan)
    remarks = list(completion.remarks) if completion else []
    if plan.build.target.format in FORMATS_FOR_RUNNERS:
        remarks += _foreign_files(plan) + _open_folders(plan)
    if plan.state.displaced.exists():
        remarks.append(
            "warning: files that tensorbake did not write, or that were changed since, lay at its "
            f"outputs' names. Delete them if you do not need them. They are kept in "
            f"{plan.state.displaced}"
        )
    return remarks


def reasons(plan: Plan) -> list[str]:
    """Why a stale target is stale."""
    found = ["an earlier run did not finish"] if has_unfinished_run(plan.state) else []
    before, now = read_record(plan.state.fingerprints, Fingerprints), plan.build.fingerprints
    if before is None:
        return found or ["not built yet"]
    if before.version != now.version:
        return [*found, "another release built it, so its outputs will be checked"]
    changed = [key for key in CHANGES if getattr(before, key) != getattr(now, key)]
    implied = {IMPLIES.get(key) for key in changed}
    changed = [key for key in changed if key not in implied]
    found += [CHANGES[key] for key in changed if key != "description" or len(changed) == 1]
    if plan.jobs.altered:
        outputs = counted(len(plan.jobs.altered), "output")
        found.append(f"{outputs} missing or touched ({some_of(plan.jobs.altered)})")
    found += plan.jobs.doubts
    if plan.jobs.pixels_lost:
        found.append("pixels are gone from the cache")
    return found or ["its bookkeeping is missing"]


def _open_folders(plan: Plan) -> list[str]:
    """Warn of folders that others can write. Their mode is kept, as a group may rebuild them."""
    paths = map(plan.build.folder.path, plan.resolved.format.folders(()))
    if found := [path for path in paths if os.path.isdir(path) and os.stat(path).st_mode & 0o022]:
        return [f"ais_bench refuses a folder that others can write: chmod go-w {shlex.join(found)}"]
    return []


def _foreign_files(plan: Plan) -> list[str]:
    folder, remarks = plan.build.folder, []
    ours = all_files(plan.state, folder) if plan.stale else plan.jobs.intact
    for name in plan.resolved.format.folders(()):
        if name == "meta" or not os.path.isdir(path := folder.path(name)):
            continue
        foreign = [entry for entry in os.listdir(path) if f"{name}/{entry}" not in ours]
        if foreign:  # A template may have made subfolders.
            subfolders = {"/".join(file.split("/", 2)[:2]) for file in ours}
            foreign = [entry for entry in foreign if f"{name}/{entry}" not in subfolders]
        if folder.routes:  # Routes may send other outputs into the same folder.
            paths = {*map(folder.path, ours), f"{path}/{STATE_FOLDER}"}
            foreign = [entry for entry in foreign if f"{path}/{entry}" not in paths]
        if foreign:
            remarks.append(
                f"warning: {path} also holds {counted(len(foreign), 'file')} that "
                f"tensorbake did not write, and a runner may take for input: {some_of(foreign)}"
            )
    return remarks

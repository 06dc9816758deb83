"""What a run says when it starts, and when it ends."""

import importlib.util

from tensorbake.builder.environments import is_users_own
from tensorbake.builder.plan.disk import full_disk
from tensorbake.builder.plan.explain import (
    closing_remarks,
    demo_note,
    explain,
    leaving_out_demos,
    read_completion,
)
from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.records import Counters
from tensorbake.builder.state import State, flat
from tensorbake.driver.console import say
from tensorbake.errors import UserError
from tensorbake.imaging import native
from tensorbake.support.files import read_record
from tensorbake.support.wording import counted

MAX_ERRORS = 5


def announce(plans: list[Plan], builds: bool) -> None:
    """Print the notes for each plan, and only once what several targets have in common."""
    demos = [plan for plan in plans if plan.resolved.is_demo]
    if demos:
        say(_names(demos), [demo_note(demos), *leaving_out_demos(demos, plans)])
    for plan in plans:
        if plan.has_work:
            lines = (
                plan.resolved.notes + _software(plan, builds) + ([] if builds else explain(plan))
            )
        else:  # Repeat only warnings: the rest was shown when the target was built.
            remarks = plan.resolved.notes + closing_remarks(plan)
            lines = [line for line in remarks if line.startswith("warning")]
        say(plan.build.name, lines)
    if finished := [plan for plan in plans if not plan.has_work]:
        say(_names(finished), explain(finished[0]) if len(finished) == 1 else ["up to date"])
    if any(plan.stale for plan in plans) and not native.available():
        advice = "Install a C compiler, then install tensorbake again."
        say("note", [f"on the slower path (same bytes): the C resampler is not built. {advice}"])


def summary(plan: Plan) -> list[str]:
    build, state = plan.build, plan.state
    completion = read_completion(plan)
    if completion is None:
        return ["not finished"]
    counters = {job: read_record(state.progress / flat(job), Counters) for job in build.jobs}
    uploaded = _upload_summary(plan, counters.pop(plan.upload.job)) if plan.upload else []
    if not (plan.stale or any(counters.values())):
        return [*closing_remarks(plan), *uploaded]
    decoded = sum(c.decoded for c in counters.values() if c)
    written = sum(c.written for job, c in counters.items() if c and job != build.publish_job)
    published = counters[build.publish_job] or Counters()
    files = sum(build.counts.values()) * len({one.source for one in plan.resolved.tensors.inputs})
    line = (
        f"{counted(completion.samples, 'sample')}: {decoded:,} decoded, "
        f"{max(0, min(files, completion.samples) - decoded):,} reused; "
        f"{counted(written, 'file')} written (and {published.written:,} of labels and metadata)"
    )
    removed = f", {published.removed:,} removed" if published.removed else ""
    return [*closing_remarks(plan), f"{line}{removed}, in {build.folder.shown}", *uploaded]


def _upload_summary(plan: Plan, done: Counters | None) -> list[str]:
    assert plan.upload
    if not plan.state.file(plan.upload.job).exists():
        return ["not uploaded"]
    done = done or Counters()
    removed = f", {done.removed:,} removed" if done.removed else ""
    return [f"{counted(done.written, 'file')} uploaded{removed}, in {plan.upload.url}"]


def errors_in(state: State) -> list[str]:
    """The errors that jobs reported, without duplicates."""
    paths = sorted(path for path in state.errors.glob("*") if not path.name.startswith("."))
    return list(dict.fromkeys(path.read_text(encoding="utf-8") for path in paths))[:MAX_ERRORS]


def job_errors(plan: Plan) -> list[str]:
    found = errors_in(plan.state)
    if not found and read_completion(plan) is None and (problem := full_disk(plan)):
        return [problem]
    return found


def _names(plans: list[Plan]) -> str:
    return ", ".join(plan.build.name for plan in plans)


def _software(plan: Plan, builds: bool) -> list[str]:
    environment = plan.resolved.tensors.environment
    if plan.execution.use_conda:
        return []
    if is_users_own(environment):
        return [f"without `--sdm conda`, your function runs in this Python, not in {environment}"]
    if environment.startswith("mmocr") and importlib.util.find_spec("mmocr") is None:
        message = "this pipeline runs through MMOCR, which is not installed. Add `--sdm conda`."
        if builds:
            raise UserError(f"{plan.build.name}: {message}")
        return [f"warning: {message}"]
    return []

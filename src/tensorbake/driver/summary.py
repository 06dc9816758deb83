"""What a run says when it ends."""

from tensorbake.builder.plan.explain import closing_remarks
from tensorbake.builder.plan.staleness import Plan
from tensorbake.builder.records import Counters, Seal
from tensorbake.builder.state import flat
from tensorbake.support.files import read_record
from tensorbake.support.wording import counted


def summary(plan: Plan) -> list[str]:
    build, state = plan.build, plan.state
    seal = read_record(state.file(build.seal_job), Seal)
    if seal is None:
        return ["not finished"]
    counters = {job: read_record(state.progress / flat(job), Counters) for job in build.cards}
    decoded = sum(c.decoded for c in counters.values() if c)
    written = sum(c.written for job, c in counters.items() if c and job != build.seal_job)
    published = counters[build.seal_job] or Counters()
    line = (
        f"{counted(seal.samples, 'sample')}: {decoded:,} decoded, "
        f"{max(0, seal.samples - decoded):,} reused; {counted(written, 'file')} written "
        f"(and {published.written:,} of labels and metadata)"
    )
    removed = f", {published.removed:,} removed" if published.removed else ""
    return [*closing_remarks(plan), f"{line}{removed}, in {build.folder.shown}"]


def job_errors(plan: Plan) -> list[str]:
    """The mistakes that jobs found. Many jobs may have met the same one."""
    paths = sorted(path for path in plan.state.errors.glob("*") if not path.name.startswith("."))
    full = f"{plan.state.root}: no space left on device"
    return list(dict.fromkeys(path.read_text(encoding="utf-8") or full for path in paths))

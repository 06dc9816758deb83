"""Gather what decoding found: fail on bad samples, or work out what is left without them."""

from collections import defaultdict

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.outputs.folder import SKIPPED
from tensorbake.builder.records import PixelIndex, Screening
from tensorbake.errors import UserError
from tensorbake.support.wording import counted, some_of, table

MOST_SHOWN = 100


def screen_samples(job: Job) -> None:
    build = job.build
    screening = Screening([], dict.fromkeys(build.counts, 0), [], [])
    warned = defaultdict(list)
    for shard in build.shards:
        index = job.read(job.state.file(shard.job), PixelIndex)
        screening.survivors.append(shard.count - len(index.rejected))
        screening.counts[shard.split] += screening.survivors[-1]
        samples = job.samples_of(shard) if index.rejected or index.warnings else []
        for place, reason in sorted(index.rejected.items()):
            screening.skipped.append((shard.split, samples[place].source, reason))
        for place, warnings in sorted(index.warnings.items()):
            for warning in warnings:
                warned[warning].append(samples[place].source)

    noun = "row" if build.pipeline["engine"] == "rows" else "image"
    share = f"{len(screening.skipped):,} of {counted(sum(build.counts.values()), noun)}"
    if screening.skipped and not (build.skip and all(screening.counts.values())):
        advice = "Replace them, or set `on_error: skip` to build without them."
        ending = "Without them a split is empty." if build.skip else advice
        raise UserError(f"{share} could not be read\n{_listing(job, screening)}\n{ending}")
    screening.remarks += [f"warning: {some_of(names)}: {text}" for text, names in warned.items()]
    if screening.skipped:
        names = some_of([source for _, source, _ in screening.skipped])
        screening.remarks.append(f"warning: skipped {share}, listed in {SKIPPED}: {names}")
    job.finish(screening)


def _listing(job: Job, screening: Screening) -> str:
    rows = [(source, reason) for _, source, reason in screening.skipped]
    if len(rows) <= MOST_SHOWN:
        return table(rows)
    path = job.state.run / "unreadable.txt"
    path.write_text(table(rows) + "\n", encoding="utf-8")
    return (
        f"{table(rows[:MOST_SHOWN])}\n  and {len(rows) - MOST_SHOWN:,} more, all listed in {path}"
    )

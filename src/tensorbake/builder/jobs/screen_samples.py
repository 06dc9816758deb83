"""Gather what decoding found, and refuse all that can be refused before an output changes."""

from collections import defaultdict

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.members import Outcomes, placed_members
from tensorbake.builder.model.fitting import check_fit
from tensorbake.builder.outputs.folder import SKIPPED
from tensorbake.builder.records import Screening, Verdicts
from tensorbake.errors import UserError
from tensorbake.formats import Layout
from tensorbake.support.wording import counted, some_of, table

MOST_SHOWN = 100


def screen_samples(job: Job) -> None:
    build, output = job.build, job.build.load_format()
    outcomes = Outcomes(job, output)
    screening = Screening([], dict.fromkeys(build.counts, 0), [], [], [])
    warned = defaultdict(list)
    for shard in build.decode_shards:
        verdicts = job.read(job.state.file(shard.job), Verdicts)
        own = outcomes.of_shard(verdicts)
        rejected = [(place, one) for place, one in enumerate(own) if isinstance(one, str)]
        screening.shard_counts.append(sum(len(one) for one in own if not isinstance(one, str)))
        screening.counts[shard.split] += screening.shard_counts[-1]
        samples = job.samples_of(shard) if rejected or verdicts.warnings else []
        screening.skipped += [(shard.split, samples[place].source, why) for place, why in rejected]
        for place, warnings in sorted(verdicts.warnings.items()):
            for warning in warnings:
                warned[warning].append(samples[place].source)

    noun = "image" if output.pipeline.holds_images else "row"
    share = f"{len(screening.skipped):,} of {counted(sum(build.counts.values()), noun)}"
    if screening.skipped and not (build.skip and all(screening.counts.values())):
        advice = "Mend the cause, or set `on_error: skip` to build without them."
        ending = "Without them a split is empty." if build.skip else advice
        raise UserError(f"{share} could not be read\n{_listing(job, screening)}\n{ending}")
    screening.variants = outcomes.variants()
    count, where = sum(screening.counts.values()), f"targets.{build.name}"
    check_fit(build.model_inputs, build.target, output.tensors, screening.variants, count, where)
    output.check(
        Layout(
            screening.counts,
            build.class_names,
            build.dataset,
            screening.variants,
            lambda: placed_members(job, output, outcomes, screening.counts),
            build.folder.absolute_path,
        )
    )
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

"""Gather what decoding found, and refuse all that can be refused before an output changes."""

from collections import defaultdict

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.members import Outcomes, sample_count
from tensorbake.builder.model.fitting import check_fit
from tensorbake.builder.outputs.folder import SKIPPED
from tensorbake.builder.records import DecodeResults, Validation
from tensorbake.errors import UserError
from tensorbake.support.wording import counted, some_of, table

MAX_SHOWN = 100


def screen_samples(job: Job) -> None:
    build, output = job.build, job.build.load_format()
    outcomes = Outcomes(job, output)
    validation = Validation([], dict.fromkeys(build.counts, 0), [], [], [])
    warned = defaultdict(list)
    for shard in build.decode_shards:
        results = job.read(job.state.file(shard.job), DecodeResults)
        found = outcomes.of_shard(results)
        rejected = [(index, why) for index, why in enumerate(found) if isinstance(why, str)]
        validation.shard_counts.append(sample_count(found))
        validation.counts[shard.split] += validation.shard_counts[-1]
        samples = job.samples_of(shard) if rejected or results.warnings else []
        validation.skipped += [(shard.split, samples[index].source, why) for index, why in rejected]
        for index, warnings in sorted(results.warnings.items()):
            for warning in warnings:
                warned[warning].append(samples[index].source)

    noun = "image" if output.pipeline.holds_images else "row"
    share = f"{len(validation.skipped):,} of {counted(sum(build.counts.values()), noun)}"
    if validation.skipped and not (build.skip and all(validation.counts.values())):
        advice = "Mend the cause, or set `on_error: skip` to build without them."
        ending = "Without them a split is empty." if build.skip else advice
        raise UserError(f"{share} could not be read\n{_listing(job, validation)}\n{ending}")
    validation.variants = list(outcomes.variants.values())
    count, where = sum(validation.counts.values()), f"targets.{build.name}"
    check_fit(build.model_inputs, build.target, output.tensors, validation.variants, count, where)
    output.check(outcomes.layout(validation))
    validation.remarks += [f"warning: {some_of(names)}: {text}" for text, names in warned.items()]
    if validation.skipped:
        names = some_of([source for _, source, _ in validation.skipped])
        validation.remarks.append(f"warning: skipped {share}, listed in {SKIPPED}: {names}")
    job.finish(validation)


def _listing(job: Job, validation: Validation) -> str:
    rows = [(source, reason) for _, source, reason in validation.skipped]
    if len(rows) <= MAX_SHOWN:
        return table(rows)
    path = job.state.run / "unreadable.txt"
    path.write_text(table(rows) + "\n", encoding="utf-8")
    return f"{table(rows[:MAX_SHOWN])}\n  and {len(rows) - MAX_SHOWN:,} more, all listed in {path}"

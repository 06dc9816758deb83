"""Collect the decode results, and raise every error that can be found before outputs change."""

from collections import defaultdict
from functools import partial

from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.jobs.members import Outcomes, sample_count
from tensorbake.builder.model.fitting import check_fit
from tensorbake.builder.outputs.folder import DESCRIPTIONS, SKIPPED
from tensorbake.builder.records import DecodeResults, Receipt, Validation
from tensorbake.errors import UserError
from tensorbake.formats import BaseFormat, TargetLayout
from tensorbake.support.processes import isolated
from tensorbake.support.wording import counted, some_of, table
from tensorbake.user_code.reads import Read, refuse_two_versions

MAX_SHOWN = 100


def screen_samples(job: TargetJob) -> None:
    build, output = job.build, job.build.load_format()
    outcomes = Outcomes(job, output)
    validation = Validation([], dict.fromkeys(build.counts, 0), [], [], [])
    warned, versions = defaultdict(list), dict[bytes, Read]()
    guessed = _guess_warning(output)
    for shard in build.decode_shards:
        results = job.read(job.state.file(shard.job), DecodeResults)
        refuse_two_versions(results.reads or (), versions)
        for index in results.unplaced if guessed else ():
            results.warnings[index] = (*results.warnings.get(index, ()), guessed)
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
    check = partial(_check_layout, job, output, outcomes.layout(validation))
    validation.reads = isolated(check, where) if output.functions else check()
    if build.target.list_functions and build.has_outputs:
        isolated(partial(_rehearse_lists, job, output, validation), where)
    validation.remarks += [f"warning: {some_of(names)}: {text}" for text, names in warned.items()]
    if validation.skipped:
        names = some_of([source for _, source, _ in validation.skipped])
        validation.remarks.append(f"warning: skipped {share}, listed in {SKIPPED}: {names}")
    job.finish(validation)


def _guess_warning(output: BaseFormat) -> str:
    keys = " and ".join(f"`{key}`" for key in output.geometry_users())
    return keys and (
        f"your function changed its size and did not say how, so {keys} can only assume a plain "
        'resize. Return `array, {"scale": …, "offset": …}` to report its geometry.'
    )


def _check_layout(job: TargetJob, output: BaseFormat, layout: TargetLayout) -> list[Read]:
    """Check the outputs' layout, and return what the user's naming functions have read."""
    job.check_code(output.functions)
    output.check(layout)
    for function in output.functions:
        function.check_reads()
    return [read for function in output.functions for read in function.reads()]


def _rehearse_lists(job: TargetJob, output: BaseFormat, validation: Validation) -> None:
    """Try the `lists` functions before any output changes.

    If one of them failed only at publishing, the earlier outputs would already be half replaced.
    """
    from tensorbake.builder.jobs.emit_shard import rehearse
    from tensorbake.builder.jobs.side_files import make_side_files

    files = [(shard, job.state.file(shard.job)) for shard in job.build.emit_shards]
    if all(file.exists() for _, file in files):
        return
    receipts = [
        job.read(file, Receipt) if file.exists() else rehearse(job, shard, output, validation)
        for shard, file in files
    ]
    with make_side_files(job, receipts, [*DESCRIPTIONS, *output.descriptions]):
        pass


def _listing(job: TargetJob, validation: Validation) -> str:
    rows = [(source, reason) for _, source, reason in validation.skipped]
    if len(rows) <= MAX_SHOWN:
        return table(rows)
    path = job.state.run / "unreadable.txt"
    path.write_text(table(rows) + "\n", encoding="utf-8")
    return f"{table(rows[:MAX_SHOWN])}\n  and {len(rows) - MAX_SHOWN:,} more, all listed in {path}"

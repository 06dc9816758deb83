"""Write labels, manifest, provenance and checksums; remove orphans; seal the target."""

import os

import msgspec
import xxhash

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.results import rows, totals
from tensorbake.builder.outputs.checksums import checksum_line
from tensorbake.builder.outputs.folder import CHECKSUMS, MANIFEST, PROVENANCE, SKIPPED
from tensorbake.builder.outputs.provenance import provenance
from tensorbake.builder.outputs.publication import Publication
from tensorbake.builder.records import Receipt, Row, Screening, Seal
from tensorbake.builder.state import DEMO, PIXELS, RECEIPTS, SCREENS, SEALS
from tensorbake.errors import UserError
from tensorbake.formats import Entry, Outcome, format_class
from tensorbake.recipes.pipeline import load_pipeline
from tensorbake.sources.sample import Sample
from tensorbake.support.files import write_record

_encode = msgspec.json.Encoder().encode


def publish_target(job: Job) -> None:
    build, folder = job.build, job.build.folder
    pipeline = load_pipeline(build.pipeline)
    output = format_class(build.target.format, "")(build.target, pipeline)
    screening = job.read(job.state.file(build.screen_job), Screening)
    digests, tally = totals(job)
    publication = Publication(job.state, folder)

    inputs, count, dropped = xxhash.xxh3_128(), 0, []
    with publication.create(MANIFEST) as file:
        for sample, row in rows(job, screening):
            if row is None:
                dropped.append(sample.source)
                continue
            count += 1
            inputs.update(f"{row.source}\0{row.source_digest}\0".encode())
            file.write(_manifest_line(sample, row, str(pipeline.dtype)))
    if not count:
        raise UserError(f"{build.name}: no whole batch is left once bad samples are skipped")
    if build.skip:
        with publication.create(SKIPPED) as file:
            for split, source, reason in screening.skipped:
                file.write(_encode({"source": source, "reason": reason, "split": split}) + b"\n")
    outcome = Outcome(
        screening.counts,
        build.class_names,
        build.dataset,
        tally,
        lambda: (Entry(s, r.file, r.row, r.shape) for s, r in rows(job, screening) if r),
        lambda name: os.path.abspath(folder.path(name)),
    )
    remarks = screening.remarks + output.publish(outcome, publication.create)
    with publication.create(PROVENANCE) as file:
        facts = provenance(build, pipeline, screening, inputs.hexdigest(), dropped)
        file.write(msgspec.json.format(_encode(facts), indent=2) + b"\n")
    data_files = sorted(digests)
    with publication.create(CHECKSUMS) as file:
        for name in data_files:
            file.write(checksum_line(name, digests[name]))
        for name, draft in publication.drafts.items():
            file.write(checksum_line(name, draft.digest))

    _refuse_altered_outputs(job)
    job.state.basis.unlink(missing_ok=True)  # it must not outlive the outputs that it describes
    job.counters.written, job.counters.removed = publication.commit(data_files)
    write_record(job.state.basis, build.basis)
    _forget_other_builds(job)
    published = list(publication.drafts)
    receipts = [bundle.job for bundle in build.bundles]
    job.finish(Seal(receipts, published, folder.stamps(published), count, remarks))


def _manifest_line(sample: Sample, row: Row, dtype: str) -> bytes:
    line = {
        "source": row.source,
        "file": row.file,
        "row": row.row,
        "label": sample.label,
        "shape": row.shape,
        "dtype": dtype,
        **({"class": sample.group} if sample.group else {}),
        **(sample.extra or {}),
        **row.facts,
    }
    return _encode(line) + b"\n"


def _refuse_altered_outputs(job: Job) -> None:
    for bundle in job.build.bundles:
        receipt = job.read(job.state.file(bundle.job), Receipt)
        if altered := job.build.folder.altered(receipt.files, receipt.stamps):
            path = job.build.folder.path(altered[0])
            raise UserError(f"{path} changed during the run. Run the same command again.")


def _forget_other_builds(job: Job) -> None:
    state, jobs = job.state, job.build.cards
    wanted = {state.file(name) for name in jobs} | {state.details_of(name) for name in jobs}
    for folder in (*map(state.file, (DEMO, PIXELS, SCREENS, RECEIPTS, SEALS)), state.details):
        for path in set(folder.glob("*")) - wanted:
            path.unlink(missing_ok=True)

"""Write labels, manifest, provenance and checksums, and remove the files of earlier builds."""

import bisect
import shutil
from collections.abc import Iterator
from typing import Any

import msgspec
import xxhash

from tensorbake.builder.jobs.details import read_rows, read_totals
from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.origin import record_origin
from tensorbake.builder.outputs.checksums import checksum_lines
from tensorbake.builder.outputs.folder import CHECKSUMS, MANIFEST, PROVENANCE, SKIPPED
from tensorbake.builder.outputs.publication import Publication
from tensorbake.builder.provenance import provenance
from tensorbake.builder.records import Completion, Receipt, Row, Totals, Validation
from tensorbake.builder.state import STAGES
from tensorbake.errors import UserError
from tensorbake.formats import Member, Placed, Sink, TargetLayout, add_statistics
from tensorbake.recipes.tensors import MAIN
from tensorbake.sources.sample import Sample
from tensorbake.support.digests import file_digest
from tensorbake.support.files import write_record

_encode = msgspec.json.Encoder().encode


def publish_target(job: Job) -> None:
    build, folder, output = job.build, job.build.folder, job.build.load_format()
    validation = job.read(job.state.file(build.screen_job), Validation)
    totals, statistics = _add_totals(job)
    publication = Publication(job.state, folder)

    with publication.create(MANIFEST) as file:
        labels, input_digest = _write_manifest(job, file)
    if len(labels) + len(totals.dropped) != sum(validation.counts.values()):
        raise AssertionError("the outputs do not hold every sample")
    if build.skip:
        with publication.create(SKIPPED) as file:
            for split, source, reason in validation.skipped:
                file.write(_encode({"source": source, "reason": reason, "split": split}) + b"\n")
    layout = TargetLayout(
        validation.counts,
        build.class_names,
        build.dataset,
        validation.variants,
        lambda: _placed(job),
        folder.absolute_path,
    )
    remarks = validation.remarks + output.publish(layout, labels, statistics, publication.create)
    with publication.create(PROVENANCE) as file:
        metadata = provenance(build, output.pipeline, validation, input_digest, totals.dropped)
        file.write(msgspec.json.format(_encode(metadata), indent=2) + b"\n")
    data_files = sorted(totals.digests)
    with publication.create(CHECKSUMS) as file:
        described = {name: writer.digest for name, writer in publication.writers.items()}
        for names, digests in ((data_files, totals.digests), (list(described), described)):
            for text in checksum_lines(names, digests):
                file.write(text)

    _refuse_altered_outputs(job, totals.digests)
    # They must not outlive the outputs that they describe.
    job.state.fingerprints.unlink(missing_ok=True)
    job.counters.written, job.counters.removed = publication.commit(data_files, totals.marks)
    write_record(job.state.fingerprints, build.fingerprints)
    record_origin(job.state, build)
    _forget_other_builds(job)
    published = list(publication.writers)
    receipts = [shard.job for shard in build.emit_shards]
    job.finish(Completion(receipts, published, folder.stamps(published), len(labels), remarks))


def _add_totals(job: Job) -> tuple[Totals, Any]:
    whole, statistics = Totals({}, [], None, []), None
    for shard in job.build.emit_shards:
        own = read_totals(job.state.details_of(shard.job))
        whole.digests.update(own.digests)
        whole.marks += own.marks
        whole.dropped += own.dropped
        if own.statistics is not None:
            import numpy as np

            statistics = add_statistics(statistics, np.frombuffer(own.statistics), min(own.digests))
    return whole, statistics


def _rows(job: Job) -> Iterator[tuple[str, Sample, Row]]:
    """Each written sample with its split, holding one shard's samples at a time."""
    build = job.build
    for split in build.counts:
        shards = [shard for shard in build.decode_shards if shard.split == split]
        starts, start, samples = [shard.start for shard in shards], 0, list[Sample]()
        for emitted in (shard for shard in build.emit_shards if shard.split == split):
            origin = build.decode_shards[emitted.sources[0]].start
            for row in read_rows(job.state.details_of(emitted.job)):
                if not 0 <= origin + row.place - start < len(samples):
                    shard = shards[bisect.bisect_right(starts, origin + row.place) - 1]
                    start, samples = shard.start, job.samples_of(shard)
                yield split, samples[origin + row.place - start], row


def _placed(job: Job) -> Iterator[Placed]:
    positions = dict.fromkeys(job.build.counts, 0)
    for split, sample, row in _rows(job):
        member = Member(sample, split, positions[split], row.source_size, row.tensors)
        yield Placed(member, row.file, row.row)
        positions[split] += 1


def _write_manifest(job: Job, file: Sink) -> tuple[list[int | None], str]:
    """Returns the labels, and a digest of the sources."""
    labels, inputs = [], xxhash.xxh3_128()
    for split, sample, row in _rows(job):
        shape, dtype, _ = row.tensors[MAIN]
        line = {
            "source": sample.source,
            "file": row.file,
            "row": row.row,
            "label": sample.label,
            "shape": shape,
            "dtype": dtype,
            "split": split,
        }
        if sample.group:
            line["class"] = sample.group
        if sample.extra:
            line |= sample.extra
        if sample.box:
            line["box"] = sample.box
        text = _encode(line)
        file.write(
            b"%b,%b\n" % (text[:-1], row.metadata[1:]) if row.metadata != b"{}" else text + b"\n"
        )
        labels.append(sample.label)
        inputs.update(f"{sample.source}\0{row.source_digest}\0".encode())
    return labels, inputs.hexdigest()


def _refuse_altered_outputs(job: Job, digests: dict[str, str]) -> None:
    """NFS may show this node older times than the writer saw, so the bytes have the last word."""
    folder = job.build.folder
    for shard in job.build.emit_shards:
        receipt = job.read(job.state.file(shard.job), Receipt)
        for name in folder.altered(receipt.files, receipt.stamps):
            try:
                is_whole = file_digest(folder.path(name)) == digests[name]
            except FileNotFoundError:
                is_whole = False
            if not is_whole:
                path = folder.path(name)
                raise UserError(f"{path} changed during the run. Run the same command again.")


def _forget_other_builds(job: Job) -> None:
    state, jobs = job.state, job.build.jobs
    wanted = {state.file(name) for name in jobs} | {state.details_of(name) for name in jobs}
    for folder in (*map(state.file, STAGES), state.details):
        for path in set(folder.glob("*")) - wanted:
            path.unlink(missing_ok=True)
    for folder in (state.passing_pixels, state.file("seals")):  # Version 1 wrote the latter.
        shutil.rmtree(folder, ignore_errors=True)

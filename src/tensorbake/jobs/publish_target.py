"""Write labels, manifest, provenance and checksums; remove orphans; seal the target."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import xxhash

from tensorbake.cache.records import Details, Receipt, Row, Screening, Seal
from tensorbake.cache.state import DEMO, PIXELS, RECEIPTS, SCREENS, SEALS
from tensorbake.errors import UserError
from tensorbake.files import write_record
from tensorbake.formats import Entry, Outcome, add_tallies, format_class
from tensorbake.jobs.harness import Job
from tensorbake.outputs.checksums import checksum_line
from tensorbake.outputs.folder import CHECKSUMS, MANIFEST, PROVENANCE, SKIPPED
from tensorbake.outputs.provenance import provenance
from tensorbake.outputs.publication import Publication
from tensorbake.pipeline import load_pipeline
from tensorbake.sample import Sample

_encode = msgspec.json.Encoder().encode


def publish_target(job: Job) -> None:
    build, folder = job.build, job.build.folder
    pipeline = load_pipeline(build.pipeline)
    output = format_class(build.target.format, "")(build.target, pipeline)
    screening = job.read(job.state.file(build.screen_job), Screening)
    results = _Results(job, screening)
    publication = Publication(job.state, folder)

    inputs = xxhash.xxh3_128()
    with publication.create(MANIFEST) as file:
        for sample, row in results.rows():
            inputs.update(f"{row.source}\0{row.source_digest}\0".encode())
            file.write(_manifest_line(sample, row, pipeline.dtype))
    if not results.count:
        raise UserError(f"{build.name}: no whole batch is left once bad samples are skipped")
    if build.skip:
        with publication.create(SKIPPED) as file:
            for split, source, reason in screening.skipped:
                file.write(_encode({"source": source, "reason": reason, "split": split}) + b"\n")
    outcome = Outcome(
        screening.counts,
        build.class_names,
        build.dataset,
        results.tally,
        lambda: (Entry(sample, r.file, r.row, r.shape) for sample, r in results.rows()),
        lambda name: os.path.abspath(folder.path(name)),
    )
    remarks = screening.remarks + output.publish(outcome, publication.create)
    with publication.create(PROVENANCE) as file:
        facts = provenance(build, pipeline, screening, inputs.hexdigest(), results.dropped)
        file.write(msgspec.json.format(_encode(facts), indent=2) + b"\n")
    data_files = sorted(results.digests)
    with publication.create(CHECKSUMS) as file:
        for name in data_files:
            file.write(checksum_line(name, results.digests[name]))
        for name, draft in publication.drafts.items():
            file.write(checksum_line(name, draft.digest))

    _refuse_altered_outputs(job)
    job.state.basis.unlink(missing_ok=True)  # it must not outlive the outputs that it describes
    job.counters.written, job.counters.removed = publication.commit(data_files)
    write_record(job.state.basis, build.basis)
    _forget_other_builds(job)
    published = list(publication.drafts)
    receipts = [bundle.job for bundle in build.bundles]
    job.finish(Seal(receipts, published, folder.stamps(published), results.count, remarks))


class _Results:
    """Streams what the `emit_shard` jobs recorded, one shard in memory at a time."""

    def __init__(self, job: Job, screening: Screening) -> None:
        self._job = job
        self._skipped = {(split, source) for split, source, _ in screening.skipped}
        self.digests: dict[str, str] = {}
        self.tally: Any = None
        self.dropped: list[str] = []
        self.count = 0

    def rows(self) -> Iterator[tuple[Sample, Row]]:
        """Pair each written row with its sample. A whole pass also sets the totals above."""
        job = self._job
        self.tally, self.dropped, self.count = None, [], 0
        for split in job.build.counts:
            samples = self._survivors(split)
            for bundle in (bundle for bundle in job.build.bundles if bundle.split == split):
                details = job.read(job.state.details_of(bundle.job), Details)
                self._add_up(details)
                for row, sample in zip(details.rows, samples, strict=False):
                    if row.source != sample.source:
                        raise AssertionError(f"{row.file} holds {row.source}, not {sample.source}")
                    yield sample, row
            self.dropped += [sample.source for sample in samples]
        if self.dropped and job.build.target.tail != "drop":
            raise AssertionError(f"{self.dropped[0]} is in no output")

    def _add_up(self, details: Details) -> None:
        self.digests.update(details.digests)
        self.count += len(details.rows)
        if details.tally is not None:
            self.tally = add_tallies(self.tally, np.frombuffer(details.tally), details.rows[0].file)

    def _survivors(self, split: str) -> Iterator[Sample]:
        for shard in self._job.build.shards:
            if shard.split == split:
                samples = self._job.samples_of(shard)
                yield from (s for s in samples if (split, s.source) not in self._skipped)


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
        stamps = job.build.folder.stamps(receipt.files)
        for name, now, then in zip(receipt.files, stamps, receipt.stamps, strict=True):
            if now != then:
                path = job.build.folder.path(name)
                raise UserError(f"{path} changed during the run. Run the same command again.")


def _forget_other_builds(job: Job) -> None:
    state, jobs = job.state, job.build.cards
    wanted = {state.file(name) for name in jobs} | {state.details_of(name) for name in jobs}
    for folder in (*map(state.file, (DEMO, PIXELS, SCREENS, RECEIPTS, SEALS)), state.details):
        for path in set(folder.glob("*")) - wanted:
            path.unlink(missing_ok=True)

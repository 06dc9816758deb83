"""Write labels, manifest, provenance and checksums, and remove the files of earlier builds."""

import contextlib
import os
import shutil
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.jobs.manifest import write_manifest
from tensorbake.builder.jobs.members import Outcomes
from tensorbake.builder.origin import record_origin
from tensorbake.builder.outputs.checksums import checksum_lines, faults
from tensorbake.builder.outputs.folder import (
    ABSENT,
    CHECKSUMS,
    DESCRIPTIONS,
    MANIFEST,
    PROVENANCE,
    SKIPPED,
    Folder,
)
from tensorbake.builder.outputs.ownership import Journal, Ownership, all_files, record_finished
from tensorbake.builder.provenance import provenance
from tensorbake.builder.records import Completion, ShardResult, Validation, Verified
from tensorbake.builder.state import STAGES, State
from tensorbake.errors import UserError
from tensorbake.formats import add_statistics
from tensorbake.support.atomic import AtomicWriter, move_into_place
from tensorbake.support.files import TEMPORARY_SUFFIX, write_record
from tensorbake.support.mounts import refresh, wait_for
from tensorbake.user_code.reads import Read, changed

_encode = msgspec.json.Encoder().encode


class Publication:
    """Write every file with `create`, then `commit` them together."""

    def __init__(self, state: State, folder: Folder) -> None:
        self._state = state
        self._folder = folder
        self._ownership = Ownership(state, folder)
        self._signatures: dict[str, int] = {}
        self.writers: dict[str, AtomicWriter] = {}

    def create(self, name: str) -> AtomicWriter:
        path = self._folder.path(name)
        current = path if os.path.lexists(path) else str(self._state.held / name)
        return AtomicWriter(name, current, str(self._state.scratch), self._add)

    def _add(self, file: AtomicWriter) -> None:
        self.writers[file.name], self._signatures[file.name] = file, self._ownership.sign(file)

    def commit(self, data_files: list[str], data_signatures: list[int]) -> tuple[int, int]:
        """Delete our files that are no longer wanted, and put the new ones in place.

        Returns how many files were written, and how many removed.
        """
        state, folder = self._state, self._folder
        ours = all_files(state, folder)
        # A kill during a copy from another file system leaves a temporary file among the outputs.
        for name in {name.rpartition("/")[0]: name for name in ours}.values():
            for leftover in Path(folder.path(name)).parent.glob(f".*{TEMPORARY_SUFFIX}"):
                leftover.unlink(missing_ok=True)
        orphans = ours.difference(data_files, self.writers)
        changed = [name for name, writer in self.writers.items() if writer.changed]
        if changed or orphans:
            self._ownership.unpublish([PROVENANCE])
        removed = self._ownership.remove(orphans)
        self._ownership.unpublish(changed)
        with contextlib.closing(Journal(state)) as journal:
            for name in sorted(self.writers, key=lambda n: (n == PROVENANCE, n == CHECKSUMS)):
                if self.writers[name].changed:
                    journal.claim([self.writers[name]])
                    self.writers[name].install(folder.path(name))
                elif not os.path.lexists(folder.path(name)):
                    move_into_place(str(state.held / name), folder.path(name))
        signatures = [*data_signatures, *self._signatures.values()]
        record_finished(state, data_files, list(self.writers), signatures)
        return len(changed), removed


def publish_target(job: TargetJob) -> None:
    build, folder, output = job.build, job.build.folder, job.build.load_format()
    for written in (*map(job.state.file, STAGES), job.state.journals, job.state.held):
        refresh(written)
    validation = job.read(job.state.file(build.screen_job), Validation)
    results = [job.read(job.state.file(shard.job), ShardResult) for shard in build.emit_shards]
    dropped = [source for result in results for source in result.dropped]
    digests = {
        n: d for result in results for n, d in zip(result.files, result.digests, strict=True)
    }
    publication = Publication(job.state, folder)

    with publication.create(MANIFEST) as file:
        labels, input_digest = write_manifest(job, results, file)
    if len(labels) + len(dropped) != sum(validation.counts.values()):
        raise AssertionError("the outputs do not hold every sample")
    if build.skip:
        with publication.create(SKIPPED) as file:
            for split, source, reason in validation.skipped:
                file.write(_encode({"source": source, "reason": reason, "split": split}) + b"\n")
    layout = Outcomes(job, output).layout(validation)
    remarks = output.publish(layout, labels, _statistics(results), publication.create)
    reads: list[Read] = []
    if build.target.list_functions:
        from tensorbake.builder.jobs.side_files import make_side_files

        with make_side_files(job, results, [*DESCRIPTIONS, *digests, *publication.writers]) as made:
            made.copy(publication.create)
        reads, remarks = made.reads, remarks + made.remarks
    # Names were checked before the files were written, so the naming function's reads must be
    # unchanged.
    for read in validation.reads or ():
        if read.is_content and not read.renewed():
            raise changed(read.path)
    with publication.create(PROVENANCE) as file:
        record = provenance(build, output.pipeline, validation, input_digest, dropped)
        file.write(msgspec.json.format(_encode(record), indent=2) + b"\n")
    data_files = sorted(digests)
    with publication.create(CHECKSUMS) as file:
        described = {name: writer.digest for name, writer in publication.writers.items()}
        for text in chain(
            checksum_lines(data_files, digests), checksum_lines([*described], described)
        ):
            file.write(text)

    _refuse_altered_outputs(job, results, digests)
    job.check_run()
    # Remove the old fingerprints first, so that they cannot outlive the outputs that they describe.
    job.state.fingerprints.unlink(missing_ok=True)
    signatures = [signature for result in results for signature in result.signatures]
    job.counters.written, job.counters.removed = publication.commit(data_files, signatures)
    write_record(job.state.fingerprints, build.fingerprints)
    record_origin(job.state, build)
    _forget_other_builds(job, results)
    published, receipts = list(publication.writers), [shard.job for shard in build.emit_shards]
    stamps = folder.stamps(published)
    remarks = validation.remarks + remarks
    job.finish(Completion(receipts, published, stamps, len(labels), remarks, reads=reads))


def _statistics(results: list[ShardResult]) -> Any:
    total = None
    for result in results:
        if result.statistics is not None:
            import numpy as np

            total = add_statistics(total, np.frombuffer(result.statistics), result.files[0])
    return total


def _refuse_altered_outputs(
    job: TargetJob, results: list[ShardResult], digests: dict[str, str]
) -> None:
    """Refuse outputs that changed after their job wrote them.

    This node may see other times than the writer did, so a different stamp is settled by the
    digest.
    """
    folder, doubted, verified = job.build.folder, dict[str, int](), Verified()
    for result in results:
        if altered := folder.altered(result.files, result.stamps):
            stamps = dict(zip(result.files, result.stamps, strict=True))
            doubted |= {name: stamps[name] for name in altered}
    causes: dict[str, str] = {}

    def are_right() -> bool:
        names = list(causes or doubted)
        for name, stamp in zip(names, folder.stamps(names), strict=True):
            verified[name, doubted[name]] = doubted[name] if stamp == ABSENT else stamp
        causes.clear()
        causes.update(faults(folder, {name: digests[name] for name in names}))
        return not causes

    if not wait_for(are_right, job.build.latency):
        name, cause = min(causes.items())
        raise UserError(f"{folder.path(name)} changed during the run ({cause}). Run again.")
    write_record(job.state.verified, verified)


def _forget_other_builds(job: TargetJob, results: list[ShardResult]) -> None:
    state = job.state
    wanted = {state.details / name for result in results for name in result.manifest_parts}
    wanted |= set(map(state.file, job.build.jobs))
    for folder in (*map(state.file, STAGES), state.details):
        for path in set(folder.glob("*")) - wanted:
            path.unlink(missing_ok=True)
    for folder in (state.passing_pixels, state.file("seals")):  # Only version 1 wrote `seals`.
        shutil.rmtree(folder, ignore_errors=True)

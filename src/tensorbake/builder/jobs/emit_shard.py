"""Turn stored pixels into the files of one shard, and write its receipt."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.members import Member, pieces_of
from tensorbake.builder.outputs.draft import Draft, drafting
from tensorbake.builder.outputs.folder import stamp_of
from tensorbake.builder.outputs.ownership import Journal, Keeper, withdraw
from tensorbake.builder.records import Details, Receipt, Row
from tensorbake.builder.state import flat
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.errors import BadSample, UserError
from tensorbake.formats import Item, Piece, add_tallies, format_class
from tensorbake.imaging import Picture
from tensorbake.recipes.pipeline import load_pipeline
from tensorbake.sources import SampleReader
from tensorbake.support.digests import digest
from tensorbake.support.files import write_record


def emit_shard(job: Job) -> None:
    build = job.build
    bundle = next(bundle for bundle in build.bundles if bundle.job == job.name)
    rows: list[Row] = []
    tally = None
    with SampleReader(build.limits) as reader:
        emitter = _Emitter(job, reader)
        for own_rows, sums in job.map(emitter.emit, pieces_of(job, bundle, emitter.format)):
            rows += own_rows
            tally = add_tallies(tally, sums, own_rows[0].file)
    # Skipped and dropped samples are done with, too.
    job.counters.samples = sum(build.shards[index].count for index in bundle.shards)
    files = sorted(emitter.digests)
    details = job.state.details_of(job.name)
    tally_bytes = None if tally is None else tally.tobytes()
    write_record(details, Details(emitter.digests, tally_bytes, rows))
    job.finish(Receipt(files, [emitter.stamps[name] for name in files], stamp_of(str(details))))


class _Emitter:
    def __init__(self, job: Job, reader: SampleReader) -> None:
        self.job = job
        self.reader = reader
        self.pipeline = load_pipeline(job.build.pipeline)
        self.format = format_class(job.build.target.format, "")(job.build.target, self.pipeline)
        self.digests: dict[str, str] = {}
        self.stamps: dict[str, int] = {}
        self._stores: dict[str, PixelStore] = {}
        self._journal = Journal(job.state)
        self._keeper = Keeper(job.state, job.build.folder)
        self._lock = threading.Lock()
        scratch = job.state.scratch / flat(job.name)
        scratch.mkdir(exist_ok=True)
        self._scratch = str(scratch)

    def emit(self, task: tuple[Piece, list[Member]]) -> tuple[list[Row], Any]:
        piece, members = task
        rows: list[Row] = []

        def items() -> Iterator[Item]:
            for member in members:
                source = member.sample.source
                try:
                    array, facts, _ = self.pipeline.finish(self._pixels(member))
                except BadSample as error:
                    raise UserError(f"{source}: {error}") from None
                shape = facts["img_shape"] if self.pipeline.dtype == "jpeg" else array.shape
                rows.append(Row(source, member.digest, piece.name, len(rows), shape, facts))
                yield Item(member.sample, array, facts)
                self.job.counters.samples += 1

        return rows, self.format.write(piece, items(), self._create)

    def _pixels(self, member: Member) -> Picture:
        build = self.job.build
        if member.store_key not in self._stores:
            store = PixelStore(build.cache_dir, member.store_key, build.limits)
            self._stores[member.store_key] = store
        picture = self._stores[member.store_key].get(member.digest)
        if picture is None:  # damaged, or trimmed since it was decoded
            data = self.reader.read(member.sample)
            if digest(data) != member.digest:
                raise BadSample("changed during the run. Run the same command again.")
            picture = self.pipeline.prepare(data, build.limits)
            store = PixelStore(build.cache_dir, self.pipeline.prepare_key(), build.limits)
            store.put(member.digest, picture)
            with self._lock:
                self.job.counters.decoded += 1
        return picture

    @contextlib.contextmanager
    def _create(self, name: str) -> Iterator[Draft]:
        job = self.job
        path = job.build.folder.path(name)
        with drafting(path, self._scratch) as draft:
            yield draft
            draft.close()
            if draft.changed:
                with self._lock:
                    if not job.counters.written:
                        withdraw(job.state, job.build.folder, job.build.to_withdraw)
                    self._keeper.make_room(name)
                    self._journal.claim(name)
                    job.counters.written += 1
                draft.install(path)
        self.digests[name] = draft.digest
        self.stamps[name] = stamp_of(path)

"""Turn cached pixels into the files of one shard, and write its receipt."""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from tensorbake.builder.jobs.assignment import Assignment, Rows
from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.jobs.manifest import PartWriter
from tensorbake.builder.jobs.pixels import PixelSupply
from tensorbake.builder.jobs.workers import run_tasks
from tensorbake.builder.outputs.folder import Folder, stamp_of
from tensorbake.builder.outputs.ownership import Journal, Ownership
from tensorbake.builder.records import EmitShard, Receipt, ShardResult, Validation
from tensorbake.builder.state import State, flat
from tensorbake.cache import pixels_folder
from tensorbake.cache.packs import MAX_ENTRIES, remove_packs
from tensorbake.formats import BaseFormat, OutputFile, TensorBatch, add_statistics
from tensorbake.recipes.pipeline import Finished
from tensorbake.recipes.tensors import MAIN
from tensorbake.samples import Sample
from tensorbake.support.atomic import AtomicWriter

TASKS_FOR_A_WORKER = 8
MAX_WAITING_FILES = 32
MAX_WAITING_BYTES = 32 << 20

Written = tuple[str, int, int]  # a file's digest, signature and stamp
# The files, the manifest's parts, and for each file with statistics its number, name and sums.
_Result = tuple[dict[str, Written], dict[int, str], list[tuple[int, str, Any]]]


class OutputWriter:
    """Collects finished files, which `commit` moves into place in batches."""

    def __init__(self, state: State, folder: Folder, to_unpublish: list[str], scratch: str) -> None:
        self._folder, self._to_unpublish, self._scratch = folder, to_unpublish, scratch
        self._ownership = Ownership(state, folder)
        self._journal = Journal(state)
        self._waiting: list[AtomicWriter] = []
        self._waiting_bytes = 0
        self.written: dict[str, Written] = {}
        self.changed = 0

    def create(self, name: str) -> AtomicWriter:
        return AtomicWriter(name, self._folder.path(name), self._scratch, self._add)

    def commit(self) -> None:
        files = [(file, self._ownership.sign(file)) for file in self._waiting]
        if changed := [file for file in self._waiting if file.changed]:
            if not self.changed:
                self._ownership.unpublish(self._to_unpublish)
            self._journal.claim(changed)
            self.changed += len(changed)
        for file, signature in files:
            if file.changed:
                if file.replaces:
                    self._ownership.make_room(file.name)
                file.install(file.current)
            self.written[file.name] = file.digest, signature, stamp_of(file.current)
        self._waiting, self._waiting_bytes = [], 0

    def close(self) -> None:
        for file in self._waiting:
            file.discard()
        self._journal.close()

    def _add(self, file: AtomicWriter) -> None:
        self._waiting.append(file)
        self._waiting_bytes += file.size
        if len(self._waiting) >= MAX_WAITING_FILES or self._waiting_bytes >= MAX_WAITING_BYTES:
            self.commit()


def emit_shard(job: TargetJob) -> None:
    build, output = job.build, job.build.load_format()
    shard = next(shard for shard in build.emit_shards if shard.job == job.name)
    assignment = Assignment(job, shard, output)
    files, scratch = assignment.files, job.state.scratch / flat(job.name)
    step = max(1, len(files) // (job.threads * TASKS_FOR_A_WORKER if job.threads > 1 else 1))
    tasks = [files[start : start + step] for start in range(0, len(files), step)]
    emitter = _Emitter(job, output, assignment, str(scratch))
    functions = [*output.functions, *output.tensors.functions]
    job.check_code(output.functions)
    with emitter.supply.dropping_unsound_results():
        done = run_tasks(job, tasks, emitter.emit, isolate=bool(functions))
    all_written, all_parts, all_sums = zip(*done, strict=True)
    statistics = None
    for _, name, sums in sorted(chain(*all_sums)):
        statistics = add_statistics(statistics, sums, name)
    written = sorted(chain(*map(dict.items, all_written)))
    parts = [name for _, name in sorted(chain(*map(dict.items, all_parts)))]
    shutil.rmtree(scratch, ignore_errors=True)
    decoded = [build.decode_shards[index] for index in shard.sources]
    job.counters.samples = build.size_of(shard)  # Skipped and dropped samples count as done.
    job.finish(
        ShardResult(
            files=[name for name, _ in written],
            digests=[digest for _, (digest, _, _) in written],
            signatures=[signature for _, (_, signature, _) in written],
            stamps=[stamp for _, (_, _, stamp) in written],
            manifest_parts=parts,
            manifest_stamps=Folder(str(job.state.details)).stamps(parts),
            statistics=None if statistics is None else statistics.tobytes(),
            dropped=assignment.dropped(),
        )
    )
    if not (build.target.cache or build.positions_shift):
        # With `cache: false`, the pixels were stored only to pass them to this job.
        for source in decoded:
            for key in assignment.store_keys:
                remove_packs(pixels_folder(build.cache_dir) / key, flat(source.job))


def rehearse(
    job: TargetJob, shard: EmitShard, output: BaseFormat, validation: Validation
) -> Receipt:
    """Write a shard's lines of the manifest, without writing its output files."""
    assignment = Assignment(job, shard, output, validation)
    emitter = _Emitter(job, output, assignment, "")
    with emitter.supply.dropping_unsound_results():
        return Receipt([], [], emitter.describe(assignment.files))


class _Emitter:
    """Writes a job's output files. Each forked worker has its own copy."""

    def __init__(
        self, job: TargetJob, output: BaseFormat, assignment: Assignment, scratch: str
    ) -> None:
        self._job, self._output, self._assignment, self._scratch = job, output, assignment, scratch
        self.supply = PixelSupply(job, output.tensors, assignment.store_keys, MAX_ENTRIES)
        self._manifest = PartWriter(job, output, assignment)
        self._tiles: tuple[Sample, Callable[[int], dict[str, Finished]]] | None = None

    def emit(self, tasks: Iterator[range]) -> _Result:
        job, statistics = self._job, []
        # Each worker has its own folder, as the kernel locks a folder to create a file in it.
        os.makedirs(scratch := f"{self._scratch}/{os.getpid()}", exist_ok=True)
        # Check after making the folder: a later run removes it, which stops this job's writes.
        job.check_run()
        writer = OutputWriter(job.state, job.build.folder, job.build.to_unpublish, scratch)
        with self.supply, contextlib.closing(writer):
            for task in tasks:
                for (number, file), pieces in groupby(self._pieces(task), itemgetter(0)):
                    sums = self._output.write(file, map(itemgetter(1), pieces), writer.create)
                    if sums is not None:
                        statistics.append((number, file.name, sums))
                self._manifest.flush()
            for function in self._output.functions:
                function.check_reads()
            writer.commit()
        job.counters.written = writer.changed
        return writer.written, self._manifest.parts, statistics

    def describe(self, files: range) -> list[str]:
        """Write only the manifest's lines for `files`, and return the names of its parts."""
        with self.supply:
            deque(self._pieces(files), 0)
        self._manifest.flush()
        return list(self._manifest.parts.values())

    def _pieces(self, files: range) -> Iterator[tuple[tuple[int, OutputFile], TensorBatch]]:
        """Finish each batch and add it to the manifest, then split it at the files' boundaries."""
        assignment, counts = self._assignment, self._assignment.counts
        number, span, first_split = files.start - 1, range(0), next(iter(counts))
        for rows in assignment.batches(assignment.span(files)):
            members, finished, start = rows.members, self._finish(rows), 0
            pieces, placed = [], list[tuple[str, int]]()
            while start < len(members):
                first = members[start]
                if first.position >= span.stop:
                    number += 1
                    span = assignment.span(range(number, number + 1))
                    name = self._output.file_name(number, first, counts)
                    file = OutputFile(name, first.split, len(span), first.split == first_split)
                part = slice(start, start + span.stop - first.position)
                batch = TensorBatch(
                    members[part], {key: t.part(part) for key, t in finished.items()}
                )
                pieces.append(((number, file), batch))
                placed += [(name, member.position - span.start) for member in batch.members]
                start = part.stop
            self._manifest.add(rows, finished[MAIN].metadata, placed)
            yield from pieces

    def _finish(self, rows: Rows) -> dict[str, Finished]:
        samples, tile = [m.sample for m in rows.members], rows.members[0].tensors[MAIN].tile
        tensors = self._output.tensors
        self._job.tick(0 if tile and tile.tile else len(samples))
        if tile is None:
            prepared = self.supply.fetch(samples, rows.entries)
            return tensors.finish_batch(prepared, [sample.label for sample in samples])
        if not self._tiles or self._tiles[0] is not samples[0]:
            self._tiles = None  # Free the previous image before reading the next.
            images = [column[0] for column in self.supply.fetch(samples, rows.entries)]
            self._tiles = samples[0], tensors.finish_tiles(images, samples[0].label)
        return self._tiles[1](tile.tile)

"""Turn cached pixels into the files of one shard, and write its receipt."""

import contextlib
import importlib
import os
import shutil
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import msgspec

from tensorbake.builder.jobs.assignment import Assignment
from tensorbake.builder.jobs.details import append_record, write_details
from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.members import Decoded
from tensorbake.builder.jobs.pixels import PixelSupply
from tensorbake.builder.jobs.workers import run_tasks
from tensorbake.builder.outputs.folder import stamp_of
from tensorbake.builder.outputs.writer import OutputWriter, Written
from tensorbake.builder.records import EmitShard, PackFiles, Receipt, Row, Totals
from tensorbake.builder.state import flat
from tensorbake.formats import BaseFormat, Item, OutputFile, Placed, add_statistics
from tensorbake.recipes.tensors import MAIN

ROWS_IN_A_RECORD = 1024
TASKS_FOR_A_WORKER = 8

_encode_json = msgspec.json.Encoder().encode


class _Result(NamedTuple):
    written: dict[str, Written]
    statistics: list[tuple[int, str, Any]]  # for each file that has any: its number and name too


def emit_shard(job: Job) -> None:
    build, output = job.build, job.build.load_format()
    shard = next(one for one in build.emit_shards if one.job == job.name)
    assignment = Assignment(job, shard, output)
    scratch = job.state.scratch / flat(job.name)
    scratch.mkdir(exist_ok=True)
    # A file with a rejected sample cannot be written, and `screen_samples` will say why.
    files = range(0) if assignment.has_rejects() else assignment.files
    step = max(
        1, len(files) // (job.threads * TASKS_FOR_A_WORKER) if job.threads > 1 else len(files)
    )
    tasks = [files[start : start + step] for start in range(0, len(files), step)]
    row_files = {task: f"{scratch}/rows-{task.start}" for task in tasks}
    importlib.import_module("tensorbake.imaging.canvas")  # once, for all workers

    def work(own: Iterator[range]) -> _Result:
        return _Emitter(job, shard, output, assignment, str(scratch)).emit(own, row_files)

    results = run_tasks(job, tasks, work)
    written = {name: one for result in results for name, one in result.written.items()}
    statistics = None
    for _, name, sums in sorted(chain.from_iterable(result.statistics for result in results)):
        statistics = add_statistics(statistics, sums, name)
    names = sorted(written)
    totals = Totals(
        {name: written[name].digest for name in names},
        [written[name].signature for name in names],
        None if statistics is None else statistics.tobytes(),
        assignment.dropped(),
    )
    details = job.state.details_of(job.name)
    write_details(details, totals, list(row_files.values()), str(scratch))
    shutil.rmtree(scratch)
    # Skipped and dropped samples are done with, too.
    job.counters.samples = sum(build.decode_shards[place].count for place in shard.sources)
    job.finish(Receipt(names, [written[name].stamp for name in names], stamp_of(str(details))))
    if not (build.target.cache or build.positions_shift):
        _drop_pixels(job, shard, output)


class _Emitter:
    """The work of one process."""

    def __init__(
        self, job: Job, shard: EmitShard, output: BaseFormat, assignment: Assignment, scratch: str
    ) -> None:
        self._job, self._split, self._output, self._assignment = (
            job,
            shard.split,
            output,
            assignment,
        )
        build = job.build
        self._supply = PixelSupply(job, output.tensors, len(assignment.files))
        # Each worker has a folder of its own, as the kernel locks a folder for every new file.
        scratch = f"{scratch}/{os.getpid()}"
        os.makedirs(scratch, exist_ok=True)
        self._writer = OutputWriter(job.state, build.folder, build.to_unpublish, scratch)
        self._further = [name for name in output.tensors.specs if name != MAIN]
        self._rows: list[Row] = []
        self._finisher: tuple[int, Callable[[int], Any]] | None = None

    def emit(self, tasks: Iterator[range], row_files: dict[range, str]) -> _Result:
        statistics = []
        with self._supply, contextlib.closing(self._writer):
            for task in tasks:
                with open(row_files[task], "wb") as row_file:
                    for number in task:
                        if found := self._emit_file(number, row_file):
                            statistics.append((number, *found))
                    self._flush_rows(row_file)
        self._job.counters.written = self._writer.changed
        return _Result(self._writer.written, statistics)

    def _emit_file(self, number: int, row_file: BinaryIO) -> tuple[str, Any] | None:
        counts, span = self._assignment.counts, self._assignment.span(number)
        members = self._assignment.members(span)
        if (first := next(members)) is None:  # It was skipped, and had this file to itself.
            return None
        name = self._output.file_name(number, first.member, counts)
        file = OutputFile(name, self._split, len(span), self._split == next(iter(counts)))

        def items() -> Iterator[Item]:
            for row, decoded in enumerate(chain([first], members)):
                assert decoded is not None
                yield self._finish(decoded, name, row)
                if len(self._rows) >= ROWS_IN_A_RECORD:
                    self._flush_rows(row_file)
                self._job.counters.samples += decoded.tile == 0
                self._job.tick()

        statistics = self._output.write(file, items(), self._writer.create)
        return None if statistics is None else (name, statistics)

    def _finish(self, decoded: Decoded, file: str, row: int) -> Item:
        member, source_place, tile, index, place = decoded
        entries = index.entries[place]
        if not self._finisher or self._finisher[0] != source_place:
            self._finisher = None
            prepared = [
                self._supply.fetch(member.sample, number, index.store_keys[number], entry)
                for number, entry in enumerate(entries)
            ]
            finisher = self._output.tensors.finisher(prepared, member.sample.label)
            self._finisher = source_place, finisher
        arrays, metadata = self._finisher[1](tile)
        fields = (
            {key: metadata[key] for key in metadata if key != "shape"}
            if "shape" in metadata
            else metadata
        )
        if self._further:
            fields = fields | {"tensors": self._further_tensors(Placed(member, file, row))}
        self._rows.append(
            Row(
                source_place - self._assignment.first_source,
                " ".join([entry.source_digest for entry in entries]),
                file,
                row,
                member.source_size,
                member.tensors,
                _encode_json(fields),
            )
        )
        return Item(member, arrays, metadata)

    def _further_tensors(self, placed: Placed) -> dict[str, Any]:
        found = {}
        for name in self._further:
            shape, dtype, _ = placed.member.tensors[name]
            found[name] = {
                "file": self._output.file_of(name, placed),
                "shape": shape,
                "dtype": dtype,
            }
            if partner := self._output.tensors.specs[name].source:
                found[name]["source"] = (placed.member.sample.partners or {})[partner].source
        return found

    def _flush_rows(self, row_file: BinaryIO) -> None:
        append_record(row_file, self._rows)
        self._rows = []


def _drop_pixels(job: Job, shard: EmitShard, output: BaseFormat) -> None:
    """Without a cache they were only on their way from one rule to the next."""
    supply = PixelSupply(job, output.tensors, 0)
    for place in shard.sources:
        decode_job = job.build.decode_shards[place].job
        for key in job.read(job.state.file(decode_job), PackFiles).store_keys:
            supply.store(key).remove_packs(flat(decode_job))

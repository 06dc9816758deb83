"""The manifest. `emit_shard` jobs write its lines, and `publish_target` joins them.

A change of labels must not make those jobs stale, so each line has two gaps, marked by zero bytes:
for the label, and for the rest of what the dataset says about the sample.
"""

import functools
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import xxhash

from tensorbake.builder.jobs.assignment import Assignment, Rows
from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.records import Receipt
from tensorbake.builder.state import flat
from tensorbake.formats import BaseFormat, Placed, Sink
from tensorbake.recipes.tensors import MAIN
from tensorbake.samples import Sample, file_of
from tensorbake.support.files import write_record

LINES_IN_A_PART = 8192
LINE = b'{"source":%b,"file":%b,"row":%d,"label":\0%b\0%b}\n'

_encode = msgspec.json.Encoder().encode
_source_digest = itemgetter(0)


class Part(msgspec.Struct):
    shard: int  # relative to the job's first shard, so it stays valid when earlier shards change
    sources: list[int]  # each line's index in that shard
    lines: bytes
    inputs: bytes  # each line's source and digests, which make up the provenance's `input_digest`


class PartWriter:
    def __init__(self, job: TargetJob, output: BaseFormat, assignment: Assignment) -> None:
        self._job, self._output = job, output
        self._first_shard, self._prefix = assignment.first_shard, flat(assignment.job_name)
        self._further = [name for name in output.tensors.specs if name != MAIN]
        self._position = self._shard = 0
        self._sources: list[int] = []
        self._lines: list[bytes] = []
        self._inputs: list[str] = []
        self.parts: dict[int, str] = {}  # names in `State.details`, by first sample position

    def add(
        self, rows: Rows, metadata: Sequence[dict[str, Any]], placed: list[tuple[str, int]]
    ) -> None:
        """`placed` has each sample's file and row."""
        first = rows.members[0]
        if rows.shard != self._shard or len(self._lines) >= LINES_IN_A_PART:
            self.flush()
        if not self._lines:
            self._position, self._shard = first.position, rows.shard
        shape, dtype, _ = first.tensors[MAIN]
        shared = _fields({"shape": shape, "dtype": dtype, "split": first.split})
        previous, fields = None, b""
        columns = zip(rows.members, rows.entries, metadata, placed, strict=True)
        for member, entries, values, (file, row) in columns:
            if self._further:
                values = values | {"tensors": self._further_tensors(Placed(member, file, row))}
            if values is not previous:
                previous, fields = values, _fields({k: values[k] for k in values if k != "shape"})
            source = member.sample.source
            self._lines.append(LINE % (_encode(source), _encode(file), row, shared, fields))
            self._inputs += source, " ".join(map(_source_digest, entries))
        self._sources += rows.sources

    def flush(self) -> None:
        if self._lines:
            name = self.parts[self._position] = f"{self._prefix}-{self._position}"
            lines, inputs = b"".join(self._lines), "\0".join([*self._inputs, ""]).encode()
            part = Part(self._shard - self._first_shard, self._sources, lines, inputs)
            write_record(self._job.state.details / name, part)
            self._sources, self._lines, self._inputs = [], [], []

    def _further_tensors(self, placed: Placed) -> dict[str, Any]:
        found = {}
        for name in self._further:
            shape, dtype, _ = placed.member.tensors[name]
            file = self._output.file_of(name, placed)
            found[name] = {"file": file, "shape": shape, "dtype": dtype}
            if partner := self._output.tensors.specs[name].source:
                found[name]["source"] = file_of(placed.member.sample, partner).source
        return found


def write_manifest(
    job: TargetJob, receipts: Sequence[Receipt], file: Sink
) -> tuple[list[int | None], str]:
    """Returns the labels, and a digest of the sources."""
    labels: list[int | None] = []
    inputs = xxhash.xxh3_128()
    samples_of = functools.lru_cache(1)(job.samples_of)
    pairs = zip(job.build.emit_shards, receipts, strict=True)
    for first, name in ((s.sources[0], n) for s, receipt in pairs for n in receipt.manifest_parts):
        part = job.read(job.state.details / name, Part)
        shard = samples_of(job.build.decode_shards[first + part.shard])
        samples = [shard[source] for source in part.sources]
        keys = [(sample.label, sample.group) for sample in samples]
        common = {key: (_encode(key[0]), _annotations(key[1])) for key in set(keys)}
        gaps = [
            (common[key][0], _annotations(s.group, s)) if s.extra or s.box else common[key]
            for key, s in zip(keys, samples, strict=True)
        ]
        pieces = [b""] * (4 * len(samples) + 1)
        pieces[::2], pieces[1::2] = part.lines.split(b"\0"), chain.from_iterable(gaps)
        file.write(b"".join(pieces))
        labels += [label for label, _ in keys]
        inputs.update(part.inputs)
    return labels, inputs.hexdigest()


def _annotations(group: str, sample: Sample | None = None) -> bytes:
    values: dict[str, Any] = {"class": group} if group else {}
    if sample:
        values |= (sample.extra or {}) | ({"box": sample.box} if sample.box else {})
    return _fields(values)


def _fields(values: dict[str, Any]) -> bytes:
    """The values as JSON members with a leading comma, to append inside an object."""
    return b"," + _encode(values)[1:-1] if values else b""

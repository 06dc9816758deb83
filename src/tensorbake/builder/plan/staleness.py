"""Name every job of a target by what decides its result, and find those that must run."""

from itertools import pairwise
from typing import NamedTuple, TypeVar

import msgspec

from tensorbake.builder.outputs.folder import Folder
from tensorbake.builder.outputs.ownership import has_unfinished_run
from tensorbake.builder.plan.attempts import Attempts, NamedJob
from tensorbake.builder.plan.fingerprints import labels_of, make_fingerprints, sources_of
from tensorbake.builder.plan.resolve import Resolved
from tensorbake.builder.plan.sharding import Cut, cut
from tensorbake.builder.records import (
    Completion,
    DecodeShard,
    EmitShard,
    PackFiles,
    Receipt,
    Schedule,
    Validation,
)
from tensorbake.builder.state import DEMO, PIXELS, PUBLISHED, RECEIPTS, SCREENS, State
from tensorbake.cache import pixels_folder
from tensorbake.config.model import Config
from tensorbake.formats import Member
from tensorbake.support.digests import fingerprint
from tensorbake.support.files import read_record

T = TypeVar("T")


class Jobs(Schedule, frozen=True, kw_only=True):
    """What holding the jobs against the disk found."""

    stale: frozenset[str]  # the jobs that will run
    intact: frozenset[str]  # outputs that their receipts still vouch for
    altered: list[str]  # outputs that changed behind their backs
    pixels_lost: bool


class _Shard(NamedTuple):
    split: str
    start: int
    size: int
    sources: str
    labels: str


class _Check(NamedTuple):
    """A receipt, held against its files."""

    is_valid: bool
    files: list[str]
    altered: list[str]


class StalenessCheck:
    """It only reads the disk."""

    def __init__(
        self,
        config: Config,
        resolved: Resolved,
        folder: Folder,
        cache_dir: str,
        use_conda: bool,
        model: object,
    ) -> None:
        self._resolved, self._folder, self._cache_dir = resolved, folder, cache_dir
        self._state = State.of_target(config.output_dir, resolved.name)
        self._attempts = Attempts(self._state)
        self._skip = config.on_error == "skip"
        output = resolved.format
        self._shift = output.positional and (self._skip or output.pipeline.makes_tiles)
        self._counts = {split: len(samples) for split, samples in resolved.splits.items()}
        self._shards: list[_Shard] = []
        self._cuts: list[tuple[Cut, list[int]]] = []
        partners = sorted({tensor.source for tensor in resolved.tensors.inputs if tensor.source})
        for split, samples in resolved.splits.items():
            for piece in cut(split, samples, output, config.shard_size):
                first = len(self._shards)
                for start, stop in pairwise(piece.bounds):
                    shard = samples[start:stop]
                    prints = sources_of(shard, partners), labels_of(shard)
                    self._shards.append(_Shard(split, start, len(shard), *prints))
                self._cuts.append((piece, list(range(first, len(self._shards)))))
        sources, labels = [s.sources for s in self._shards], [s.labels for s in self._shards]
        self._prints = make_fingerprints(config, resolved, folder, use_conda, sources, labels)
        if model:  # Other inputs need another validation, and so another run.
            description = fingerprint(self._prints.description, model)
            self._prints = msgspec.structs.replace(self._prints, description=description)

    def jobs(self) -> Jobs:
        name = self._attempts.name
        emit_prints = [self._emit_fingerprint(*entry) for entry in self._cuts]
        checks = [self._check_receipt(key) for key in emit_prints]
        emits = [
            name(RECEIPTS, key, c.is_valid) for key, c in zip(emit_prints, checks, strict=True)
        ]
        checks.append(self._check_completion(emits))
        publish = name(PUBLISHED, fingerprint(self._prints), checks[-1].is_valid)
        decodes, pixels_lost = self._decode_jobs(emits)
        screen_print = self._screen_fingerprint(decodes)
        screen = name(SCREENS, screen_print, bool(self._read(SCREENS, screen_print, Validation)))
        demo = self._demo_job() if self._resolved.is_demo else None
        every = [*emits, publish, *decodes, screen]
        if demo and any(job.is_stale for job in decodes):
            every.append(demo)
        altered = [file for check in checks for file in check.altered]
        return Jobs(
            fingerprints=self._prints,
            positions_shift=self._shift,
            demo_job=demo.name if demo else None,
            decode_shards=[
                DecodeShard(job.name, *shard[:3])
                for job, shard in zip(decodes, self._shards, strict=True)
            ],
            screen_job=screen.name,
            emit_shards=[
                EmitShard(job.name, piece.split, piece.first_file, piece.stop_file, sources)
                for job, (piece, sources) in zip(emits, self._cuts, strict=True)
            ],
            publish_job=publish.name,
            # Once a target is finished, the files between its jobs no longer matter.
            stale=frozenset(job.name for job in every if job.is_stale and publish.is_stale),
            intact=frozenset(file for c in checks for file in c.files).difference(altered),
            altered=altered,
            pixels_lost=pixels_lost,
        )

    def _emit_fingerprint(self, piece: Cut, sources: list[int]) -> str:
        output, prints, count = self._resolved.format, self._prints, self._counts[piece.split]
        shards = [self._shards[index] for index in sources]
        parts: list[object] = [
            (prints.geometry, prints.values, prints.format, self._shift),
            (piece.split, piece.split == next(iter(self._counts))),
            [shard.sources for shard in shards],
            [shard.labels for shard in shards if output.embeds_labels],
        ]
        if self._shift:
            # Which samples fill these files is known only once all have been decoded.
            parts += [piece[1:3], prints.sources, prints.labels if output.embeds_labels else None]
        elif output.positional:
            files = range(piece.first_file, piece.stop_file + 1)
            parts += [piece.first_file, [output.file_start(index, count) for index in files]]
            if not output.names_need_pixels:  # A name may also depend on the splits before it.
                start = piece.bounds[0]
                first = Member(self._resolved.splits[piece.split][start], piece.split, start)
                parts.append(output.file_name(piece.first_file, first, self._counts))
        return fingerprint(parts)

    def _screen_fingerprint(self, decodes: list[NamedJob]) -> str:
        """Labels count only where validation reads them, as a new one may restart later jobs."""
        output, prints = self._resolved.format, self._prints
        keys = msgspec.to_builtins(output.keys)
        reads_more = output.embeds_labels or keys.get("lists") or self._resolved.target.model
        return fingerprint(
            [job.name for job in decodes],
            (self._skip, prints.values, prints.format, keys),
            (prints.labels, prints.description) if reads_more else None,
        )

    def _decode_jobs(self, emits: list[NamedJob]) -> tuple[list[NamedJob], bool]:
        """Pixels matter only to a job that is about to read them, so a lost cache costs nothing."""
        pairs = zip(emits, self._cuts, strict=True)
        read = {index for job, (_, sources) in pairs if job.is_stale for index in sources}
        jobs, pixels_lost = [], False
        for index, shard in enumerate(self._shards):
            key = fingerprint(self._prints.geometry, shard.split, shard.sources)
            packs = self._read(PIXELS, key, PackFiles)
            is_read = index in read or (self._shift and bool(read))
            is_lost = bool(packs and is_read and not self._are_cached(packs))
            pixels_lost |= is_lost
            jobs.append(self._attempts.name(PIXELS, key, bool(packs) and not is_lost))
        return jobs, pixels_lost

    def _demo_job(self) -> NamedJob:
        stamps = {samples[0].stamp for samples in self._resolved.splits.values()}
        key = fingerprint(msgspec.to_builtins(self._resolved.dataset), stamps)
        receipt, folder = self._read(DEMO, key, Receipt), Folder(str(self._state.demo_data))
        is_intact = receipt is not None and not folder.altered(receipt.files, receipt.stamps)
        return self._attempts.name(DEMO, key, is_intact)

    def _check_receipt(self, key: str) -> _Check:
        if (receipt := self._read(RECEIPTS, key, Receipt)) is None:
            return _Check(False, [], [])
        altered = self._folder.altered(receipt.files, receipt.stamps)
        details = Folder(str(self._state.details))
        lost = details.altered(receipt.manifest_parts, receipt.manifest_stamps)
        return _Check(not (altered or lost), receipt.files, altered)

    def _check_completion(self, emits: list[NamedJob]) -> _Check:
        completion = self._read(PUBLISHED, fingerprint(self._prints), Completion)
        if completion is None or has_unfinished_run(self._state):
            return _Check(False, [], [])
        altered = self._folder.altered(completion.files, completion.stamps)
        same_receipts = emits == [NamedJob(job, False) for job in completion.receipts]
        return _Check(same_receipts and not altered, completion.files, altered)

    def _are_cached(self, packs: PackFiles) -> bool:
        folder = pixels_folder(self._cache_dir)
        pairs = zip(packs.store_keys, packs.packs, strict=True)
        return all((folder / key / name).exists() for key, names in pairs for name in names)

    def _read(self, stage: str, key: str, model: type[T]) -> T | None:
        job = self._attempts.existing(stage, key)
        return read_record(self._state.file(job), model) if job else None

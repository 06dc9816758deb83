"""Name every job of a target by what decides its result, and find those that must run."""

import functools
import os
from itertools import pairwise
from typing import NamedTuple, TypeVar

import msgspec

from tensorbake.builder.outputs.folder import Folder
from tensorbake.builder.outputs.ownership import has_unfinished_run
from tensorbake.builder.plan.attempts import Attempts, NamedJob
from tensorbake.builder.plan.fingerprints import labels_of, make_fingerprints, place_of, sources_of
from tensorbake.builder.plan.resolve import Resolved
from tensorbake.builder.plan.sharding import Cut, cut
from tensorbake.builder.records import (
    Completion,
    DecodeShard,
    EmitShard,
    Observed,
    PackFiles,
    Receipt,
    Schedule,
    Validation,
    Verified,
)
from tensorbake.builder.state import DEMO, PIXELS, PUBLISHED, RECEIPTS, SCREENS, State
from tensorbake.cache import pixels_folder
from tensorbake.config.model import Config
from tensorbake.formats import Member
from tensorbake.support.digests import fingerprint
from tensorbake.support.files import read_record
from tensorbake.support.wording import printable
from tensorbake.user_code.reads import Read

T = TypeVar("T")

MAX_DOUBTS = 3


class Jobs(Schedule, frozen=True, kw_only=True):
    """A target's jobs, and the result of checking them against the disk."""

    stale: frozenset[str]  # the jobs that will run
    intact: frozenset[str]  # outputs that still match their receipts
    altered: list[str]  # outputs that changed or went missing since they were written
    pixels_lost: bool
    doubts: list[str]  # why results of the user's functions are no longer valid


class _Shard(NamedTuple):
    split: str
    start: int
    size: int
    sources: str
    labels: str


class _Check(NamedTuple):
    """The result of checking a receipt against its files."""

    is_valid: bool
    files: list[str]
    altered: list[str]


class StalenessCheck:
    """Names a target's jobs and finds the stale ones, without writing to the disk."""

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
        self._place, self._doubts = place_of(resolved), dict[str, None]()
        # `jobs` loops until it finds no more stale jobs, so cache what it reads from the disk.
        self._check_receipt = functools.cache(self._hold_receipt)
        self._decoded = functools.cache(self._read_decoded)
        self._renewed = functools.cache(Read.renewed)
        self._verified = read_record(self._state.verified, Verified) or {}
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
                    sources = sources_of(shard, partners, resolved.tensors.needs_records)
                    prints = sources, labels_of(shard)
                    self._shards.append(_Shard(split, start, len(shard), *prints))
                self._cuts.append((piece, list(range(first, len(self._shards)))))
        of_shards = [s.sources for s in self._shards], [s.labels for s in self._shards]
        self.fingerprints = make_fingerprints(config, resolved, folder, use_conda, *of_shards)
        if model:  # A model with different inputs must be validated again.
            description = fingerprint(self.fingerprints.description, model)
            self.fingerprints = msgspec.structs.replace(self.fingerprints, description=description)

    def jobs(self) -> Jobs:
        read: set[int] = set()  # the shards whose pixels a stale job will read
        while True:
            decodes, pixels_lost = self._decode_jobs(read)
            screen = self._screen_job(decodes)
            emits, checks = self._emit_jobs(decodes, screen)
            pairs = zip(emits, self._cuts, strict=True)
            wanted = {index for job, (_, sources) in pairs if job.is_stale for index in sources}
            if wanted <= read:
                break
            read |= wanted
        checks.append(self._check_completion(emits))
        publish = self._attempts.name(
            PUBLISHED, fingerprint(self.fingerprints), checks[-1].is_valid
        )
        demo = self._demo_job() if self._resolved.is_demo else None
        every = [*emits, publish, *decodes, screen]
        if demo and any(job.is_stale for job in decodes):
            every.append(demo)
        altered = [file for check in checks for file in check.altered]
        return Jobs(
            fingerprints=self.fingerprints,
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
            doubts=list(self._doubts),
        )

    def _emit_jobs(
        self, decodes: list[NamedJob], screen: NamedJob
    ) -> tuple[list[NamedJob], list[_Check]]:
        """Name the `emit_shard` jobs, and check their receipts.

        No fingerprint covers what a user's function reads, so the key includes the name of the job
        that observed those reads.
        """
        jobs, checks = [], []
        for piece, sources in self._cuts:
            key, basis = self._emit_fingerprint(piece, sources), list[NamedJob]()
            if self._resolved.format.functions or (
                self._resolved.tensors.functions and self._shift
            ):
                basis = [screen]
            elif self._resolved.tensors.functions:
                basis = [decodes[index] for index in sources]
            key = fingerprint(key, [job.name for job in basis]) if basis else key
            checks.append(self._check_receipt(key))
            is_valid = checks[-1].is_valid and not any(job.is_stale for job in basis)
            jobs.append(self._attempts.name(RECEIPTS, key, is_valid))
        return jobs, checks

    def _emit_fingerprint(self, piece: Cut, sources: list[int]) -> str:
        output, prints, count = self._resolved.format, self.fingerprints, self._counts[piece.split]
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

    def _screen_job(self, decodes: list[NamedJob]) -> NamedJob:
        """Name the `screen_samples` job.

        Labels are in its key only if validation reads them, because a new name may restart later
        jobs.
        """
        output, prints, target = self._resolved.format, self.fingerprints, self._resolved.target
        keys = msgspec.to_builtins(output.keys)
        reads_more = output.embeds_labels or keys.get("lists") or target.model
        key = fingerprint(
            [job.name for job in decodes],
            (self._skip, prints.values, prints.format, keys),
            (prints.labels, prints.description) if reads_more or target.list_functions else None,
        )
        validation = self._read(SCREENS, key, Validation)
        is_valid = validation is not None and self._stands(validation)
        if self._resolved.tensors.functions and any(job.is_stale for job in decodes):
            is_valid = False
        return self._attempts.name(SCREENS, key, is_valid)

    def _decode_jobs(self, read: set[int]) -> tuple[list[NamedJob], bool]:
        """Name the `decode_shard` jobs, and say whether any needed pixels are lost.

        Lost pixels count only for the shards in `read`, so a cleared cache alone rebuilds nothing.
        """
        jobs, pixels_lost = [], False
        for index, shard in enumerate(self._shards):
            key = fingerprint(self.fingerprints.geometry, shard.split, shard.sources)
            packs = self._decoded(key)
            is_read = index in read or (self._shift and bool(read))
            is_lost = bool(packs and is_read and not self._are_cached(packs))
            pixels_lost |= is_lost
            jobs.append(self._attempts.name(PIXELS, key, bool(packs) and not is_lost))
        return jobs, pixels_lost

    def _read_decoded(self, key: str) -> PackFiles | None:
        packs = self._read(PIXELS, key, PackFiles)
        if packs and packs.reads is None and self._resolved.tensors.functions:
            self._doubts["an earlier release did not observe what your function reads"] = None
            return None
        return packs if packs and self._stands(packs) else None

    def _demo_job(self) -> NamedJob:
        stamps = {samples[0].stamp for samples in self._resolved.splits.values()}
        key = fingerprint(msgspec.to_builtins(self._resolved.dataset), stamps)
        receipt, folder = self._read(DEMO, key, Receipt), Folder(str(self._state.demo_data))
        is_intact = receipt is not None and not folder.altered(receipt.files, receipt.stamps)
        return self._attempts.name(DEMO, key, is_intact)

    def _hold_receipt(self, key: str) -> _Check:
        if (receipt := self._read(RECEIPTS, key, Receipt)) is None:
            return _Check(False, [], [])
        altered = self._folder.altered(receipt.files, receipt.stamps)
        if altered and self._verified:
            then = dict(zip(receipt.files, receipt.stamps, strict=True))
            others = [self._verified.get((name, then[name]), then[name]) for name in altered]
            altered = self._folder.altered(altered, others)
        details = Folder(str(self._state.details))
        lost = details.altered(receipt.manifest_parts, receipt.manifest_stamps)
        return _Check(not (altered or lost), receipt.files, altered)

    def _check_completion(self, emits: list[NamedJob]) -> _Check:
        completion = self._read(PUBLISHED, fingerprint(self.fingerprints), Completion)
        if completion is None or has_unfinished_run(self._state):
            return _Check(False, [], [])
        altered = self._folder.altered(completion.files, completion.stamps)
        same_receipts = emits == [NamedJob(job, False) for job in completion.receipts]
        return _Check(
            same_receipts and not altered and self._stands(completion), completion.files, altered
        )

    def _stands(self, record: Observed) -> bool:
        """Whether the user's functions would do the same again."""
        doubt = ""
        if record.has_failures:
            doubt = "your function failed on some images, which are tried again in every run"
        elif record.reads and record.place != self._place:
            doubt = "your function may read other files from where things lie now"
        elif other := next((one for one in record.reads or () if not self._renewed(one)), None):
            doubt = f"{printable(os.fsdecode(other.path))}, which your function read, has changed"
        if doubt and len(self._doubts) < MAX_DOUBTS:
            self._doubts[doubt] = None
        return not doubt

    def _are_cached(self, packs: PackFiles) -> bool:
        folder = pixels_folder(self._cache_dir)
        pairs = zip(packs.store_keys, packs.packs, strict=True)
        return all((folder / key / name).exists() for key, names in pairs for name in names)

    def _read(self, stage: str, key: str, model: type[T]) -> T | None:
        job = self._attempts.existing(stage, key)
        return read_record(self._state.file(job), model) if job else None

"""Name every job of a target by what decides its result, and find those that must run."""

import os
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec

from tensorbake.builder.outputs.folder import CHECKSUMS, Folder, stamp_of
from tensorbake.builder.outputs.ownership import has_unsealed_files
from tensorbake.builder.plan.fingerprints import Fingerprints, labels_of, sources_of
from tensorbake.builder.plan.generations import Generations
from tensorbake.builder.plan.resolve import Resolved, folder_of, resolve
from tensorbake.builder.plan.sharding import Cut, cut, shard_size
from tensorbake.builder.records import (
    Basis,
    Build,
    Bundle,
    PixelIndex,
    Receipt,
    Screening,
    Seal,
    Shard,
)
from tensorbake.builder.state import DEMO, PIXELS, RECEIPTS, SCREENS, SEALS, State
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.config.model import Config
from tensorbake.sources.sample import Sample
from tensorbake.support.digests import fingerprint
from tensorbake.support.files import read_record


@dataclass
class Plan:
    resolved: Resolved
    state: State
    build: Build
    stale: set[str] = field(default_factory=set)  # the jobs that will run
    intact: set[str] = field(default_factory=set)  # outputs that their receipts still vouch for
    altered: list[str] = field(default_factory=list)  # and those changed behind their backs
    pixels_lost: bool = False

    @property
    def goals(self) -> list[str]:
        """What the target's rule asks for. Snakemake would not remake a missing intermediate."""
        return [*(bundle.job for bundle in self.build.bundles), self.build.seal_job]

    @property
    def has_earlier_outputs(self) -> bool:
        return self.state.owned.exists() or os.path.exists(self.build.folder.path(CHECKSUMS))

    def samples_of(self, shard: Shard) -> list[Sample]:
        return self.resolved.splits[shard.split][shard.start : shard.start + shard.count]

    def size_of(self, bundle: Bundle) -> int:
        return sum(self.build.shards[index].count for index in bundle.shards)


def make_plan(config: Config, name: str, use_conda: bool = False) -> Plan:
    return _Planner(config, resolve(config, name), use_conda).plan()


class _Planner:
    def __init__(self, config: Config, resolved: Resolved, use_conda: bool) -> None:
        self.resolved = resolved
        self.state = State.of_target(config.output_dir, resolved.name)
        self.generations = Generations(self.state)
        self.folder = folder_of(config, resolved.name)
        self.prints = Fingerprints(config, resolved, self.folder, use_conda)
        self.shards: list[Shard] = []
        self.cuts: list[tuple[str, Cut, list[int]]] = []
        self.sources: list[str] = []
        self.labels: list[str] = []
        for split, samples in resolved.splits.items():
            self._cut_split(split, samples, config.shard_size)
        build = Build(
            name=resolved.name,
            target=resolved.target,
            dataset=msgspec.to_builtins(resolved.dataset),
            pipeline=resolved.pipeline.spec,
            folder=self.folder,
            cache_dir=config.cache_dir,
            limits=config.limits,
            skip=config.on_error == "skip",
            demo_job=None,
            counts={split: len(samples) for split, samples in resolved.splits.items()},
            class_names=resolved.class_names,
            basis=self.prints.basis(self.sources, self.labels),
            shards=self.shards,
        )
        self.result = Plan(resolved, self.state, build, self.generations.stale)

    def plan(self) -> Plan:
        build, stale = self.result.build, self.generations.stale
        closes_up = build.closes_up(self.resolved.format)
        build.bundles = [self._bundle(*entry, build.basis, closes_up) for entry in self.cuts]
        build.seal_job = self.generations.job(SEALS, fingerprint(build.basis), self._seal_is_true)
        is_finished = not stale

        # Pixels matter only to a job that is about to read them, so a deleted cache costs nothing.
        needed = {i for bundle in build.bundles if bundle.job in stale for i in bundle.shards}
        for index, shard in enumerate(self.shards):
            is_read = index in needed or (closes_up and bool(needed))
            shard.job = self.generations.job(
                PIXELS,
                fingerprint(self.prints.geometry, shard.split, self.sources[index]),
                self._pixels_are_there if is_read else self._index_is_whole,
            )
        build.screen_job = self.generations.job(
            SCREENS,
            fingerprint([shard.job for shard in self.shards], build.skip),
            lambda job: read_record(self.state.file(job), Screening) is not None,
        )
        if self.resolved.is_demo:
            build.demo_job = self.generations.job(
                DEMO,
                fingerprint(
                    build.dataset, {self.result.samples_of(s)[0].stamp for s in self.shards}
                ),
                self._demo_is_intact,
            )
            if not any(shard.job in stale for shard in self.shards):
                stale.discard(build.demo_job)
        if is_finished:
            stale.clear()
        return self.result

    def _cut_split(self, split: str, samples: list[Sample], size: int | None) -> None:
        size = size or shard_size(len(samples), self.resolved.pipeline.estimate_bytes()[1])
        for one in cut(samples, self.resolved.format, size):
            first = len(self.shards)
            for start, stop in pairwise(one.bounds):
                self.shards.append(Shard("", split, start, stop - start))
                self.sources.append(sources_of(samples[start:stop]))
                self.labels.append(labels_of(samples[start:stop]))
            self.cuts.append((split, one, list(range(first, len(self.shards)))))

    def _bundle(
        self, split: str, one: Cut, shards: list[int], basis: Basis, closes_up: bool
    ) -> Bundle:
        output, counts = self.resolved.format, self.result.build.counts
        first = self.resolved.splits[split][one.bounds[0]]
        pieces = range(one.first_piece, one.stop_piece + 1)
        parts: list[object] = [
            (basis.geometry, basis.values, basis.format, closes_up),
            output.piece_name(split, one.first_piece, first, counts),
            split == next(iter(counts)),
            [output.piece_start(index, counts[split]) - one.bounds[0] for index in pieces],
            [self.sources[index] for index in shards],
            [self.labels[index] for index in shards if output.embeds_labels],
        ]
        if closes_up:
            # Which samples fill these pieces is known only once all have been decoded.
            parts += [basis.sources, basis.labels if output.embeds_labels else None]
        job = self.generations.job(RECEIPTS, fingerprint(parts), self._receipt_is_true)
        return Bundle(job, split, one.first_piece, one.stop_piece, shards)

    def _receipt_is_true(self, job: str) -> bool:
        receipt = read_record(self.state.file(job), Receipt)
        if receipt is None:
            return False
        details_are_whole = stamp_of(str(self.state.details_of(job))) == receipt.details_stamp
        return self._files_are_intact(receipt) and details_are_whole

    def _seal_is_true(self, job: str) -> bool:
        seal = read_record(self.state.file(job), Seal)
        return (
            seal is not None
            and not has_unsealed_files(self.state)
            and self._files_are_intact(seal)
            and not self.generations.stale
            and seal.receipts == [bundle.job for bundle in self.result.build.bundles]
        )

    def _files_are_intact(self, record: Receipt | Seal) -> bool:
        altered = self.folder.altered(record.files, record.stamps)
        self.result.intact.update(record.files)
        self.result.intact.difference_update(altered)
        self.result.altered += altered
        return not altered

    def _demo_is_intact(self, job: str) -> bool:
        receipt, folder = read_record(self.state.file(job), Receipt), str(self.state.demo_data)
        return receipt is not None and not Folder(folder).altered(receipt.files, receipt.stamps)

    def _index_is_whole(self, job: str) -> bool:
        return not self.generations.stale or bool(read_record(self.state.file(job), PixelIndex))

    def _pixels_are_there(self, job: str) -> bool:
        index, build = read_record(self.state.file(job), PixelIndex), self.result.build
        if index is None:
            return False
        store = PixelStore(build.cache_dir, index.store_key, build.limits)
        are_there = all(store.has(digest) for digest in index.digests if digest)
        self.result.pixels_lost |= not are_there
        return are_there

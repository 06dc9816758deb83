"""Get a sample's prepared pictures: from the cache, or else from its files."""

import os
from collections import Counter
from typing import NamedTuple

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.workers import working_on
from tensorbake.builder.records import CacheEntry
from tensorbake.builder.state import flat
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.errors import BadSample, UserError
from tensorbake.imaging import ImageArray, SourceImage
from tensorbake.recipes.tensors import TensorSet
from tensorbake.sources import SampleReader
from tensorbake.sources.sample import Sample
from tensorbake.support.digests import digest


class Found(NamedTuple):
    pictures: list[ImageArray]
    entry: CacheEntry


class PixelSupply:
    """A context manager for each worker. Make it before they fork, so that they share its start."""

    def __init__(self, job: Job, tensors: TensorSet, expected: int) -> None:
        self._job, self._tensors, self._inputs = job, tensors, tensors.inputs
        self._expected = expected
        uses = Counter(one.source for one in self._inputs)
        self._shared = {source for source, count in uses.items() if count > 1}
        self._stores: dict[str, PixelStore] = {}
        self._last: dict[str | None, tuple[tuple[object, ...], SourceImage]] = {}
        self._is_started = False

    def __enter__(self) -> "PixelSupply":
        self._reader = SampleReader(self._job.build.limits)
        return self

    def __exit__(self, *exception: object) -> None:
        self._reader.__exit__(*exception)
        for store in self._stores.values():
            store.close()

    def start(self) -> None:
        """Load all that preparing needs, the user's code too."""
        if self._is_started:
            return
        self._is_started = True
        planned, found = self._job.build.code_files, self._tensors.code_files()
        for path in planned.keys() & found.keys():
            if planned[path] != found[path]:
                raise UserError(f"{path} changed after the run was planned. Run again.")
        for one in self._inputs:
            one.pipeline.start()
            self.store(one.key).load_index()

    def store(self, key: str) -> PixelStore:
        if key not in self._stores:
            build, writer = self._job.build, flat(self._job.name)
            self._stores[key] = PixelStore(
                build.cache_dir, key, build.limits, writer, self._expected
            )
        return self._stores[key]

    def prepare(self, sample: Sample, place: int) -> Found:
        """The pictures of the input at `place`. Raises BadSample."""
        one = self._inputs[place]
        partner, pipeline = one.source, one.pipeline
        own = sample if partner is None else (sample.partners or {})[partner]
        try:
            source = self._read(own, partner)
            source.box = sample.box
            source.is_shared = sample.box is not None or partner in self._shared
            store, name = self.store(one.key), pipeline.cache_name(source)
            if found := store.find(name):
                return Found(found[0], CacheEntry(source.digest, name, found[1]))
            if (old := store.find_in_version_1(name)) and (old := pipeline.upgrade(old, source)):
                pictures = [old]
            else:
                working_on(own.source)
                pictures = pipeline.prepare_source(source, self._job.build.limits)
                self._job.counters.decoded += source.decodes
                source.decodes = 0
        except BadSample as cause:
            raise (
                BadSample(f"its `{partner}`, {own.source}: {cause}") if partner else cause
            ) from None
        return Found(pictures, CacheEntry(source.digest, name, store.put(name, pictures)))

    def fetch(self, sample: Sample, place: int, key: str, entry: CacheEntry) -> list[ImageArray]:
        """What `decode_shard` prepared. If it was damaged or trimmed since, it is made again."""
        if pictures := self.store(key).read(entry.name, entry.location):
            return pictures
        self.start()
        try:
            found = self.prepare(sample, place)
        except BadSample as cause:
            raise UserError(f"{sample.source}: {cause}") from None
        if found.entry.source_digest != entry.source_digest:
            raise UserError(f"{sample.source} changed during the run. Run the same command again.")
        return found.pictures

    def _read(self, sample: Sample, partner: str | None) -> SourceImage:
        """The last file of each kind is kept, for a sample's other tensors and an image's boxes."""
        identity = sample.source, sample.path, sample.offset, sample.member
        if (last := self._last.get(partner)) and last[0] == identity:
            return last[1]
        self._last.pop(partner, None)
        data = self._reader.read(sample)
        path = os.fsdecode(sample.path) if sample.reader == "file" else None
        source = SourceImage(data, digest(data), sample.source, path)
        self._last[partner] = identity, source
        return source

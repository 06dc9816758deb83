"""Get samples' prepared images: from the cache, or else from their files."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, repeat
from operator import attrgetter

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.jobs.workers import working_on
from tensorbake.builder.records import CacheEntry, Prepared
from tensorbake.builder.state import flat
from tensorbake.cache.packs import Location
from tensorbake.cache.pixel_store import Images, PixelStore
from tensorbake.errors import BadSample, UserError
from tensorbake.imaging import Size, SourceImage
from tensorbake.recipes.pipeline import TensorSpec
from tensorbake.recipes.tensors import Input, TensorSet
from tensorbake.sources import SampleReader
from tensorbake.sources.sample import Sample, file_of
from tensorbake.support.digests import digest

# What was cached for a sample, its source's size, the warnings, and an entry for each input.
Cached = tuple[Prepared, Size | None, tuple[str, ...], tuple[CacheEntry, ...]]

_identity = attrgetter("source", "path", "offset", "member")


class PixelSupply:
    """A context manager for each worker. Make it before they fork, so that they share its start."""

    def __init__(self, job: Job, tensors: TensorSet, keys: list[str], expected: int) -> None:
        """`keys` name each input's store. About `expected` entries will be written to each."""
        build, writer = job.build, flat(job.name)
        self._job, self._tensors, self._keys = job, tensors, keys
        self._uses = Counter(tensor.source for tensor in tensors.inputs)
        self._stores = {
            key: PixelStore(build.cache_dir, key, build.limits, writer, expected) for key in keys
        }
        self._reader = SampleReader(build.limits)
        self._specs: dict[Prepared, Prepared] = {}
        self._is_started = False

    def __enter__(self) -> "PixelSupply":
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
        for tensor, key in zip(self._tensors.inputs, self._keys, strict=True):
            tensor.pipeline.start()
            self._stores[key].load_index()

    def prepare(self, samples: list[Sample]) -> list[Cached | str]:
        """Cache what is missing. A bad sample gives its reason."""
        streams = {partner: self._read(samples, partner) for partner in self._uses}
        inputs = [
            (t, self._stores[k]) for t, k in zip(self._tensors.inputs, self._keys, strict=True)
        ]
        results: list[Cached | str] = []
        for sample in samples:
            sources = {partner: next(stream) for partner, stream in streams.items()}
            try:
                found = [self._cache(sample, sources[t.source], t, store) for t, store in inputs]
            except BadSample as cause:
                results.append(str(cause))
            else:
                specs, sizes, warnings, entries = zip(*found, strict=True)
                warned = tuple(dict.fromkeys(sum(warnings, ()))) if any(warnings) else ()
                results.append((self._specs.setdefault(specs, specs), sizes[0], warned, entries))
            self._job.tick(1)
        for store in self._stores.values():
            store.flush()
        return results

    def fetch(
        self, samples: Sequence[Sample], entries: Sequence[tuple[CacheEntry, ...]]
    ) -> list[list[Images]]:
        """What `prepare` cached, by input and sample. What is gone since is made again."""
        found = []
        for number, column in enumerate(zip(*entries, strict=True)):
            digests, names, locations = zip(*column, strict=True)
            stored = self._stores[self._keys[number]].read_batch(names, locations)
            rows = zip(stored, samples, digests, strict=True)
            found.append([images or self._remake(s, number, d) for images, s, d in rows])
        return found

    def _remake(self, sample: Sample, number: int, source_digest: str) -> Images:
        self.start()
        tensor, store = self._tensors.inputs[number], self._stores[self._keys[number]]
        try:
            *_, entry = self._cache(
                sample, next(self._read([sample], tensor.source)), tensor, store
            )
        except BadSample as cause:
            raise UserError(f"{sample.source}: {cause}") from None
        if entry[0] != source_digest:
            raise UserError(f"{sample.source} changed during the run. Run the same command again.")
        return store.read_back(*entry[1:])

    def _read(
        self, samples: list[Sample], partner: str | None
    ) -> Iterator[SourceImage | BadSample]:
        """The boxes of one image get one source, so that it is read and decoded once."""
        files = [file_of(sample, partner) for sample in samples] if partner else samples
        runs = [list(run) for _, run in groupby(files, _identity)]
        is_shared = self._uses[partner] > 1 or samples[0].box is not None
        for run, content in zip(
            runs, self._reader.read_batch([run[0] for run in runs]), strict=True
        ):
            if isinstance(content, BadSample):
                yield from repeat(content, len(run))
                continue
            file, data = run[0], content.data
            path = os.fsdecode(file.path) if file.reader == "file" else None
            source = SourceImage(data, digest(data), file.source, path, content.pixels, is_shared)
            yield from repeat(source, len(run))

    def _cache(
        self, sample: Sample, source: SourceImage | BadSample, tensor: Input, store: PixelStore
    ) -> tuple[tuple[TensorSpec, ...], Size | None, tuple[str, ...], CacheEntry]:
        pipeline, partner = tensor.pipeline, tensor.source
        try:
            if isinstance(source, BadSample):
                raise BadSample(str(source))
            source.box = sample.box
            name = pipeline.cache_name(source)
            images, location = store.find(name) or self._make(source, name, tensor, store)
        except BadSample as cause:
            if not partner:
                raise
            raise BadSample(
                f"its `{partner}`, {file_of(sample, partner).source}: {cause}"
            ) from None
        _, metadata, warnings = images[0]
        size = metadata.get("ori_shape")
        specs = tuple(map(pipeline.describe, images))
        return specs, size and (size[0], size[1]), warnings, (source.digest, name, location)

    def _make(
        self, source: SourceImage, name: str, tensor: Input, store: PixelStore
    ) -> tuple[Images, Location]:
        pipeline = tensor.pipeline
        image = store.find_in_version_1(name) if store.has_version_1 else None
        if image and (image := pipeline.upgrade(image, source)):
            return [image], store.put(name, image)
        working_on(source.name)
        made = pipeline.prepare_source(source, self._job.build.limits)
        self._job.counters.decoded += source.decodes
        source.decodes = 0
        if not pipeline.makes_tiles:
            [image] = made
            return [image], store.put(name, image)
        location = store.put_tiles(name, made)
        return store.read_back(name, location), location

"""Get samples' prepared images: from the cache, or else from their files."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, repeat
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from tensorbake.builder.jobs.alignment import Pose, check_alignment, pose_of
from tensorbake.builder.jobs.function_results import FunctionResults
from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.records import CacheEntry, Prepared
from tensorbake.builder.state import flat
from tensorbake.cache.known_objects import Known, KnownObjects
from tensorbake.cache.packs import Location, remove_packs
from tensorbake.cache.pixel_store import Images, PixelStore
from tensorbake.containers import SampleReader
from tensorbake.errors import BadSample, FunctionFailure, Unrepeatable, UserError
from tensorbake.imaging import ImageArray, Size, SourceImage
from tensorbake.recipes.pipeline import TensorSpec
from tensorbake.recipes.tensors import Input, TensorSet
from tensorbake.samples import Sample, file_of, record_of
from tensorbake.storage import is_url
from tensorbake.storage.urls import urls_among
from tensorbake.support.digests import digest
from tensorbake.support.processes import working_on
from tensorbake.user_code.reads import Read

MAX_HELD_BYTES = 4 << 20  # of images that wait to be cached together
MAX_HELD_SECONDS = 0.1  # of finished work, which a crash would lose

# A sample's cached specs, its source's size, its warnings, a cache entry for each input, and
# whether the image's position within the main tensor is known.
Cached = tuple[Prepared, Size | None, tuple[str, ...], tuple[CacheEntry, ...], bool]

_identity = attrgetter("source", "path", "offset", "member")
_outcome = attrgetter("specs", "warnings", "stored", "error")


class _PendingInput(Struct, gc=False):
    """One input of one sample, on its way into the cache."""

    tensor: Input
    store: PixelStore
    digest: str = ""
    name: str = ""
    stored: CacheEntry = "", "", ("", 0, 0)
    specs: tuple[TensorSpec, ...] = ()
    size: Size | None = None
    warnings: tuple[str, ...] = ()
    error: str = ""
    is_placed: bool = True
    pose: Pose | None = None  # only in a target that reads partners

    def describe(self, images: Images, location: Location) -> None:
        _, metadata, self.warnings = images[0]
        self.size = (size := metadata.get("ori_shape")) and (size[0], size[1])
        self.specs = tuple(map(self.tensor.pipeline.describe, images))
        self.is_placed = not self.tensor.pipeline.functions or metadata.get("scale") is not None
        self.stored = self.digest, self.name, location

    def reason(self, sample: Sample) -> str:
        if partner := self.tensor.source:
            return f"its `{partner}`, {file_of(sample, partner).source}: {self.error}"
        return self.error


_Missing = dict[tuple[str, Input], tuple[_PendingInput, SourceImage, Iterable[ImageArray]]]


class PixelSupply:
    """Prepares, caches and fetches the pixels of a job's samples.

    Create it before the workers fork, so that they share what `start` loads. Each worker then uses
    it as a context manager.
    """

    def __init__(self, job: TargetJob, tensors: TensorSet, keys: list[str], expected: int) -> None:
        """`keys` name each input's store. About `expected` entries will be written to each."""
        build, writer = job.build, flat(job.name)
        self._job, self._tensors, self._reader = job, tensors, SampleReader(build.limits)
        self._uses = Counter(tensor.source for tensor in tensors.inputs)
        stores = {k: PixelStore(build.cache_dir, k, build.limits, writer, expected) for k in keys}
        self._stores = dict(zip(tensors.inputs, map(stores.__getitem__, keys), strict=True))
        self._results = {
            tensor: FunctionResults(store, tensor.pipeline.functions, build.place)
            for tensor, store in self._stores.items()
            if tensor.pipeline.functions
        }
        self.has_failures = False  # whether a user's function has failed
        self._specs: dict[Prepared, Prepared] = {}
        self._has_partners = any(self._uses)
        self._is_started = False
        self._known: dict[Input, KnownObjects] = {}
        self._unknown: dict[tuple[int, Input], str] = {}  # by the sample's id

    def __enter__(self) -> "PixelSupply":
        return self

    def __exit__(self, *exception: object) -> None:
        self._reader.__exit__(*exception)
        for store in (*self._stores.values(), *(known.store for known in self._known.values())):
            store.close()
        for results in self._results.values():
            results.check_reads()

    @contextlib.contextmanager
    def dropping_unsound_results(self) -> Iterator[None]:
        """Remove this job's cached function results if the block raises Unrepeatable.

        Use it in the job's main process, around all of the workers.
        """
        try:
            yield
        except Unrepeatable:
            for tensor, store in self._stores.items():
                if tensor in self._results:
                    remove_packs(store.folder, flat(self._job.name))
            raise

    def reads(self) -> set[Read]:
        """What the user's functions read for the images that this worker has made or found."""
        return {read for results in self._results.values() for read in results.chains.reads}

    def start(self) -> None:
        """Load the pipelines and cache indexes. The user's scripts are left to each worker."""
        if self._is_started:
            return
        self._is_started = True
        self._job.check_code(self._tensors.functions)
        for tensor, store in self._stores.items():
            tensor.pipeline.start()
            store.load_index()

    def recall(self, samples: list[Sample]) -> dict[int, Cached | str]:
        """Look up samples in object storage without downloading them. Returns the hits by index."""
        build, writer, found = self._job.build, flat(self._job.name), {}
        self._known = {
            tensor: KnownObjects(build.cache_dir, tensor.key, writer, len(samples))
            for tensor in self._stores
        }
        for index, sample in enumerate(samples):
            row = [self._recall(sample, tensor) for tensor in self._stores]
            if all(row):
                [found[index]] = self._outcomes([sample], [list(filter(None, row))])
        return found

    def _recall(self, sample: Sample, tensor: Input) -> _PendingInput | None:
        file, store = file_of(sample, tensor.source), self._stores[tensor]
        if file.error or not is_url(file.path):
            return None
        use = sample.box, tensor.pipeline.needs_record and record_of(sample), self._has_partners
        name, results = KnownObjects.name_of(file, use), self._results.get(tensor)
        if not (known := self._known[tensor].find(name)):
            self._unknown[id(sample), tensor] = name
            return None
        if not (found := store.find(known.name, results.chains.holds if results else None)):
            return None
        entry = _PendingInput(tensor, store, known.digest, known.name)
        entry.pose = Pose(*known.pose) if known.pose else None
        entry.describe(*found)
        return entry

    def expect(self, samples: list[Sample]) -> None:
        """Tell the reader that these samples come next, so that it can download them ahead."""
        self._reader.expect([file_of(sample, name) for name in self._uses for sample in samples])

    def prepare(self, samples: list[Sample]) -> list[Cached | str]:
        """Decode and cache what is missing. A bad sample's result is the reason why it is bad."""
        rows = self._entries(samples, self._tensors.inputs)
        for sample, row in zip(samples, rows, strict=True) if self._unknown else ():
            for entry in row:
                if not entry.error and (name := self._unknown.get((id(sample), entry.tensor))):
                    pose = list(entry.pose) if entry.pose else None
                    self._known[entry.tensor].put(name, Known(entry.digest, entry.name, pose))
        for known in self._known.values():
            known.store.flush()
        return self._outcomes(samples, rows)

    def _outcomes(
        self, samples: list[Sample], rows: list[list[_PendingInput]]
    ) -> list[Cached | str]:
        results: list[Cached | str] = []
        for sample, row in zip(samples, rows, strict=True):
            specs, warnings, entries, errors = zip(*map(_outcome, row), strict=True)
            if any(errors):
                results.append(next(entry.reason(sample) for entry in row if entry.error))
            elif self._has_partners:
                results.append(self._aligned(row, specs, sum(warnings, ()), entries))
            else:
                warned = tuple(dict.fromkeys(sum(warnings, ()))) if any(warnings) else ()
                specs, image = self._specs.setdefault(specs, specs), row[0]
                results.append((specs, image.size, warned, entries, image.is_placed))
        self._job.tick(len(samples))
        return results

    def _aligned(
        self,
        row: list[_PendingInput],
        specs: Prepared,
        warnings: tuple[str, ...],
        stored: tuple[CacheEntry, ...],
    ) -> Cached | str:
        image = row[0]
        for entry in row:
            if (
                (name := entry.tensor.source)
                and image.size
                and entry.size
                and image.pose
                and entry.pose
            ):
                try:
                    warnings += (
                        check_alignment(name, (image.size, entry.size), image.pose, entry.pose),
                    )
                except BadSample as cause:
                    return str(cause)
        warned = tuple(filter(None, dict.fromkeys(warnings)))
        return self._specs.setdefault(specs, specs), image.size, warned, stored, image.is_placed

    def fetch(
        self, samples: Sequence[Sample], entries: Sequence[tuple[CacheEntry, ...]]
    ) -> list[list[Images]]:
        """Read what `prepare` cached, by input and sample. Lost entries are made again."""
        found = []
        for tensor, column in zip(self._stores, zip(*entries, strict=True), strict=True):
            digests, names, locations = zip(*column, strict=True)
            rows = zip(
                self._stores[tensor].read_batch(names, locations), samples, digests, strict=True
            )
            found.append([images or self._remake(s, tensor, d) for images, s, d in rows])
        return found

    def _remake(self, sample: Sample, tensor: Input, source_digest: str) -> Images:
        self.start()
        [[entry]] = self._entries([sample], [tensor])
        if entry.error:
            raise UserError(f"{sample.source}: {entry.reason(sample)}")
        if entry.digest != source_digest:
            raise UserError(f"{sample.source} changed during the run. Run the same command again.")
        return entry.store.read_back(*entry.stored[1:])

    def _entries(self, samples: list[Sample], inputs: list[Input]) -> list[list[_PendingInput]]:
        """Look up, prepare and store a batch, finishing each phase before starting the next.

        A decode empties the processor's caches, so Python is several times slower right after one.
        """
        missing: _Missing = {}
        streams = {name: self._read(samples, name) for name in {tensor.source for tensor in inputs}}
        rows = []
        for sample in samples:
            sources = {name: next(stream) for name, stream in streams.items()}
            rows.append([self._look_up(sample, sources[t.source], t, missing) for t in inputs])
        while missing:
            self._make_some(missing)
        return rows

    def _make_some(self, missing: _Missing) -> None:
        """Prepare and remove the first of the `missing` images, then cache them together."""
        made, held = list[tuple[_PendingInput, ImageArray, str]](), 0
        due = time.monotonic() + MAX_HELD_SECONDS
        try:
            for key in list(missing):  # Pop each entry, to free its source's decoded pixels early.
                entry, source, images = missing.pop(key)
                if image := self._make(entry, source, images):
                    reads = self._reads_so_far(entry.tensor) if self._results else ""
                    made.append((entry, image, reads))
                    held += image.array.nbytes
                if held > MAX_HELD_BYTES or time.monotonic() > due:
                    break
        finally:
            for entry, image, reads in made:
                entry.describe([image], entry.store.put(entry.name, image, reads))
            for store in self._stores.values():
                store.flush()

    def _read(
        self, samples: list[Sample], partner: str | None
    ) -> Iterator[SourceImage | BadSample]:
        """Yield each sample's source. The boxes of one image share one, so it is decoded once."""
        files = [file_of(sample, partner) for sample in samples] if partner else samples
        urls = urls_among({file.path for file in files})
        runs = [list(run) for _, run in groupby(files, _identity)]
        is_shared = self._uses[partner] > 1 or samples[0].box is not None
        for run, content in zip(
            runs, self._reader.read_batch([run[0] for run in runs]), strict=True
        ):
            if isinstance(content, BadSample):
                yield from repeat(content, len(run))
                continue
            file, data = run[0], content.data
            is_local = file.reader == "file" and file.path not in urls
            path = os.fsdecode(file.path) if is_local else None
            source = SourceImage(data, digest(data), file.source, path, content.pixels, is_shared)
            source.stamp = file.stamp
            yield from repeat(source, len(run))

    def _look_up(
        self, sample: Sample, source: SourceImage | BadSample, tensor: Input, missing: _Missing
    ) -> _PendingInput:
        pipeline, store = tensor.pipeline, self._stores[tensor]
        if isinstance(source, BadSample):
            return _PendingInput(tensor, store, error=str(source))
        if pipeline.needs_record:
            source = replace(source, record=record_of(sample))
        source.box = sample.box
        entry = _PendingInput(tensor, store, source.digest, name := pipeline.cache_name(source))
        if self._has_partners:
            entry.pose = pose_of(source, pipeline)
        if (name, tensor) in missing:  # an identical file
            return missing[name, tensor][0]
        limits = self._job.build.limits
        try:
            if results := self._results.get(tensor):
                working_on(source.name)
                entry.name, found = results.find(
                    name, lambda: pipeline.prepare_source(replace(source, decoded={}), limits)
                )
            else:
                found = store.find(name)
            if found:
                entry.describe(*found)
            elif (old := store.find_in_version_1(name)) and (old := pipeline.upgrade(old, source)):
                entry.describe([old], store.put(name, old))
            else:
                missing[name, tensor] = entry, source, pipeline.prepare_source(source, limits)
        except BadSample as cause:
            self._reject(entry, cause)
        return entry

    def _make(
        self, entry: _PendingInput, source: SourceImage, images: Iterable[ImageArray]
    ) -> ImageArray | None:
        """Prepare the image. Returns None if it is bad, or for tiles, which are cached directly."""
        working_on(source.name)
        image = None
        try:
            if entry.tensor.pipeline.makes_tiles:
                reads = partial(self._reads_so_far, entry.tensor)
                location = entry.store.put_tiles(entry.name, images, reads)
                entry.describe(entry.store.read_back(entry.name, location), location)
            else:
                [image] = images
            self._job.counters.decoded += source.decodes
            source.decodes = 0
        except BadSample as cause:
            self._reject(entry, cause)
        self._job.tick()
        return image

    def _reads_so_far(self, tensor: Input) -> str:
        return self._results[tensor].reads_so_far() if tensor in self._results else ""

    def _reject(self, entry: _PendingInput, cause: BadSample) -> None:
        entry.error = str(cause)
        self.has_failures |= isinstance(cause, FunctionFailure)
        self._reads_so_far(entry.tensor)  # The rejection may depend on these reads.

"""Count a target's classes, measure its pixels, and find the sources that have equal content."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.builder.plan.resolve import Resolved, resolve
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.config.model import Config
from tensorbake.containers import SampleReader
from tensorbake.errors import BadSample, UserError
from tensorbake.imaging import ImageArray, SourceImage
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.samples import Sample
from tensorbake.support.digests import digest
from tensorbake.support.wording import counted, table

# From the first of these steps on, the values are no longer the picture's pixels.
LATE_STEPS = {"pad", "tiles", "normalize", "rescale", "remap", "python", "tensor", "jpeg", "png"}
BATCH = 64


class TargetStatistics(NamedTuple):
    samples: int
    per_class: dict[str, int]
    mean: list[float] | None  # None where the recipe does not start from 8-bit pixels
    std: list[float] | None
    skipped: list[str]
    sources: dict[str, dict[str, None]]  # the sources, by the digest of their content


def measure(config: Config, name: str) -> TargetStatistics:
    resolved = resolve(config, name)
    if resolved.is_demo:
        raise UserError(f"{name} uses demo data. Set its dataset's `path`.")
    samples = [sample for split in resolved.splits.values() for sample in split]
    bad: list[tuple[str, str]] = []
    labels, histogram = Counter[int | None](), np.zeros((), np.int64)
    sources: dict[str, dict[str, None]] = defaultdict(dict)
    for sample, found in _read(samples, _pixel_steps(resolved.pipeline), config):
        if isinstance(found, BadSample):
            bad.append((sample.source, str(found)))
            continue
        sources[found[0]][sample.source] = None
        labels[sample.label] += 1
        histogram = histogram + found[1]
    if bad and (config.on_error == "fail" or not labels):
        raise UserError(
            f"{name}: {len(bad):,} of {counted(len(samples), 'sample')} could not be read\n"
            f"{table(bad[:100])}\nMend the cause, or set `on_error: skip` to count without them."
        )
    mean = std = None
    if histogram.ndim:
        shares, levels = histogram / histogram.sum(axis=1, keepdims=True), np.arange(256) / 255
        centres = shares @ levels
        mean = centres.tolist()
        std = np.sqrt((shares * (levels - centres[:, None]) ** 2).sum(axis=1)).tolist()
    skipped = [source for source, _ in bad]
    return TargetStatistics(
        labels.total(), _by_class(labels, resolved), mean, std, skipped, sources
    )


def equal_sources(targets: dict[str, TargetStatistics]) -> list[list[tuple[str, str]]]:
    """Each group of two or more sources with equal content, as (target, source) pairs."""
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, statistics in targets.items():
        for content, sources in statistics.sources.items():
            groups[content] += [(name, source) for source in sources]
    return sorted(group for group in groups.values() if len(group) > 1)


def _by_class(labels: Counter[int | None], resolved: Resolved) -> dict[str, int]:
    names = dict(enumerate(resolved.class_names, resolved.target.label_offset))
    uses = Counter(names.values())
    counts = {}
    for label in sorted(label for label in labels if label is not None):
        name = names.get(label, str(label))
        counts[f"{name} {label}" if uses[name] > 1 else name] = labels[label]
    return counts


def _keeps_pixels(step: dict[str, Any]) -> bool:
    return LATE_STEPS.isdisjoint(step) and "precision" not in step.get("resize", ())


def _pixel_steps(pipeline: Pipeline) -> Pipeline | None:
    if not pipeline.decoding or pipeline.decoding.color == "index":
        return None
    steps = takewhile(_keeps_pixels, pipeline.spec["steps"])
    return compile_recipe([*steps, {"tensor": {"layout": "chw", "dtype": "uint8"}}])


def _read(
    samples: list[Sample], pipeline: Pipeline | None, config: Config
) -> Iterator[tuple[Sample, tuple[str, NDArray[Any] | int] | BadSample]]:
    """Each sample's digest, and how often each value occurs in each channel."""
    store = pipeline and PixelStore(config.cache_dir, pipeline.prepare_key(), config.limits)
    samples.sort(key=lambda sample: (sample.path, sample.offset))

    def start(sample: Sample, content: Any) -> tuple[str, Iterable[ImageArray]] | BadSample:
        if isinstance(content, BadSample):
            return content
        source = SourceImage(
            content.data, digest(content.data), sample.source, None, content.pixels
        )
        source.box = sample.box
        if not (pipeline and store):
            return source.digest, ()
        cached = store.find(pipeline.cache_name(source))
        try:
            return source.digest, cached[0] if cached else pipeline.prepare_source(
                source, config.limits
            )
        except BadSample as cause:
            return cause

    def count(started: tuple[str, Iterable[ImageArray]] | BadSample) -> tuple[str, Any] | BadSample:
        if isinstance(started, BadSample):
            return started
        try:
            planes = [p for one in started[1] if pipeline for p in pipeline.finish(one).array]
        except BadSample as cause:
            return cause
        counts = [np.bincount(plane.ravel(), minlength=256) for plane in planes]
        return started[0], np.array(counts) if counts else 0

    with SampleReader(config.limits) as reader, ThreadPoolExecutor(os.cpu_count()) as pool:
        for first in range(0, len(samples), BATCH):
            batch = samples[first : first + BATCH]
            started = list(map(start, batch, reader.read_batch(batch)))
            yield from zip(batch, pool.map(count, started), strict=True)
    if store:
        store.close()

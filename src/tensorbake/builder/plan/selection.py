"""A target's `subset` and `order`."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tensorbake.builder.plan.subset_list import listed_samples
from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.samples import Listing, Sample, file_name
from tensorbake.samples.ordering import by_class, by_name, seeded_rank, shuffled
from tensorbake.support.wording import counted, some_of


def select(
    samples: list[Sample],
    target: Target,
    where: str,
    exclude: Callable[[list[Sample]], list[Sample]],
) -> list[Sample]:
    subset = target.subset
    if subset and subset.list:
        samples = listed_samples(samples, Path(os.path.expanduser(subset.list)))
    if not (samples := exclude(samples)):
        raise UserError(f"{where}.subset: `exclude` leaves no sample")
    if target.order != "list":
        samples = by_name(samples) if target.order == "name" else by_class(samples)
    if subset and subset.fraction:
        return _share(samples, subset.fraction, subset.seed)
    if not subset or not (wanted := subset.count or subset.first):
        return samples
    if wanted > len(samples):
        raise UserError(
            f"{where}.subset: asks for {wanted:,}, but there are {counted(len(samples), 'sample')}"
        )
    return samples[:wanted] if subset.first else _spread(samples, wanted, subset.seed)


def note_lost_classes(listing: Listing, chosen: list[Sample], target: Target) -> list[str]:
    """A count or a list may be meant to be smaller than the number of classes."""
    if not (subset := target.subset):
        return []
    if not (lost := {s.label for s in listing.samples} - {s.label for s in chosen} - {None}):
        return []
    names = {
        sample.group or str(sample.label) for sample in listing.samples if sample.label in lost
    }
    warning = "" if (subset.count or subset.list) and not subset.exclude else "warning: "
    return [f"{warning}the subset has no sample of these classes: {some_of(names)}"]


def without(samples: list[Sample], others: list[Sample]) -> list[Sample]:
    """Leave out the images that `others` has, even if it reaches them by another path."""

    def identity(sample: Sample) -> tuple[object, ...]:
        return file_name(sample), sample.stamp, sample.offset, sample.member

    @functools.cache
    def is_same_file(path: bytes, other: bytes) -> bool:
        """Two files may share a stamp. Demo data and objects have nothing else to go by."""
        try:
            return path == other or os.path.samefile(path, other)
        except OSError:
            return True

    taken = defaultdict(list)
    for other in others:
        taken[identity(other)].append(other.path)
    return [
        sample
        for sample in samples
        if not any(is_same_file(sample.path, path) for path in taken.get(identity(sample), ()))
    ]


def _share(samples: list[Sample], fraction: float, seed: int) -> list[Sample]:
    """Each class keeps the nearest whole number of its samples, and at least one."""
    classes = defaultdict(list)
    for sample in shuffled(samples, seed):
        classes[_class_of(sample)].append(id(sample))
    counts = ((own, max(1, math.floor(len(own) * fraction + 0.5))) for own in classes.values())
    chosen = {identity for own, count in counts for identity in own[:count]}
    return [sample for sample in samples if id(sample) in chosen]


def _class_of(sample: Sample) -> str:
    return sample.group or str(sample.label)


def _spread(samples: list[Sample], count: int, seed: int) -> list[Sample]:
    """Take from each class in turn, so that a larger count keeps a smaller one's samples."""
    taken: dict[str, int] = defaultdict(int)
    turns = []
    for sample in shuffled(samples, seed):
        kind = _class_of(sample)
        turns.append((taken[kind], seeded_rank(kind, seed), id(sample)))
        taken[kind] += 1
    chosen = {identity for _, _, identity in sorted(turns)[:count]}
    return [sample for sample in samples if id(sample) in chosen]

"""A target's `subset` and `order`."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tensorbake.builder.plan.subset_list import listed_samples
from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.sources.ordering import by_class, by_name, seeded_rank, shuffled
from tensorbake.sources.sample import Sample, file_name
from tensorbake.support.wording import counted


def select(
    samples: list[Sample],
    target: Target,
    where: str,
    exclude: Callable[[list[Sample]], list[Sample]] | None = None,
) -> list[Sample]:
    subset = target.subset
    if subset and subset.list:
        samples = listed_samples(samples, Path(os.path.expanduser(subset.list)))
    if exclude and not (samples := exclude(samples)):
        raise UserError(f"{where}.subset: `exclude` leaves no sample")
    if target.order != "list":
        samples = by_name(samples) if target.order == "name" else by_class(samples)
    if not subset or not (wanted := subset.count or subset.first):
        return samples
    if wanted > len(samples):
        raise UserError(
            f"{where}.subset: asks for {wanted:,}, but there are {counted(len(samples), 'sample')}"
        )
    return samples[:wanted] if subset.first else _spread(samples, wanted, subset.seed)


def without(samples: list[Sample], others: list[Sample]) -> list[Sample]:
    """Leave out the images that `others` has, even if it reaches them by another path."""

    def identity(sample: Sample) -> tuple[object, ...]:
        return file_name(sample), sample.stamp, sample.offset, sample.member

    taken = set(map(identity, others))
    return [sample for sample in samples if identity(sample) not in taken]


def _spread(samples: list[Sample], count: int, seed: int) -> list[Sample]:
    """Take from each class in turn, so that a larger count keeps a smaller one's samples."""
    taken: dict[str, int] = defaultdict(int)
    turns = []
    for sample in shuffled(samples, seed):
        kind = sample.group or str(sample.label)
        turns.append((taken[kind], seeded_rank(kind, seed), id(sample)))
        taken[kind] += 1
    chosen = {identity for _, _, identity in sorted(turns)[:count]}
    return [sample for sample in samples if id(sample) in chosen]

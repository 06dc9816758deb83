"""A target's `subset` and `order`."""

import os
from collections import defaultdict
from pathlib import Path

from tensorbake.builder.plan.subset_list import listed_samples
from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.sources.ordering import by_class, by_name, seeded_rank, shuffled
from tensorbake.sources.sample import Sample
from tensorbake.support.wording import counted


def select(samples: list[Sample], target: Target, where: str) -> list[Sample]:
    subset = target.subset
    if subset and subset.list:
        samples = listed_samples(samples, Path(os.path.expanduser(subset.list)))
    if target.order != "list":
        samples = by_name(samples) if target.order == "name" else by_class(samples)
    if not subset or not (wanted := subset.count or subset.first):
        return samples
    if wanted > len(samples):
        raise UserError(
            f"{where}.subset: asks for {wanted:,}, but there are {counted(len(samples), 'sample')}"
        )
    return samples[:wanted] if subset.first else _spread(samples, wanted, subset.seed)


def _spread(samples: list[Sample], count: int, seed: int) -> list[Sample]:
    """Take from each class in turn, so that a larger count keeps a smaller one's samples."""
    taken: dict[str, int] = defaultdict(int)
    turns = []
    for sample in shuffled(samples, seed):
        kind = sample.group or str(sample.label)
        turns.append((taken[kind], seeded_rank(kind, seed), sample.source))
        taken[kind] += 1
    chosen = {source for _, _, source in sorted(turns)[:count]}
    return [sample for sample in samples if sample.source in chosen]

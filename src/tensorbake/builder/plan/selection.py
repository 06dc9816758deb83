"""A target's `subset` and `order`."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.samples import Listing, Sample, file_name
from tensorbake.samples.name_index import NameIndex
from tensorbake.samples.ordering import by_class, by_name, seeded_rank, shuffled
from tensorbake.support.text import read_text
from tensorbake.support.wording import counted, some_of
from tensorbake.tables.delimited import DelimitedTable, has_image_suffix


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
    """Note the classes that the subset loses.

    With just `count` or `list` that may be intended, so the note is then not a warning.
    """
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
    """Leave out the images that are also in `others`, even under another path."""

    def identity(sample: Sample) -> tuple[object, ...]:
        return file_name(sample), sample.stamp, sample.offset, sample.member

    @functools.cache
    def is_same_file(path: bytes, other: bytes) -> bool:
        """Confirm a match of stamps, which may collide. Demo data and objects cannot be checked."""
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


def listed_samples(samples: list[Sample], path: Path) -> list[Sample]:
    """The samples that a list names by path, file name or stem, with all of an image's boxes."""
    by_source: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_source[sample.source].append(sample)
    index = NameIndex(same[0] for same in by_source.values())

    def is_name(cell: str) -> bool:
        found = index.find(cell)
        # `#data/a.jpg` is a comment, although it ends with a sample's path.
        return bool(found) and (cell[0] != "#" or "/#" in f"/{found[0].source}")

    table = DelimitedTable(read_text(path), path, is_name)
    chosen: dict[str, None] = {}
    missing = []
    has_suffixes = True
    for line, cells in table.bare_rows():
        name = cells[table.name_column] if table.name_column < len(cells) else ""
        if name.startswith("#") and not is_name(name):
            continue
        found = index.find(name)
        if len(found) > 1:
            sources = some_of([sample.source for sample in found])
            raise UserError(f"{path}: `{name}` could be any of {sources}. Give its path.")
        if not found:
            missing.append(name or table.lines[line - 1].strip())
        elif found[0].source in chosen:
            raise UserError(f"{path}: names {found[0].source} twice")
        else:
            chosen[found[0].source] = None
            has_suffixes = has_suffixes and has_image_suffix(name)
    # Lines taken for titles may name missing images, and a header may be a row of stems. So report
    # them as missing, unless there is a header and all names have suffixes.
    if not (table.header and has_suffixes):
        missing += table.titles
    if missing:
        raise UserError(
            f"{path}: {counted(len(missing), 'name')} not in the dataset: {some_of(missing)}"
        )
    if not chosen:
        raise UserError(f"{path}: names no sample")
    return [sample for source in chosen for sample in by_source[source]]

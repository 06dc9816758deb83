"""A target's `subset` and `order`."""

from collections import defaultdict
from pathlib import Path

from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.ordering import by_class, by_name, seeded_rank, shuffled
from tensorbake.sample import Sample, file_name
from tensorbake.wording import counted, some_of


def select(samples: list[Sample], target: Target, where: str) -> list[Sample]:
    subset = target.subset
    if subset and subset.list:
        samples = _listed(samples, Path(subset.list).expanduser())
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


def _listed(samples: list[Sample], path: Path) -> list[Sample]:
    """The samples that a file names by path, file name or stem, with or without a label after."""
    from tensorbake.sources.text import read_lines

    known: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        name = file_name(sample)
        for key in {sample.source, name, name.rpartition(".")[0] or name}:
            known[key].append(sample)
    lines = [line.strip() for line in read_lines(path) if line.strip()]
    chosen: dict[str, Sample] = {}
    missing = []
    for number, line in enumerate(lines):
        name = next((name for name in _readings(line) if name in known), "")
        if not name:
            if number > 0 or not _is_header(line):
                missing.append(line)
        elif len(known[name]) > 1:
            sources = some_of([sample.source for sample in known[name]])
            raise UserError(f"{path}: `{name}` could be any of {sources}. Give its path.")
        elif known[name][0].source in chosen:
            raise UserError(f"{path}: names `{name}` twice")
        else:
            chosen[known[name][0].source] = known[name][0]
    if missing:
        raise UserError(
            f"{path}: {counted(len(missing), 'name')} not in the dataset: {some_of(missing)}"
        )
    if not chosen:
        raise UserError(f"{path}: names no sample")
    return list(chosen.values())


def _readings(line: str) -> list[str]:
    """What the name on a line may be, the most literal first."""
    line = line.replace("\\", "/").removeprefix("./")
    firsts = [line, line.rsplit(maxsplit=1)[0], *(line.partition(mark)[0] for mark in "\t,; ")]
    names = [first.strip().strip('"') for first in firsts]
    return names + [name.rpartition("/")[2] for name in names]


def _is_header(line: str) -> bool:
    words = {"name", "file", "filename", "file_name", "image", "imageid", "path", "source"}
    return any(reading.lower() in words for reading in _readings(line))

"""`subset: {list: FILE}`: the samples that a file names."""

import re
from collections import defaultdict
from pathlib import Path

from tensorbake.errors import UserError
from tensorbake.sources.names import is_image
from tensorbake.sources.sample import Sample, file_name
from tensorbake.sources.text import read_lines
from tensorbake.support.wording import counted, some_of

HEADINGS = {"name", "file", "filename", "file_name", "image", "imageid", "path", "source"}
FILLER = re.compile(r"#.*|sep=.|[,;\s\"]*")


def listed_samples(samples: list[Sample], path: Path) -> list[Sample]:
    """A line names one by path, file name or stem, with or without other columns."""
    by_name: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        name = file_name(sample)
        for key in {name, name.rpartition(".")[0] or name}:
            by_name[key].append(sample)
    chosen: dict[str, Sample] = {}
    missing = []
    for line in read_lines(path):
        readings = _readings(line)
        found = next(filter(None, (_matches(name, by_name) for name in readings)), [])
        if len(found) > 1:
            sources = some_of([sample.source for sample in found])
            raise UserError(f"{path}: `{line}` could be any of {sources}. Give its path.")
        if found and found[0].source in chosen:
            raise UserError(f"{path}: names {found[0].source} twice")
        if found:
            chosen[found[0].source] = found[0]
        elif not FILLER.fullmatch(line) and (chosen or not _is_header(readings)):
            missing.append(line)
    if missing:
        raise UserError(
            f"{path}: {counted(len(missing), 'name')} not in the dataset: {some_of(missing)}"
        )
    if not chosen:
        raise UserError(f"{path}: names no sample")
    return list(chosen.values())


def _readings(line: str) -> list[str]:
    """What the name on a line may be, the most literal first."""
    line = line.replace("\\", "/")
    columns = [column.strip(' "') for column in re.split("[\t,;]", line)]
    # Only the first column is taken for a stem: a later number is a label.
    names = [column for column in columns if is_image(column)] or columns[:1]
    without_label = re.sub(r"\s+(-?\d+|n\d{8})$", "", line).strip('"')
    return [name.removeprefix("./") for name in (line, without_label, *names)]


def _matches(name: str, by_name: dict[str, list[Sample]]) -> list[Sample]:
    """The folders that both give must agree, so that `dog/1.jpg` never selects `cat/1.jpg`."""
    *folders, last = name.split("/")
    candidates = [(sample, sample.source.split("/")[:-1]) for sample in by_name.get(last, [])]
    return [sample for sample, own in candidates if own == folders] or [
        sample
        for sample, own in candidates
        if all(a == b for a, b in zip(reversed(own), reversed(folders), strict=False))
        or folders[-1:] == [sample.group]
    ]


def _is_header(readings: list[str]) -> bool:
    words = set(re.split(r"[\s,;\"]+", readings[0].lower()))
    return bool(words & HEADINGS) and not any(map(is_image, readings))

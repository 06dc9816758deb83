"""`subset: {list: FILE}`: the samples that a file names."""

from collections import defaultdict
from pathlib import Path

from tensorbake.errors import UserError
from tensorbake.samples import Sample
from tensorbake.samples.name_index import NameIndex
from tensorbake.support.text import read_text
from tensorbake.support.wording import counted, some_of
from tensorbake.tables.delimited import Table, has_image_suffix


def listed_samples(samples: list[Sample], path: Path) -> list[Sample]:
    """A row names an image by path, file name or stem. It selects all of that image's boxes."""
    by_source: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_source[sample.source].append(sample)
    index = NameIndex(same[0] for same in by_source.values())

    def is_name(cell: str) -> bool:
        found = index.find(cell)
        # `#data/a.jpg` is a comment, although it ends with a sample's path.
        return bool(found) and (cell[0] != "#" or "/#" in f"/{found[0].source}")

    table = Table(read_text(path), path, is_name)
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
    # A title cannot be told from the name of a missing image, nor a header from a row of stems.
    if not (table.header and has_suffixes):
        missing += table.titles
    if missing:
        raise UserError(
            f"{path}: {counted(len(missing), 'name')} not in the dataset: {some_of(missing)}"
        )
    if not chosen:
        raise UserError(f"{path}: names no sample")
    return [sample for source in chosen for sample in by_source[source]]

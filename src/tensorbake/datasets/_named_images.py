"""Join the rows of an annotation file with the images that they name."""

from collections import Counter
from collections.abc import Collection

from tensorbake.datasets._splits import split_in
from tensorbake.errors import UserError
from tensorbake.sources.files import Files
from tensorbake.sources.sample import Listing, Sample
from tensorbake.sources.tree import Tree
from tensorbake.support.wording import some_of


def find_named(names: list[str], tree: Tree, files: Files, file_name: str) -> list[Sample]:
    """A sample for each name. One whose image is missing cannot be read.

    Where the names start from is decided once: a folder in the dataset, or one above it.
    """
    present = {sample.source: sample for sample in (*tree.images, *tree.others)}
    names = [name.replace("\\", "/").removeprefix("./") for name in names]
    readings = [names]
    for count in range(1, len(parts := files.root.parts[1:]) + 1):
        above = "/".join(parts[-count:]) + "/"
        if any(name.startswith(above) for name in names):
            readings.append([name.removeprefix(above) for name in names])
    hits = [_count_hits(set(reading), present) for reading in readings]
    best = max(range(len(readings)), key=lambda i: max(hits[i].values(), default=0))
    folder = _image_folder(hits[best], tree, file_name)
    samples = [present.get(folder + name) or files.file(folder + name) for name in readings[best]]
    if all(sample.reader == "unreadable" for sample in samples):
        raise UserError(
            f"none of the images that {file_name} names is in {tree.root}: {some_of(names)}"
        )
    return samples


def named_listing(samples: list[Sample], tree: Tree, file_name: str) -> Listing:
    """The listing of these samples, which says what else is in the tree."""
    named = {sample.source for sample in samples}
    read = named | {file_name}
    others = [sample for sample in (*tree.images, *tree.others) if sample.source not in read]
    listing = Listing(samples, passed_over=tree.hidden + len(others), notes=list(tree.notes))
    if unnamed := {image.source for image in tree.images} - named:
        listing.passed_over -= len(unnamed)
        listing.notes.append(
            f"{len(unnamed):,} images are not in {file_name}, and are left out: {some_of(unnamed)}"
        )
    return listing


def _count_hits(names: set[str], present: Collection[str]) -> Counter[str]:
    """How many of the names exist, from each folder."""
    hits: Counter[str] = Counter()
    for source in present:
        start = 0
        while True:
            if source[start:] in names:
                hits[source[:start]] += 1
            if not (start := source.find("/", start) + 1):
                break
    return hits


def _image_folder(hits: Counter[str], tree: Tree, file_name: str) -> str:
    """The folder that the names start from, which MMOCR's configs give as `img_prefix`."""
    most = max(hits.values(), default=0)
    best = [folder for folder, count in hits.items() if count == most] or [""]
    if (own := file_name[: file_name.rfind("/") + 1]) in best or "" in best:
        return own if own in best else ""
    if split := split_in(file_name):
        best = [folder for folder in best if split_in(folder) == split] or best
    if len(best) > 1:
        raise UserError(
            f"the names in {file_name} fit several folders of {tree.root}: {some_of(best)}. "
            "Set `path` to the right one, and `annotations` to the file."
        )
    return best[0]

"""Word crops or scenes, with MMOCR's annotations or without any."""

import os
import re
from collections import Counter
from pathlib import Path

from tensorbake.datasets import BaseDataset, Context
from tensorbake.datasets._common import choose_split, refuse_devkit_order, reporting_os_errors
from tensorbake.datasets._ocr_annotations import embedded_samples, read_annotations
from tensorbake.datasets._ocr_text import IMAGE_SUFFIX, Entry
from tensorbake.errors import UserError
from tensorbake.sources.lmdbs import data_file
from tensorbake.sources.names import confine, existing_path, is_image, spell
from tensorbake.sources.sample import Listing, Sample
from tensorbake.sources.tree import Tree, file_sample, list_tree
from tensorbake.support.wording import some_of

_SPLIT_WORDS = {"train": "train(ing)?", "val": "val(id|idation)?", "test": "test(ing)?"}
# In order of preference: JSON holds any text exactly, and files have better names than LMDB's keys.
_SUFFIXES = (".jsonl", ".json", ".txt", ".tsv", ".csv")
_TELLING_NAME = re.compile(r"(\w+_)?(labels?|gt)|(instances|textrecog|textdet)_\w+", re.IGNORECASE)


class Dataset(BaseDataset, frozen=True, kw_only=True):
    """`annotations` picks the file or database, as a path or as a name inside `path`."""

    annotations: str | None = None

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        if self.annotations is not None:
            return []
        return _splits_of(find_annotations(existing_path(self.path)))

    @reporting_os_errors()
    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        root = existing_path(self.path)
        files = self._annotation_files(root, split)
        if not files:
            return list_tree(root, context.index_dir, context.limits).listing()
        annotations, stamp = read_annotations(files[0], context)
        if annotations.embedded:
            prefix = "" if files[0] == root else f"{spell(os.fsencode(files[0].name))}/"
            listing = Listing(embedded_samples(files[0], annotations, stamp, prefix))
        else:
            tree = list_tree(root, context.index_dir, context.limits)
            listing = _join(annotations.entries, tree, files[0])
        if len(files) > 1:
            others = some_of([file.name for file in files[1:]])
            listing.notes.append(
                f"reading {files[0].name}, and not {others}; set `annotations` to choose"
            )
        return listing

    def _annotation_files(self, root: Path, split: str | None) -> list[Path]:
        """The candidates, the best first."""
        if self.annotations is not None:
            inside = root / self.annotations
            is_inside = self.annotations and inside.exists()
            return [inside if is_inside else existing_path(self.annotations, "annotations")]
        files = find_annotations(root)
        if not (splits := _splits_of(files)):
            return files
        split = choose_split(split, splits, root)
        named = [file for file in files if _split_in(file.name) == split]
        return named or [file for file in files if not _split_in(file.name)]


def find_annotations(root: Path) -> list[Path]:
    if data_file(root):
        return [root]
    files, databases = [], []
    for folder in (root, root / "annotations"):
        for name in sorted(os.listdir(folder)) if folder.is_dir() else []:
            if name[0] == "." or is_image(name):
                continue
            path = folder / name
            if data_file(path):
                databases.append(path)
            elif path.suffix.lower() in _SUFFIXES and path.is_file() and _is_annotation(path):
                files.append(path)
    return sorted(files, key=lambda file: _SUFFIXES.index(file.suffix.lower())) + databases


def _is_annotation(file: Path) -> bool:
    if file.stem.lower().startswith(("readme", "license", "licence")):
        return False
    if _TELLING_NAME.fullmatch(file.stem):
        return True
    with open(file, "rb") as stream:
        start = stream.read(4096).replace(b"\0", b"").decode("latin-1")
    return bool(re.search(IMAGE_SUFFIX + r"\b", start, re.IGNORECASE))


def _split_in(name: str) -> str | None:
    for split, word in _SPLIT_WORDS.items():
        if re.search(rf"(?<![a-z]){word}(?![a-z])", name.lower()):
            return split
    return None


def _splits_of(files: list[Path]) -> list[str]:
    named = {_split_in(file.name) for file in files}
    if named <= {None}:
        return []
    return [
        split for split in _SPLIT_WORDS if split in named or (split == "test" and None in named)
    ]


def _join(entries: list[Entry], tree: Tree, file: Path) -> Listing:
    """The annotated images. One that is missing becomes a sample that cannot be read."""
    present = {sample.source: sample for sample in (*tree.images, *tree.others)}
    names = [entry.name.replace("\\", "/").removeprefix("./") for entry in entries]
    folder = _image_folder(names, present, tree, file)
    samples: dict[str, Sample] = {}
    repeated = set()
    for name, entry in zip(names, entries, strict=True):
        sample = present.get(folder + name) or file_sample(
            confine(folder + name), os.fsencode(tree.root / folder / name)
        )
        if (earlier := samples.get(sample.source)) is not None:
            if (earlier.path, earlier.extra) != (sample.path, entry.extra):
                raise UserError(f"{file} names {sample.source} twice, and the rows differ")
            repeated.add(name)
        sample.extra = entry.extra
        samples[sample.source] = sample
    if all(sample.reader == "unreadable" for sample in samples.values()):
        raise UserError(f"none of the images that {file} names is in {tree.root}: {some_of(names)}")
    listing = Listing(list(samples.values()), notes=tree.notes)
    listing.passed_over = tree.hidden + len(present.keys() - samples.keys())
    if repeated:
        listing.notes.append(f"{file.name} repeats rows, which count once: {some_of(repeated)}")
    if unnamed := {image.source for image in tree.images} - samples.keys():
        listing.notes.append(
            f"{len(unnamed):,} images are not in {file.name}, and are left out: {some_of(unnamed)}"
        )
    return listing


def _image_folder(names: list[str], present: dict[str, Sample], tree: Tree, file: Path) -> str:
    """The folder that the names start from, which MMOCR's configs give as `img_prefix`."""
    wanted = set(names)
    hits: Counter[str] = Counter()
    for source in present:
        start = 0
        while True:
            if source[start:] in wanted:
                hits[source[:start]] += 1
            if not (start := source.find("/", start) + 1):
                break
    most = max(hits.values(), default=0)
    best = [folder for folder, count in hits.items() if count == most] or [""]
    if "" in best:
        return ""
    if split := _split_in(file.name):
        best = [folder for folder in best if _split_in(folder) == split] or best
    if len(best) > 1:
        raise UserError(
            f"the names in {file} fit several folders of {tree.root}: {some_of(best)}. "
            "Set `path` to the right one, and `annotations` to the file."
        )
    return best[0]

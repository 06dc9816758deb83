"""Word crops or scenes, with MMOCR's annotations or without any."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from tensorbake.containers.files import Files
from tensorbake.containers.lmdbs import data_file
from tensorbake.containers.tree import Tree, file_at
from tensorbake.datasets import Context, declared_file
from tensorbake.datasets.images import ImageDataset, Texts, as_list
from tensorbake.datasets.named import NamedFiles, match_names, named_listing
from tensorbake.datasets.ocr.annotations import Annotations, embedded_samples, read_annotations
from tensorbake.datasets.ocr.texts import Dialect, TextKeys
from tensorbake.datasets.splits import SPELLINGS, choose_split, split_in, split_named
from tensorbake.errors import StorageError, Undecided, UserError
from tensorbake.samples import Listing, Sample
from tensorbake.samples.names import PICTURE_SUFFIX, existing_path, is_image, spell
from tensorbake.storage import names_in
from tensorbake.support.wording import some_of
from tensorbake.tables.columns import Column

# In order of preference: JSON holds any text exactly, and files have better names than LMDB's keys.
_SUFFIXES = (".jsonl", ".json", ".txt", ".tsv", ".csv")
_TELLING_NAME = re.compile(r"(\w+_)?(labels?|gt)|(instances|textrecog|textdet)_\w+", re.IGNORECASE)
# PPOCRLabel's `fileState.txt` lists the images that were checked.
_OTHER_FILES = ("readme", "license", "licence", "filestate")
_DATABASE_DEPTH = 4


class OcrDataset(ImageDataset, frozen=True, kw_only=True):
    """Images with their texts, or images alone."""

    annotations: Texts | None = None
    """The annotation files or LMDB databases, as names within `path` or as paths."""
    dialect: Dialect | None = None
    """The form of a table of texts. By default it is inferred."""
    image: Column | None = None
    """That table's column of names, by heading or by number from 1."""
    text: Column | None = None
    """That table's column of texts, by heading or by number from 1."""

    def find_splits(self, context: Context) -> Iterable[str]:
        if self.annotations is not None:
            return []
        return _splits_of(find_annotations(existing_path(self.path)))

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.files(context)
        chosen, others = self._annotation_files(files.root, split)
        if not chosen:
            return self._without_texts(files)
        keys = TextKeys(self.dialect, self.image, self.text)
        read = {file: read_annotations(file, context, keys) for file in chosen}
        is_embedded = all(annotations.embedded for annotations, _ in read.values())
        tree = Tree(files.root) if is_embedded else files.tree()
        samples: dict[str, Sample] = {}
        for file, (annotations, stamp) in read.items():
            context.used(file_at(data_file(file) or file))
            if self.annotations is None and file != files.root and not others:
                context.chose(f"reading the annotations in {_name_of(file, files.root)}")
            if annotations.column and self.text is None:
                context.chose(f"the texts are in {annotations.column}")
            if annotations.embedded:
                prefix = "" if file == files.root else f"{_name_of(file, files.root)}/"
                found = embedded_samples(file, annotations, stamp, prefix)
            else:
                found = _annotated(annotations, tree, files, file, context)
            _add_once(found, samples, file, tree)
        for file in [] if is_embedded else others:
            _refuse_other_texts(file, chosen[0], samples, tree, files, context)
        kept = self.choose(list(samples.values()), tree, files)
        listing = named_listing(kept, tree, " or ".join(file.name for file in chosen))
        if others:
            listing.notes.append(
                f"reading {chosen[0].name}, and not {some_of([file.name for file in others])}; "
                "set `annotations` to choose, or to a list to read several"
                + (', or to "." for every database' if is_embedded else "")
            )
        return listing

    def _without_texts(self, files: Files) -> Listing:
        listing = self.choose_all(tree := files.tree(), files)
        others = (other.source for other in tree.others)
        if unread := [source for source in others if _TELLING_NAME.fullmatch(Path(source).stem)]:
            listing.notes.append(
                f"warning: the images get no texts, although there is {some_of(unread)}. To read "
                "such a file, set `annotations` to it. It cannot lie inside an archive."
            )
        return listing

    def _annotation_files(self, root: Path, split: str | None) -> tuple[list[Path], list[Path]]:
        """The annotation files to read, and the candidates that are passed over."""
        if self.annotations is not None:
            names = as_list(self.annotations)
            return [file for name in names for file in _declared_files(root, name)], []
        files = find_annotations(root)
        if splits := _splits_of(files):
            # A split that equals a file's stem picks that file, as `hard_test` does beside
            # `test.txt`.
            named = [file for file in files if file.stem == split]
            wanted = split_in(split or "", True) if named else choose_split(split, splits, root)
            alike = [file for file in files if split_in(file.name, True) == wanted]
            alike = alike or [file for file in files if not split_in(file.name, True)]
            files = named or [file for file in alike if split_named(file.stem)] or alike
            files += [file for file in alike if file not in files]
        return files[:1], files[1:]


def _declared_files(root: Path, name: str) -> list[Path]:
    path = declared_file(root, name, "annotations")
    if not path.is_dir() or data_file(path):
        return [path]
    return find_databases(path) or [path]


def find_databases(folder: Path, depth: int = _DATABASE_DEPTH) -> list[Path]:
    """The LMDB databases in and below a folder."""
    if data_file(folder):
        return [folder]
    if not depth or not folder.is_dir():
        return []
    names = (name for name in names_in(folder) if name[0] != "." and not is_image(name))
    return [found for name in names for found in find_databases(folder / name, depth - 1)]


def find_annotations(root: Path) -> list[Path]:
    if data_file(root):
        return [root]
    files, databases = [], []
    for folder in (root, root / "annotations"):
        for name in names_in(folder):
            if name[0] == "." or is_image(name):
                continue
            path = folder / name
            if data_file(path):
                databases.append(path)
            elif path.suffix.lower() in _SUFFIXES and path.is_file() and _is_annotation(path):
                files.append(path)
    return sorted(files, key=lambda file: _SUFFIXES.index(file.suffix.lower())) + databases


def _is_annotation(file: Path) -> bool:
    if file.stem.lower().startswith(_OTHER_FILES):
        return False
    if _TELLING_NAME.fullmatch(file.stem):
        return True
    with file.open("rb") as stream:
        start = stream.read(4096).replace(b"\0", b"").decode("latin-1")
    return bool(re.search(PICTURE_SUFFIX + r"\b", start, re.IGNORECASE))


def _splits_of(files: list[Path]) -> list[str]:
    if not any(split_in(file.name) for file in files):
        return []
    named = {split_in(file.name, synonyms=True) for file in files}
    return [split for split in SPELLINGS if split in named or (split == "test" and None in named)]


def _name_of(file: Path, root: Path) -> str:
    inside = file.is_relative_to(root) and ".." not in file.relative_to(root).parts
    return spell(os.fsencode(file.relative_to(root) if inside else file.name))


def _annotated(
    annotations: Annotations, tree: Tree, files: Files, file: Path, context: Context
) -> list[Sample]:
    names = [entry.name for entry in annotations.entries]
    path_of = match_names(names, tree, _name_of(file, files.root), "path", context)
    present, finder = {image.source: image for image in tree.images}, NamedFiles(files)
    found = [present.get(path) or finder.find(path) for path in map(path_of, names)]
    if all(sample.error for sample in found):
        raise UserError(f"none of the images that {file} names is in {tree.root}: {some_of(names)}")
    entries = zip(found, annotations.entries, strict=True)
    return [replace(sample, extra=entry.extra) for sample, entry in entries]


def _add_once(found: list[Sample], samples: dict[str, Sample], file: Path, tree: Tree) -> None:
    repeated = set()
    for sample in found:
        if (earlier := samples.setdefault(sample.source, sample)) is not sample:
            if (earlier.path, earlier.extra) != (sample.path, sample.extra):
                raise UserError(f"{file}: {sample.source} is named twice, and the rows differ")
            repeated.add(sample.source)
    if repeated:
        tree.notes.append(f"{file.name} repeats rows, which count once: {some_of(repeated)}")


def _refuse_other_texts(
    file: Path, chosen: Path, samples: dict[str, Sample], tree: Tree, files: Files, context: Context
) -> None:
    quiet = context._replace(basis=None)
    try:
        annotations, _ = read_annotations(file, context, TextKeys())
        found = [] if annotations.embedded else _annotated(annotations, tree, files, file, quiet)
    except StorageError:
        raise
    except UserError:
        return  # The file only looked like annotations. A note says that it was not read.
    texts = {source: (sample.extra or {}).get("text") for source, sample in samples.items()}
    if disputed := {
        sample.source
        for sample in found
        if (text := (sample.extra or {}).get("text")) is not None
        and texts.get(sample.source) not in (None, text)
    }:
        raise Undecided(
            f"{files.root}: {chosen.name} and {file.name} disagree on the texts of "
            f"{some_of(disputed)}. Set the dataset's `annotations` to the right one.",
            [{"annotations": _name_of(one, files.root)} for one in (chosen, file)],
        )
    if {(s.source, str(s.extra)) for s in found} <= {
        (s.source, str(s.extra)) for s in samples.values()
    }:
        context.used(file_at(data_file(file) or file))  # The file only repeats what was read.


DATASET = OcrDataset

"""Datasets in YOLO's form: a `data.yaml`, and a text file with the boxes of each image."""

import math
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from msgspec import Struct
from msgspec.structs import replace

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree, file_at
from tensorbake.datasets import Context
from tensorbake.datasets.class_lists import parse_class_list
from tensorbake.datasets.classes import whole_number
from tensorbake.datasets.images import ImageDataset
from tensorbake.datasets.named import NamedFiles, match_names, tidy
from tensorbake.datasets.splits import choose_split, find_split_folders, split_named, wrappers
from tensorbake.errors import BadSample, Undecided, UserError
from tensorbake.samples import Basis, Listing, Sample
from tensorbake.samples.names import existing_path, spell
from tensorbake.samples.objects import AnnotatedImage, AnnotatedObject, DetectionTruth
from tensorbake.storage import absolute, as_path, rooted
from tensorbake.support.text import decode_text, numbered_lines
from tensorbake.support.validation import validate
from tensorbake.support.wording import counted, printable, some_of

YAML_SUFFIXES = (".yaml", ".yml")
CLASS_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")  # if there is no YAML file
_MARGIN = 0.01  # how far rounding may push a coordinate outside the image

_Places = str | list[str] | None


class _DataYaml(Struct):
    path: str | None = None
    train: _Places = None
    val: _Places = None
    test: _Places = None
    names: list[str] | dict[str, str] | None = None
    nc: str | None = None
    kpt_shape: object = None


class _YoloLayout(NamedTuple):
    files: Files
    splits: dict[str, list[str]]  # each split's folders and lists, as paths from the root
    names: list[str]
    absent: Mapping[str, str] = {}  # why a split that the YAML file names cannot be read
    has_keypoints: bool = False


class YoloDataset(ImageDataset, frozen=True, kw_only=True):
    """A YOLO dataset.

    `path` is a `data.yaml`, or a folder or archive that holds one, or holds `images` and `labels`.
    """

    def find_splits(self, context: Context) -> Iterable[str]:
        return filter(None, self._layout(context).splits)

    def list_split(self, split: str | None, context: Context) -> Listing:
        files, splits, names, absent, has_keypoints = self._layout(context)
        if cause := absent.get(split_named(split or "") or ""):
            raise UserError(cause)
        tree = Tree(files.root)
        for place in splits["" if "" in splits else choose_split(split, splits, files.root)]:
            tree.extend(_tree_at(place, files, context))
        tree.images = list({image.source: image for image in tree.images}.values())
        labels = {image.source: label_file(image.source, files) for image in tree.images}
        taken = {file.source for file in labels.values()}
        tree.others = [other for other in tree.others if other.source not in taken]
        listing = self.choose_all(tree, files)
        bare, own = [], [labels[sample.source] for sample in listing.samples]
        for sample, file, data in zip(listing.samples, own, files.read_many(own), strict=True):
            sample.extra = {"boxes": []}
            if file.error:
                bare.append(sample.source)
                continue
            context.used(file)
            try:
                sample.extra["boxes"] = parse_boxes(_text_of(data), len(names), has_keypoints)
            except UserError as cause:
                sample.error = sample.error or f"{file.source}: {cause}"
        if bare:
            warning = "warning: " * (len(bare) == len(listing.samples))
            listing.notes.append(
                f"{warning}{counted(len(bare), 'image')} without a label file, taken to show no "
                f"object: {some_of(bare)}"
            )
        listing.class_names = names
        return listing

    def objects(
        self, split: str | None, lines: Sequence[Mapping[str, Any]], context: Context
    ) -> DetectionTruth:
        files, _, names, _, has_keypoints = self._layout(context._replace(basis=(basis := Basis())))
        images, labels = [], [label_file(line["source"], files) for line in lines]
        for file, data in zip(labels, files.read_many(labels), strict=True):
            try:
                text = "" if file.error else _text_of(data)
                parsed = list(_parse_objects(text, len(names), has_keypoints))
            except UserError as cause:
                raise UserError(f"{files.describe(file)}: {cause}") from None
            objects = [
                AnnotatedObject(label, [x - w / 2, y - h / 2, w, h], outline and [outline])
                for label, (x, y, w, h), outline in parsed
            ]
            images.append(AnnotatedImage(objects, in_shares=True))
        last = max((one.category for image in images for one in image.objects), default=0)
        categories = list(enumerate(names or map(str, range(last + 1))))
        return DetectionTruth([*categories], images, [*basis.annotations, *labels])

    def _layout(self, context: Context) -> _YoloLayout:
        path = absolute(existing_path(self.path))
        if path.suffix.lower() in YAML_SUFFIXES:
            return self._described(file_at(path), self._files_at(path.parent, context), context)
        files = self.files(context)
        top = wrappers(files)[-1]
        if found := find_descriptions(files):
            if len(found) > 1:
                raise Undecided(
                    f"{path} has {some_of([one.source for one in found])}. Set `path` to one.",
                    [{"path": str(path / one.source)} for one in found if files.is_folder],
                )
            context.chose(f"reading {found[0].source}")
            return self._described(found[0], files, context)
        names = []
        for file in (one for name in CLASS_LISTS if not (one := files.file(top + name)).error):
            context.used(file)
            context.chose(f"the classes are named in {file.source}")
            names = parse_class_list(files.text(file), Path(file.source), (), context).class_names
        folders = find_split_folders(files, self.globs())
        splits = {split: folders.of(name) for split, name in folders.names.items()}
        return _YoloLayout(files, splits or {"": [top]}, names)

    def _files_at(self, root: Path, context: Context) -> Files:
        return replace(self, path=str(root)).files(context)

    def _described(self, file: Sample, files: Files, context: Context) -> _YoloLayout:
        context.used(file)
        given, where = _read_description(file, files), files.describe(file)
        places, absent = {}, {}
        for split in ("train", "val", "test"):
            entries = getattr(given, split) or []
            entries = [entries] if isinstance(entries, str) else entries
            found = [_locate(entry, given, file, files) for entry in entries]
            if entries and not any(found):  # This is an error only if the split is asked for.
                absent[split] = f"{where}: its `{split}` is {some_of(entries)}, which is not there"
            else:
                places[split] = [f or e for f, e in zip(found, entries, strict=True)]
        if not (places := {split: own for split, own in places.items() if own}):
            raise UserError(
                "; ".join(absent.values()) or f"{where} has no `train`, `val` or `test`"
            )
        root = rooted(files.root)
        paths = [os.path.abspath(Path(root, one)) for own in places.values() for one in own]
        if files.is_folder and (top := os.path.commonpath([root, *paths])) != root:
            above = os.path.dirname(top) if os.path.basename(top) == "images" else top
            places = {
                split: [os.path.relpath(Path(root, one), above) for one in own]
                for split, own in places.items()
            }
            files = self._files_at(as_path(above), context)
        return _YoloLayout(files, places, _class_names(given, where), absent, bool(given.kpt_shape))


def _text_of(data: bytes | BadSample) -> str:
    if isinstance(data, BadSample):
        raise data
    return decode_text(data, "it")


def find_descriptions(files: Files) -> list[Sample]:
    """The YAML files at the top that name splits and classes."""
    top = wrappers(files)[-1]
    names = (name for name in files.names(top) if name.lower().endswith(YAML_SUFFIXES))
    found = [files.file(top + name) for name in names]
    keys = rb"(?m)^\W*(train|val\w*|test)\W*:", rb"(?m)^\W*(names|nc)\W*:"
    return [
        one
        for one in found
        if one.size < 1 << 24 and all(re.search(k, files.read(one)) for k in keys)
    ]


def _read_description(file: Sample, files: Files) -> _DataYaml:
    """Parse `data.yaml` with every value as text, so that classes like `no` and `007` survive."""
    where = files.describe(file)
    try:
        given = yaml.load(files.text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None
    if isinstance(given, dict):
        given = {split_named(k) or k: v for k, v in given.items() if v not in ("", "null", "~")}
    return validate(given, _DataYaml, where)


def _class_names(given: _DataYaml, where: str) -> list[str]:
    names = given.names or []
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise UserError(f"{where}: the numbers in `names` must count from 0 without gaps")
        names = [names[str(number)] for number in range(len(names))]
    count = whole_number(given.nc or "0")
    if count is None or not (names or 0 < count <= 1_000_000):
        raise UserError(f"{where} names no classes. Give it `names`, or their number as `nc`.")
    if names and count not in (0, len(names)):
        raise UserError(f"{where}: `nc` is {count}, but `names` has {len(names)}")
    return names or list(map(str, range(count)))


def _locate(entry: str, given: _DataYaml, file: Sample, files: Files) -> str | None:
    """A split's folder or list, as a path from the root.

    Several bases are tried: the YAML file's `path` often comes from another machine, and Roboflow
    starts each entry with a needless `../`.
    """
    own, entry = posixpath.dirname(file.source), tidy(entry)
    bases = [posixpath.join(own, tidy(given.path))] if given.path else []
    bases += [own, posixpath.join(own, posixpath.basename(tidy(given.path or "").rstrip("/")))]
    for name in dict.fromkeys([entry.removeprefix("../"), entry]):
        for path in (posixpath.normpath(posixpath.join(base, name)) for base in bases):
            if files.holds_images(_prefix(path)) or not files.file(path).error:
                return os.path.relpath(path, rooted(files.root)) if os.path.isabs(path) else path
    return None


def _prefix(path: str) -> str:
    return "" if path in ("", ".") else f"{path.rstrip('/')}/"


def _tree_at(place: str, files: Files, context: Context) -> Tree:
    """The images in a folder, or those that a list names."""
    if (file := files.file(place)).error:
        if not files.holds_images(_prefix(place)):
            raise UserError(f"{files.root} has no images in {place or 'it'}")
        return files.tree(_prefix(place))
    context.used(file)
    names, finder = [line for _, line in numbered_lines(files.text(file))], NamedFiles(files)
    root = f"{spell(os.fsencode(files.root))}/"
    names = [name.removeprefix(root) for name in names]
    path_of = match_names(names, files.tree(), file.source, "path", context)
    return Tree(files.root, [finder.find(path_of(name)) for name in names])


def label_file(image: str, files: Files) -> Sample:
    """An image's label file: under `labels` in place of the last `images`, or beside the image."""
    stem = image.rpartition(".")[0]
    before, found, after = f"/{stem}".rpartition("/images/")
    moved = files.file(f"{before}/labels/{after}.txt"[1:]) if found else None
    return moved if moved and not moved.error else files.file(f"{stem}.txt")


def parse_boxes(text: str, classes: int, has_keypoints: bool = False) -> list[list[float]]:
    """Each object's class, centre and size, as fractions of the image. Raises BadSample."""
    return [[label, *box] for label, box, _ in _parse_objects(text, classes, has_keypoints)]


def _parse_objects(
    text: str, classes: int, has_keypoints: bool
) -> Iterator[tuple[int, list[float], list[float] | None]]:
    """Each object's class, its box, and its polygon if it has one."""
    for number, line in numbered_lines(text):
        try:
            label, *values = map(float, line.split())
        except ValueError:
            label, values = math.nan, []
        if has_keypoints or len(values) == 5:  # A fifth value is a detector's score.
            values = values[:4]
        if not label.is_integer() or len(values) < 4 or len(values) % 2:
            what = "a class's number and a box or polygon"
            raise BadSample(f"line {number}: expected {what}, not `{printable(line):.60}`")
        if not 0 <= label < (classes or math.inf):
            raise BadSample(f"line {number}: {label:.0f} is not a class, of the {classes} named")
        if not all(-_MARGIN <= value <= 1 + _MARGIN for value in values):
            raise BadSample(f"line {number}: coordinates must be shares of the image, from 0 to 1")
        if outline := values if len(values) > 4 else None:
            (left, right), (top, bottom) = ((min(v), max(v)) for v in (values[::2], values[1::2]))
            values = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        yield int(label), values, outline


DATASET = YoloDataset

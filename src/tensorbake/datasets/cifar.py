"""CIFAR-10 and CIFAR-100 as published: the Python version's archive, or its folder."""

import re
from typing import Any, Literal

from msgspec import Struct

from tensorbake.containers.files import Files
from tensorbake.containers.listings import indexed
from tensorbake.containers.pickles import (
    Array,
    as_text,
    find_strings,
    load_pickle,
    place_strings,
    whole_numbers,
)
from tensorbake.containers.planes import plane_samples
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.datasets.classes import name_groups, number_names
from tensorbake.datasets.images import ImageDataset, archives_in
from tensorbake.datasets.splits import choose_split
from tensorbake.errors import Undecided, UserError
from tensorbake.samples import Listing, Sample
from tensorbake.samples.names import TAR_SUFFIX
from tensorbake.storage import as_path
from tensorbake.support.wording import some_of

SHAPE = (3, 32, 32)
_ROW_BYTES = 3072
ARCHIVE = rf"(?i)cifar-?100?-python{TAR_SUFFIX}"
_BATCHES = {"train": re.compile(r"data_batch_\d+|train"), "test": re.compile(r"test_batch|test")}
_METAS = ("batches.meta", "meta")
_TRAINING_BATCHES = 5


class _Batch(Struct):
    labels: dict[str, list[int]]  # by their key in the pickle
    offsets: list[int] | None  # the pixels' offset, if the pickle stores them verbatim
    rows: int


class CifarDataset(ImageDataset, frozen=True, kw_only=True):
    """The Python version of CIFAR-10 or CIFAR-100."""

    label: Literal["fine", "coarse"] = "fine"
    """For CIFAR-100: its 100 `fine` classes, or its 20 `coarse` ones."""

    def find_splits(self, context: Context) -> list[str]:
        files = self._files(context)
        return list(_batch_names(files, _top(files)))

    def _files(self, context: Context) -> Files:
        """Prefer the unpacked folder to the archive that torchvision leaves beside it."""
        if (files := self.files(context)).is_folder and not find_tops(files):
            return self.files(context, archives_in(files.root, ARCHIVE))
        return files

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self._files(context)
        batches = _batch_names(files, top := _top(files))
        split = choose_split(split, list(batches), files.root)
        tree, samples = Tree(files.root), list[Sample]()
        names = self._class_names(files, top, context)
        for name in batches[split]:
            samples += self._samples(
                files.file(top + name), split, len(samples), names, files, context
            )
        if batches[split][0].startswith("data_batch") and len(batches[split]) < _TRAINING_BATCHES:
            tree.notes.append(
                f"warning: of CIFAR-10's five training batches, only {some_of(batches[split])} "
                "are here"
            )
        names = names or number_names(sample.label for sample in samples)
        name_groups(samples, names)
        return Listing(self.choose(samples, tree, files), names, notes=tree.notes)

    def _samples(
        self,
        file: Sample,
        split: str,
        first: int,
        classes: list[str],
        files: Files,
        context: Context,
    ) -> list[Sample]:
        context.used(file)
        where, path = files.describe(file), as_path(file.path)
        batch, _ = indexed(path, _Batch, lambda: _scan(file, files), context.index_dir, file.source)
        keys = ("fine_labels", "labels") if self.label == "fine" else ("coarse_labels",)
        if (key := next((key for key in keys if key in batch.labels), None)) is None:
            raise UserError(f"{where} has no list of whole numbers under `{'` or `'.join(keys)}`")
        if len(labels := batch.labels[key]) != batch.rows:
            raise UserError(f"{where} has {batch.rows:,} images, but {len(labels):,} labels")
        size = batch.rows * _ROW_BYTES
        [start] = place_strings(file, "data", [size], batch.offsets, context.index_dir)
        names = [f"{split}/{first + row:08d}.png" for row in range(batch.rows)]
        samples = plane_samples(names, start, SHAPE, labels)
        for row, label in enumerate(labels):
            if label < 0 or 0 < len(classes) <= label:
                samples[row].error = f"{file.source}, row {row}: {label} is no class's label"
        return samples

    def _class_names(self, files: Files, top: str, context: Context) -> list[str]:
        for name in set(_METAS).intersection(files.names(top)):
            meta = _load(file := files.file(top + name), files.read(file), files)
            names = meta.get(f"{self.label}_label_names", meta.get("label_names"))
            if isinstance(names, list):
                context.used(file)
                return list(map(as_text, names))
        return []


def find_tops(files: Files) -> list[str]:
    """The prefixes of the folders that hold batches.

    The search goes two levels down, through folders named like `cifar` and folders without
    siblings.
    """

    def within(prefix: str, depth: int) -> list[str]:
        if _batch_names(files, prefix):
            return [prefix]
        folders = files.folders(prefix) if depth else []
        inner = [name for name in folders if "cifar" in name.lower() or len(folders) == 1]
        return [top for name in inner for top in within(f"{prefix}{name}/", depth - 1)]

    return within("", 2)


def _top(files: Files) -> str:
    tops = find_tops(files)
    if not tops:
        raise UserError(
            f"{files.root} is not the Python version of CIFAR: it has no data_batch_1 and "
            "test_batch, or train and test. Download cifar-10-python.tar.gz or "
            "cifar-100-python.tar.gz."
        )
    if len(tops) > 1:
        answers: list[dict[str, object]] = [{"path": str(files.root / top)} for top in tops]
        raise Undecided(f"{files.root} holds {some_of(tops)}. Set `path` to one of them.", answers)
    return tops[0]


def _batch_names(files: Files, top: str) -> dict[str, list[str]]:
    names = sorted(files.names(top), key=len)
    found = {split: list(filter(pattern.fullmatch, names)) for split, pattern in _BATCHES.items()}
    return {split: own for split, own in found.items() if own}


def _load(file: Sample, data: bytes, files: Files) -> dict[str, Any]:
    if not isinstance(value := load_pickle(data, files.describe(file)), dict):
        raise UserError(f"{files.describe(file)} is not one of CIFAR's files: it holds no dict")
    return value


def _scan(file: Sample, files: Files) -> _Batch:
    batch = _load(file, data := files.read_once(file), files)
    pixels = batch.get("data")
    if not (
        isinstance(pixels, Array) and pixels.format[1:] == "B" and pixels.shape[1:] == (_ROW_BYTES,)
    ):
        raise UserError(
            f"{files.describe(file)} is not a batch of CIFAR: its `data` is not an array of uint8 "
            f"with {_ROW_BYTES:,} values in each row"
        )
    labels = {key: whole_numbers(value) for key, value in batch.items() if key.endswith("labels")}
    found = {key: numbers for key, numbers in labels.items() if numbers is not None}
    return _Batch(found, find_strings(data, [pixels.data]), pixels.shape[0])


DATASET = CifarDataset

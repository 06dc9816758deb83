"""Adapt a plugin's `tensorbake.extend.Dataset` to the `BaseDataset` interface."""

import operator
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from tensorbake import extend
from tensorbake.containers.tree import file_sample
from tensorbake.datasets import BaseDataset, Context
from tensorbake.errors import UserError
from tensorbake.samples import Listing, Sample, bad_sample
from tensorbake.samples.names import confine, existing_path, spell
from tensorbake.support.plugins import Plugin, blaming
from tensorbake.support.validation import validate
from tensorbake.support.wording import some_of


class ForeignDataset(BaseDataset, frozen=True, kw_only=True):
    reference: str
    keys: dict[str, Any]

    opens_files_itself: ClassVar[bool] = True

    def theirs(self, where: str = "dataset") -> extend.Dataset:
        model = Plugin(self.reference).load("")
        if not (isinstance(model, type) and issubclass(model, extend.Dataset)):
            raise UserError(
                f"the plugin {self.reference} is not a subclass of tensorbake.extend.Dataset"
            )
        return validate(
            self.keys | {"path": os.path.abspath(os.path.expanduser(self.path or ""))}, model, where
        )

    def splits(self, context: Context) -> list[str]:
        existing_path(self.path)
        with blaming(self.reference):
            return list(self.theirs().splits())

    def list_samples(self, split: str | None, context: Context) -> Listing:
        root, present = existing_path(self.path), self.splits(context)
        if present and split not in present:
            raise UserError(f"{root} has no `{split}` split, only {' and '.join(present)}")
        root = root if root.is_dir() else root.parent
        with blaming(self.reference):
            files = list(self.theirs().images(split if present else None))
            names = sorted({name for file in files for name in file.partners or ()})
            samples = [_sample(root, file, names) for file in files]
        counts = Counter(sample.source for sample in samples)
        if repeated := [source for source, count in counts.items() if count > 1]:
            raise UserError(f"the plugin {self.reference} lists twice: {some_of(repeated)}")
        return Listing(samples)


def load_foreign(settings: Mapping[str, Any], plugin: Plugin, where: str) -> BaseDataset:
    own = {key: value for key, value in settings.items() if key in ("kind", "path")}
    keys = {key: value for key, value in settings.items() if key not in ("kind", "path")}
    dataset = validate(own | {"reference": plugin.reference, "keys": keys}, ForeignDataset, where)
    dataset.theirs(where)
    return dataset


def _sample(root: Path, file: extend.ImageFile, partners: list[str]) -> Sample:
    sample = _file(root, file.path)
    sample.label = None if file.label is None else operator.index(file.label)
    sample.extra = None if file.text is None else {"text": str(file.text)}
    if partners:
        given = file.partners or {}
        lacking = bad_sample(sample.source, sample.path, "the dataset has none")
        sample.partners = {n: _file(root, given[n]) if n in given else lacking for n in partners}
    return sample


def _file(root: Path, name: str | os.PathLike[str]) -> Sample:
    path = root / name
    source = path.relative_to(root) if path.is_relative_to(root) else path
    return file_sample(confine(spell(os.fsencode(source))), os.fsencode(path))

"""ILSVRC2012, or any subset of it, with labels that do not depend on which images are present."""

import re
from pathlib import Path

from tensorbake.datasets import Context
from tensorbake.datasets._common import note_images_outside, reporting_os_errors
from tensorbake.datasets._devkit import (
    Classes,
    Devkit,
    find_devkit,
    is_devkit,
    packaged_classes,
    read_devkit,
)
from tensorbake.datasets._imagenet_classes import (
    KAGGLE_LABELS,
    TINY_LABELS,
    Source,
    group_samples,
    key_function,
    source_of_table,
    sources_in_paths,
)
from tensorbake.datasets._imagenet_layout import VALIDATION_PREFIX, Place, find_splits, list_place
from tensorbake.datasets._images import ImageDataset
from tensorbake.datasets._label_table import image_key, read_label_table
from tensorbake.datasets._splits import choose_split, split_named
from tensorbake.errors import UserError
from tensorbake.sources.files import Files
from tensorbake.sources.names import existing_path
from tensorbake.sources.sample import Listing, Sample, file_name
from tensorbake.sources.tables import Column
from tensorbake.sources.text import read_text
from tensorbake.sources.tree import Tree
from tensorbake.support.wording import some_of

_TRAINING_NAME = re.compile(r"n\d{8}_\d+")


class Dataset(ImageDataset, frozen=True, kw_only=True):
    """For flat images, `labels` is the devkit or a table. `image` and `label` name its columns."""

    labels: str | None = None
    image: Column | None = None
    label: Column | None = None

    def __post_init__(self) -> None:
        if self.labels is None and (self.image, self.label) != (None, None):
            raise ValueError("`image` and `label` name columns of the table in `labels`: set it")

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        return list(find_splits(existing_path(self.path), context))

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.files(context)
        root = files.root
        given = None if self.labels is None else existing_path(self.labels, "labels")
        places = find_splits(root, context)
        place = places[choose_split(split, list(places), root)] if places else Place(root)
        tree = list_place(place, context)
        listing = self.choose_all(tree, files)
        samples = listing.samples
        listing.notes += note_images_outside(place.path, root)
        if not places and split_named(split or "") != "train" and _named_as_training(samples):
            listing.notes.append(f"the images in {root.name} are named like training images")

        sources = sources_in_paths(samples)
        is_labelled = any(all(source.wnids) for source in sources)
        table = given if given and not is_devkit(given) else None
        # The parent is searched only when `path` is the images themselves.
        nearby = [root, place.path] if place.path != root else [root, root.parent]
        devkit_path = given if given and not table else find_devkit(nearby)
        devkit = None
        try:
            devkit = read_devkit(devkit_path, context) if devkit_path else None
        except UserError as error:
            if devkit_path == given or not (is_labelled or table):
                raise
            listing.notes.append(f"classes are named by wnid, because {error}")

        tables = [self._table(read_text(table, context.limits), table, listing)] if table else []
        if any(VALIDATION_PREFIX in sample.source for sample in samples):
            tables += self._validation_tables(devkit, nearby, listing, context, tables)
        if not table:
            tables += self._tiny_tables(tree, files, listing)
        group_samples(listing, sources + tables, [table.title for table in tables], root)
        assign_labels(listing, devkit.classes if devkit else packaged_classes(), context, root)
        return listing

    def _table(self, text: str, where: object, listing: Listing, declared: bool = True) -> Source:
        key_of = key_function(listing.samples)
        present = {key_of(sample.source) for sample in listing.samples}
        order = sorted(packaged_classes().wnids)
        columns = (self.image, self.label) if declared else (None, None)
        wnids = read_label_table(text, str(where), order, key_of, present, *columns)
        return source_of_table(Path(str(where)).name, wnids, listing, key_of)

    def _validation_tables(
        self,
        devkit: Devkit | None,
        nearby: list[Path],
        listing: Listing,
        context: Context,
        declared: list[Source],
    ) -> list[Source]:
        """The published labels that lie beside the images."""
        # Only the first table that is needed says how many of its images are present.
        is_needed = not declared and not sources_in_paths(listing.samples)
        quiet = Listing(listing.samples)
        tables = []
        if devkit:
            wnids = devkit.wnids_by_name()
            tables.append(
                source_of_table("the devkit", wnids, listing if is_needed else quiet, image_key)
            )
        for file in [f / KAGGLE_LABELS for f in nearby if (f / KAGGLE_LABELS).exists()][:1]:
            text = read_text(file, context.limits)
            noted = listing if is_needed and not devkit else quiet
            tables.append(self._table(text, file, noted, declared=False))
        return tables

    def _tiny_tables(self, tree: Tree, files: Files, listing: Listing) -> list[Source]:
        found = [other for other in tree.others if file_name(other) == TINY_LABELS]
        return [self._table(files.text(f), files.describe(f), listing, False) for f in found]


def assign_labels(listing: Listing, classes: Classes, context: Context, root: Path) -> None:
    """Number the samples, whose groups are wnids, and name the classes."""
    order = classes.wnids if context.label_order == "devkit" else _sorted_wnids(classes)
    labels = {wnid: label for label, wnid in enumerate(order)}
    try:
        for sample in listing.samples:
            sample.label = labels[sample.group]
    except KeyError:
        unknown = {sample.group for sample in listing.samples} - labels.keys()
        raise UserError(
            f"{root} has classes that are not among ILSVRC2012's: {some_of(unknown)}. "
            "For other classes, use `kind: folder`."
        ) from None
    words = dict(zip(classes.wnids, classes.words, strict=True))
    listing.class_names = [words.get(wnid, wnid) for wnid in order]


def _sorted_wnids(classes: Classes) -> list[str]:
    """All 1,000, also when a devkit was cut down to a subset of them."""
    known = packaged_classes().wnids
    return sorted(known if set(classes.wnids) <= set(known) else classes.wnids)


def _named_as_training(samples: list[Sample]) -> bool:
    return all(_TRAINING_NAME.fullmatch(image_key(sample.source)) for sample in samples)

"""ILSVRC2012, or any subset of it, with labels that do not depend on which images are present."""

import re
from collections.abc import Iterable
from pathlib import Path

from tensorbake.containers.tree import file_at
from tensorbake.datasets import Context
from tensorbake.datasets.folder import TINY_LABELS
from tensorbake.datasets.imagenet.devkit import (
    Classes,
    find_devkit,
    is_devkit,
    packaged_classes,
    read_devkit,
)
from tensorbake.datasets.imagenet.label_table import image_key
from tensorbake.datasets.imagenet.labels import (
    KAGGLE_LABELS,
    LabelSource,
    group_samples,
    note_absent_images,
    source_of_devkit,
    source_of_table,
    sources_in_paths,
)
from tensorbake.datasets.imagenet.layout import VALIDATION_PREFIX, find_splits, open_class_tars
from tensorbake.datasets.images import ImageDataset
from tensorbake.datasets.splits import Place, choose_split, split_named
from tensorbake.errors import StorageError, UserError
from tensorbake.samples import Listing, Sample, file_name
from tensorbake.samples.names import existing_path
from tensorbake.storage import searchable
from tensorbake.support.text import read_text
from tensorbake.support.wording import some_of
from tensorbake.tables.columns import Column

_TRAINING_NAME = re.compile(r"n\d{8}_\d+")


class ImageNetDataset(ImageDataset, frozen=True, kw_only=True):
    """ILSVRC2012 or a subset of it, packed or not."""

    labels: str | None = None
    """For images that are not in class folders: the devkit, as an archive or a folder, or a table
    with an image's name and its label or wnid in each row."""
    image: Column | None = None
    """That table's column of names, by heading or by number from 1."""
    label: Column | None = None
    """That table's column of labels, by heading or by number from 1."""

    def __post_init__(self) -> None:
        if self.labels is None and (self.image, self.label) != (None, None):
            raise ValueError("`image` and `label` name columns of the table in `labels`: set it")

    def find_splits(self, context: Context) -> Iterable[str]:
        return find_splits(self.files(context))

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.files(context)
        root = files.root
        given = None if self.labels is None else existing_path(self.labels, "labels")
        places = find_splits(files)
        place = places[choose_split(split, places, root)] if places else Place()
        tree = open_class_tars(place.tree(files), files)
        listing = self.choose_all(tree, files)
        samples = listing.samples
        if not places and split_named(split or "") != "train" and _named_as_training(samples):
            listing.notes.append(f"the images in {root.name} are named like training images")

        sources = sources_in_paths(samples)
        is_labelled = any(all(source.wnids) for source in sources)
        table = given if given and not is_devkit(given) else None
        # The parent folder is searched only when `path` points directly at the images.
        is_inside = files.is_folder and (place.prefix or place.archives)
        nearby = [root, *searchable([root / place.prefix if is_inside else root.parent])]
        devkit_path = given if given and not table else find_devkit(nearby)
        devkit = None
        try:
            devkit = read_devkit(devkit_path, context) if devkit_path else None
        except UserError as error:
            if (
                isinstance(error, StorageError)
                or devkit_path == given
                or not (is_labelled or table)
            ):
                raise
            listing.notes.append(f"classes are named by wnid, because {error}")

        tables = []
        if devkit and devkit_path:
            context.used(file_at(devkit_path))
        if table:
            context.used(file_at(table))
            text = read_text(table, context.limits)
            tables.append(source_of_table(text, str(table), samples, self.image, self.label))
        if any(VALIDATION_PREFIX in sample.source for sample in samples):
            if devkit:
                tables.append(source_of_devkit(devkit, samples))
            tables += _kaggle_table(nearby, listing, is_labelled or bool(tables), context)
        for file in tree.others:
            if file_name(file) == TINY_LABELS and not table:
                context.used(file)
                tables.append(source_of_table(files.text(file), files.describe(file), samples))
        if tables and (table or not is_labelled) and self.include is None:
            listing.notes += note_absent_images(tables[0])
        sources = group_samples(listing, sources + tables, [one.title for one in tables], root)
        titles = [f"{one.column} of {one.title}" if one.column else one.title for one in sources]
        context.chose(f"the labels come from {' and '.join(titles) or 'the file names'}")
        assign_labels(listing, devkit.classes if devkit else packaged_classes(), context, root)
        return listing


def _kaggle_table(
    nearby: list[Path], listing: Listing, is_labelled: bool, context: Context
) -> list[LabelSource]:
    for file in (folder / KAGGLE_LABELS for folder in nearby):
        try:
            if file.exists():
                context.used(file_at(file))
                text = read_text(file, context.limits)
                return [source_of_table(text, str(file), listing.samples)]
        except UserError as error:
            if isinstance(error, StorageError) or not is_labelled:
                raise
            listing.notes.append(f"the labels were not checked against Kaggle's, because {error}")
    return []


def assign_labels(listing: Listing, classes: Classes, context: Context, root: Path) -> None:
    """Set each sample's label from its group, which is a wnid, and set the class names."""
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
    """The sorted wnids of all 1,000 classes, even if the devkit was cut down to a subset."""
    known = packaged_classes().wnids
    return sorted(known if set(classes.wnids) <= set(known) else classes.wnids)


def _named_as_training(samples: list[Sample]) -> bool:
    return all(_TRAINING_NAME.fullmatch(image_key(sample.source)) for sample in samples)


DATASET = ImageNetDataset

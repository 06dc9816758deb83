"""ILSVRC2012, or any subset of it, with labels that do not depend on which images are present."""

import re
from pathlib import Path

from tensorbake.datasets import BaseDataset, Context
from tensorbake.datasets._common import choose_split, note_images_outside, reporting_os_errors
from tensorbake.datasets._devkit import (
    NAME,
    Classes,
    Devkit,
    find_devkit,
    is_devkit,
    packaged_classes,
    read_devkit,
)
from tensorbake.datasets._imagenet_layout import Place, find_splits, list_place
from tensorbake.datasets._label_table import WNID, image_key, read_label_table
from tensorbake.errors import UserError
from tensorbake.sources.names import existing_path
from tensorbake.sources.sample import Listing, Sample
from tensorbake.support.wording import some_of

_KAGGLE_LABELS = "LOC_val_solution.csv"
_TRAINING_NAME = re.compile(r"n\d{8}_\d+")


class Dataset(BaseDataset, frozen=True, kw_only=True):
    """For flat images, `labels` is the devkit, a `val_label.txt` or Kaggle's CSV."""

    labels: str | None = None

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        return list(find_splits(existing_path(self.path), context))

    @reporting_os_errors()
    def list_samples(self, split: str | None, context: Context) -> Listing:
        root = existing_path(self.path)
        given = None if self.labels is None else existing_path(self.labels, "labels")
        places = find_splits(root, context)
        place = places[choose_split(split, list(places), root)] if places else Place(root)
        listing = list_place(place, context).listing()
        listing.notes += note_images_outside(place.path, root)
        if not places and split != "train" and _named_as_training(listing.samples):
            listing.notes.append(f"the images in {root.name} are named like training images")

        loose = _group_by_folder(listing.samples)
        table = given if given and not is_devkit(given) else None
        # The parent is searched only when `path` is the images themselves.
        nearby = [root, place.path] if place.path != root else [root, root.parent]
        devkit_path = given if given and not table else find_devkit(nearby)
        devkit = None
        try:
            devkit = read_devkit(devkit_path, context) if devkit_path else None
        except UserError as error:
            if devkit_path == given or (loose and not table):
                raise
            listing.notes.append(f"classes are named by wnid, because {error}")
        if loose and not table and not devkit:
            table = next(
                (f / _KAGGLE_LABELS for f in nearby if (f / _KAGGLE_LABELS).exists()), None
            )
        if loose or table:
            _group_by_name(listing, loose, table, devkit, root)
        assign_labels(listing, devkit.classes if devkit else packaged_classes(), context, root)
        return listing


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


def _group_by_folder(samples: list[Sample]) -> list[Sample]:
    """Set the group of the samples in class folders, and return the others."""
    wnids: dict[str, str] = {}
    loose = []
    for sample in samples:
        folder = sample.source.rpartition("/")[0]
        if (wnid := wnids.get(folder)) is None:
            wnid = wnids[folder] = next(filter(WNID.fullmatch, folder.split("/")), "")
        sample.group = wnid
        if not wnid:
            loose.append(sample)
    return loose


def _group_by_name(
    listing: Listing, loose: list[Sample], table: Path | None, devkit: Devkit | None, root: Path
) -> None:
    if table:
        wnids = read_label_table(table, sorted(packaged_classes().wnids))
    else:
        wnids = devkit.wnids_by_name() if devkit else {}
    for sample in loose:
        key = image_key(sample.source)
        sample.group = wnids.get(key) or (key[:9] if WNID.fullmatch(key.partition("_")[0]) else "")
    if unlabelled := [sample.source for sample in loose if not sample.group]:
        if table or devkit:
            cause = f"are in no class folder, and {table or 'the devkit'} does not name them"
            advice = ""
        else:
            cause = "are in no class folder, and there is no devkit beside them"
            advice = (
                f" Put {NAME}.tar.gz there, or set the dataset's `labels` to the devkit, a "
                f"val_label.txt or {_KAGGLE_LABELS}. For other images, use `kind: folder`."
            )
        raise UserError(
            f"{root}: {len(unlabelled):,} images {cause}: {some_of(unlabelled)}.{advice}"
        )
    named = [s for s in listing.samples if image_key(s.source) in wnids]
    if disputed := [s.source for s in named if wnids[image_key(s.source)] != s.group]:
        raise UserError(
            f"{table or 'the devkit'} and the class folders of {root} "
            f"disagree on {some_of(disputed)}"
        )
    if 0 < len(named) < len(wnids):
        listing.notes.append(
            f"only {len(named):,} of the {len(wnids):,} images that "
            f"{table.name if table else 'the devkit'} names are present"
        )

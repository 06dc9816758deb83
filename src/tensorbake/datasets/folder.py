"""Any folder, tar or zip of images, labelled by torchvision's ImageFolder rule."""

from collections.abc import Iterable
from typing import Literal

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.datasets.class_lists import number_classes
from tensorbake.datasets.classes import is_number
from tensorbake.datasets.images import ImageDataset, Text
from tensorbake.datasets.splits import (
    SplitFolders,
    find_split_folders,
    last_folder,
    note_outside,
    pick_split,
    split_named,
)
from tensorbake.errors import UserError
from tensorbake.samples import Listing, Sample, file_name
from tensorbake.samples.names import confine
from tensorbake.support.wording import counted, some_of
from tensorbake.tables.delimited import DelimitedTable

TINY_LABELS = "val_annotations.txt"  # Tiny ImageNet's


class FolderDataset(ImageDataset, frozen=True, kw_only=True):
    """An image's class is its top folder, within its split's folder if there are any."""

    root: Text | None = None
    """The folder within `path` that holds the splits or classes. Sources and partners still start
    at `path`."""
    classes: Text = "sorted"
    """How folders become labels: `sorted`, `numbers`, `none`, or a file that lists the classes."""
    class_from: Literal["top", "last", "path"] = "top"
    """For nested folders: the class is an image's `top` folder, its `last` one, or the `path` of
    them all."""
    loose_images: Literal["fail", "skip"] = "fail"
    """Images beside the class folders are an error. `skip` leaves them out as torchvision's
    ImageFolder does, with a warning."""
    split_folders: bool | None = None
    """Whether folders such as `train` are splits or classes. By default it is inferred."""

    def find_splits(self, context: Context) -> Iterable[str]:
        return self._layout(self.files(context)).names

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.files(context)
        layout, tree = self._layout(files), Tree(files.root)
        own = (
            layout.of(pick_split(split, layout.names, files.root, context)) if layout.names else []
        )
        for prefix in own or [layout.top if self.root else ""]:
            tree.extend(files.tree(prefix))
        listing = self.choose_all(tree, files)
        partners = _partners_and_their_folders(listing.samples)
        listing.notes += note_outside([one for one in layout.outside if one not in partners])
        if self.classes == "none":
            return listing
        prefix, others = _class_folders(layout, own, partners, files)
        self._group(listing, prefix, files, context)
        if not (used := {sample.group for sample in listing.samples} - {""}):
            if self.classes != "sorted":
                raise UserError(f"{files.root} has no class folders for `classes: {self.classes}`")
            return listing
        if not layout.names:
            self._refuse_split_as_class(split, used, files)
        names = used
        if self.classes == "sorted":
            of_partners = {name for name in files.folders(prefix) if f"{prefix}{name}/" in partners}
            names = self._sorted_classes(listing, used, prefix, others, of_partners - used, files)
        if names:
            labels, listing.class_names = number_classes(self.classes, names, files.root, context)
            listing.notes += self._numbering_notes(labels)
        for sample in listing.samples:
            sample.group, sample.label = (
                (sample.group, labels[sample.group]) if names else ("", None)
            )
        return listing

    def _layout(self, files: Files) -> SplitFolders:
        top = self.root and confine(self.root) and f"{confine(self.root)}/"
        if top and not files.holds_images(top):
            raise UserError(f"{files.root} has no images in {top} (the dataset's `root`)")
        layout = find_split_folders(files, self.globs(), self.split_folders, top)
        if self.split_folders and not layout.names:
            raise UserError(
                f"{files.root} has no `train`, `val` or `test` folder with images, but the dataset "
                "has `split_folders: true`"
            )
        return layout

    def _group(self, listing: Listing, prefix: str, files: Files, context: Context) -> None:
        if TINY_LABELS in files.names(prefix) and files.folders(prefix) == ["images"]:
            context.used(table := files.file(prefix + TINY_LABELS))
            context.chose(f"the labels come from {table.source}")
            _group_by_table(listing.samples, table, files)
            return
        loose = []
        for sample in listing.samples:
            sample.group = self._class_of(sample.source[len(prefix) :])
            if not sample.group:
                loose.append(sample.source)
        if len(loose) in (0, len(listing.samples)):
            return
        if self.loose_images == "fail":
            raise UserError(
                f"{files.root} has images both in class folders and beside them, where they would "
                f"get no label: {some_of(loose)}. Move them into a class folder, or set the "
                "dataset's `loose_images: skip`, or `classes: none` if the folders are no classes."
            )
        listing.samples = [sample for sample in listing.samples if sample.group]
        listing.notes.append(
            f"warning: leaving out {counted(len(loose), 'image')} beside the class folders: "
            f"{some_of(loose)}"
        )

    def _class_of(self, path: str) -> str:
        folders = path.rpartition("/")[0]
        if self.class_from == "top":
            return folders.partition("/")[0]
        return folders if self.class_from == "path" else folders.rpartition("/")[2]

    def _classes_in(self, prefix: str, partners: set[str], files: Files) -> set[str]:
        if self.class_from == "top":
            return set(files.folders(prefix)) - partners
        paths = (image.source[len(prefix) :] for image in files.tree(prefix).images)
        return {self._class_of(one) for one in paths if one.partition("/")[0] not in partners} - {
            ""
        }

    def _refuse_split_as_class(self, split: str | None, used: set[str], files: Files) -> None:
        asked = split_named(split or "")
        if self.split_folders is None and asked and asked in map(split_named, used):
            raise UserError(
                f"{files.root} holds {some_of(used)}, so `{split}` could be a split or a class. "
                "Set the dataset's `split_folders` to true or false."
            )

    def _sorted_classes(
        self,
        listing: Listing,
        used: set[str],
        prefix: str,
        others: list[str],
        of_partners: set[str],
        files: Files,
    ) -> set[str]:
        """The names of the classes to number in sorted order.

        Folders without images count too, and splits that share classes share one numbering.
        """
        own = self._classes_in(prefix, of_partners, files) if self.class_from == "top" else used
        if TINY_LABELS in files.names(prefix) and used != own:
            own = used
        if empty := own - used:
            why = "without images" if self.include is None else "without included images"
            listing.notes.append(f"folders {why} still count as classes: {some_of(empty)}")
        others_classes = [self._classes_in(other, of_partners, files) for other in others]
        names = own.union(*_connected(own, others_classes))
        if names != own:
            listing.notes.append(
                f"{prefix[:-1]} lacks classes that another split has. They still count, so that "
                f"labels agree between the splits: {some_of(names - own)}"
            )
        elif any(len(classes) > 1 and not classes & own for classes in others_classes):
            if len(own) == 1:
                listing.notes.append(
                    f"the images in {prefix}{min(own)} get no labels: no other split has that class"
                )
                return set()
            listing.notes.append(
                f"warning: {prefix[:-1]} shares no class with another split, and is numbered by "
                "itself. For one numbering, set `classes` to a file."
            )
        return names

    def _numbering_notes(self, labels: dict[str, int]) -> list[str]:
        if self.classes != "sorted":
            return []
        if all(map(is_number, labels)) and (odd := [n for n in labels if int(n) != labels[n]]):
            return [
                "warning: as in ImageFolder, the folders are numbered in the order of their names "
                f"as text, so `{odd[0]}` has the label {labels[odd[0]]}. If the names are the "
                "labels, set the dataset's `classes: numbers`."
            ]
        if len(labels) == 1:
            return [
                f"warning: there is only one class, `{min(labels)}`, so every label is 0. Set "
                "`path` to the folder that holds the class folders, or set `classes: none`."
            ]
        return []


def _class_folders(
    layout: SplitFolders, own: list[str], partners: set[str], files: Files
) -> tuple[str, list[str]]:
    """The prefix of one split's class folders, and the prefixes for the other splits.

    `own` are that split's folders. `partners` has the prefixes of the folders that hold partners.
    """

    def above(prefix: str) -> str:
        return prefix.removesuffix(f"{last_folder(prefix)}/")

    def inner(prefix: str) -> str:
        """Skip a doubled folder, such as `train/train/` from unpacking `train.zip` in `train/`."""
        folders = files.folders(prefix)
        is_doubled = folders in ([last_folder(prefix)], ["images"])
        return (
            f"{prefix}{folders[0]}/"
            if is_doubled and files.folders(f"{prefix}{folders[0]}/")
            else prefix
        )

    of_partners = {above(prefix) for prefix in own if prefix in partners}
    trees = set(map(above, layout.prefixes))
    if len(trees := trees - of_partners or trees) != 1:  # as in `cat/train` and `dog/train`
        return layout.top, []
    prefixes = [prefix for prefix in layout.prefixes if above(prefix) in trees]
    [prefix] = set(own).intersection(prefixes) or own[:1]
    return inner(prefix), [inner(other) for other in prefixes if other != prefix]


def _partners_and_their_folders(samples: list[Sample]) -> set[str]:
    sources = {p.source for sample in samples if sample.partners for p in sample.partners.values()}
    folders = {source[: source.rfind("/") + 1] for source in sources}
    return sources | {one[: n + 1] for one in folders for n, mark in enumerate(one) if mark == "/"}


def _connected(own: set[str], others: list[set[str]]) -> list[set[str]]:
    """The sets in `others` that share a class with `own`, directly or through another set."""
    near = own.union(*(classes for classes in others if classes & own))
    return [classes for classes in others if classes & near]


def _group_by_table(samples: list[Sample], file: Sample, files: Files) -> None:
    """Set each sample's class from a table, as Tiny ImageNet's validation images need."""
    table = DelimitedTable(files.text(file), files.describe(file), columns=2)
    classes: dict[str, str] = {}
    for row in table.bare_rows():
        if len(row.cells) < 2 or classes.setdefault(row.cells[0], row.cells[1]) != row.cells[1]:
            raise table.expected("an image's name and its one class", row)
    for sample in samples:
        sample.group = classes.get(file_name(sample), "")
    if unnamed := [sample.source for sample in samples if not sample.group]:
        raise UserError(f"{table.where} gives no class to {some_of(unnamed)}")


DATASET = FolderDataset

"""Any folder, tar or zip of images, labelled by torchvision's ImageFolder rule."""

from typing import Literal

from tensorbake.datasets import Context
from tensorbake.datasets._classes import is_number, number_classes
from tensorbake.datasets._common import reporting_os_errors
from tensorbake.datasets._imagenet_classes import TINY_LABELS
from tensorbake.datasets._images import ImageDataset, Text
from tensorbake.datasets._split_folders import SplitFolders, find_split_folders
from tensorbake.datasets._splits import choose_split, split_named
from tensorbake.errors import UserError
from tensorbake.sources.files import Files
from tensorbake.sources.sample import Listing, Sample, file_name
from tensorbake.sources.tables import Table
from tensorbake.support.wording import counted, some_of


class Dataset(ImageDataset, frozen=True, kw_only=True):
    """An image's class is its top folder, within its split's folder if there are any.

    `classes` is `sorted`, `numbers`, `none` or a file. Images beside the class folders are an
    error, unless `loose_images` is `skip`. `split_folders` says whether folders such as `train`
    are splits or classes.
    """

    classes: Text = "sorted"
    loose_images: Literal["fail", "skip"] = "fail"
    split_folders: bool | None = None

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        return list(self._layout(self.files(context)).prefixes)

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.files(context)
        layout = self._layout(files)
        prefix = layout.top
        if layout.prefixes:
            prefix = layout.prefixes[choose_split(split, list(layout.prefixes), files.root)]
        listing = self.choose_all(files.tree(prefix if layout.prefixes else ""), files)
        listing.notes += layout.notes(files, _partner_sources(listing))
        if split and not layout.prefixes and self.split_folders is None:
            listing.notes += _note_deeper_splits(listing.samples, split)
        if self.classes == "none":
            return listing
        self._group(listing, prefix, files)
        if not (used := {sample.group for sample in listing.samples} - {""}):
            if self.classes != "sorted":
                raise UserError(f"{files.root} has no class folders for `classes: {self.classes}`")
            return listing
        if not layout.prefixes:
            self._refuse_split_as_class(split, used, files)
        names = used
        if self.classes == "sorted":
            names = self._sorted_classes(listing, used, prefix, layout, files)
        if names:
            labels, listing.class_names = number_classes(self.classes, names, files.root)
            listing.notes += self._numbering_notes(labels)
        for sample in listing.samples:
            sample.group, sample.label = (
                (sample.group, labels[sample.group]) if names else ("", None)
            )
        return listing

    def _layout(self, files: Files) -> SplitFolders:
        layout = find_split_folders(files, self.globs(), self.split_folders)
        if self.split_folders and not layout.prefixes:
            raise UserError(
                f"{files.root} has no `train`, `val` or `test` folder with images, but the dataset "
                "has `split_folders: true`"
            )
        return layout

    def _group(self, listing: Listing, prefix: str, files: Files) -> None:
        if TINY_LABELS in files.names(prefix) and files.folders(prefix) == ["images"]:
            _group_by_table(listing.samples, files.file(prefix + TINY_LABELS), files)
            return
        loose = []
        for sample in listing.samples:
            folder, slash, _ = sample.source[len(prefix) :].partition("/")
            if slash:
                sample.group = folder
            else:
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

    def _refuse_split_as_class(self, split: str | None, used: set[str], files: Files) -> None:
        asked = split_named(split or "")
        if self.split_folders is None and asked and asked in map(split_named, used):
            raise UserError(
                f"{files.root} holds {some_of(used)}, so `{split}` could be a split or a class. "
                "Set the dataset's `split_folders` to true or false."
            )

    def _sorted_classes(
        self, listing: Listing, used: set[str], prefix: str, layout: SplitFolders, files: Files
    ) -> set[str]:
        """Every folder counts, and splits that share classes share one numbering."""
        partners = _partner_sources(listing)
        of_partners = {source[len(prefix) :].partition("/")[0] for source in partners} - used
        own = set(files.folders(prefix)) - of_partners
        if TINY_LABELS in files.names(prefix) and used != own:
            own = used
        if empty := own - used:
            why = "without images" if self.include is None else "without included images"
            listing.notes.append(f"folders {why} still count as classes: {some_of(empty)}")
        others = [p for p in layout.prefixes.values() if p != prefix]
        others_classes = [set(files.folders(other)) - of_partners for other in others]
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


def _partner_sources(listing: Listing) -> set[str]:
    return {p.source for s in listing.samples if s.partners for p in s.partners.values()}


def _note_deeper_splits(samples: list[Sample], split: str) -> list[str]:
    """A target's `split` selects nothing in `images/train` and `images/val`."""
    folders = {sample.source.rpartition("/")[0] for sample in samples}
    named = {split_named(name) for folder in folders for name in folder.split("/")[1:]} - {None}
    if len(named) < 2:
        return []
    return [
        f"warning: only folders at the top are splits, so `split: {split}` takes all of "
        f"{some_of(folders)}. Choose among them with `include`."
    ]


def _connected(own: set[str], others: list[set[str]]) -> list[set[str]]:
    """The sets that share a class with `own`, directly or by way of another."""
    near = own.union(*(classes for classes in others if classes & own))
    return [classes for classes in others if classes & near]


def _group_by_table(samples: list[Sample], file: Sample, files: Files) -> None:
    """Tiny ImageNet's validation images lie in one folder, with a table of their classes."""
    table = Table(files.text(file), files.describe(file), columns=2)
    classes: dict[str, str] = {}
    for row in table.bare_rows():
        if len(row.cells) < 2 or classes.setdefault(row.cells[0], row.cells[1]) != row.cells[1]:
            raise table.expected("an image's name and its one class", row)
    for sample in samples:
        sample.group = classes.get(file_name(sample), "")
    if unnamed := [sample.source for sample in samples if not sample.group]:
        raise UserError(f"{table.where} gives no class to {some_of(unnamed)}")

"""Cityscapes as published: the left camera's images, each with its mask."""

from typing import Annotated

from msgspec import Meta

from tensorbake.containers.files import Files
from tensorbake.datasets import Context
from tensorbake.datasets.images import ImageDataset, archives_in
from tensorbake.datasets.splits import choose_split, name_splits
from tensorbake.errors import UserError
from tensorbake.samples import Listing
from tensorbake.samples.names import existing_path
from tensorbake.support.wording import some_of

IMAGES = "leftImg8bit"
_EXTRA = "train_extra"
_IMAGE_ARCHIVE = r"leftImg8bit_(trainvaltest|trainextra)\.zip"


class CityscapesDataset(ImageDataset, frozen=True, kw_only=True):
    """The published tree or zips. Each image has the partner `mask`."""

    masks: Annotated[str, Meta(pattern=r"^[A-Za-z0-9]+_\w+$")] | None = None
    """How the masks' names end. The default is `gtFine_labelIds`, or `gtCoarse_labelIds` for
    `train_extra`, which has no fine masks."""

    def find_splits(self, context: Context) -> list[str]:
        """Leaves out `train_extra` if another split exists, but it is served on request."""
        prefixes = _split_folders(self.unpacked(context))
        return [split for split in prefixes if split != _EXTRA] or list(prefixes)

    def unpacked(self, context: Context, masks: str | None = None) -> Files:
        """The dataset's files, with the published image zips read as if they were unpacked.

        `masks` names a folder, such as `gtFine`, whose zip is also read if it is beside the images.
        """
        root = existing_path(self.path)
        archives = archives_in(root, _IMAGE_ARCHIVE)
        if masks:
            name = rf"{masks}(_trainvaltest)?\.zip"
            archives += archives_in(root if root.is_dir() else root.parent, name)
        return self.files(context, archives)

    def list_split(self, split: str | None, context: Context) -> Listing:
        files = self.unpacked(context)
        prefixes = _split_folders(files)
        if split not in prefixes:
            split = choose_split(split, self.splits(context), files.root)
        ending = self.masks or ("gtCoarse_labelIds" if split == _EXTRA else "gtFine_labelIds")
        folder = ending.partition("_")[0]
        files = self.unpacked(context, folder)
        prefix = prefixes[split]
        own_top, _, inside = prefix.rpartition(f"{IMAGES}/")
        tops = files.find(folder, depth=2)
        top = own_top if own_top in tops or not tops else tops[0]

        def mask_of(image: str) -> str:
            stem = image.removeprefix(prefix).rpartition(".")[0].removesuffix(f"_{IMAGES}")
            return f"{top}{folder}/{inside}{stem}_{ending}.png"

        return self.choose_all(files.tree(prefix), files, mask=mask_of)


def _split_folders(files: Files) -> dict[str, str]:
    """Each split's image prefix. Each zip may have been unpacked into a separate folder."""
    prefixes: dict[str, str] = {}
    for top in files.find(IMAGES, depth=2):
        folders = files.folders(f"{top}{IMAGES}/")
        names = name_splits(set(folders) - {_EXTRA}, files.root)
        names |= {_EXTRA: _EXTRA} if _EXTRA in folders else {}
        for split, name in names.items():
            if prefixes.setdefault(split, prefix := f"{top}{IMAGES}/{name}/") != prefix:
                both = some_of([prefixes[split], prefix])
                raise UserError(f"{files.root} holds Cityscapes twice: {both}. Set `path` to one.")
    if not prefixes:
        raise UserError(
            f"{files.root} is not Cityscapes: it has no {IMAGES}/train, val or test. Set `path` to "
            f"the folder that holds {IMAGES} and gtFine, or their zips."
        )
    return prefixes


DATASET = CityscapesDataset

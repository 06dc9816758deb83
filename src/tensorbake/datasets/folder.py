"""Any folder, tar or zip of images, labelled by torchvision's ImageFolder rule."""

from typing import Literal

from tensorbake.datasets import BaseDataset, Context
from tensorbake.datasets._common import refuse_devkit_order, reporting_os_errors
from tensorbake.errors import UserError
from tensorbake.sources.names import existing_path
from tensorbake.sources.sample import Listing
from tensorbake.sources.tree import Tree, list_tree
from tensorbake.support.wording import counted, some_of

_SPLIT_NAMES = {"train", "val", "valid", "validation", "test"}


class Dataset(BaseDataset, frozen=True, kw_only=True):
    """A label is the place of the image's top folder among the sorted folders present.

    Images beside the class folders are an error, unless `loose_images` is `skip`.
    """

    loose_images: Literal["fail", "skip"] = "fail"

    @reporting_os_errors()
    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        tree = list_tree(existing_path(self.path), context.index_dir, context.limits)
        listing = tree.listing()
        top = _wrapper(tree)
        loose = []
        for sample in listing.samples:
            folder, slash, _ = sample.source[len(top) :].partition("/")
            if slash:
                sample.group = folder
            else:
                loose.append(sample.source)
        if len(loose) == len(listing.samples):
            return listing
        if loose and self.loose_images == "skip":
            listing.samples = [sample for sample in listing.samples if sample.group]
            listing.notes.append(
                f"warning: leaving out {counted(len(loose), 'image')} beside the class folders: "
                f"{some_of(loose)}"
            )
        elif loose:
            raise UserError(
                f"{tree.root} has images both in class folders and beside them, where they would "
                f"get no label: {some_of(loose)}. Move them into a class folder, or set the "
                "dataset's `loose_images: skip`."
            )
        listing.class_names = _folders_in(tree, top)
        labels = {name: label for label, name in enumerate(listing.class_names)}
        for sample in listing.samples:
            sample.label = labels[sample.group]
        if empty := labels.keys() - {sample.group for sample in listing.samples}:
            listing.notes.append(f"folders without images still count as classes: {some_of(empty)}")
        if labels.keys() <= _SPLIT_NAMES:
            if split in labels:
                raise UserError(
                    f"{tree.root} holds {some_of(labels)}, which `kind: folder` would take for "
                    f"classes. Set `path` to its `{split}` folder, or the target's `split` to null."
                )
            listing.notes.append(
                f"the classes are {some_of(labels)}; if those are splits, set `path` to one of them"
            )
        return listing


def _folders_in(tree: Tree, top: str) -> list[str]:
    inside = (folder[len(top) :] for folder in tree.folders if folder.startswith(top))
    return sorted(name for name in inside if "/" not in name)


def _wrapper(tree: Tree) -> str:
    """The folder that `tar cf photos.tar photos` puts around a dataset, which is not a class."""
    top = ""
    while not tree.root.is_dir() and len(folders := _folders_in(tree, top)) == 1:
        inner = f"{top}{folders[0]}/"
        wraps = (not top and folders[0] == tree.root.stem) or _folders_in(tree, inner)
        if not wraps or not all(image.source.startswith(inner) for image in tree.images):
            break
        top = inner
    return top

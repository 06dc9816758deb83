"""Where each ImageNet split lies, in the many forms in which people keep it."""

import re

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree
from tensorbake.datasets.images import archives_in
from tensorbake.datasets.splits import SPELLINGS, Place, find_places, first_names
from tensorbake.errors import UserError
from tensorbake.samples import file_name
from tensorbake.samples.names import TAR_SUFFIX, TAR_SUFFIXES, without_tar_suffix
from tensorbake.storage import as_path

VALIDATION_PREFIX = "ILSVRC2012_val_"
_SPLITS = ("train", "val")
_CLASS_TAR = re.compile(rf"n\d{{8}}{TAR_SUFFIX}")


def find_splits(files: Files) -> dict[str, Place]:
    """The place of each split. Empty if nothing shows which split the images belong to."""
    root = files.root
    if "devkit" in root.name and root.is_file():
        raise UserError(
            f"{root} is the devkit. Set `path` to the images, or to the folder of both."
        )
    if files.is_folder and (places := published_places(files)):
        return places
    for split in _SPLITS:
        if without_tar_suffix(root.name) in (*SPELLINGS[split], f"ILSVRC2012_img_{split}"):
            return {split: Place()}
    if places := find_places(files, _names_of, search=True):
        return places
    if files.is_folder:
        names = first_names(root, depth=2)
        has_class_tars = any(map(_CLASS_TAR.fullmatch, names))
    else:
        tree = files.tree()
        names, has_class_tars = list(map(file_name, tree.images[:1])), tree.inner_tars > 0
    if any(name.startswith(VALIDATION_PREFIX) for name in names):
        return {"val": Place()}
    return {"train": Place()} if has_class_tars else {}


def published_places(files: Files) -> dict[str, Place]:
    places = find_places(files, _names_of, search=False)
    for split in _SPLITS:  # Hugging Face's copy has several archives for a split.
        if parts := archives_in(files.root, rf"{split}_images.*{TAR_SUFFIX}"):
            places.setdefault(split, Place("", tuple(parts)))
    return {split: places[split] for split in _SPLITS if split in places}


def _names_of(split: str) -> list[str]:
    official, others = f"ILSVRC2012_img_{split}", SPELLINGS[split][1:]
    names = [split, official, f"ILSVRC/Data/CLS-LOC/{split}", f"{official}.tar", f"{split}.tar"]
    names += [word + suffix for word in others for suffix in ("", ".tar")]
    names += [stem + suffix for stem in (official, split, *others) for suffix in TAR_SUFFIXES[1:]]
    return names if split in _SPLITS else []


def open_class_tars(tree: Tree, files: Files) -> Tree:
    """Add the images of the class tars that unpacking the training archive leaves behind."""
    archives = [s for s in tree.others if s.reader == "file" and _CLASS_TAR.fullmatch(file_name(s))]
    unpacked = {image.source.rpartition("/")[0] for image in tree.images} if archives else set()
    opened = set()
    for archive in archives:
        folder = without_tar_suffix(archive.source)
        if folder not in unpacked and archive.source.rpartition("/")[0] not in unpacked:
            tree.extend(files.tree_of(as_path(archive.path), f"{folder}/"))
            opened.add(archive.source)
            unpacked.add(folder)  # Skip a compressed copy of the same class tar.
    tree.others = [other for other in tree.others if other.source not in opened]
    return tree

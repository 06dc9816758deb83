"""Tell a dataset's splits by their names, and find their folders and archives."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tensorbake.containers.files import Files
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.errors import UserError
from tensorbake.samples.globs import Glob
from tensorbake.samples.names import is_image, without_tar_suffix
from tensorbake.storage import as_path, lexists, scan
from tensorbake.support.wording import some_of

# The training split comes first.
SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_SPLITS = {word: split for split, words in SPELLINGS.items() for word in words}
# These words have other meanings too, so they name a split only if the dataset also uses one of the
# words above.
_SYNONYMS = {"dev": "val", "eval": "test", "evaluation": "test"}
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DEEPEST = 4  # how many levels of folders are searched for splits
_GLIMPSE = 8  # how many folders of each level are searched


def split_named(name: str) -> str | None:
    return _SPLITS.get(name.lower())


def split_in(name: str, synonyms: bool = False) -> str | None:
    """The split that a word in a longer name stands for, as in `instances_training.json`."""
    words = list(map(str.lower, _WORD.findall(name)))
    found = set(map(_SPLITS.get, words)) - {None} or set(map(_SYNONYMS.get, words * synonyms))
    return next((split for split in SPELLINGS if split in found), None)


def name_splits(names: Iterable[str], where: object) -> dict[str, str]:
    """Map each split to the name among `names` that stands for it, the training split first.

    `valid`, or a lone `seg_val`, is the split `val`. Beside `test`, `test_hard` is a separate split
    under its full name.
    """
    names = sorted(set(names))
    if not any(map(split_in, names)):
        return {}
    found: dict[str, str] = {}
    for split in SPELLINGS:
        own = [name for name in names if split_in(name, synonyms=True) == split]
        if len(exact := list(filter(split_named, own))) > 1:
            raise UserError(
                f"{where} has both `{exact[0]}` and `{exact[1]}`, which are one split. "
                "Rename one, or set `path` to it."
            )
        main = exact or list(filter(split_in, own)) or own
        found |= {split: main[0]} if len(main) == 1 else {}
        found |= {name: name for name in own if name != found.get(split)}
    return found


def choose_split(split: str | None, present: Collection[str], root: object) -> str:
    """The split that was asked for, or the only one present.

    If `present` maps splits to their names in the data, `split` may also be such a name.
    """
    if split is None and len(present) == 1:
        return next(iter(present))
    if split is None:
        raise UserError(
            f"{root} holds the splits {some_of(present, 20)}. Set the target's `split`."
        )
    names = present.items() if isinstance(present, Mapping) else ()
    for one in (split, split_named(split), *(key for key, name in names if name == split)):
        if one in present:
            return str(one)
    raise UserError(f"{root} has no `{split}` split, only {' and '.join(list(present)[:20])}")


def pick_split(split: str | None, names: dict[str, str], root: object, context: Context) -> str:
    """Like `choose_split`, but return the split's name in the data, noting an unusual one."""
    name = names[chosen := choose_split(split, names, root)]
    if not split_named(name) and name != (split or chosen):
        context.chose(f"the split `{chosen}` is `{name}`")
    return name


class SplitFolders(NamedTuple):
    top: str  # the prefix inside any folders that wrap an archive's contents
    names: dict[str, str]  # as `name_splits` gives them; empty if the dataset has no splits
    prefixes: list[str]  # the splits' folders; a split may have several: `cat/val`, `dog/val`
    outside: list[str]  # the images, and folders of images, that are in no split's folder

    def of(self, name: str) -> list[str]:
        return [prefix for prefix in self.prefixes if last_folder(prefix) == name]


def find_split_folders(
    files: Files, globs: Sequence[Glob] = (), declared: bool | None = None, top: str | None = None
) -> SplitFolders:
    """Find the highest level of folders that are named as splits, where `globs` can match."""
    top = wrappers(files)[-1] if top is None else top

    def enters(glob: Glob, folder: str) -> bool:
        return glob.enters(folder) or glob.enters(folder[len(top) :])

    def inside(level: list[str], globs: Sequence[Glob]) -> list[str]:
        inner = (f"{prefix}{name}/" for prefix in level for name in files.folders(prefix))
        return [one for one in inner if not globs or any(enters(glob, one) for glob in globs)]

    # A glob that enters none of the top folders starts further down.
    globs, glimpse = [glob for glob in globs if inside([top], [glob])], [top]
    for depth in range(0 if declared is False else _DEEPEST):
        if any(split_in(name) for prefix in glimpse for name in files.folders(prefix)):
            levels = [[top]]
            for _ in range(depth + 1):
                levels.append(inside(levels[-1], globs))
            # `include: train/*` picks one of the top folders' splits.
            is_picked = not depth and any(split_named(last_folder(one)) for one in levels[-1])
            judged = inside([top], ()) if is_picked else levels[-1]
            if _are_splits(judged, files, bool(declared), not depth):
                return _split_folders(files, levels)
        glimpse = inside(glimpse, globs)[:_GLIMPSE]
    return SplitFolders(top, {}, [], [])


def _are_splits(folders: list[str], files: Files, declared: bool, is_top: bool) -> bool:
    """Whether `folders` are splits rather than classes.

    Two names that differ only in a split's word are splits. A `train` beside `bus` is a class.
    """
    named = {
        last_folder(f) for f in folders if split_in(last_folder(f), True) and files.holds_images(f)
    }
    forms = Counter(_WORD.sub(lambda w: "*" if split_in(w[0], True) else w[0], n) for n in named)
    if max(forms.values(), default=0) > 1 or (declared and named):
        return True
    others = (folder for folder in folders if last_folder(folder) not in named)
    return is_top and any(map(split_named, named)) and not any(map(files.holds_images, others))


def _split_folders(files: Files, levels: list[list[str]]) -> SplitFolders:
    [top], folders = levels[0], list(filter(files.holds_images, levels[-1]))
    names = name_splits(map(last_folder, folders), files.root)
    prefixes = [folder for folder in folders if last_folder(folder) in names.values()]
    above = (prefix for level in levels[1:-1] for prefix in level)
    outside = [prefix for prefix in above if any(map(is_image, files.names(prefix)))]
    outside += [top + name for name in filter(is_image, files.names(top))]
    outside += set(folders).difference(prefixes)
    return SplitFolders(top, names, prefixes, outside if names else [])


def last_folder(prefix: str) -> str:
    return prefix[:-1].rpartition("/")[2]


def wrappers(files: Files) -> list[str]:
    """The prefixes of the root and of each wrapping folder, as from `tar cf photos.tar photos`."""
    tops = [""]
    while not files.is_folder and len(folders := files.folders(top := tops[-1])) == 1:
        own_names = files.root.stem, without_tar_suffix(files.root.name)
        wraps = (not top and folders[0] in own_names) or files.folders(f"{top}{folders[0]}/")
        if not wraps or any(map(is_image, files.names(top))):
            break
        tops.append(f"{top}{folders[0]}/")
    return tops


def note_outside(outside: Collection[str]) -> list[str]:
    warning = f"warning: leaving out the images that are in no split's folder: {some_of(outside)}"
    return [warning] if outside else []


class Place(NamedTuple):
    """Where one split of a published dataset lies: in a folder of the dataset, or in archives."""

    prefix: str = ""
    archives: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()

    def tree(self, files: Files) -> Tree:
        tree = Tree(self.archives[0]) if self.archives else files.tree(self.prefix)
        for archive in self.archives:
            if not archive.exists():
                raise UserError(f"{archive} is a symbolic link that leads nowhere")
            tree.extend(files.tree_of(archive))
        if self.archives[1:] and len({image.source for image in tree.images}) < len(tree.images):
            raise UserError(f"{tree.root} and the archives beside it hold images of the same name")
        tree.notes += self.notes
        return tree


def find_places(
    files: Files, names_of: Callable[[str], list[str]], search: bool
) -> dict[str, Place]:
    """Find the folder or archive of each split.

    `names_of(split)` gives the paths that a split is published under, the preferred one first. If
    none exists and `search` is true, folders with other names are looked for.
    """
    places, tops = {}, wrappers(files)

    def exists(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        is_packed = not files.is_folder and name in files.folders(folder and f"{folder}/")
        return is_packed or lexists(files.root / path)

    def is_empty(path: str) -> bool:
        return (files.root / path).is_dir() and not first_names(files.root / path, 1)

    for split in SPELLINGS:
        paths = [top + name for name in names_of(split) for top in tops if exists(top + name)]
        # A folder that was made for unpacking, and is still empty, does not hide the archive.
        if paths := [path for path in paths if not is_empty(path)]:
            path, *copies = paths
            notes = [f"reading {path}, and not {' or '.join(copies)}"] if copies else []
            outside = list(filter(is_image, files.names()))
            if split_named(path):  # A plain name such as `train` could be a class.
                beside = (f"{name}/" for name in files.folders() if not split_in(name, True))
                outside += filter(files.holds_images, beside)
            notes += note_outside(outside)
            is_archive = files.is_folder and not (files.root / path).is_dir()
            archives = (files.root / path,) if is_archive else ()
            places[split] = Place("" if archives else f"{path}/", archives, tuple(notes))
    if places or not search:
        return places
    found = find_split_folders(files)
    if len(found.prefixes) > len(found.names):  # as in `cat/train` and `dog/train`
        return {}
    notes = note_outside(found.outside)
    return {
        split: Place(found.of(name)[0], (), tuple(notes)) for split, name in found.names.items()
    }


def first_names(folder: Path, depth: int) -> list[str]:
    """A few names from `folder`, down to `depth` levels. The cost does not grow with its size."""
    entries = [entry for entry in scan(folder, most=1024) if entry.name[:1] != b"."][:16]
    inner = [path for entry in entries if depth > 1 and (path := as_path(entry.path)).is_dir()]
    names = [os.fsdecode(entry.name) for entry in entries]
    return names + [name for path in inner for name in first_names(path, depth - 1)]

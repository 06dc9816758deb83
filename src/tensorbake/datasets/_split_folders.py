"""Find the folders of a dataset's splits, in a folder or archive."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from tensorbake.datasets._splits import split_named, splits_among
from tensorbake.sources.files import Files
from tensorbake.sources.globs import Glob
from tensorbake.sources.names import is_image, without_tar_suffix
from tensorbake.support.wording import some_of


class SplitFolders(NamedTuple):
    top: str  # the prefix of what an archive's enclosing folders hold
    prefixes: dict[str, str]  # by split; empty if the dataset has none
    others: list[str]  # the other folders with images beside the splits

    def notes(self, files: Files, partners: set[str]) -> list[str]:
        """What lies beside the splits is in none of them. `partners` are not left out."""
        loose = filter(is_image, files.names(self.top)) if self.prefixes else ()
        used = {source[len(self.top) :].partition("/")[0] for source in partners}
        if not (
            outside := [name for name in (*self.others, *loose) if name.rstrip("/") not in used]
        ):
            return []
        return [
            f"warning: leaving out the images that are in no split's folder: {some_of(outside)}"
        ]


def find_split_folders(files: Files, globs: list[Glob], declared: bool | None) -> SplitFolders:
    """One folder called `train` or `test` among others is a class, unless `declared` otherwise."""
    top = wrapper(files)
    folders = files.folders(top)
    if declared is False or not any(map(split_named, folders)):
        return SplitFolders(top, {}, [])
    folders = [folder for folder in folders if files.holds_images(f"{top}{folder}/")]
    named = [folder for folder in folders if split_named(folder)]
    if not declared and len(named) < min(2, len(folders)):
        return SplitFolders(top, {}, [])
    # A glob that starts with the names of some folders leaves the others out.
    starts = [glob.folders[top.count("/") :][:1] or glob.folders[:1] for glob in globs]
    reached = [f for f in folders if any(s and fnmatchcase(f, s[0]) for s in starts)] or folders
    splits = splits_among(reached, files.root)
    others = [f"{folder}/" for folder in reached if not split_named(folder)] if splits else []
    return SplitFolders(top, {split: f"{top}{name}/" for split, name in splits.items()}, others)


def wrapper(files: Files) -> str:
    """The folder that `tar cf photos.tar photos` puts around a dataset, which is not a class."""
    top = ""
    while not files.is_folder and len(folders := files.folders(top)) == 1:
        inner = f"{top}{folders[0]}/"
        own_names = files.root.stem, without_tar_suffix(files.root.name)
        wraps = (not top and folders[0] in own_names) or files.folders(inner)
        if not wraps or any(map(is_image, files.names(top))):
            break
        top = inner
    return top

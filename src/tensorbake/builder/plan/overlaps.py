"""Refuse outputs that lie in a dataset or in each other, however their paths are spelled."""

import os
from collections.abc import Iterable
from pathlib import Path

from tensorbake.builder.outputs.folder import Folder
from tensorbake.builder.state import STATE_FOLDER, State
from tensorbake.config.model import Config
from tensorbake.datasets import BaseDataset
from tensorbake.errors import UserError
from tensorbake.samples import Listing
from tensorbake.storage.urls import is_url, parse_url


def refuse_outputs_in_dataset(
    config: Config, folder: Folder, subfolders: list[str], dataset: BaseDataset, listing: Listing
) -> None:
    """Outputs in a dataset would be read as samples, or count as a class and shift the labels."""
    root = Path(os.path.expanduser(dataset.path or ""))
    if not root.is_dir():
        return
    written = [*(folder.routes.values() or [folder.root]), *map(folder.path, subfolders)]
    walked = root / _folder_of_samples(listing)
    for part in [walked, *_linked_folders(walked)]:
        for output in (*written, config.cache_dir):
            inside = _relative(output, part)
            if inside is not None and not any(name.startswith(".") for name in inside):
                raise UserError(
                    f"{output} lies within the dataset at {root}, and would be read as part of it. "
                    "Set `output_dir` and `cache_dir` to folders outside it, and remove what an "
                    "earlier run left there."
                )
        for output in map(folder.path, subfolders):
            if _relative(part, output) is not None:
                raise UserError(f"the dataset at {root} lies within {output}, which is for outputs")


def refuse_upload_in_dataset(upload: str, dataset: BaseDataset, listing: Listing) -> None:
    if not is_url(dataset.path or ""):
        return
    root, place = parse_url(str(dataset.path)), parse_url(upload)
    inner = _folder_of_samples(listing)
    walked = parse_url(inner) if is_url(inner) else root.child(inner) if inner else root
    if walked.holds(place) and "/." not in str(place).removeprefix(str(walked)):
        raise UserError(
            f"{place} lies within the dataset at {root}, and would be read as part of it. Set "
            "`upload` to a prefix outside it."
        )


def refuse_outputs_in_depends(config: Config, owner: str, depends: Iterable[str]) -> None:
    """Refuse `depends` that hold outputs or Snakemake's logs, which change in every run."""
    for name in depends:
        written = (".snakemake", config.output_dir, config.cache_dir)
        if any(_relative(path, os.path.expanduser(name)) is not None for path in written):
            raise UserError(
                f"{owner}: `depends` names {name}, which holds a run's own logs or outputs. Name "
                "the files themselves, or leave it out: files that a function opens from Python "
                "are tracked without it."
            )


def refuse_shared_folder(config: Config, name: str, folder: Folder, subfolders: list[str]) -> None:
    """Refuse two targets in one folder, as each would take the other's files for leftovers."""
    if folder.routes:
        return
    output_dir = Path(config.output_dir)
    built = {path.name for path in (output_dir / STATE_FOLDER).glob("*/")}
    folders = [folder.root, *map(folder.path, subfolders)]
    for other in sorted(built.union(config.targets) - {name}):
        theirs = output_dir / other
        links = _linked_folders(theirs)
        if any(_overlap(a, b) for a in folders for b in (theirs, *links)):
            raise UserError(
                f"the targets `{name}` and `{other}` would share {os.path.realpath(theirs)} or a "
                "folder in it. Remove the link, so that each has its own."
            )
    # The folder may be a link to a target of another project.
    real = Path(os.path.realpath(folder.root))
    home = State.of_target(str(real.parent), real.name)
    ours = State.of_target(config.output_dir, name)
    if home.owned.exists() and _relative(home.root, ours.root) is None:
        raise UserError(f"{folder.root} leads to {real}, which belongs to another target")


def _folder_of_samples(listing: Listing) -> str:
    """The subfolder or archive that holds all the samples, such as `val`, or else ""."""
    first = listing.samples[0]
    top, slash, _ = first.source.partition("/")
    if first.reader != "file" and not slash:
        return os.fsdecode(first.path)  # an archive
    if not slash or top == first.group:
        return ""
    return top if all(sample.source.startswith(f"{top}/") for sample in listing.samples) else ""


def _linked_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as scan:
        links = [Path(entry) for entry in scan if entry.is_symlink() and entry.name[0] != "."]
    return [link for link in links if link.is_dir() or not link.exists()]


def _overlap(a: str | Path, b: str | Path) -> bool:
    return _relative(a, b) is not None or _relative(b, a) is not None


def _relative(path: str | Path, base: str | Path) -> tuple[str, ...] | None:
    """The parts of `path` relative to `base`, or None if `path` is not within `base`.

    Folders that exist are compared by identity, which also sees through bind mounts.
    """
    real, top = Path(os.path.realpath(path)), Path(os.path.realpath(base))
    for parent in (real, *real.parents):
        if parent == top or (parent.exists() and top.exists() and parent.samefile(top)):
            return real.relative_to(parent).parts
    return None

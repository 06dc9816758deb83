"""Find the image of each row of a table: a file that it names, or bytes that it holds."""

import os
import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path

from tensorbake.containers.parquet import group_unpacking
from tensorbake.containers.tree import Tree
from tensorbake.datasets import Context
from tensorbake.datasets.named import NamedFiles, match_names, probes_of, tidy
from tensorbake.samples import Sample
from tensorbake.samples.names import spell
from tensorbake.storage import as_path, is_url, rooted, scan, searchable
from tensorbake.tables.sheets import Images

_MAX_SUBFOLDERS = 50


def find_paths(
    table: Path, names: list[str], root: Path | None, context: Context
) -> Callable[[str], str]:
    """A function from a name in the table to its absolute path. An empty name stays empty.

    Names are relative to `root`, or else to the table's folder. If no image is there, the folders
    below are tried, and then those above. The whole tree is walked only if that is not conclusive.
    """
    folder, probes = root or table.parent, probes_of(names)

    def hits(start: Path) -> int:
        finder = NamedFiles(context.files(start))
        return sum(not finder.find(posixpath.normpath(name)).error for name in probes)

    def starting_at(start: Path, path_of: Callable[[str], str] = tidy) -> Callable[[str], str]:
        if start != folder:
            context.chose(f"the paths in {table.name} start at {start}")
        top = spell(os.fsencode(rooted(start)))
        return lambda name: name and posixpath.normpath(posixpath.join(top, path_of(name)))

    if not probes or hits(folder):
        return starting_at(folder)
    inner = [] if root else _subfolders(folder)
    found = list(filter(hits, inner)) or [
        one for sub in inner for one in _subfolders(sub) if hits(one)
    ]
    if len(found) == 1 and hits(found[0]) == len(probes):
        return starting_at(found[0])
    parents = searchable(folder.parents[:2])
    if not found and not root and (above := next(filter(hits, parents), None)):
        return starting_at(above)
    files, tree = context.files(folder), Tree(folder)
    for prefix in [f"{spell(os.fsencode(one.relative_to(folder)))}/" for one in found] or [""]:
        tree.extend(files.tree(prefix))
    return starting_at(folder, match_names(names, tree, table.name, "root", context))


def common_top(root: Path, paths: Iterable[str]) -> Path:
    """`root`, or its nearest ancestor that also holds the `paths` outside `root`."""
    prefix = f"{spell(os.fsencode(rooted(root)))}/"
    outside = {posixpath.dirname(path) for path in paths if path and not path.startswith(prefix)}
    present = [folder for folder in outside if as_path(folder).is_dir()] if root.is_dir() else []
    return as_path(os.path.commonpath([rooted(root), *present]))


def _subfolders(folder: Path) -> list[Path]:
    found = [as_path(one.path) for one in scan(folder) if one.name[:1] != b"." and one.is_dir()]
    found = [path for path in found if is_url(path) or os.access(path, os.R_OK | os.X_OK)]
    return sorted(found) if len(found) <= _MAX_SUBFOLDERS else []


def named_rows(images: Images) -> list[int]:
    """The rows that name an image file, rather than holding the image's bytes."""
    return images.without_bytes if images.leaf else list(range(len(images.names)))


def embedded_samples(
    table: Path, name: str, stamp: int, images: Images, index_dir: Path | None
) -> list[Sample]:
    """A sample for each row's embedded image, named by table, row and any stored file name."""
    location, stem = os.fsencode(table), name.rpartition("/")[2].partition(".")[0]
    samples: list[Sample] = []
    for group, (count, size) in enumerate(images.groups):
        rows = range(len(samples), len(samples) + count)
        unpacking = group_unpacking(table, stamp, images.leaf, group, rows, size, index_dir)
        for row in rows:
            own = images.names[row].replace("\\", "/").rpartition("/")[2]
            is_usable = own.strip(".") and "\0" not in own and len(own) < 200
            source = f"{name}/{row:08d}/{own}" if is_usable else f"{name}/{stem}_{row:08d}"
            samples.append(
                Sample(source, "parquet", location, stamp, row, 0, images.leaf, unpacking=unpacking)
            )
    return samples

"""Recognise the datasets that are published as tables, shards, pickles or idx files."""

import os
import re
from pathlib import Path
from typing import Any

from tensorbake.datasets import Context, cifar, mnist, table, webdataset
from tensorbake.datasets._detect_probe import Finding, Probe
from tensorbake.datasets._parts import files_in
from tensorbake.datasets._table_columns import SUFFIXES, Columns, Keys, read_columns
from tensorbake.datasets._table_images import find_start, has_images
from tensorbake.datasets._table_labels import whole_number
from tensorbake.errors import UserError
from tensorbake.sources.names import TAR_SUFFIX, TAR_SUFFIXES, is_image
from tensorbake.sources.tables import heading
from tensorbake.sources.tree import list_tree

_NUMBERED_SHARD = re.compile(rf".*\d{{3}}{TAR_SUFFIX}")
_OTHER_ARCHIVE = re.compile(r"ILSVRC|n\d{8}\.|(train|val|test)_images")  # ImageNet's


def kind_of_file(file: Path) -> str | None:
    """That of a file which is no archive, by its name."""
    if file.suffix.lower() in (*SUFFIXES, ".txt"):
        return "table"
    if mnist.NAME.fullmatch(file.name):
        return "mnist"
    return "insightface" if file.suffix.lower() == ".bin" else None


def find_mnist(probe: Probe) -> Finding | None:
    # Only a likely folder is searched, as a dataset of another kind may have a million files.
    names = os.listdir(probe.root) if probe.root.is_dir() else []
    is_likely = any(re.search("mnist|ubyte|^raw$", name, re.IGNORECASE) for name in names)
    files = mnist.find_idx_files(probe.root) if is_likely else []
    return Finding({}, f"it has {files[0].name}") if files else None


def find_cifar(probe: Probe) -> Finding | None:
    for top in cifar.find_tops(probe.files):
        if names := {"data_batch_1", "test_batch", "meta"}.intersection(probe.files.names(top)):
            return Finding({}, f"it has {top}{min(names)}")
    archives = cifar.published_archives(probe.root)
    return Finding({}, f"it has {archives[0].name}") if archives else None


def find_webdataset(probe: Probe) -> Finding | None:
    root = probe.root
    if root.is_dir() and probe.files.holds_images(""):
        return None
    shards = files_in(root, _is_tar) if root.is_dir() else [root]
    if not shards or not _is_tar(shards[0].name) or _OTHER_ARCHIVE.match(shards[0].name):
        return None
    if len(shards) > 1 and all(_NUMBERED_SHARD.fullmatch(shard.name) for shard in shards):
        return Finding({}, f"it has numbered tars such as {shards[0].name}")
    tree = list_tree(shards[0], probe.context.index_dir, probe.context.limits, "/")
    groups = webdataset.group_members(tree)
    with_images = {key: own for key, own in groups.items() if any(is_image(f".{n}") for n in own)}
    # Labelling tools also put a `.txt` or `.json` beside each image, but within folders.
    annotated = [
        key
        for key, own in with_images.items()
        if "cls" in own
        or (key.count("/") == 1 and not own.keys().isdisjoint(webdataset.ANNOTATIONS))
    ]
    if 2 * len(annotated) > len(with_images):
        return Finding(
            {}, f"each image in {shards[0].name} has a `.cls`, `.txt` or `.json` beside it"
        )
    is_numbered = probe.root.is_dir() and _NUMBERED_SHARD.fullmatch(shards[0].name)
    return Finding({}, f"it has the numbered tar {shards[0].name}") if is_numbered else None


def _is_tar(name: str) -> bool:
    return name.lower().endswith(TAR_SUFFIXES)


def find_table(probe: Probe) -> Finding | None:
    if not probe.root.is_dir() or not files_in(
        probe.root, lambda name: name.lower().endswith(SUFFIXES)
    ):
        return None
    try:
        files = table.find_tables(str(probe.root)).files
    except UserError:
        if probe.files.holds_images(""):
            return None
        raise
    if files[0].suffix.lower() == ".parquet" and not probe.files.holds_images(""):
        return Finding({}, f"it has Parquet files such as {files[0].name}")
    readable = {file: columns for file in files if (columns := _read(file, probe.context))}
    for file, columns in readable.items():
        name = os.path.relpath(file, probe.root)
        if table.is_metadata(file) or columns.images.leaf:
            return Finding({}, f"it has {name}")
        if probe.is_declared or _adds_classes(columns):
            settings: dict[str, Any] = {} if len(readable) == len(files) else {"path": str(file)}
            return Finding(settings, f"{name} gives each image a class")
    return None


def _read(file: Path, context: Context) -> Columns | None:
    """None unless it is a table of images that are there."""
    try:
        columns = read_columns(file, Keys(), context)[0]
        names = columns.images.names
        if columns.images.leaf or has_images(find_start(file, names, context), names, context):
            return columns
    except UserError:
        pass
    return None


def _adds_classes(columns: Columns) -> bool:
    """Whether its labels are surely classes and not texts, and no class folders are at stake."""
    labels = list(filter(None, columns.labels))
    if not labels or columns.label_heading.startswith("column "):
        return False
    folders = [
        name.replace("\\", "/").rpartition("/")[0].rpartition("/")[2]
        for name in columns.images.names
    ]
    pairs = set(zip(folders, columns.labels, strict=True))
    if len(pairs) == len(set(folders)) > 1 and not columns.splits:
        return False
    numbers = [whole_number(label) for label in set(labels)]
    are_places = all(number is not None and number <= len(numbers) for number in numbers)
    # The words of an OCR dataset repeat too, but there are far more of them.
    are_few = len(numbers) <= min(len(labels) * 2 / 3, 5 * len(labels) ** 0.5)
    return heading(columns.label_heading) != "label" or are_places or are_few

"""The readings in which a table or an annotation file says what the samples are."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tensorbake.datasets.classes import whole_number
from tensorbake.datasets.coco.layout import looks_like_coco
from tensorbake.datasets.detect.inventory import DatasetReading, Inventory
from tensorbake.datasets.ocr.annotations import read_annotations
from tensorbake.datasets.ocr.texts import TextKeys
from tensorbake.datasets.table.columns import Keys, read_columns
from tensorbake.datasets.table.files import find_tables, is_metadata
from tensorbake.errors import Undecided, UserError
from tensorbake.tables.columns import heading


def file_readings(
    source: str, inventory: Inventory, kind: str | None
) -> Iterator[list[DatasetReading]]:
    """For each kind that could read `source`, a list of its readings.

    The reading that includes similar files comes before the reading of this file alone. `kind` is
    the kind that the user named, if any.
    """
    root, file = inventory.root, Path(inventory.path(source))
    for name, reason in _kinds(source, inventory, kind):
        whole = DatasetReading({"kind": name, "path": str(root)}, f"{source} {reason}")
        if not inventory.files.is_folder:
            yield [whole] * (name == "coco")  # No other kind reads annotations inside an archive.
        elif name == "table":
            alone = whole.with_keys({"path": str(file)})
            together = [whole] if _go_together(root, inventory) else []
            found = [*together, alone]
            yield found + [one.with_keys({"root": str(root)}) for one in found]
        else:
            yield [whole, whole.with_keys({"annotations": str(file)})]


def _kinds(source: str, inventory: Inventory, kind: str | None) -> list[tuple[str, str]]:
    """The kinds that could read `source`, with reasons. Its values may be classes or texts."""
    sample, context = inventory.files.file(source), inventory.context
    file = Path(os.fsdecode(sample.path))
    if kind:
        return [(kind, "names its images")]
    if is_metadata(Path(source)) or source.lower().endswith(".parquet"):
        return [("table", "is a table of its images")]
    evidence, has_texts = "", False
    if inventory.files.is_folder:
        with contextlib.suppress(UserError):
            if _gives_classes(file, inventory):
                return [("table", "gives each image a class or a partner")]
        with contextlib.suppress(UserError):
            annotations = read_annotations(file, context, TextKeys())[0]
            evidence = annotations.evidence
            has_texts = any(extra and "text" in extra for _, extra in annotations.entries)
    if evidence:
        return [("ocr", f"holds {evidence}")]
    if source.lower().endswith(".json") and looks_like_coco(sample, inventory.files):
        return [("coco", "holds COCO annotations")]
    return [("table", "may give each image a class"), *[("ocr", "may hold texts")] * has_texts]


def _gives_classes(file: Path, inventory: Inventory) -> bool:
    columns = read_columns(file, Keys(), inventory.context)[0]
    labels, name = list(filter(None, columns.labels)), columns.chosen.get("label")
    if not labels or not isinstance(name, str):
        return bool(columns.partners or columns.one_hot)
    numbers = [whole_number(label) for label in set(labels)]
    are_places = all(number is not None and number <= len(numbers) for number in numbers)
    # An OCR dataset's words repeat too, but it has far more distinct words than there are classes.
    are_few = len(numbers) <= min(len(labels) * 2 / 3, 5 * len(labels) ** 0.5)
    return heading(name) != "label" or are_places or are_few


def _go_together(root: Path, inventory: Inventory) -> bool:
    """Whether the folder's tables are the splits or the shards of one table."""
    try:
        parts = find_tables(str(root), inventory.context)
    except Undecided:
        return True
    except UserError:
        return False
    files = [file for file in parts.files if parts.split_of(file) or not parts.splits]
    are_shards = all(is_metadata(file) or file.suffix == ".parquet" for file in files)
    return are_shards or len(files) == len({parts.split_of(file) for file in files})

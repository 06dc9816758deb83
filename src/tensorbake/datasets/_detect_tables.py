"""Whether a table beside class folders says the same as they do, or something else."""

from pathlib import Path

from tensorbake.datasets import Context, ocr
from tensorbake.datasets._classes import is_number
from tensorbake.datasets._ocr_annotations import Annotations, read_annotations
from tensorbake.datasets._ocr_text import TextKeys
from tensorbake.errors import UserError
from tensorbake.sources.files import Files
from tensorbake.sources.name_index import NameIndex
from tensorbake.sources.tables import Table
from tensorbake.sources.text import read_text


def follows_folders(annotations: Annotations, files: Files) -> bool:
    """Whether there are several folders, and a table gives all the images in each one value."""
    pairs = _folders_and_values(annotations, files)
    return len(pairs) == len({folder for folder, _ in pairs}) > 1


def _folders_and_values(annotations: Annotations, files: Files) -> set[tuple[str, str]]:
    index = NameIndex(files.tree().images)
    return {
        (found[0].source.rpartition("/")[0].rpartition("/")[2], extra["text"].strip())
        for name, extra in annotations.entries
        if extra and "text" in extra and len(found := index.find(name)) == 1
    }


def _repeats_folders(annotations: Annotations, files: Files) -> bool:
    """Whether a table's values just repeat the class folders, by name or by number."""
    pairs = _folders_and_values(annotations, files)
    folders, values = ({pair[side] for pair in pairs} for side in (0, 1))
    if not pairs or "" in folders or not len(pairs) == len(folders) == len(values):
        return False
    if all(folder.lower() == value.lower() for folder, value in pairs):
        return True
    # The labels that `kind: folder` will give are the folders' numbers, or else their places.
    order = [] if all(map(is_number, folders)) else sorted(folders)
    return len(order) > 1 and pairs == {(folder, str(label)) for label, folder in enumerate(order)}


def refuse_other_labels(files: Files, context: Context) -> None:
    """A table that says something else of the images than their folders do must not be missed."""
    for file in ocr.find_annotations(files.root):
        try:
            annotations = read_annotations(file, context, TextKeys())[0]
        except UserError:
            if not _names_images(file, files, context):
                continue
        else:
            has_values = any(extra and "text" in extra for _, extra in annotations.entries)
            if not has_values or _repeats_folders(annotations, files):
                continue
        raise UserError(
            f"{file} gives the images values that could be texts or classes, and that no class "
            "folders bear out. Say which kind of dataset this is: `--kind ocr` reads them as "
            "texts, `--kind table` as labels, and `--kind folder` ignores the file and takes "
            "labels from the folders."
        )


def _names_images(file: Path, files: Files, context: Context) -> bool:
    """Whether a table of several columns names the images, and says more than their folders."""
    if file.suffix.lower() not in (".txt", ".csv", ".tsv"):
        return False
    index = NameIndex(files.tree().images)
    table = Table(read_text(file, context.limits), file, lambda cell: bool(index.find(cell)))
    rows = [cells for _, cells in table.bare_rows() if len(cells) > table.name_column]
    named = [(found[0], cells) for cells in rows if (found := index.find(cells[table.name_column]))]
    return any(not {*image.source.split("/")[:-1]} & {*cells} for image, cells in named)

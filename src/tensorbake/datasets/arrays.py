"""Rows of numbers with labels, in `train` and `test` files of JSON or `.npz`, and perhaps `val`."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from tensorbake.containers.array_rows import ArrayListing
from tensorbake.containers.json_rows import list_json_rows
from tensorbake.containers.npz import list_npz_rows
from tensorbake.datasets import BaseDataset, Context, refuse_devkit_order, reporting_os_errors
from tensorbake.datasets.splits import SPELLINGS, choose_split, split_named
from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.recipes.rows import RowPipeline
from tensorbake.samples import Listing
from tensorbake.samples.names import existing_path

_LISTERS = {".json": list_json_rows, ".npz": list_npz_rows}


class ArrayDataset(BaseDataset, frozen=True, kw_only=True):
    """Rows of numbers. Their values are never rescaled."""

    scale: Literal[1, 255] | None = None
    """The value of white, for the statistics only. By default it is decided from the data."""
    num_classes: Annotated[int, Meta(ge=1)] | None = None
    """The number of classes. The default is the largest label plus 1."""
    demo: Literal["floats", "integers"] = "floats"
    """Which demo data is generated when there is no `path`."""

    @reporting_os_errors()
    def splits(self, context: Context) -> list[str]:
        """Leaves out `val` if another split exists, but `list_samples` serves it on request."""
        return list(self._files())

    @reporting_os_errors()
    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        files = self._files(with_val=split_named(split or "") == "val")
        file = files[choose_split(split, list(files), existing_path(self.path))]
        if file not in self._files().values():
            _shared_shape(files, context)
        return self._checked(Listing(_read(file, context).samples), file)

    @reporting_os_errors()
    def own_pipeline(self, context: Context) -> Pipeline:
        return RowPipeline(_shared_shape(self._files(), context))

    def _checked(self, listing: Listing, file: Path) -> Listing:
        labels = [sample.label or 0 for sample in listing.samples]
        if self.num_classes is not None and max(labels) >= self.num_classes:
            raise UserError(
                f"{file}: row {labels.index(max(labels))} has the label {max(labels)}, "
                f"but `num_classes` is {self.num_classes}"
            )
        if min(labels) < 0:
            listing.notes.append(f"{file.name} has negative labels, which are kept as they are")
        return listing

    def _files(self, with_val: bool = False) -> dict[str, Path]:
        root = existing_path(self.path)
        files: dict[str, Path] = {}
        for split in ("train", "test", "val"):
            if split == "val" and files and not with_val:
                continue
            stems = SPELLINGS[split] if split == "val" else (split,)
            names = (stem + suffix for stem in stems for suffix in _LISTERS)
            found = [root / name for name in names if (root / name).exists()]
            if len(found) > 1:
                raise UserError(f"{root} has both {found[0].name} and {found[1].name}. Keep one.")
            if found:
                files[split] = found[0]
        if not files:
            raise UserError(
                f"{root} is not a folder with train.json and test.json, or train.npz and test.npz"
            )
        return files


def _shared_shape(files: dict[str, Path], context: Context) -> tuple[int, int, int]:
    shapes = {file: _read(file, context).shape for file in files.values()}
    if len(set(shapes.values())) > 1:
        told = ", but ".join(f"{list(shape)} in {file}" for file, shape in shapes.items())
        raise UserError(f"`shape` is {told}")
    return next(iter(shapes.values()))


def _read(file: Path, context: Context) -> ArrayListing:
    return _LISTERS[file.suffix](file, context.index_dir, context.limits)


DATASET = ArrayDataset

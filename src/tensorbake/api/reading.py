"""Read a built target."""

import copy
import json
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorbake.builder.outputs.folder import (
    ABSENT,
    CHECKSUMS,
    MANIFEST,
    PROVENANCE,
    is_plain_name,
)
from tensorbake.builder.provenance import read_provenance
from tensorbake.errors import DAMAGED_NPY, UserError, os_errors_as_user_errors
from tensorbake.formats import BaseFormat, find_format, format_class
from tensorbake.imaging.placement import Placement
from tensorbake.recipes.tensors import MAIN
from tensorbake.storage import as_path, forget_listings, stamp_now
from tensorbake.storage.urls import check_url
from tensorbake.support.digests import digest
from tensorbake.support.files import AnyPath

Pair = tuple[NDArray[Any], int]


class BuiltTarget(Sequence[Pair]):
    """A finished target as a sequence of `(array, label)`, fit for a torch `DataLoader`.

    The label is -1 where there is none. A JPEG or PNG comes decoded, as height by width by channel.
    The padding of a last batch is not counted as samples. A slice is a `BuiltTarget` too. Once a
    later build has changed the folder, reading raises UserError.
    """

    def __init__(self, folder: AnyPath) -> None:
        check_url(str(folder), "the target")
        forget_listings()
        self._folder = as_path(folder).absolute()
        self._stamp = stamp_now(self._folder / PROVENANCE)
        self._checksums = self._read_checksums()
        self.provenance: dict[str, Any] = read_provenance(as_path(folder))
        path = self._folder / MANIFEST
        try:
            with path.open("rb") as file:
                self.manifest: list[dict[str, Any]] = [json.loads(line) for line in file]
            expected = sum(self.provenance["samples"].values()) - len(self.provenance["dropped"])
            labels = [-1 if line["label"] is None else line["label"] for line in self.manifest]
            self._plugin = find_format(self.provenance["target"]["format"], str(folder))
        except FileNotFoundError:
            raise UserError(f"{path}: missing. Build the target again.") from None
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{path}: damaged") from None
        if len(self.manifest) != expected:
            raise UserError(f"{path}: lists {len(self.manifest):,} of {expected:,} samples")
        self.labels: NDArray[np.int64] = np.array(labels, np.int64)

    def __len__(self) -> int:
        return len(self.manifest)

    @overload
    def __getitem__(self, index: int) -> Pair: ...

    @overload
    def __getitem__(self, index: slice) -> "BuiltTarget": ...

    def __getitem__(self, index: int | slice) -> "Pair | BuiltTarget":
        if isinstance(index, slice):
            part = copy.copy(self)
            part.manifest, part.labels = self.manifest[index], self.labels[index]
            return part
        return self.tensor(index, MAIN), int(self.labels[index])

    def sample(self, index: int) -> dict[str, NDArray[Any]]:
        """All of a sample's tensors, by name. The main one is `image`."""
        names = MAIN, *self.manifest[index].get("tensors", ())
        return {name: self.tensor(index, name) for name in names}

    def tensor(self, index: int, name: str) -> NDArray[Any]:
        """One named tensor of a sample, without reading the others."""
        line = self.manifest[index]
        return self._read(name, line if name == MAIN else line["tensors"][name], line["row"])

    def boxes_to_source(
        self, index: int, boxes: ArrayLike, *, upright: bool = False
    ) -> NDArray[np.float64]:
        """Map boxes of `x1, y1, x2, y2` from a sample's tensor to its source image.

        The result refers to the pixels as they are stored or, with `upright`, to the image after
        the recipe's EXIF rotation. Boxes are not clipped to the image.
        """
        line, given = self.manifest[index], np.asarray(boxes, np.float64)
        if line.get("scale") is None:
            raise UserError(
                f"{line['source']}: its recipe moves pixels in a way that tensorbake cannot follow"
            )
        if not given.size:
            return np.empty((0, 4))
        if given.shape[-1:] != (4,):
            raise UserError(f"expected boxes of x1, y1, x2, y2, not the shape {given.shape}")
        corners = Placement.from_metadata(line).to_source(given.reshape(-1, 2, 2), upright)
        return np.sort(corners, axis=1).reshape(given.shape)

    @os_errors_as_user_errors()
    def _read(self, tensor: str, line: dict[str, Any], row: int) -> NDArray[Any]:
        path = self._folder / line["file"]
        output: type[BaseFormat] = format_class(self._plugin)
        try:
            if not is_plain_name(line["file"]):
                raise ValueError("it lies outside the target")
            return output.read(str(path), row, line["shape"], line["dtype"], tensor)
        except (*DAMAGED_NPY, StopIteration) as error:
            raise UserError(f"{path}: damaged ({error}). Build the target again.") from None
        finally:
            self._refuse_later_build()

    def _refuse_later_build(self) -> None:
        """Raise UserError if a build has changed the target since it was opened.

        A build moves the provenance aside before any file changes, so the provenance's stamp shows
        it.
        """
        if (now := stamp_now(self._folder / PROVENANCE)) != self._stamp:
            forget_listings()
            if (
                now == ABSENT
                or self._checksums is None
                or self._checksums != self._read_checksums()
            ):
                raise UserError(f"{self._folder} has changed since it was opened. Open it again.")
            self._stamp = now

    def _read_checksums(self) -> str | None:
        """The digest of the checksum file, which changes if any output does."""
        path = self._folder / CHECKSUMS
        return digest(path.read_bytes()) if path.is_file() else None


@os_errors_as_user_errors()
def open_target(folder: AnyPath) -> BuiltTarget:
    """Open `results/<target>`, or its URL. Raises UserError if it is unfinished or too new."""
    return BuiltTarget(folder)

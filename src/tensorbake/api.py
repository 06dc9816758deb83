"""The Python API: apply a recipe to one image, and read a built target."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.builder.outputs.folder import MANIFEST, is_plain_name
from tensorbake.builder.outputs.provenance import read_provenance
from tensorbake.errors import BadSample, UserError
from tensorbake.formats import format_class
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.support.limits import Limits

__all__ = ["BuiltTarget", "UserError", "apply_recipe", "open_target"]

AnyPath = str | os.PathLike[str]


def apply_recipe(recipe: str | Sequence[Mapping[str, Any]], image: AnyPath | bytes) -> NDArray[Any]:
    """The array that a target would hold for `image`, a file or its bytes.

    `recipe` is a list of steps, or the name of a preset or default recipe. One that ends in `jpeg`
    gives the encoded bytes as uint8. Raises UserError for a bad recipe or image.
    """
    if isinstance(recipe, str):
        from tensorbake.config.loading import load_config, recipe_steps

        recipe = recipe_steps(load_config({}), recipe, "recipe")
    pipeline = compile_recipe(recipe)
    name = "the image" if isinstance(image, bytes) else os.fspath(image)
    try:
        data = image if isinstance(image, bytes) else Path(image).read_bytes()
        picture = pipeline.prepare(data, Limits())
        array = pipeline.finish(picture).array
    except BadSample as error:
        raise UserError(f"{name}: {error}") from None
    for warning in picture.warnings:
        warnings.warn(f"{name}: {warning}", stacklevel=2)
    return np.require(array, requirements="W")


class BuiltTarget(Sequence[tuple[NDArray[Any], int]]):
    """A finished target as a sequence of `(array, label)`, fit for a torch `DataLoader`.

    The label is -1 where there is none. A JPEG comes decoded, as RGB uint8 in HWC. The empty
    places of a last batch are not samples.
    """

    def __init__(self, folder: AnyPath) -> None:
        self._folder = Path(folder).absolute()
        self.provenance: dict[str, Any] = read_provenance(Path(folder))
        path = self._folder / MANIFEST
        try:
            with path.open("rb") as file:
                self.manifest: list[dict[str, Any]] = [json.loads(line) for line in file]
        except ValueError:
            raise UserError(f"{path}: damaged") from None
        expected = sum(self.provenance["samples"].values()) - len(self.provenance["dropped"])
        if len(self.manifest) != expected:
            raise UserError(f"{path}: lists {len(self.manifest):,} of {expected:,} samples")
        labels = [-1 if line["label"] is None else line["label"] for line in self.manifest]
        self.labels: NDArray[np.int64] = np.array(labels, np.int64)
        self._format = format_class(self.provenance["target"]["format"], str(folder))

    def __len__(self) -> int:
        return len(self.manifest)

    def __getitem__(self, index: int) -> tuple[NDArray[Any], int]:  # type: ignore[override]
        line = self.manifest[range(len(self))[index]]
        path = self._folder / line["file"]
        try:
            if not is_plain_name(line["file"]):
                raise ValueError("it lies outside the target")
            array = self._format.read(str(path), line["row"], line["shape"], line["dtype"])
        except (ValueError, LookupError, StopIteration) as error:
            raise UserError(f"{path}: damaged ({error}). Build the target again.") from None
        return array, int(self.labels[index])


def open_target(folder: AnyPath) -> BuiltTarget:
    """Open `results/<target>`. Raises UserError if it is unfinished, or of a later format."""
    return BuiltTarget(folder)

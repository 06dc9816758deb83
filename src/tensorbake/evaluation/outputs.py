"""Where a model's outputs come from, for each input file: a folder, one file, or the store."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tensorbake.config.evaluations import Scoring
from tensorbake.errors import DAMAGED_NPY, UserError
from tensorbake.evaluation import BadOutput
from tensorbake.evaluation.inputs import InputFile, Inputs
from tensorbake.evaluation.pairing import SUFFIXES, pair_outputs
from tensorbake.support.text import read_text
from tensorbake.user_code.function import WrongResult, describe_value

# Arrays by the output's name, which is empty if the model has only one. A one-dimensional array is
# taken to have an unknown shape, and an array of the type RAW also has an unknown type.
Outputs = dict[str, NDArray[Any]]
RAW = np.dtype("V1")


class OutputSource(Protocol):
    name: str  # for messages
    files: list[InputFile]

    def read(self, number: int) -> Outputs:
        """The outputs for `files[number]`. Raises BadOutput."""

    def describe(self, number: int) -> str: ...


class OutputFiles:
    """A folder with outputs for each input file, or one file with all samples in order."""

    def __init__(self, inputs: Inputs, path: Path, keys: Scoring) -> None:
        self.name, self._inputs = str(path), inputs
        if not path.exists():
            raise UserError(f"{path}: no such folder or file")
        if path.is_dir():
            self.files = inputs.files
            pairing = pair_outputs(list(map(inputs.name_of, self.files)), path, keys.outputs)
            pairing.refuse_mismatch()
            self.paths = pairing.paths
        elif path.suffix.lower() in SUFFIXES or keys.dtype:
            self.files = [InputFile(0, len(inputs.lines), sum(one.rows for one in inputs.files))]
            self.paths = [{"": path}]
        else:
            raise UserError(
                f"{path}: outputs are read as {', '.join(SUFFIXES)}. If this file holds raw "
                "values, name their type with the key `dtype`."
            )

    def read(self, number: int) -> Outputs:
        return read_files(self.paths[number])

    def describe(self, number: int) -> str:
        return next(iter(self.paths[number].values())).name

    def paths_by_input(self) -> list[tuple[InputFile, Path]]:
        paths = self.paths * (len(self._inputs.files) // len(self.paths))
        pairs = zip(self._inputs.files, paths, strict=True)
        return [(file, path) for file, own in pairs for path in own.values()]

    def predates(self, path: Path, file: InputFile, tensors: list[str]) -> bool:
        """Whether an output is older than one of these tensors of its input."""
        names = (self._inputs.tensor(file, tensor)["file"] for tensor in tensors)
        written = max(os.stat(self._inputs.folder / name).st_mtime for name in names)
        # Some file systems and archives keep only whole seconds.
        made = path.stat().st_mtime
        return made < (int(written) if made.is_integer() else written)


def read_files(paths: dict[str, Path]) -> Outputs:
    found: Outputs = {}
    for name, path in paths.items():
        try:
            found |= {inner or name: array for inner, array in _read_file(path).items()}
        except (*DAMAGED_NPY, AttributeError, zipfile.BadZipFile, UserError) as error:
            raise BadOutput(f"{path.name} is not an array of numbers: {error}") from None
    return found


def _read_file(path: Path) -> Outputs:
    suffix = path.suffix.lower()
    if suffix == ".txt":
        return {"": np.array(read_text(path).replace(",", " ").split(), np.float64)}
    if suffix == ".npz":
        with np.load(path, allow_pickle=False) as archive:
            found = dict(archive)
    elif suffix == ".npy":
        # Mapping a file costs more than reading a small one.
        mapped = path.stat().st_size > 1 << 20
        found = {"": np.load(path, "r" if mapped else None, allow_pickle=False)}
    else:
        return {"": np.fromfile(path, RAW)}
    for array in found.values():
        if array.dtype.kind not in "uifb":
            raise ValueError(f"its type is {array.dtype}")
    return found


def as_outputs(result: Any, takes_text: bool = False) -> Outputs:
    """Convert a user function's result, an array or a dict or tuple of arrays, to `Outputs`."""
    if isinstance(result, tuple) and any(hasattr(one, "shape") and one.shape for one in result):
        result = dict(enumerate(result))
    named = result if isinstance(result, Mapping) and result else {"": result}
    found = {}
    for name, value in named.items():
        try:
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        except (ValueError, TypeError):
            array = np.empty(0, object)
        if array.dtype.kind not in "uifb" and not (takes_text and isinstance(value, str)):
            raise WrongResult(
                f"return an array of numbers or a dict of them, not {describe_value(value)}"
            )
        found[str(name)] = array
    return found

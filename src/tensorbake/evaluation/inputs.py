"""A finished target as a model's inputs: files, each with a digest and a batch of samples."""

import functools
import os
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.api.reading import BuiltTarget
from tensorbake.builder.outputs.checksums import read_checksums
from tensorbake.builder.outputs.folder import CHECKSUMS
from tensorbake.errors import UserError
from tensorbake.imaging import Size, bfloat16, size_of
from tensorbake.recipes.tensors import MAIN
from tensorbake.support.digests import digest, fingerprint

Line = dict[str, Any]  # of the manifest


class InputFile(NamedTuple):
    start: int  # its first line in the manifest
    samples: int
    rows: int  # its samples and its padding


class Inputs:
    def __init__(self, folder: Path, class_names: Sequence[str] = ()) -> None:
        """`class_names` come from the dataset, and are more readable than the manifest's."""
        self.folder, self.built = folder, BuiltTarget(folder)
        self.lines, self.provenance = self.built.manifest, self.built.provenance
        keys = self.provenance["target"]
        self.class_names = dict(enumerate(class_names, keys.get("label_offset", 0)))
        size = keys.get("batch_size") if keys.get("tail") != "short" else None
        self.files: list[InputFile] = []
        start = 0
        for _, lines in groupby(self.lines, itemgetter("file")):
            count = sum(1 for _ in lines)
            self.files.append(InputFile(start, count, size if isinstance(size, int) else count))
            start += count

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        return read_checksums(self.folder / CHECKSUMS)

    def tensor(self, file: InputFile, name: str = MAIN) -> Line:
        """The `file`, `shape` and `dtype` of one of an input file's tensors."""
        line = self.lines[file.start]
        found: Line = line if name == MAIN else line["tensors"][name]
        return found

    def name_of(self, file: InputFile, tensor: str = MAIN) -> str:
        """The file's name within the tensor's folder."""
        name: str = self.tensor(file, tensor)["file"]
        return name.partition("/")[2]

    def key_of(self, file: InputFile, tensors: Iterable[str]) -> str:
        """The cache key of an input, from its tensors' digests, shapes and types.

        A digest alone is not enough, because raw bytes do not record their shape or type.
        """
        described = ((name, self.tensor(file, name)) for name in sorted(tensors))
        return fingerprint(
            [(name, self.digests[t["file"]], t["shape"], t["dtype"]) for name, t in described]
        )

    def arrays(self, file: InputFile, tensors: Iterable[str]) -> dict[str, NDArray[Any]]:
        """The file's tensors by name, each with a batch axis and the batch's padding."""
        return {name: self._read(self.tensor(file, name), file.rows) for name in tensors}

    def check(self, name: str, found: str) -> None:
        """Refuse a file that has changed, or its output would be cached under the wrong digest."""
        if found != self.digests[name]:
            raise UserError(f"{self.folder / name} changed during the run. Run again.")

    def size_of(self, line: Line) -> Size:
        """The main tensor's height and width."""
        return size_of(line["shape"], self.provenance.get("layout"))

    def _read(self, tensor: Line, rows: int) -> NDArray[Any]:
        data = np.fromfile(os.path.join(self.folder, tensor["file"]), np.uint8)
        self.check(tensor["file"], digest(data.data))
        is_bfloat16 = tensor["dtype"] == "bfloat16"
        dtype, shape = np.dtype("uint16" if is_bfloat16 else tensor["dtype"]), tensor["shape"]
        size = rows * dtype.itemsize * int(np.prod(shape))
        array = data[len(data) - size :].view(dtype).reshape(rows, *shape)  # after any header
        return bfloat16.from_bits(array) if is_bfloat16 else array

"""A runner's outputs in the cache, found by the digest of their input.

They are stored in packs, as pixels are, so they survive a kill and `gc` trims them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorbake.cache.packs import MAX_ENTRIES, remove_packs
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.cache.read_chains import ReadChains
from tensorbake.errors import UserError
from tensorbake.evaluation.inputs import Inputs
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.records import Inference
from tensorbake.imaging import ImageArray
from tensorbake.support.limits import Limits
from tensorbake.user_code.reads import Read


class StoredOutputs:
    def __init__(self, inputs: Inputs, inference: Inference, writer: str = "outputs") -> None:
        """`writer` is the name prefix of new packs."""
        self.name, self.files = "the runner", inputs.files
        self._inputs, self._tensors, self._writer = inputs, inference.tensors, writer
        self._store = PixelStore(inference.cache_dir, inference.key, Limits(), writer, MAX_ENTRIES)
        self.chains = ReadChains(self._store, inference.place)

    def key_of(self, number: int) -> str:
        return self._inputs.key_of(self.files[number], self._tensors)

    def find(self, key: str) -> Outputs | None:
        if not (found := self._store.find(key, self.chains.holds)):
            return None
        data, metadata, _ = found[0][0]
        outputs, start = {}, 0
        for name, dtype, shape in metadata["outputs"]:
            size = math.prod(shape) * np.dtype(dtype).itemsize
            outputs[name] = data[start : start + size].view(dtype).reshape(shape)
            start += size
        return outputs

    def read(self, number: int) -> Outputs:
        if (outputs := self.find(self.key_of(number))) is None:
            raise UserError(
                f"the output of {self.describe(number)} has gone from the cache, or a file that "
                "the runner read has changed. Run again."
            )
        return outputs

    def describe(self, number: int) -> str:
        file = self.files[number]
        line = self._inputs.lines[file.start]
        return str(line["source"] if file.samples == 1 else line["file"])

    def put(self, key: str, outputs: Outputs, reads: Sequence[Read]) -> None:
        """`reads` are those that the runner has made since the last call."""
        described: list[Any] = [(name, a.dtype.str, a.shape) for name, a in outputs.items()]
        parts = [np.ascontiguousarray(a).reshape(-1).view(np.uint8) for a in outputs.values()]
        data = parts[0] if len(parts) == 1 else np.concatenate(parts)
        link = self.chains.extend(list(reads))
        self._store.put(key, ImageArray(data, {"outputs": described}), link)
        self._store.flush()

    def discard(self, key: str) -> None:
        self._store.discard(key)

    def discard_written(self) -> None:
        self._store.close()
        remove_packs(self._store.folder, self._writer)

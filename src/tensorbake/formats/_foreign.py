"""Adapt a plugin's `tensorbake.extend.Format` to the `BaseFormat` interface."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from tensorbake import extend
from tensorbake.errors import UserError
from tensorbake.formats import (
    BaseFormat,
    Counts,
    Create,
    Item,
    Member,
    OutputFile,
    Sink,
    TensorBatch,
    items_of,
)
from tensorbake.recipes.tensors import MAIN
from tensorbake.storage.urls import refuse_url
from tensorbake.support.plugins import blaming

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _Writer(io.RawIOBase):
    """Wraps a `Sink` as a real file object, which the libraries that plugins use expect."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._position = sink, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        self._sink.write(view)
        self._position += len(view)
        return len(view)


def adapt(theirs: Any, reference: str) -> type[BaseFormat]:
    if not (isinstance(theirs, type) and issubclass(theirs, extend.Format)):
        raise UserError(f"the plugin {reference} is not a subclass of tensorbake.extend.Format")

    class ForeignFormat(BaseFormat):
        Keys: ClassVar[Any] = theirs
        keys: extend.Format
        keys_not_in_files = frozenset[str]()
        takes_all_splits = True
        embeds_labels = True

        def identity(self) -> object:
            from tensorbake.user_code.imports import survey

            return survey(reference, ()).identity

        def file_count(self, count: int) -> int:
            return math.ceil(count / self.keys.samples_per_file)

        def file_start(self, index: int, count: int) -> int:
            return min(index * self.keys.samples_per_file, count)

        def file_name(self, index: int, first: Member, counts: Counts) -> str:
            return f"{first.split}/part-{index:05d}{self.keys.suffix}"

        def write(
            self, file: OutputFile, batches: Iterable[TensorBatch], create: Create
        ) -> NDArray[Any] | None:
            samples = (_sample(item) for item in items_of(batches))
            with create(file.name) as sink, blaming(reference):
                self.keys.write(samples, _Writer(sink))
                if next(samples, None):
                    raise UserError(f"the plugin {reference} left samples out of {file.name}")
            return None

        @classmethod
        def read(
            cls, path: str, row: int, shape: Sequence[int], dtype: str, tensor: str = MAIN
        ) -> NDArray[Any]:
            refuse_url(path, f"the plugin {reference}")
            with blaming(reference):
                array: NDArray[Any] = theirs.read(path, row)[tensor]
            return array

    return ForeignFormat


def _sample(item: Item) -> extend.Sample:
    sample = item.member.sample
    return extend.Sample(sample.source, item.arrays, sample.label, (sample.extra or {}).get("text"))

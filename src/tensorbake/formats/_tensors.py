"""What `bin` and `npy` share: batches, tails, names, labels and per-image meta."""

from __future__ import annotations

import os
import pickle
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.formats import BaseFormat, Counts, Create, Item, Outcome, Piece, raw_bytes
from tensorbake.formats._runner_files import check_runner_files, write_runner_files
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.sources.sample import Sample, file_name
from tensorbake.support.wording import counted, some_of, table

if TYPE_CHECKING:
    from numpy.typing import NDArray

NO_LABEL = -1
PICKLE_PROTOCOL = 4  # the newest that Python 3.7 reads


class TensorFormat(BaseFormat):
    keys = frozenset({"naming", "batch_size", "tail", "meta", "lists", "aipp"})
    suffix: ClassVar[str]  # also the name of the tensors' folder

    def __init__(self, target: Target, pipeline: Pipeline) -> None:
        super().__init__(target, pipeline)
        if pipeline.dtype == "jpeg":
            raise ValueError(f"`{self.suffix}` holds tensors: end the recipe with `tensor`")
        if not self.positional and target.batch_size not in (None, 1):
            raise ValueError(f"`naming: {target.naming}` needs `batch_size: 1`")
        if target.meta and pipeline.spec["engine"] == "rows":
            raise ValueError("`meta` describes images, and this dataset holds arrays")
        check_runner_files(target, pipeline)

    def header(self, shape: tuple[int, ...], dtype: str) -> bytes:
        """What precedes the tensor's bytes in a file."""
        return b""

    @staticmethod
    def skip_header(file: BinaryIO) -> None:
        pass

    @property
    def positional(self) -> bool:
        return self.target.naming == "batch"

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        if not self.positional or self.target.meta:
            self._refuse_collisions(samples)
        if self.piece_count(len(samples)) == 0:
            raise ValueError(
                f"`tail: drop` leaves nothing: {counted(len(samples), 'sample')} "
                f"cannot fill a batch of {self.target.batch_size}"
            )
        return samples

    def notes(self, split: str, samples: list[Sample]) -> list[str]:
        if self.positional:
            return []
        stems = [self._own_name(sample) for sample in samples]
        notes = []
        if refused := [stem for stem in stems if re.search(r"[^_A-Za-z0-9.-]", stem)]:
            notes.append(f"ais_bench would refuse the characters in {some_of(refused)}")
        first: dict[str, str] = {}
        if same := [s for s in stems if first.setdefault(s.partition(".")[0], s) != s]:
            notes.append(
                f"ais_bench cuts names at the first dot, and would confuse {some_of(same)}"
            )
        return notes

    def piece_count(self, count: int) -> int:
        full, rest = divmod(count, self._batch_size(count))
        return full + (rest > 0 and self.target.tail != "drop")

    def piece_start(self, index: int, count: int) -> int:
        return min(index * self._batch_size(count), count)

    def piece_name(self, split: str, index: int, first: Sample, counts: Counts) -> str:
        stem = f"batch-{index:05d}" if self.positional else self._own_name(first)
        return f"{self.suffix}/{stem}.{self.suffix}"

    def estimate_bytes(self, count: int) -> int:
        padded = self.piece_count(count) * self._batch_size(count)
        return super().estimate_bytes(min(count, padded) if self.target.tail == "short" else padded)

    def write(self, piece: Piece, items: Iterable[Item], create: Create) -> NDArray[Any] | None:
        rows = piece.size if self.target.tail == "short" else self._batch_size(piece.size)
        first = None
        with create(piece.name) as file:
            for item in items:
                if first is None:
                    first = item
                    # A file of its own has no batch axis, as MLPerf's have none.
                    shape = (rows, *item.array.shape) if self.positional else item.array.shape
                    file.write(self.header(shape, item.array.dtype.str))
                elif item.array.shape != first.array.shape:
                    raise _mixed_shapes(piece, first, item)
                file.write(raw_bytes(item.array))
                if self.target.meta:
                    self._write_meta(item, create)
            for _ in range(rows - piece.size):
                repeat = self.target.tail == "repeat"
                file.write(raw_bytes(item.array) if repeat else bytes(item.array.nbytes))
        return None

    def publish(self, outcome: Outcome, create: Create) -> list[str]:
        import numpy as np

        (count,) = outcome.counts.values()
        size = self._batch_size(count)
        labels = [entry.sample.label for entry in outcome.entries()]
        if any(label is not None for label in labels):
            grid = np.full((self.piece_count(count), size), NO_LABEL, "<i8")
            grid.flat[: len(labels)] = [NO_LABEL if label is None else label for label in labels]
            with create("labels.npy") as file:
                np.save(file, grid)
        return [
            *self._tail_remarks(count % size, size),
            *write_runner_files(self.target, self.pipeline, outcome, create),
        ]

    @classmethod
    def read(cls, path: str, row: int, shape: Sequence[int], dtype: str) -> NDArray[Any]:
        import numpy as np

        array = np.empty(shape, dtype)
        with open(path, "rb") as file:
            cls.skip_header(file)
            file.seek(row * array.nbytes, os.SEEK_CUR)
            if file.readinto(raw_bytes(array)) != array.nbytes:
                raise ValueError("cut short")
        return array

    def _batch_size(self, count: int) -> int:
        size = self.target.batch_size
        return max(count, 1) if size == "all" else size or 1

    def _own_name(self, sample: Sample) -> str:
        return file_name(sample) if self.target.naming == "name" else self._stem(sample)

    def _stem(self, sample: Sample) -> str:
        name = file_name(sample)
        cut = name.partition(".") if self.target.naming == "prefix" else name.rpartition(".")
        return cut[0] or name

    def _refuse_collisions(self, samples: list[Sample]) -> None:
        name_of = self._stem if self.target.meta else self._own_name
        owners: dict[str, Sample] = {}
        clashes = [
            (name, f"{owner.source} and {sample.source}")
            for sample in samples
            if (owner := owners.setdefault(name := name_of(sample), sample)) is not sample
        ]
        if clashes:
            raise ValueError(
                f"{counted(len(clashes), 'output name')} would be used twice\n"
                f"{table(clashes[:20])}\nRename the sources, or choose another `naming`."
            )

    def _write_meta(self, item: Item, create: Create) -> None:
        meta = {
            "img_shape": tuple(item.facts["img_shape"]),
            "scale_factor": item.facts["scale_factor"],
            "ori_shape": tuple(item.facts["ori_shape"]),
        }
        with create(f"meta/{self._stem(item.sample)}.pk") as file:
            file.write(pickle.dumps(meta, PICKLE_PROTOCOL))

    def _tail_remarks(self, rest: int, size: int) -> list[str]:
        if not rest:
            return []
        empty = counted(size - rest, "place")
        action = {
            "pad": f"padded {empty} with zeros (label -1)",
            "repeat": f"repeated its last sample in {empty} (label -1)",
            "short": f"left it short by {empty} (label -1)",
            "drop": f"dropped {counted(rest, 'sample')}, listed in provenance.json",
        }[self.target.tail]
        return [f"the last batch had {rest:,} of {size:,} samples: {action}"]


def _mixed_shapes(piece: Piece, *items: Item) -> UserError:
    shapes = [(item.sample.source, " x ".join(map(str, item.array.shape))) for item in items]
    return UserError(
        f"{piece.name} would mix shapes\n{table(shapes)}\n"
        "Crop or pad to one size, or set `batch_size: 1`."
    )

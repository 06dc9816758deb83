"""cuda-convnet2 batches: Python 2 pickles of JPEGs, and `batches.meta`."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.formats import (
    TRAINING,
    BaseFormat,
    Counts,
    Create,
    Item,
    Outcome,
    Piece,
    decode_jpeg,
)
from tensorbake.formats._python2_pickle import dump, load_plain
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.sources.ordering import by_name, shuffled
from tensorbake.sources.sample import Sample
from tensorbake.support.digests import stamp

if TYPE_CHECKING:
    from numpy.typing import NDArray

BATCH_SIZE = 3072
SUB_BATCH_SIZE = 1024
SPLIT_SPACING = 1000  # each later split starts at the next multiple of this batch number


class Format(BaseFormat):
    keys = frozenset({"batch_size", "sub_batch_size", "seed"})
    takes_all_splits = True
    embeds_labels = True

    def __init__(self, target: Target, pipeline: Pipeline) -> None:
        super().__init__(target, pipeline)
        if pipeline.dtype != "jpeg":
            raise ValueError("`convnet` holds JPEGs: end the recipe with `jpeg`")
        if target.batch_size == "all":
            raise ValueError("`convnet` needs a number as its `batch_size`")
        self.batch_size = target.batch_size or BATCH_SIZE
        fitting = SUB_BATCH_SIZE if self.batch_size % SUB_BATCH_SIZE == 0 else self.batch_size
        self.piece_size = target.sub_batch_size or fitting
        if self.batch_size % self.piece_size:
            raise ValueError("`batch_size` must be a multiple of `sub_batch_size`")

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        if any(sample.label is None for sample in samples):
            raise ValueError("`convnet` needs a dataset with class labels")
        if split == TRAINING:
            return shuffled(samples, self.target.seed or 0)
        return samples if self.target.order == "list" else by_name(samples)

    def piece_count(self, count: int) -> int:
        return math.ceil(count / self.piece_size)

    def piece_start(self, index: int, count: int) -> int:
        return min(index * self.piece_size, count)

    def piece_name(self, split: str, index: int, first: Sample, counts: Counts) -> str:
        batch, part = divmod(index, self.batch_size // self.piece_size)
        if TRAINING not in counts:
            batch += SPLIT_SPACING  # held-out images never take the numbers of training batches
        for earlier in list(counts)[: list(counts).index(split)]:
            batches = math.ceil(counts[earlier] / self.batch_size)
            batch += math.ceil(batches / SPLIT_SPACING) * SPLIT_SPACING
        return f"data_batch_{batch}/data_batch_{batch}.{part}"

    def write(self, piece: Piece, items: Iterable[Item], create: Create) -> NDArray[Any] | None:
        from tensorbake.formats._color_statistics import ColorSums

        # Held-out images count only where the target has nothing else.
        sums = ColorSums() if piece.is_first_split else None
        labels = []

        def jpegs() -> Iterator[bytes]:
            for item in items:
                labels.append([item.sample.label])
                yield (jpeg := item.array.tobytes())
                if sums:
                    sums.add(jpeg, item.sample.source)

        with create(piece.name) as file:
            dump({b"data": jpegs(), b"labels": labels}, file)
        return sums.vector() if sums else None

    def publish(self, outcome: Outcome, create: Create) -> list[str]:
        from tensorbake.formats._color_statistics import mean_and_pca

        sides = {min(entry.shape[:2]) for entry in outcome.entries()}
        if len(sides) > 1 or outcome.tally is None:
            raise UserError("`convnet` needs one short side for all images: resize to `short_side`")
        data_mean, color_pca = mean_and_pca(outcome.tally)
        meta = {
            b"batch_size": self.batch_size,
            b"num_vis": data_mean.size,
            # The reader takes the number of classes from this list.
            b"label_names": [
                *[""] * self.target.label_offset,
                *outcome.class_names[max(0, -self.target.label_offset) :],
            ],
            b"data_mean": data_mean,
            b"color_pca": color_pca,
        }
        with create("batches.meta") as file:
            dump(meta, file)
        return []

    @classmethod
    def read(cls, path: str, row: int, shape: Sequence[int], dtype: str) -> NDArray[Any]:
        return decode_jpeg(_jpegs_in(path, stamp(os.stat(path)))[row])


@functools.lru_cache(maxsize=1)
def _jpegs_in(path: str, file_stamp: int) -> list[bytes]:
    jpegs: list[bytes] = load_plain(path)[b"data"]
    return jpegs

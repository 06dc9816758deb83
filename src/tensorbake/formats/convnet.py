"""cuda-convnet2 batches: Python 2 pickles of JPEGs, and `batches.meta`."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from tensorbake.errors import UserError
from tensorbake.formats import (
    TRAINING,
    BaseFormat,
    Contents,
    Counts,
    Create,
    FormatKeys,
    Member,
    OutputFile,
    Seed,
    TargetLayout,
    TensorBatch,
    decode_image,
    items_of,
)
from tensorbake.formats._python2_pickle import dump, load_plain
from tensorbake.recipes.tensors import MAIN
from tensorbake.samples import Sample
from tensorbake.samples.ordering import by_name, shuffled
from tensorbake.storage import stat
from tensorbake.support.limits import Positive
from tensorbake.support.stamps import stamp

if TYPE_CHECKING:
    from numpy.typing import NDArray

BATCH_SIZE = 3072
SUB_BATCH_SIZE = 1024
SPLIT_SPACING = 1000  # each later split starts at the next multiple of this batch number


class ConvnetKeys(FormatKeys, frozen=True):
    batch_size: Positive | Literal["all"] | None = None
    """The images in one folder. The default is 3,072."""
    sub_batch_size: Positive | None = None
    """The images in one pickle. The default is 1,024, or the whole batch if 1,024 does not divide
    it."""
    seed: Seed | None = None
    """The seed of the shuffle. The default is 0."""


class ConvnetFormat(BaseFormat):
    Keys = ConvnetKeys
    keys: ConvnetKeys
    takes_all_splits = True
    embeds_labels = True

    def __init__(self, keys: ConvnetKeys, contents: Contents) -> None:
        super().__init__(keys, contents)
        if self.pipeline.dtype != "jpeg":
            raise ValueError("`convnet` holds JPEGs: end the recipe with `jpeg`")
        if len(self.tensors.specs) > 1:
            raise ValueError("`convnet` holds one image for each sample, so it takes no `tensors`")
        if keys.batch_size == "all":
            raise ValueError("`convnet` needs a number as its `batch_size`")
        self.batch_size = keys.batch_size or BATCH_SIZE
        fitting = SUB_BATCH_SIZE if self.batch_size % SUB_BATCH_SIZE == 0 else self.batch_size
        self.file_size = keys.sub_batch_size or fitting
        if self.batch_size % self.file_size:
            raise ValueError("`batch_size` must be a multiple of `sub_batch_size`")

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        if any(sample.label is None for sample in samples):
            raise ValueError("`convnet` needs a dataset with class labels")
        if split == TRAINING:
            return shuffled(samples, self.keys.seed or 0)
        return samples if self.contents.order == "list" else by_name(samples)

    def folders(self, splits: Iterable[str]) -> list[str]:
        return []

    def check(self, layout: TargetLayout) -> None:
        sides = sorted({min(variant[MAIN].shape[:2]) for variant in layout.variants})
        if len(sides) > 1:
            raise UserError(
                f"`convnet` needs one short side for all images, and these have {sides[0]} to "
                f"{sides[-1]}. Resize to a `short_side`."
            )

    def file_count(self, count: int) -> int:
        return math.ceil(count / self.file_size)

    def file_start(self, index: int, count: int) -> int:
        return min(index * self.file_size, count)

    def file_name(self, index: int, first: Member, counts: Counts) -> str:
        batch, part = divmod(index, self.batch_size // self.file_size)
        if TRAINING not in counts:
            batch += SPLIT_SPACING  # held-out images never take the numbers of training batches
        for earlier in list(counts)[: list(counts).index(first.split)]:
            batches = math.ceil(counts[earlier] / self.batch_size)
            batch += math.ceil(batches / SPLIT_SPACING) * SPLIT_SPACING
        return f"data_batch_{batch}/data_batch_{batch}.{part}"

    def write(
        self, file: OutputFile, batches: Iterable[TensorBatch], create: Create
    ) -> NDArray[Any] | None:
        from tensorbake.formats._color_statistics import ColorSums

        # Statistics come from the first split, so held-out images count only if there is no
        # training split.
        sums = ColorSums() if file.is_first_split else None
        labels = []

        def jpegs() -> Iterator[bytes]:
            for item in items_of(batches):
                labels.append([item.member.sample.label])
                yield (jpeg := item.arrays[MAIN].tobytes())
                if sums:
                    sums.add(jpeg, item.member.sample.source)

        with create(file.name) as sink:
            dump({b"data": jpegs(), b"labels": labels}, sink)
        return sums.vector() if sums else None

    def publish(
        self,
        layout: TargetLayout,
        labels: Sequence[int | None],
        statistics: NDArray[Any] | None,
        create: Create,
    ) -> list[str]:
        from tensorbake.formats._color_statistics import mean_and_pca

        assert statistics is not None
        data_mean, color_pca = mean_and_pca(statistics)
        meta = {
            b"batch_size": self.batch_size,
            b"num_vis": data_mean.size,
            # The reader takes the number of classes from this list.
            b"label_names": [
                *[""] * self.contents.label_offset,
                *layout.class_names[max(0, -self.contents.label_offset) :],
            ],
            b"data_mean": data_mean,
            b"color_pca": color_pca,
        }
        with create("batches.meta") as file:
            dump(meta, file)
        return []

    @classmethod
    def read(
        cls, path: str, row: int, shape: Sequence[int], dtype: str, tensor: str = MAIN
    ) -> NDArray[Any]:
        return decode_image(_jpegs_in(path, stamp(stat(path)))[row])


@functools.lru_cache(maxsize=1)
def _jpegs_in(path: str, file_stamp: int) -> list[bytes]:
    jpegs: list[bytes] = load_plain(path)[b"data"]
    return jpegs


FORMAT = ConvnetFormat

"""What the formats for trainers share: a folder of files for each split, and a shuffle."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

from tensorbake.errors import UserError
from tensorbake.formats import TRAINING, BaseFormat, TargetLayout, decode_image, raw_bytes
from tensorbake.formats._npy_header import npy_header
from tensorbake.recipes.pipeline import ENCODINGS
from tensorbake.samples import Sample
from tensorbake.samples.ordering import shuffled
from tensorbake.support.wording import counted

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Packs(BaseFormat):
    """The base class of the formats for trainers. A subclass's keys must include `seed`."""

    takes_all_splits = True
    embeds_labels = True

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        seed = self.keys.seed
        if seed is None and split == TRAINING and self.shuffles_unasked():
            seed = 0
        if seed is None or not (split == TRAINING or self.contents.split):
            return samples
        return shuffled(samples, seed)

    def shuffles_unasked(self) -> bool:
        # Images come sorted by class, which is bad for training. Array rows and `order: list` keep
        # the order that the user chose.
        return self.pipeline.holds_images and self.contents.order != "list"


class InParts(Packs):
    """Cuts each split into `parts` files, with nearly equal numbers of samples."""

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        if not self.pipeline.makes_tiles:
            self._check_parts(split, len(samples))
        return super().arrange(split, samples)

    def check(self, layout: TargetLayout) -> None:
        for split, count in layout.counts.items():
            self._check_parts(split, count)

    def file_count(self, count: int) -> int:
        return int(min(self.keys.parts, count))

    def file_start(self, index: int, count: int) -> int:
        return index * count // max(self.file_count(count), 1)

    def _check_parts(self, split: str, count: int) -> None:
        if count < self.keys.parts:
            samples = counted(count, "usable sample")
            raise UserError(f"{split} has {samples}, too few for {self.keys.parts} parts")


def file_suffix(dtype: str | None) -> str:
    """The suffix for a tensor that is stored as a separate file."""
    return {"jpeg": "jpg", "png": "png"}.get(dtype or "", "npy")


def file_bytes(array: NDArray[Any], dtype: str) -> bytes:
    header = b"" if dtype in ENCODINGS else npy_header(array.shape, array.dtype.str)
    return header + raw_bytes(array)


def read_file_bytes(data: bytes, dtype: str) -> NDArray[Any]:
    """The reverse of `file_bytes`. Raises ValueError."""
    if dtype in ENCODINGS:
        return decode_image(data)
    from numpy.lib.format import read_array

    return values_of(read_array(io.BytesIO(data)), dtype)


def values_of(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The array's values. bfloat16 is stored as uint16 bits, and is converted to float32."""
    if dtype != "bfloat16":
        return array
    from tensorbake.imaging import bfloat16

    return bfloat16.from_bits(array)

"""OneFlow's OFRecord parts and `meta.json`, written without OneFlow or protobuf."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, field

from tensorbake.errors import UserError
from tensorbake.formats import (
    TRAINING,
    Contents,
    Counts,
    Create,
    FormatKeys,
    Item,
    Member,
    OutputFile,
    Seed,
    TargetLayout,
    TensorBatch,
    add_statistics,
    decode_image,
    items_of,
)
from tensorbake.formats import _protobuf as wire
from tensorbake.formats._packs import InParts, values_of
from tensorbake.recipes.pipeline import ENCODINGS
from tensorbake.recipes.tensors import MAIN
from tensorbake.samples import Sample
from tensorbake.support.limits import Positive

if TYPE_CHECKING:
    from numpy.typing import NDArray

# OneFlow's models read the main tensor as floats, which hold every value of these types.
MAIN_AS_FLOATS = ("uint8", "int8")
BYTES_LIST, FLOAT_LIST, DOUBLE_LIST, INT32_LIST, INT64_LIST = range(1, 6)  # fields of `Feature`
OUR_FEATURES = ("images", "labels", "encoded")


class OfrecordKeys(FormatKeys, frozen=True):
    parts: Positive = 1
    """The number of files for each split. OneFlow needs at least as many as it has ranks."""
    seed: Seed | None = None
    """The seed of the shuffle. The default is 0 for images, and no shuffle for arrays."""
    split_folders: dict[str, Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]] = field(
        default_factory=dict
    )
    """Other names for the splits' folders. OneFlow's ImageNet models need `{val: validation}`."""


class OfrecordFormat(InParts):
    Keys = OfrecordKeys
    keys: OfrecordKeys

    def __init__(self, keys: OfrecordKeys, contents: Contents) -> None:
        super().__init__(keys, contents)
        for name in self.tensors.specs.keys() & OUR_FEATURES:
            raise ValueError(f"`ofrecord` has a feature `{name}` already. Rename that tensor.")

    def folders(self, splits: Iterable[str]) -> list[str]:
        folders = [self.keys.split_folders.get(split, split) for split in splits]
        if len(set(folders)) < len(folders):
            raise UserError("`split_folders` gives two splits one folder")
        return folders

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        if any(not -(2**31) <= (sample.label or 0) < 2**31 for sample in samples):
            raise ValueError(f"{split} has labels that don't fit OFRecord's int32")
        return super().arrange(split, samples)

    def shuffles_unasked(self) -> bool:
        return self.pipeline.holds_images  # even with `order: list`, unlike the other formats

    def notes(self, split: str, samples: list[Sample]) -> list[str]:
        if any(sample.label is not None for sample in samples):
            return []
        return ["the dataset has no class labels, so the records hold images alone"]

    def check(self, layout: TargetLayout) -> None:
        super().check(layout)
        if layout.dataset.get("num_classes") is not None and self.contents.label_offset > 0:
            self._class_count(layout, [placed.member.sample.label for placed in layout.placed()])
        if len({self._channels(variant[MAIN].shape) for variant in layout.variants}) > 1:
            raise UserError("`ofrecord` needs the same number of channels in every sample")

    def file_name(self, index: int, first: Member, counts: Counts) -> str:
        return f"{self.keys.split_folders.get(first.split, first.split)}/part-{index:05d}"

    def estimate_bytes(self, count: int, sample_bytes: int) -> int:
        widening = {"uint8": 4, "int8": 4, "float16": 2}.get(str(self.pipeline.dtype), 1)
        return count * sample_bytes * widening

    def write(
        self, file: OutputFile, batches: Iterable[TensorBatch], create: Create
    ) -> NDArray[Any] | None:
        sums = None
        with create(file.name) as sink:
            for item in items_of(batches):
                message = wire.feature_map(self._features(item))
                sink.write(wire.LENGTH.pack(len(message)))
                sink.write(message)
                row = self._channel_sums(item.arrays[MAIN])
                sums = add_statistics(sums, row, file.name)
        return sums

    def publish(
        self,
        layout: TargetLayout,
        labels: Sequence[int | None],
        statistics: NDArray[Any] | None,
        create: Create,
    ) -> list[str]:
        import numpy as np

        assert statistics is not None
        count, beyond_one, totals, squares = statistics.reshape(4, -1)
        remarks = []
        scale = layout.dataset.get("scale")
        if scale is None:
            is_float = "float" in layout.variants[0][MAIN].dtype
            scale = 1 if is_float and not beyond_one.any() else 255
            if not self.pipeline.holds_images:
                remarks.append(f"took the values to be on the 0-{scale} scale; `scale` sets it")
        mean = totals / count
        deviation = np.sqrt((squares / count - mean**2).clip(min=0))
        shapes = {variant[MAIN].shape for variant in layout.variants}
        meta = {
            "num_classes": self._class_count(layout, labels),
            "image_shape": shapes.pop() if len(shapes) == 1 else None,
            "rgb_mean": (mean * (255 / scale)).round(2).tolist(),
            "rgb_std": (deviation * (255 / scale)).round(2).tolist(),
            "num_examples": layout.counts.get(TRAINING, 0),
            "num_val_examples": sum(n for s, n in layout.counts.items() if s != TRAINING),
        }
        with create("meta.json") as file:
            file.write(json.dumps(meta, indent=4).encode())
        return remarks

    @classmethod
    def read(
        cls, path: str, row: int, shape: Sequence[int], dtype: str, tensor: str = MAIN
    ) -> NDArray[Any]:
        import numpy as np

        packed = wire.read_feature_map(wire.read_record(path, row))[_feature_name(tensor, dtype)]
        if dtype in ENCODINGS:
            return decode_image(packed)
        if _is_integers(tensor, dtype):
            return wire.read_integers(packed).reshape(shape).astype(dtype)
        return (
            np.frombuffer(packed, "<f8" if dtype == "float64" else "<f4")
            .reshape(shape)
            .astype("float32" if dtype == "bfloat16" else dtype)
        )

    def _class_count(self, layout: TargetLayout, labels: Sequence[int | None]) -> int:
        largest = max([-1, *(label for label in labels if label is not None)])
        given: int | None = layout.dataset.get("num_classes")
        if given is not None and given <= largest:
            raise UserError(f"`num_classes` is {given}, but there is a label {largest}")
        named = len(layout.class_names) + self.contents.label_offset if layout.class_names else 0
        return given or max(named, largest + 1)

    def _features(self, item: Item) -> dict[bytes, bytes]:
        features = {}
        for name, array in item.arrays.items():
            dtype = item.member.tensors[name].dtype
            if dtype in ENCODINGS:
                feature = wire.feature(BYTES_LIST, array.tobytes())
            elif _is_integers(name, dtype):
                fits_int32 = array.itemsize < 4 or array.dtype == "int32"
                feature = wire.feature(
                    INT32_LIST if fits_int32 else INT64_LIST, wire.varints(array)
                )
            elif dtype == "float64":
                feature = wire.feature(DOUBLE_LIST, array.tobytes())
            else:
                floats = values_of(array, dtype).astype("<f4", copy=False)
                feature = wire.feature(FLOAT_LIST, floats.tobytes())
            features[_feature_name(name, dtype)] = feature
        if (label := item.member.sample.label) is not None:
            is_encoded = self.pipeline.dtype in ENCODINGS
            name = "class/label" if is_encoded else "labels"
            features[name.encode()] = wire.feature(INT32_LIST, wire.varint(label))
        return features

    def _channels(self, shape: Sequence[int]) -> int:
        """A tensor whose layout is not known counts as one channel."""
        layout = self.pipeline.layout or ""
        return shape[layout.index("c")] if "c" in layout else 1

    def _channel_sums(self, array: NDArray[Any]) -> NDArray[Any]:
        """Per channel: the count, whether any value is beyond ±1, the sum, the sum of squares."""
        import numpy as np

        if self.pipeline.dtype in ENCODINGS:
            array = decode_image(array.tobytes())
        channels = self._channels(array.shape)
        if self.pipeline.layout == "hwc":
            array = array.transpose(2, 0, 1)
        values = values_of(array, str(self.pipeline.dtype))
        planes = values.astype(np.float64, order="C").reshape(channels, -1)
        sums = np.empty((4, len(planes)))
        sums[0] = planes.shape[1]
        sums[1] = planes.max() > 1 or planes.min() < -1
        sums[2] = planes.sum(axis=1)
        sums[3] = np.einsum("ck,ck->c", planes, planes)
        return sums.ravel()


def _feature_name(tensor: str, dtype: str) -> bytes:
    if tensor != MAIN:
        return tensor.encode()
    return b"encoded" if dtype in ENCODINGS else b"images"


def _is_integers(tensor: str, dtype: str) -> bool:
    return "float" not in dtype and not (tensor == MAIN and dtype in MAIN_AS_FLOATS)


FORMAT = OfrecordFormat

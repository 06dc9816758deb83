"""OneFlow's OFRecord parts and `meta.json`, written without OneFlow or protobuf."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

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
from tensorbake.formats import _ofrecord_wire as wire
from tensorbake.sources.ordering import shuffled
from tensorbake.sources.sample import Sample
from tensorbake.support.wording import counted

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Format(BaseFormat):
    keys = frozenset({"parts", "seed"})
    takes_all_splits = True
    embeds_labels = True

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        self._check_parts(split, len(samples))
        if any(not -(2**31) <= (sample.label or 0) < 2**31 for sample in samples):
            raise ValueError(f"{split} has labels that don't fit OFRecord's int32")
        seed = self.target.seed
        # Images come sorted by class, which no training wants; rows come as their owner chose.
        if seed is None and split == TRAINING and self.pipeline.spec["engine"] != "rows":
            seed = 0
        if seed is None or not (split == TRAINING or self.target.split):
            return samples
        return shuffled(samples, seed)

    def notes(self, split: str, samples: list[Sample]) -> list[str]:
        if any(sample.label is not None for sample in samples):
            return []
        return ["the dataset has no class labels, so the records hold images alone"]

    def piece_count(self, count: int) -> int:
        return min(self.target.parts, count)

    def piece_start(self, index: int, count: int) -> int:
        return index * count // max(self.piece_count(count), 1)

    def piece_name(self, split: str, index: int, first: Sample, counts: Counts) -> str:
        return f"{split}/part-{index:05d}"

    def estimate_bytes(self, count: int) -> int:
        widening = {"uint8": 4, "int8": 4, "float16": 2}.get(str(self.pipeline.dtype), 1)
        return super().estimate_bytes(count) * widening

    def write(self, piece: Piece, items: Iterable[Item], create: Create) -> NDArray[Any] | None:
        sums = None
        with create(piece.name) as file:
            for item in items:
                file.write(wire.record(self._features(item)))
                row = self._channel_sums(item)
                sums = row if sums is None else sums + row
        return sums

    def publish(self, outcome: Outcome, create: Create) -> list[str]:
        import numpy as np

        for split, size in outcome.counts.items():
            self._check_parts(split, size)
        assert outcome.tally is not None
        count, beyond_one, totals, squares = outcome.tally.reshape(4, -1)
        remarks = []
        scale = outcome.dataset.get("scale")
        if scale is None:
            is_float = str(self.pipeline.dtype).startswith("float")
            scale = 1 if is_float and not beyond_one.any() else 255
            if self.pipeline.spec["engine"] == "rows":
                remarks.append(f"took the values to be on the 0-{scale} scale; `scale` sets it")
        mean = totals / count
        deviation = np.sqrt((squares / count - mean**2).clip(min=0))
        shapes, largest = set(), -1
        for entry in outcome.entries():
            shapes.add(tuple(entry.shape))
            largest = max(largest, -1 if entry.sample.label is None else entry.sample.label)
        meta = {
            "num_classes": self._class_count(outcome, largest),
            "image_shape": shapes.pop() if len(shapes) == 1 else None,
            "rgb_mean": (mean * (255 / scale)).round(2).tolist(),
            "rgb_std": (deviation * (255 / scale)).round(2).tolist(),
            "num_examples": outcome.counts.get(TRAINING, 0),
            "num_val_examples": sum(n for s, n in outcome.counts.items() if s != TRAINING),
        }
        with create("meta.json") as file:
            file.write(json.dumps(meta, indent=4).encode())
        return remarks

    @classmethod
    def read(cls, path: str, row: int, shape: Sequence[int], dtype: str) -> NDArray[Any]:
        import numpy as np

        features = wire.read_record(path, row)
        if dtype == "jpeg":
            return decode_jpeg(features[b"encoded"])
        return np.frombuffer(features[b"images"], "<f4").reshape(shape).astype(dtype)

    def _check_parts(self, split: str, count: int) -> None:
        if count < self.target.parts:
            samples = counted(count, "usable sample")
            raise UserError(f"{split} has {samples}, too few for {self.target.parts} parts")

    def _class_count(self, outcome: Outcome, largest: int) -> int:
        given: int | None = outcome.dataset.get("num_classes")
        if given is not None and given <= largest:
            raise UserError(f"`num_classes` is {given}, but there is a label {largest}")
        named = len(outcome.class_names) + self.target.label_offset if outcome.class_names else 0
        return given or max(named, largest + 1)

    def _features(self, item: Item) -> dict[bytes, bytes]:
        if self.pipeline.dtype == "jpeg":
            features = {b"encoded": wire.bytes_feature(item.array.tobytes())}
            label_name = b"class/label"
        else:
            floats = item.array.astype("<f4", copy=False)
            features, label_name = {b"images": wire.float_feature(floats.tobytes())}, b"labels"
        if item.sample.label is not None:
            features[label_name] = wire.int32_feature(item.sample.label)
        return features

    def _channel_sums(self, item: Item) -> NDArray[Any]:
        """For each channel: values, values beyond 1, their sum, and the sum of their squares."""
        import numpy as np

        array = item.array
        if self.pipeline.dtype == "jpeg":
            array = decode_jpeg(array.tobytes()).transpose(2, 0, 1)
        elif self.pipeline.layout == "hwc":
            array = array.transpose(2, 0, 1)
        planes = array.astype(np.float64, order="C").reshape(len(array), -1)
        sums = np.empty((4, len(planes)))
        sums[0] = planes.shape[1]
        sums[1] = planes.max() > 1 or planes.min() < -1
        sums[2] = planes.sum(axis=1)
        sums[3] = np.einsum("ck,ck->c", planes, planes)
        return sums.ravel()

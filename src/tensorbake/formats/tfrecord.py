"""TFRecord parts of `tf.train.Example`s, written without TensorFlow or protobuf."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tensorbake.formats import (
    Counts,
    Create,
    FormatKeys,
    Item,
    Member,
    OutputFile,
    Seed,
    TensorBatch,
    decode_image,
    items_of,
)
from tensorbake.formats import _protobuf as wire
from tensorbake.formats._packs import InParts, values_of
from tensorbake.recipes.pipeline import ENCODINGS
from tensorbake.recipes.tensors import MAIN
from tensorbake.samples import Sample
from tensorbake.support.extras import import_extra, missing_extra
from tensorbake.support.limits import Positive

if TYPE_CHECKING:
    from numpy.typing import NDArray

BYTES_LIST, INT64_LIST = 1, 3  # fields of `Feature`
CHECKSUM_BYTES = 4
CRC_MODULE = "google_crc32c"


class TfrecordKeys(FormatKeys, frozen=True):
    parts: Positive = 1
    """The number of files for each split. One process writes each, so a large dataset should have
    many."""
    seed: Seed | None = None
    """The seed of the shuffle. The default is 0 for images, and no shuffle for arrays."""


class TfrecordFormat(InParts):
    Keys = TfrecordKeys
    keys: TfrecordKeys

    def notes(self, split: str, samples: list[Sample]) -> list[str]:
        # This is only a warning, as the jobs may run in a conda environment that has the package.
        if importlib.util.find_spec(CRC_MODULE):
            return []
        return [f"warning: unless the jobs run under `--sdm conda`, {missing_extra(CRC_MODULE)}"]

    def file_name(self, index: int, first: Member, counts: Counts) -> str:
        return f"{first.split}/part-{index:05d}.tfrecord"

    def write(
        self, file: OutputFile, batches: Iterable[TensorBatch], create: Create
    ) -> NDArray[Any] | None:
        crc32c = import_extra(CRC_MODULE).value
        with create(file.name) as sink:
            for item in items_of(batches):
                example = wire.field(1, wire.feature_map(_features(item)))
                for part in (wire.LENGTH.pack(len(example)), example):
                    sink.write(part)
                    sink.write(_masked(crc32c(part)))
        return None

    @classmethod
    def read(
        cls, path: str, row: int, shape: Sequence[int], dtype: str, tensor: str = MAIN
    ) -> NDArray[Any]:
        import numpy as np

        example = wire.read_record(path, row, CHECKSUM_BYTES)
        data = wire.read_feature_map(next(wire.payloads(example)))[f"{tensor}/encoded".encode()]
        if dtype in ENCODINGS:
            return decode_image(data)
        array = np.frombuffer(data, "uint16" if dtype == "bfloat16" else dtype)
        return values_of(array.reshape(shape).copy(), dtype)


def _features(item: Item) -> dict[bytes, bytes]:
    values: dict[str, bytes | Sequence[int]] = {}
    for name, array in item.arrays.items():
        shape, dtype, _ = item.member.tensors[name]
        values |= {f"{name}/encoded": array.tobytes(), f"{name}/shape": shape}
        if dtype in ENCODINGS:
            values[f"{name}/format"] = dtype.encode()
            values |= {f"{name}/height": shape[:1], f"{name}/width": shape[1:2]}
        else:
            values |= {f"{name}/format": b"raw", f"{name}/dtype": dtype.encode()}
    sample = item.member.sample
    if sample.label is not None:
        values[f"{MAIN}/class/label"] = [sample.label]
    if (text := (sample.extra or {}).get("text")) is not None:
        values[f"{MAIN}/text"] = text.encode()
    return {name.encode(): _feature(value) for name, value in values.items()}


def _feature(value: bytes | Sequence[int]) -> bytes:
    if isinstance(value, bytes):
        return wire.feature(BYTES_LIST, value)
    return wire.feature(INT64_LIST, b"".join(map(wire.varint, value)))


def _masked(crc: int) -> bytes:
    """A checksum as TFRecord stores it: rotated right by 15 bits, plus a constant."""
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(CHECKSUM_BYTES, "little")


FORMAT = TfrecordFormat

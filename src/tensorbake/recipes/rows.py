"""The pipeline of the `arrays` dataset: one row of numbers to a float32 tensor, unscaled."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from tensorbake.containers.array_rows import shape_mismatch
from tensorbake.errors import BadSample
from tensorbake.imaging import ImageArray, Size
from tensorbake.recipes.pipeline import Finished, Pipeline, TensorSpec
from tensorbake.support.digests import fingerprint
from tensorbake.support.limits import Limits

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Raise it when the same row would give other bytes.
VERSION = 1

_decode_integers = msgspec.json.Decoder(list[int]).decode
_decode_floats = msgspec.json.Decoder(list[float]).decode


class RowPipeline(Pipeline):
    """Parses a row, which is a JSON list, or a numpy type's name, a newline and raw values."""

    holds_images = False
    dtype = "float32"
    layout = "chw"

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape

    @property
    def spec(self) -> dict[str, Any]:
        return {"engine": "rows", "shape": list(self._shape)}

    def prepare_key(self) -> str:
        return fingerprint("prepare", VERSION, self.spec)

    def finish_key(self) -> str:
        return fingerprint("finish", VERSION, self.spec)

    def estimate_bytes(self, size: Size | None = None) -> tuple[int, int]:
        row = 4 * math.prod(self._shape)
        return row, row

    def foresee(self, size: Size) -> TensorSpec:
        return TensorSpec(self._shape, self.dtype)

    def prepare(self, data: bytes, limits: Limits) -> ImageArray:
        """Parse one row. A row of bytes stays uint8, which takes a quarter of the cache space."""
        import numpy as np

        if data[:1] == b"[":
            values = _parse_json_row(data)
        else:
            end = data.index(b"\n")
            values = np.frombuffer(data[end + 1 :], data[:end].decode())
        if problem := shape_mismatch(values.shape, self._shape):
            raise BadSample(problem)
        # A JSON row that was packed as float32 is finite, or packing would have failed.
        if values.dtype != np.uint8 and not (data[:1] == b"[" and values.dtype == np.float32):
            # Convert through float64, as protobuf does when it stores a Python float.
            with np.errstate(over="ignore"):
                values = values.astype(np.float64, copy=False).astype(np.float32)
            if not np.isfinite(values).all():
                raise BadSample("holds NaN, infinity or a number too large for float32")
        return ImageArray(values.reshape(self._shape), {})

    def finish_batch(self, images: Sequence[ImageArray]) -> Finished:
        arrays = [image.array.astype("float32", copy=False) for image in images]
        return Finished(arrays, [{}] * len(images))


def from_spec(spec: Mapping[str, Any]) -> RowPipeline:
    return RowPipeline(tuple(spec["shape"]))


def _parse_json_row(data: bytes) -> NDArray[Any]:
    import numpy as np

    # `bytes` and `struct` turn a list into memory several times faster than numpy does.
    try:
        return np.frombuffer(bytes(_decode_integers(data)), np.uint8)
    except (msgspec.DecodeError, ValueError):
        pass
    try:
        numbers = _decode_floats(data)
        return np.frombuffer(struct.pack(f"<{len(numbers)}f", *numbers), np.float32)
    except (msgspec.DecodeError, OverflowError):
        return _parse_nested_row(data)


def _parse_nested_row(data: bytes) -> NDArray[Any]:
    import numpy as np

    try:
        row = msgspec.json.decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        if b"NaN" in data or b"Infinity" in data:
            raise BadSample("holds NaN or infinity") from None
        raise BadSample(f"not a list of numbers: {error}") from None
    try:
        values = np.array(row)
    except ValueError:
        raise BadSample("its nested lists differ in length") from None
    if values.dtype.kind not in "uif" or b"true" in data or b"false" in data:
        raise BadSample("holds a value that is not a number, such as null or a quoted text")
    return values

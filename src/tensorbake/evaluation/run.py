"""One run of a model, sample by sample: its outputs with their types, shapes and real values."""

import bisect
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.config.evaluations import Scoring, for_output
from tensorbake.errors import UserError
from tensorbake.evaluation import BadOutput
from tensorbake.evaluation.inputs import InputFile
from tensorbake.evaluation.outputs import RAW, Outputs, OutputSource
from tensorbake.support.wording import counted, some_of

# With this many distinct low halves, real float32 data would have one that is not a small float16.
TELLING_VALUES = 128
# No real output is this large, but the low half of a float64 often is when read as a float32.
LARGEST_VALUE = 1e15
VALUES_TO_JUDGE = 1 << 16


class Run:
    def __init__(self, source: OutputSource, keys: Scoring, key_prefix: str = "") -> None:
        """`key_prefix` goes before the keys that messages name."""
        self.source, self.keys, self._prefix = source, keys, key_prefix
        self.raw_type: str | None = None  # the type that raw files were read as
        self._starts = [file.start for file in source.files]
        self._held: tuple[int, Outputs] = -1, {}
        self._sizes: dict[str, int] = {}  # values per sample, as seen in full batches
        self._low_halves: dict[str, set[int] | None] = {}

    @property
    def guesses_type(self) -> bool:
        return self.raw_type is not None and self.keys.dtype is None

    def key(self, name: str) -> str:
        return f"the key `{self._prefix}{name}`"

    @property
    def type_hint(self) -> str:
        if self.raw_type is None:
            return ""
        return f" Its raw files were read as {self.raw_type}; {self.key('dtype')} names the type."

    def file_of(self, index: int) -> int:
        return bisect.bisect_right(self._starts, index) - 1

    def sample(self, index: int) -> Outputs:
        """The outputs for a line of the manifest, as for a batch of one. Raises BadOutput."""
        number = self.file_of(index)
        if self._held[0] != number:
            self._held = -1, {}  # Two large outputs should not be in memory at once.
            outputs, file = self._chosen(self.source.read(number)), self.source.files[number]
            self._held = number, {name: self._rows(name, a, file) for name, a in outputs.items()}
        row = index - self._starts[number]
        return {name: self._values(name, rows[row]) for name, rows in self._held[1].items()}

    def _chosen(self, outputs: Outputs) -> Outputs:
        if list(outputs) == [""]:
            return outputs
        keys = self.keys
        named = keys.dtype, keys.shape, keys.scale, keys.zero_point
        for name in (*keys.outputs, *(n for key in named if isinstance(key, dict) for n in key)):
            if name not in outputs and (name in keys.outputs or not keys.outputs):
                raise UserError(f"{self.source.name} gives {some_of(outputs)}, and no `{name}`")
        return {name: outputs[name] for name in keys.outputs} or outputs

    def _rows(self, name: str, array: NDArray[Any], file: InputFile) -> NDArray[Any]:
        """Split an output into a row for each sample. A runner may or may not keep the padding."""
        if array.dtype == RAW:
            array = self._typed(name, array)
        shape = for_output(self.keys.shape, name)
        if self.keys.classes and not (shape or self.keys.postprocess):
            shape = [self.keys.classes]
        counts = file.rows, file.samples
        if file.rows == 1 and not shape:
            return array[None]
        while array.ndim > 1 and len(array) == 1 and 1 not in counts:
            array = array[0]
        if array.ndim > 1 and not shape:
            if len(array) not in counts:
                raise BadOutput(
                    f"it has the shape {array.shape}, and no axis for its "
                    f"{counted(file.rows, 'sample')} first"
                )
            return array[:, None]
        size = math.prod(shape) if shape and -1 not in shape else self._sizes.get(name)
        fitting = [count for count in counts if array.size % count == 0]
        try:
            count = ([n for n in fitting if size and array.size == n * size] or fitting)[0]
            rows = array.reshape(count, *([1, *shape] if shape else [array.size // count]))
        except (ValueError, IndexError):
            each = f" of {' x '.join(map(str, shape))}" if shape else ""
            found = counted(array.size, "value")
            raise BadOutput(f"{found}, which are not {counted(file.rows, 'row')}{each}") from None
        if file.rows == file.samples:
            self._sizes.setdefault(name, array.size // count)
        return rows

    def _typed(self, name: str, data: NDArray[Any]) -> NDArray[Any]:
        declared = for_output(self.keys.dtype, name)
        dtype = np.dtype(declared or "float32")
        self.raw_type = dtype.name
        if len(data) % dtype.itemsize:
            raise BadOutput(f"{counted(len(data), 'byte')}, which are no {dtype} values")
        array = data.view(dtype)
        if not declared and (looks := self._other_type(name, array[:VALUES_TO_JUDGE])):
            raise UserError(
                f"{self.source.name} gives {looks}, by their look. Set {self.key('dtype')}."
            )
        return array

    def _other_type(self, name: str, values: NDArray[Any]) -> str:
        """What the raw values look like, or "" if they look like float32."""
        if values.any() and np.abs(values).max() < np.finfo(np.float32).tiny:
            return "whole numbers"
        # The low half of a float32 is noise, and one in 32 such halves is not a finite float16.
        if (seen := self._low_halves.setdefault(name, set())) is not None:
            halves = values.view("<u2")[::2]
            seen.update(np.unique(halves).tolist())
            if not (np.abs(halves.view("<f2")) < 1000).all():
                self._low_halves[name] = None
            elif len(seen) >= TELLING_VALUES:
                return "float16 values"
        is_absurd = self.keys.task != "tensors" and (values[values < np.inf] > LARGEST_VALUE).any()
        return "no float32 values" if is_absurd else ""

    def _values(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        if (scale := for_output(self.keys.scale, name)) is None:
            return checked(array)
        if array.dtype.kind == "f" and self.guesses_type:
            raise UserError(f"{self.key('scale')} is for whole numbers.{self.type_hint}")
        zero_point = for_output(self.keys.zero_point, name) or 0
        return checked((array.astype(np.float32) - zero_point) * np.float32(scale))


def checked(array: NDArray[Any]) -> NDArray[Any]:
    """Refuse NaN and infinity. Minus infinity is allowed, as a log-probability may be that."""
    if array.dtype.kind == "f" and array.size and not array.max() < np.inf:
        raise BadOutput("it holds NaN or infinity")
    return array


def only(outputs: Outputs) -> NDArray[Any]:
    if len(outputs) != 1:
        raise UserError(
            f"the model has the outputs {some_of(outputs)}. Name one with the key `output`."
        )
    return next(iter(outputs.values()))


def is_row(array: NDArray[Any]) -> bool:
    """Whether all of the array's values lie along one axis."""
    return bool(array.size == max(array.shape, default=1))


def with_axes(array: NDArray[Any], count: int) -> NDArray[Any]:
    """Drop leading axes of size 1, until the array has `count` axes."""
    while array.ndim > count and len(array) == 1:
        array = array[0]
    return array


def misshapen(array: NDArray[Any], expected: str) -> BadOutput:
    found = f"the shape {array.shape}" if array.ndim > 1 else counted(array.size, "value")
    return BadOutput(f"it has {found}, not {expected}")

"""`tensor`: the output's layout and type."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from msgspec import Meta

from tensorbake.steps import Outline, Stage, Step

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.canvas import Canvas

FloatType = Literal["float32", "float16", "bfloat16", "float64"]
IntegerType = Literal["uint8", "int8", "uint16", "int16", "int32", "int64"]
DType = Literal[FloatType, IntegerType, "bool"]

INTEGER_RANGES = {
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16)},
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
}
QUANTISED = ("uint8", "int8", "uint16", "int16")
# The largest integer up to which each float type is exact, and so keeps classes apart.
LARGEST_INDEX = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24}


class Tensor(Step, frozen=True):
    """Sets the layout and type. numpy lacks bfloat16, so that is a uint16 array of its bits."""

    is_pointwise: ClassVar[bool] = True

    layout: Literal["chw", "hwc", "hw"]
    """The order of the axes. `hw` is for one channel."""
    dtype: DType
    """The type of the values."""
    scale: Annotated[float, Meta(ge=1e-30, le=1e30)] | None = None
    """Quantises to 8 or 16 bits as ONNX does: divides by `scale`, rounds half to even, adds
    `zero_point`, and saturates."""
    zero_point: int | None = None
    """For quantising, together with `scale`."""
    rounding: Literal["toward-zero", "half-even"] | None = None
    """How floats become integers without `scale`. numpy's `astype` is `toward-zero`."""
    overflow: Literal["wrap", "saturate"] | None = None
    """What becomes of a value that the type cannot hold."""

    def __post_init__(self) -> None:
        if (self.scale is None) != (self.zero_point is None):
            raise ValueError("`scale` and `zero_point` go together")
        if self.zero_point is not None:
            if self.dtype not in QUANTISED:
                raise ValueError(f"`scale` and `zero_point` go with {', '.join(QUANTISED)}")
            low, high = INTEGER_RANGES[self.dtype]
            if not low <= self.zero_point <= high:
                raise ValueError(f"`zero_point` must be from {low} to {high} for {self.dtype}")
        if (self.rounding or self.overflow) and (self.scale or self.dtype not in INTEGER_RANGES):
            raise ValueError("`rounding` and `overflow` go with an integer type, without `scale`")

    @property
    def stage(self) -> Stage:
        return Stage.FINISH

    def plan(self, outline: Outline) -> None:
        if self.layout == "hw" and outline.channels != 1 and not outline.is_unknown:
            raise ValueError(f"`layout: hw` needs one channel, and there are {outline.channels}")
        if self.scale is None and not outline.floats:
            self._check_numbers(outline)
        elif self.dtype in INTEGER_RANGES and not (self.scale or (self.rounding and self.overflow)):
            quantise = "`scale` and `zero_point`, or " * (self.dtype in QUANTISED)
            raise ValueError(
                f"floats need {quantise}`rounding` and `overflow` to become {self.dtype}"
            )
        outline.layout, outline.dtype = self.layout, self.dtype

    def apply(self, canvas: Canvas) -> None:
        canvas.map_values(self.compute)
        canvas.layout = self.layout

    def compute(self, values: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        if self.dtype == "bfloat16":
            from tensorbake.imaging import bfloat16

            return bfloat16.to_bits(values)
        if self.scale is not None and self.zero_point is not None:
            levels = np.rint(values.astype(np.float32) / np.float32(self.scale))
            values = np.clip(levels + self.zero_point, *INTEGER_RANGES[self.dtype])
        if self.overflow:
            if values.dtype.kind == "f":
                # Clip first: casting an out-of-range float gives processor-dependent results.
                values = np.nan_to_num(values.astype(np.float64)).clip(-(2.0**62), 2.0**62)
                values = np.rint(values) if self.rounding == "half-even" else values
            values = values.astype(np.int64)
            if self.overflow == "saturate":
                values = values.clip(*INTEGER_RANGES[self.dtype])
        return values.astype(self.dtype, copy=False)

    def _check_numbers(self, outline: Outline) -> None:
        most = LARGEST_INDEX.get(self.dtype, math.inf) if outline.indices else math.inf
        low, high = INTEGER_RANGES.get(self.dtype, (-most, most))
        numbers = (*outline.numbers, *outline.span[:1], *outline.span[-1:])
        unfit = [number for number in numbers if not low <= number <= high]
        if unfit and not self.overflow:
            raise ValueError(
                f"{self.dtype} cannot hold the value {max(unfit, key=abs):,}. "
                "Choose a wider `dtype`, or `remap` the value."
            )


STEP = Tensor

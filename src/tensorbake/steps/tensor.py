"""`tensor`: the output's layout and type."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from msgspec import Meta

from tensorbake.steps import Half, Outline, Step

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.canvas import Canvas

INTEGER_RANGES = {"uint8": (0, 255), "int8": (-128, 127)}


class Tensor(Step, frozen=True):
    """`scale` and `zero_point` quantise as ONNX does: round half to even, add, saturate."""

    is_pointwise: ClassVar[bool] = True

    layout: Literal["chw", "hwc"]
    dtype: Literal["float32", "float16", "uint8", "int8"]
    scale: Annotated[float, Meta(ge=1e-30, le=1e30)] | None = None
    zero_point: int | None = None

    def __post_init__(self) -> None:
        if (self.scale is None) != (self.zero_point is None):
            raise ValueError("`scale` and `zero_point` go together")
        if self.zero_point is not None:
            if self.dtype not in INTEGER_RANGES:
                raise ValueError("`scale` and `zero_point` go with `uint8` or `int8`")
            low, high = INTEGER_RANGES[self.dtype]
            if not low <= self.zero_point <= high:
                raise ValueError(f"`zero_point` must be from {low} to {high} for {self.dtype}")

    @property
    def half(self) -> Half:
        return Half.FINISH

    def plan(self, outline: Outline) -> None:
        if outline.floats and self.dtype in INTEGER_RANGES and self.scale is None:
            raise ValueError(f"floats need `scale` and `zero_point` to become {self.dtype}")
        outline.layout, outline.dtype = self.layout, self.dtype

    def apply(self, canvas: Canvas) -> None:
        canvas.map_values(self.compute)
        canvas.layout = self.layout

    def compute(self, values: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        if self.scale is not None and self.zero_point is not None:
            levels = np.rint(values.astype(np.float32) / np.float32(self.scale))
            values = np.clip(levels + self.zero_point, *INTEGER_RANGES[self.dtype])
        return values.astype(self.dtype, copy=False)


STEP = Tensor

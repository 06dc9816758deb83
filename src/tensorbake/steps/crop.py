"""`crop`: keep the centre."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from tensorbake.errors import BadSample
from tensorbake.steps import Size, Step
from tensorbake.steps._sizes import ROUND, Rounding, Side, describe

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class Crop(Step, frozen=True, kw_only=True):
    """To a size, or to a square of a `fraction` of the short side. `rounding` is the offset's."""

    height: Side | None = None
    width: Side | None = None
    fraction: Annotated[float, Meta(gt=0, le=1)] | None = None
    rounding: Rounding

    def __post_init__(self) -> None:
        if [self.height, self.width].count(None) != (2 if self.fraction else 0):
            raise ValueError("give `height` and `width`, or `fraction`")

    def size_after(self, size: Size) -> Size:
        if self.fraction:
            side = max(1, math.floor(self.fraction * min(size)))
            return side, side
        assert self.height and self.width
        if self.height > size[0] or self.width > size[1]:
            wanted = describe((self.height, self.width))
            raise BadSample(f"too small to crop to {wanted}: it is {describe(size)}")
        return self.height, self.width

    def apply(self, canvas: Canvas) -> None:
        height, width = self.size_after(canvas.size)
        rounded = ROUND[self.rounding]
        top, left = rounded((canvas.size[0] - height) / 2), rounded((canvas.size[1] - width) / 2)
        canvas.crop(top, left, (height, width))


STEP = Crop

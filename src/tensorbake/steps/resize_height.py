"""`resize_height`: a line of text to a fixed height, as MMOCR's recognisers want it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from tensorbake.errors import BadSample
from tensorbake.steps import Size
from tensorbake.steps._filters import Filter, Passes, SizeRule, in_passes
from tensorbake.steps._sizes import Side, describe

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class ResizeHeight(SizeRule, frozen=True, kw_only=True):
    """The width keeps the aspect, rounded up, then goes to the nearest multiple of the divisor.

    MMOCR 0.x's ResizeOCR bounds the width after that; 1.x's RescaleToHeight bounds it before.
    """

    height: Side
    min_width: Side | None = None
    max_width: Side | None = None
    width_divisor: Side = 1
    like: Literal["mmocr-0", "mmocr-1"]
    filter: Filter
    passes: Passes | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_width and self.max_width and self.min_width > self.max_width:
            raise ValueError("`min_width` is more than `max_width`")

    def size_after(self, size: Size) -> Size:
        width = math.ceil(self.height / size[0] * size[1])
        if self.like == "mmocr-0":
            width = self._bounded(self._divisible(width))
        else:
            width = self._divisible(self._bounded(width))
        if width == 0:
            raise BadSample(f"{describe(size)}, so its width rounds to 0. Set `min_width`.")
        return self.height, width

    def apply(self, canvas: Canvas) -> None:
        canvas.resize(self.size_after(canvas.size), in_passes(self.filter, self.passes))

    def _divisible(self, width: int) -> int:
        return round(width / self.width_divisor) * self.width_divisor

    def _bounded(self, width: int) -> int:
        width = max(width, self.min_width or 0)
        return min(width, self.max_width or width)


STEP = ResizeHeight

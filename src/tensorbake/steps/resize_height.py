"""`resize_height`: a line of text to a fixed height, as MMOCR's and PaddleOCR's models want it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from tensorbake.errors import BadSample
from tensorbake.steps import Size, Step
from tensorbake.steps._filters import Filter, Passes, SizeRule, in_passes
from tensorbake.steps._sizes import Side, describe
from tensorbake.steps.pad import Pad

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class ResizeHeight(SizeRule, frozen=True, kw_only=True):
    """The width keeps the aspect, rounded up, then goes to the nearest multiple of the divisor.

    MMOCR 0.x's ResizeOCR bounds the width after that; 1.x's RescaleToHeight bounds it before.
    PaddleOCR does not stretch a short line to `min_width`, but pads it once it is normalised.
    """

    height: Side
    """The new height. The width keeps the aspect, and is rounded up."""
    min_width: Side | None = None
    """The least width."""
    max_width: Side | None = None
    """The greatest width."""
    width_divisor: Side = 1
    """The width is rounded to the nearest multiple of this."""
    like: Literal["mmocr-0", "mmocr-1", "paddle"]
    """`mmocr-0` bounds the width after rounding it to the divisor, and `mmocr-1` before. `paddle`
    pads a short line in place of stretching it."""
    filter: Filter
    """As for `resize`."""
    passes: Passes | None = None
    """As for `resize`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_width and self.max_width and self.min_width > self.max_width:
            raise ValueError("`min_width` is more than `max_width`")
        if self.like == "paddle" and not (self.min_width or self.max_width):
            raise ValueError(
                "`like: paddle` needs its canvas: `min_width` for one that grows with a long "
                "line, or `max_width` for a fixed one"
            )
        if self.like == "paddle" and self.width_divisor != 1:
            raise ValueError("`width_divisor` does not go with `like: paddle`")

    def postponed(self) -> Step | None:
        if self.like != "paddle":
            return None
        return Pad(width=self._canvas_width(0), at_least=True, align="top-left")

    def size_after(self, size: Size) -> Size:
        width = math.ceil(self.height / size[0] * size[1])
        if self.like == "paddle":
            aspect = size[1] / size[0]
            width = min(math.ceil(self.height * aspect), self._canvas_width(aspect))
        elif self.like == "mmocr-0":
            width = self._bounded(self._divisible(width))
        else:
            width = self._divisible(self._bounded(width))
        if width == 0:
            raise BadSample(f"{describe(size)}, so its width rounds to 0. Set `min_width`.")
        return self.height, width

    def apply(self, canvas: Canvas) -> None:
        canvas.resize(self.size_after(canvas.size), in_passes(self.filter, self.passes))

    def _canvas_width(self, aspect: float) -> int:
        if self.max_width and self.min_width in (None, self.max_width):
            return self.max_width
        assert self.min_width
        width = math.trunc(self.height * max(self.min_width / self.height, aspect))
        return min(width, self.max_width or width)

    def _divisible(self, width: int) -> int:
        return round(width / self.width_divisor) * self.width_divisor

    def _bounded(self, width: int) -> int:
        width = max(width, self.min_width or 0)
        return min(width, self.max_width or width)


STEP = ResizeHeight

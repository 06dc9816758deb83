"""`resize_paddle`: PaddleOCR's resize for text detection, `DetResizeForTest`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from tensorbake.steps import Size
from tensorbake.steps._filters import Filter, Passes, SizeRule, in_passes
from tensorbake.steps._sizes import Side

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas

MULTIPLE = 32


class ResizePaddle(SizeRule, frozen=True, kw_only=True):
    """PaddleOCR's `DetResizeForTest`. Each side is truncated, then rounded to a multiple of 32."""

    limit_side_len: Side
    """The limit of one side."""
    limit_type: Literal["max", "min", "resize_long"]
    """`max` only shrinks the long side to the limit, and `min` only enlarges the short side to it.
    `resize_long` always sets the long side."""
    filter: Filter
    """As for `resize`."""
    passes: Passes | None = None
    """As for `resize`."""

    def size_after(self, size: Size) -> Size:
        size = _padded(size)
        ratio = self.limit_side_len / (min(size) if self.limit_type == "min" else max(size))
        ratio = {"max": min(ratio, 1), "min": max(ratio, 1)}.get(self.limit_type, ratio)
        height, width = (
            max(round(math.trunc(side * ratio) / MULTIPLE), 1) * MULTIPLE for side in size
        )
        return height, width

    def apply(self, canvas: Canvas) -> None:
        target = self.size_after(canvas.size)
        canvas.pad(0, 0, _padded(canvas.size), 0)
        canvas.resize(target, in_passes(self.filter, self.passes))


def _padded(size: Size) -> Size:
    """The size after padding a tiny image with black at its right and bottom."""
    is_tiny = sum(size) < 2 * MULTIPLE
    return (max(size[0], MULTIPLE), max(size[1], MULTIPLE)) if is_tiny else size


STEP = ResizePaddle

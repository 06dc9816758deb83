"""`resize_detr`: the short side to a size unless the long side would pass a limit."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from tensorbake.errors import BadSample
from tensorbake.steps import Size
from tensorbake.steps._filters import Filter, Passes, SizeRule, in_passes
from tensorbake.steps._sizes import Side, describe

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class ResizeDetr(SizeRule, frozen=True):
    """transformers' `shortest_edge` with `longest_edge`, whose roundings no `resize` has."""

    short_side: Side
    """The new short side, unless the long side would then exceed its limit."""
    max_long_side: Side
    """The limit of the long side."""
    filter: Filter
    """As for `resize`."""
    passes: Passes | None = None
    """As for `resize`."""
    multiple: Side | None = None
    """Stretches both sides up to a multiple of this."""
    like: Literal["yolos", "vilt"] | None = None
    """Uses the roundings of that processor, which also rounds down to the `multiple`."""

    def size_after(self, size: Size) -> Size:
        height, width = self._as_vilt(size) if self.like == "vilt" else self._as_detr(size)
        multiple = self.multiple or 1
        if not self.like:
            return height + -height % multiple, width + -width % multiple
        if min(height, width) < multiple:
            raise BadSample(f"{describe(size)}, so a side rounds down to 0")
        return height - height % multiple, width - width % multiple

    def apply(self, canvas: Canvas) -> None:
        ratio = (
            None if self.multiple else self._unrounded_short_side(canvas.size) / min(canvas.size)
        )
        target = self.size_after(canvas.size)
        filter = in_passes(self.filter, self.passes)
        canvas.resize(target, filter, 1.0 if target == canvas.size else ratio)

    def _as_detr(self, size: Size) -> Size:
        short, long = sorted(size)
        wanted = self._unrounded_short_side(size)
        if round(wanted) == short and not (self.like == "yolos" and size[0] > size[1]):
            return size
        sides = max(1, round(wanted)), math.trunc(wanted * long / short)
        return sides if size[0] <= size[1] else (sides[1], sides[0])

    def _as_vilt(self, size: Size) -> Size:
        short, long = float(self.short_side), max(size) * (self.short_side / min(size))
        if long > self.max_long_side:
            short, long = (side * (self.max_long_side / long) for side in (short, long))
        sides = math.trunc(short + 0.5), math.trunc(long + 0.5)
        return sides if size[0] < size[1] else (sides[1], sides[0])

    def _unrounded_short_side(self, size: Size) -> float:
        short, long = sorted(size)
        if long / short * self.short_side > self.max_long_side:
            return self.max_long_side * short / long
        return self.short_side


STEP = ResizeDetr

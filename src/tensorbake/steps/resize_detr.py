"""`resize_detr`: the short side to a size unless the long side would pass a limit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorbake.steps import Outline, Size, Step
from tensorbake.steps._filters import (
    Filter,
    Passes,
    filter_libraries,
    in_passes,
    require_bytes,
    settle_passes,
)
from tensorbake.steps._sizes import Side

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class ResizeDetr(Step, frozen=True):
    """With the roundings of Hugging Face's DETR processors, which no `resize` has."""

    short_side: Side
    max_long_side: Side
    filter: Filter
    passes: Passes | None = None

    def __post_init__(self) -> None:
        settle_passes(self, self.filter)

    def libraries(self) -> dict[str, str]:
        return filter_libraries(self.filter)

    def plan(self, outline: Outline) -> None:
        require_bytes(outline)

    def size_after(self, size: Size) -> Size:
        short, long = sorted(size)
        wanted = self._unrounded_short_side(size)
        if round(wanted) == short:
            return size
        sides = max(1, round(wanted)), int(wanted * long / short)
        return sides if size[0] <= size[1] else (sides[1], sides[0])

    def apply(self, canvas: Canvas) -> None:
        ratio = self._unrounded_short_side(canvas.size) / min(canvas.size)
        target = self.size_after(canvas.size)
        canvas.resize(
            target, in_passes(self.filter, self.passes), 1.0 if target == canvas.size else ratio
        )

    def _unrounded_short_side(self, size: Size) -> float:
        short, long = sorted(size)
        if long / short * self.short_side > self.max_long_side:
            return self.max_long_side * short / long
        return self.short_side


STEP = ResizeDetr

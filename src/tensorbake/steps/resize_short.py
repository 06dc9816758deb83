"""`resize_short`: by the short side, with the arithmetic of MMOCR's ShortScaleAspectJitter."""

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


class ResizeShort(Step, frozen=True, kw_only=True):
    """Each side times `side / short`, rounded half to even, then stretched up to a `multiple`.

    `resize` multiplies before it divides, so its long side differs where that ends in a half.
    """

    side: Side
    multiple: Side = 1
    filter: Filter
    passes: Passes | None = None

    def __post_init__(self) -> None:
        settle_passes(self, self.filter)

    def libraries(self) -> dict[str, str]:
        return filter_libraries(self.filter)

    def plan(self, outline: Outline) -> None:
        require_bytes(outline)

    def size_after(self, size: Size) -> Size:
        height, width = (round(length * (self.side / min(size))) for length in size)
        return height + -height % self.multiple, width + -width % self.multiple

    def apply(self, canvas: Canvas) -> None:
        ratio = self.side / min(canvas.size) if self.multiple == 1 else None
        canvas.resize(self.size_after(canvas.size), in_passes(self.filter, self.passes), ratio)


STEP = ResizeShort

"""`resize_short`: by the short side, with the arithmetic of MMOCR's ShortScaleAspectJitter."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorbake.steps import Size
from tensorbake.steps._filters import Filter, Passes, SizeRule, in_passes
from tensorbake.steps._sizes import Side

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class ResizeShort(SizeRule, frozen=True, kw_only=True):
    """Each side times `side / short`, rounded half to even, then stretched up to a `multiple`.

    `resize` multiplies before it divides, so its long side differs where that ends in a half.
    """

    side: Side
    """The new short side."""
    multiple: Side = 1
    """Stretches both sides up to a multiple of this."""
    filter: Filter
    """As for `resize`."""
    passes: Passes | None = None
    """As for `resize`."""

    def size_after(self, size: Size) -> Size:
        height, width = (round(length * (self.side / min(size))) for length in size)
        return height + -height % self.multiple, width + -width % self.multiple

    def apply(self, canvas: Canvas) -> None:
        ratio = self.side / min(canvas.size) if self.multiple == 1 else None
        canvas.resize(self.size_after(canvas.size), in_passes(self.filter, self.passes), ratio)


STEP = ResizeShort

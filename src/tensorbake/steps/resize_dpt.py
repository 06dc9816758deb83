"""`resize_dpt`: keep the aspect and change the size as little as possible, as depth models do."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorbake.errors import BadSample
from tensorbake.steps import Size
from tensorbake.steps._filters import Filter, Passes, SizeRule, in_passes
from tensorbake.steps._sizes import Side, describe

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class ResizeDpt(SizeRule, frozen=True, kw_only=True):
    """Scales by the ratio that gives `height` or `width`, whichever is nearer to 1."""

    height: Side
    """The processor's height."""
    width: Side
    """The processor's width."""
    multiple: Side = 1
    """Each side is rounded to a multiple of this."""
    filter: Filter
    """As for `resize`."""
    passes: Passes | None = None
    """As for `resize`."""

    def size_after(self, size: Size) -> Size:
        ratio = min(self.height / size[0], self.width / size[1], key=lambda one: abs(1 - one))
        height, width = (round(ratio * side / self.multiple) * self.multiple for side in size)
        if not (height and width):
            raise BadSample(f"{describe(size)}, so a side rounds to 0")
        return height, width

    def apply(self, canvas: Canvas) -> None:
        canvas.resize(self.size_after(canvas.size), in_passes(self.filter, self.passes))


STEP = ResizeDpt

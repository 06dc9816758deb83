"""`crop`: keep the centre, a corner, or a window."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from tensorbake.errors import BadSample
from tensorbake.steps import Size, Step
from tensorbake.steps._sizes import ROUND, Align, Exact, Margin, Rounding, Side, corner, describe

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas

Share = Annotated[float, Meta(ge=0, le=1)]


class Window(Struct, frozen=True, forbid_unknown_fields=True):
    """Each edge's position, as a fraction of the height or width."""

    top: Share = 0.0
    left: Share = 0.0
    bottom: Share = 1.0
    right: Share = 1.0

    def __post_init__(self) -> None:
        if self.top >= self.bottom or self.left >= self.right:
            raise ValueError("`top` must be less than `bottom`, and `left` less than `right`")


class Crop(Step, frozen=True, kw_only=True):
    """Crops by `height` and `width`, or by one of `fraction`, `multiple`, `aspect` and `window`."""

    height: Side | None = None
    """The height to keep."""
    width: Side | None = None
    """The width to keep."""
    fraction: Annotated[float, Meta(gt=0, le=1)] | None = None
    """Keeps a square whose side is this share of the short side, rounded down."""
    multiple: Side | None = None
    """Rounds each side down to a multiple of this, as for super-resolution."""
    aspect: Exact | None = None
    """Keeps the largest part with these proportions. Its sides are rounded down."""
    window: Window | None = None
    """Keeps the part between these shares of the sides. `{left: 0.5}` is the right half."""
    align: Align | None = None
    """Where the kept part lies. The default is `center`."""
    top: Margin | None = None
    """With `height` and `width`: the first row to keep."""
    left: Margin | None = None
    """With `height` and `width`: the first column to keep."""
    rounding: Rounding | None = None
    """How a centred crop's offset or a window's edges are rounded. torchvision uses `half-even`,
    and a script's `// 2` is `floor`."""

    def __post_init__(self) -> None:
        rules = [self.height, self.fraction, self.multiple, self.aspect, self.window]
        if rules.count(None) != 4 or (self.height is None) != (self.width is None):
            raise ValueError(
                "give `height` and `width`, or one of `fraction`, `multiple`, `aspect` and `window`"
            )
        is_placed = self.top is not None
        if is_placed != (self.left is not None) or (is_placed and not self.height):
            raise ValueError("`top` and `left` go together, and with `height` and `width`")
        if self.align and (is_placed or self.window):
            raise ValueError("`align` does not go with `top` and `left`, or with `window`")
        # Keys that change nothing are dropped, so that equal recipes share their cached pixels.
        if self.align == "center":
            force_setattr(self, "align", None)
        if self.align or is_placed:
            force_setattr(self, "rounding", None)
        elif self.rounding is None:
            raise ValueError(f"the key `rounding` is required. Choose from: {', '.join(ROUND)}.")

    def size_after(self, size: Size) -> Size:
        kept = self._kept(size)
        if min(kept) < 1:
            raise BadSample(f"too small to crop, as nothing would be left: it is {describe(size)}")
        if kept[0] + (self.top or 0) > size[0] or kept[1] + (self.left or 0) > size[1]:
            place = f" at row {self.top}, column {self.left}" if self.top or self.left else ""
            raise BadSample(f"too small to crop to {describe(kept)}{place}: it is {describe(size)}")
        return kept

    def apply(self, canvas: Canvas) -> None:
        size, kept = canvas.size, self.size_after(canvas.size)
        if self.window:
            top, left, _, _ = self._edges(self.window, size)
        elif self.top is not None and self.left is not None:
            top, left = self.top, self.left
        else:
            top, left = corner(kept, size, self.align, self.rounding)
        canvas.crop(top, left, kept)

    def _kept(self, size: Size) -> Size:
        height, width = size
        if self.fraction:
            side = max(1, math.floor(self.fraction * min(size)))
            return side, side
        if self.multiple:
            return height - height % self.multiple, width - width % self.multiple
        if aspect := self.aspect:
            ratio = max(aspect.height / height, aspect.width / width)
            return math.trunc(aspect.height / ratio), math.trunc(aspect.width / ratio)
        if self.window:
            top, left, bottom, right = self._edges(self.window, size)
            return bottom - top, right - left
        assert self.height and self.width
        return self.height, self.width

    def _edges(self, window: Window, size: Size) -> list[int]:
        shares = window.top, window.left, window.bottom, window.right
        rounded = ROUND[str(self.rounding)]
        return [rounded(share * side) for share, side in zip(shares, size * 2, strict=True)]


STEP = Crop

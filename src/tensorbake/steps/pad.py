"""`pad`: add a border of one value, or of the image's own pixels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from tensorbake.errors import BadSample
from tensorbake.steps import Outline, PerChannel, Size, Stage, Step
from tensorbake.steps._sizes import Align, Margin, Rounding, Side, corner, describe

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class Margins(Struct, frozen=True, forbid_unknown_fields=True):
    top: Margin = 0
    left: Margin = 0
    bottom: Margin = 0
    right: Margin = 0


class Pad(Step, frozen=True, kw_only=True):
    """Pads to a `height` or `width`, to a `multiple` or to a `square`, or only adds `margins`."""

    height: Side | None = None
    """The height to pad to. A higher image is an error, unless `at_least` is set."""
    width: Side | None = None
    """The width to pad to. A wider image is an error, unless `at_least` is set."""
    multiple: Side | None = None
    """Pads both sides up to a multiple of this."""
    square: bool | None = None
    """Pads the short side to the length of the long one."""
    margins: Margins | None = None
    """Pixels to add at each edge, before any other padding."""
    at_least: bool | None = None
    """Leaves alone a side that is longer than `height` or `width`."""
    align: Align | None = None
    """Where the image lies in the result."""
    rounding: Rounding | None = None
    """How a centred image's offset is rounded. The default is `floor`, which puts the odd pixel at
    the right and the bottom."""
    mode: Literal["constant", "edge", "reflect", "symmetric"] | None = None
    """How the padding is filled, as in `numpy.pad`. The default is `constant`."""
    value: PerChannel = 0.0
    """One number, or one for each channel. It is a pixel's value before `normalize`, and a float
    after it."""

    def __post_init__(self) -> None:
        rules = sum(map(bool, (self.height or self.width, self.multiple, self.square)))
        if rules > 1 or not (rules or self.margins):
            raise ValueError(
                "give `height` and `width` (or one of them), or `multiple`, `square` or `margins`"
            )
        if rules and self.align is None:
            raise ValueError(
                "the key `align` is required. Choose from: center, top-left or another corner."
            )
        if self.at_least and not (self.height or self.width):
            raise ValueError("`at_least` goes with `height` or `width`")
        # Keys that change nothing are dropped, so that equal recipes share their cached pixels.
        for key, default in ("mode", "constant"), ("rounding", "floor"):
            if getattr(self, key) == default:
                force_setattr(self, key, None)
        for key in "square", "at_least":
            force_setattr(self, key, getattr(self, key) or None)
        if self.mode and self.value != 0:
            raise ValueError(f"`value` does not go with `mode: {self.mode}`")

    @property
    def stage(self) -> Stage:
        return Stage.EITHER

    def plan(self, outline: Outline) -> None:
        values = outline.per_channel("value", self.value)
        if outline.floats or outline.is_unknown:
            return
        if outline.are_bytes:
            if not all(value in range(256) for value in values):
                raise ValueError(
                    "before `normalize` it pads pixels, so `value` must be a whole number from 0 "
                    "to 255"
                )
        elif all(value == int(value) and abs(value) < 2**31 for value in values):
            outline.numbers |= set(map(int, values))
        else:
            raise ValueError("it pads whole numbers, so `value` must be one that int32 holds")

    def size_after(self, size: Size) -> Size:
        height, width = size = self._with_margins(size)
        if self.multiple:
            return height + -height % self.multiple, width + -width % self.multiple
        if self.square:
            return max(size), max(size)
        target = self.height or height, self.width or width
        if not self.at_least and (target[0] < height or target[1] < width):
            raise BadSample(f"too large to pad to {describe(target)}: it is {describe(size)}")
        return max(target[0], height), max(target[1], width)

    def apply(self, canvas: Canvas) -> None:
        target = self.size_after(canvas.size)
        top, left = corner(self._with_margins(canvas.size), target, self.align, self.rounding)
        if self.margins:
            top, left = top + self.margins.top, left + self.margins.left
        fill = self.value if self.mode is None or self.mode == "constant" else self.mode
        canvas.pad(top, left, target, fill)

    def _with_margins(self, size: Size) -> Size:
        if added := self.margins:
            return added.top + size[0] + added.bottom, added.left + size[1] + added.right
        return size


STEP = Pad

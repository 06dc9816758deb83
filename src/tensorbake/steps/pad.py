"""`pad`: add a border of one value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from tensorbake.errors import BadSample
from tensorbake.steps import Half, Outline, PerChannel, Size, Step
from tensorbake.steps._sizes import Side, describe

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas


class Pad(Step, frozen=True, kw_only=True):
    """To a `height`, a `width` or both, or to a `multiple`. The odd pixel goes right and down."""

    height: Side | None = None
    width: Side | None = None
    multiple: Side | None = None
    align: Literal["center", "top-left"]
    value: PerChannel = 0.0

    def __post_init__(self) -> None:
        if bool(self.height or self.width) == bool(self.multiple):
            raise ValueError("give `height` and `width` (or one of them), or `multiple`")

    @property
    def half(self) -> Half:
        return Half.EITHER

    def plan(self, outline: Outline) -> None:
        values = outline.per_channel("value", self.value)
        are_pixels = not (outline.floats or outline.is_unknown)
        if are_pixels and not all(value in range(256) for value in values):
            raise ValueError(
                "before `normalize` it pads pixels, so `value` must be a whole number from 0 to 255"
            )

    def size_after(self, size: Size) -> Size:
        if self.multiple:
            return size[0] + -size[0] % self.multiple, size[1] + -size[1] % self.multiple
        target = self.height or size[0], self.width or size[1]
        if target[0] < size[0] or target[1] < size[1]:
            raise BadSample(f"too large to pad to {describe(target)}: it is {describe(size)}")
        return target

    def apply(self, canvas: Canvas) -> None:
        target = self.size_after(canvas.size)
        top = left = 0
        if self.align == "center":
            top, left = (target[0] - canvas.size[0]) // 2, (target[1] - canvas.size[1]) // 2
        canvas.pad(top, left, target, self.value)


STEP = Pad

"""`gray`: convert decoded colours to grey, which gives other values than decoding to grey."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from tensorbake.steps import Outline, Step

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas

# The weights of red, green and blue, and their fractional bits.
WEIGHTS = {"opencv": ((9798, 19235, 3735), 15), "pillow": ((19595, 38470, 7471), 16)}


class Gray(Step, frozen=True):
    """Converts decoded colours to grey."""

    like: Literal["opencv", "pillow"]
    """Whose arithmetic to use: OpenCV's `cvtColor`, or Pillow's `convert("L")`."""
    order: Literal["rgb", "bgr"] | None = None
    """The order that the conversion assumes, for a script that mistakes RGB for BGR or the reverse.
    By default it is the true one."""

    @property
    def moves_pixels(self) -> bool:
        return False

    def plan(self, outline: Outline) -> None:
        if not outline.is_unknown and (outline.channels != 3 or not outline.are_bytes):
            raise ValueError(
                "it needs three channels of 8-bit pixels, so put it before `normalize`"
            )
        outline.channels = 1

    def apply(self, canvas: Canvas) -> None:
        by_color, bits = WEIGHTS[self.like]
        canvas.weigh_channels(by_color[:: -1 if (self.order or canvas.color) == "bgr" else 1], bits)
        canvas.color = "gray"


STEP = Gray

"""`gray`: convert decoded colours to grey, which gives other values than decoding to grey."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from tensorbake.steps import Outline, Step

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.canvas import Canvas

# The weights of red, green and blue, and their fractional bits.
WEIGHTS = {"opencv": ((9798, 19235, 3735), 15), "pillow": ((19595, 38470, 7471), 16)}


class Gray(Step, frozen=True):
    """`order` is the one that the channels are taken to have, if not that of `decode`."""

    like: Literal["opencv", "pillow"]
    order: Literal["rgb", "bgr"] | None = None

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
        import numpy as np

        by_color, bits = WEIGHTS[self.like]
        weights = by_color[:: -1 if (self.order or canvas.color) == "bgr" else 1]

        def weigh(pixels: NDArray[Any]) -> NDArray[Any]:
            sums = np.full(pixels.shape[:2], 1 << (bits - 1), np.uint32)
            for channel, weight in enumerate(weights):
                sums += pixels[..., channel].astype(np.uint32) * weight
            return (sums >> bits).astype(np.uint8)[..., None]

        canvas.map_channels(weigh, 1)
        canvas.color = "gray"


STEP = Gray

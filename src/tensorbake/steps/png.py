"""`png`: encode the pixels without loss, for formats that hold encoded images."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorbake.errors import BadSample, UserError
from tensorbake.steps import Outline, Size, Step
from tensorbake.steps._sizes import describe
from tensorbake.support import versions

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas

LARGEST_SIDE = 1_000_000  # libpng's limit
NEEDS = "a PNG holds 1 or 3 channels of uint8 or uint16"


class Png(Step, frozen=True):
    """Encodes a PNG that any decoder shows in true colours, whatever `decode`'s order."""

    def libraries(self) -> dict[str, str]:
        return {"opencv": versions.installed("opencv")}

    def plan(self, outline: Outline) -> None:
        # A user's function may have returned uint16, which only `apply` can tell from floats.
        if outline.normalization:
            raise ValueError(f"{NEEDS}, and `normalize` has made them floats")
        outline.dtype = "png"

    def size_after(self, size: Size) -> Size:
        if max(size) > LARGEST_SIDE:
            raise BadSample(f"too large for a PNG: it is {describe(size)}")
        return size

    def apply(self, canvas: Canvas) -> None:
        from tensorbake.imaging.encoding import encode

        self.size_after(canvas.size)
        # OpenCV would silently convert any other type to uint8.
        if canvas.dtype not in ("uint8", "uint16") or canvas.channels not in (1, 3):
            raise UserError(f"`png`: {NEEDS}, not {canvas.channels} of {canvas.dtype}")
        is_rgb = canvas.color != "bgr"
        canvas.encode(lambda pixels: encode(pixels, "PNG", is_rgb))


STEP = Png

"""`jpeg`: encode the pixels, for formats that hold encoded images."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, ClassVar

from msgspec import Meta

from tensorbake.errors import BadSample
from tensorbake.steps import Outline, Size, Step
from tensorbake.steps._sizes import describe
from tensorbake.support import versions

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas

LARGEST_SIDE = 65_500


class Jpeg(Step, frozen=True):
    """Encodes a baseline JPEG with 4:2:0 chroma, in true colours whatever `decode`'s order."""

    version: ClassVar[int] = 2

    quality: Annotated[int, Meta(ge=1, le=100)]
    """The quality, as `cv2.imencode` and Pillow's `save` take it."""

    def libraries(self) -> dict[str, str]:
        return {"opencv": versions.installed("opencv")}

    def plan(self, outline: Outline) -> None:
        if outline.floats:
            raise ValueError("a JPEG holds 8-bit pixels, and an earlier step has made them floats")
        if outline.indices:
            raise ValueError("a JPEG would blend a mask's indices into other classes. Use `png`.")
        if not outline.is_unknown and (outline.is_wide or outline.channels not in (1, 3)):
            raise ValueError("a JPEG holds 1 or 3 channels of 8-bit pixels")
        outline.dtype = "jpeg"

    def size_after(self, size: Size) -> Size:
        if max(size) > LARGEST_SIDE:
            raise BadSample(f"too large for a JPEG: it is {describe(size)}")
        return size

    def apply(self, canvas: Canvas) -> None:
        from tensorbake.imaging.encoding import encode

        self.size_after(canvas.size)
        is_rgb = canvas.color == "rgb"
        canvas.encode(lambda pixels: encode(pixels, "JPEG", is_rgb, self.quality))


STEP = Jpeg

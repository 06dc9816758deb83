"""`jpeg`: encode the pixels, for formats that hold encoded images."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from tensorbake import versions
from tensorbake.errors import BadSample
from tensorbake.steps import Outline, Size, Step
from tensorbake.steps._sizes import describe

if TYPE_CHECKING:
    from tensorbake.pixels.canvas import Canvas

LARGEST_SIDE = 65_500


class Jpeg(Step, frozen=True):
    """Baseline, with 4:2:0 chroma. Any decoder shows true colours, whatever `decode`'s order."""

    quality: Annotated[int, Meta(ge=1, le=100)]

    def libraries(self) -> dict[str, str]:
        return {"simplejpeg": versions.installed("simplejpeg")}

    def plan(self, outline: Outline) -> None:
        if outline.floats:
            raise ValueError("a JPEG holds 8-bit pixels, and an earlier step has made them floats")
        outline.dtype = "jpeg"

    def size_after(self, size: Size) -> Size:
        if max(size) > LARGEST_SIDE:
            raise BadSample(f"too large for a JPEG: it is {describe(size)}")
        return size

    def apply(self, canvas: Canvas) -> None:
        import numpy as np
        import simplejpeg

        self.size_after(canvas.size)
        pixels = np.ascontiguousarray(canvas.flatten())
        sampling = "Gray" if canvas.color == "gray" else "420"
        data = simplejpeg.encode_jpeg(
            pixels, self.quality, canvas.color.upper(), sampling, fastdct=False
        )
        canvas.encoded = np.frombuffer(data, np.uint8)


STEP = Jpeg

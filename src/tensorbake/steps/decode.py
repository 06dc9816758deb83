"""`decode`: a file's bytes to 8-bit pixels, or to a mask's indices."""

from __future__ import annotations

from typing import Literal

from tensorbake.steps import Outline, Step
from tensorbake.support import versions


class Decode(Step, frozen=True):
    """Turns a file into pixels, or into a mask's indices."""

    library: Literal["pillow", "opencv"]
    """Whose pixels to give. The two differ on CMYK, on 16-bit grey and in converting to grey."""
    exif: Literal["ignore", "apply"]
    """Whether to turn the image upright. `Image.open` ignores the EXIF orientation, and
    `cv2.imread` applies it."""
    color: Literal["rgb", "bgr", "gray", "index"] = "rgb"
    """The channels of the result. `index` is for masks. Grey images and masks keep a channel
    axis."""

    def libraries(self) -> dict[str, str]:
        library = "pillow" if self.color == "index" else self.library
        return versions.if_untested(library) | versions.if_untested("simplejpeg")

    @property
    def moves_pixels(self) -> bool:
        return False

    def plan(self, outline: Outline) -> None:
        outline.channels = self.channels
        outline.indices = self.color == "index"

    @property
    def channels(self) -> int:
        return 1 if self.color in ("gray", "index") else 3


STEP = Decode

"""`decode`: a file's bytes to 8-bit pixels, or to a mask's indices."""

from __future__ import annotations

from typing import Literal

from tensorbake.steps import Outline, Step
from tensorbake.support import versions


class Decode(Step, frozen=True):
    """`library` says whose handling of CMYK, alpha, palettes, 16 bits and grey to match."""

    library: Literal["pillow", "opencv"]
    exif: Literal["ignore", "apply"]
    color: Literal["rgb", "bgr", "gray", "index"] = "rgb"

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

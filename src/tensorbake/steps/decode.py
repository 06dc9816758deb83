"""`decode`: a file's bytes to 8-bit pixels, or to a mask's indices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from tensorbake.imaging import SourceImage
from tensorbake.steps import Outline, Step
from tensorbake.support import versions

if TYPE_CHECKING:
    from tensorbake.imaging.canvas import Canvas
    from tensorbake.support.limits import Limits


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
        outline.channels = 1 if self.color in ("gray", "index") else 3
        outline.indices = self.color == "index"

    def cache_salt(self, source: SourceImage) -> str:
        """What else decides the pixels of this one file. Nothing does for most."""
        from tensorbake.imaging.decoding import cache_salt

        return cache_salt(source.data, self.library, self.color)

    def orientation(self, source: SourceImage) -> int:
        """The EXIF turn that `open` applies."""
        from tensorbake.imaging.decoding import orientation

        return orientation(source.data, self.library) if self.exif == "apply" else 1

    def open(self, data: bytes, limits: Limits) -> Canvas:
        return self.open_source(SourceImage(data, is_shared=True), limits)

    def open_source(self, source: SourceImage, limits: Limits) -> Canvas:
        from tensorbake.imaging.canvas import Canvas
        from tensorbake.imaging.decoding import DecodeRequest, decode, open_lazily

        if self not in source.decoded:
            request = DecodeRequest(self.library, self.color, self.exif == "apply", limits, [])
            lazy = None if source.is_shared else open_lazily(source.data, request)
            source.decoded[self] = lazy or decode(source.data, request), request.warnings
            source.decodes += 1
        pixels, warnings = source.decoded[self]
        canvas = Canvas(pixels, self.color, limits.max_pixels)
        canvas.source, canvas.warnings = source, warnings  # Decoding may yet add to them.
        canvas.placement.orientation = self.orientation(source)
        return canvas


STEP = Decode

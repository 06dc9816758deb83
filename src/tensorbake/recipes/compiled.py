"""Run a recipe's steps as programs, each compiled once for all images of one size.

`tiles` and `python` need real pixels, so they divide the steps into segments. An image's metadata
carries its placement from one segment to the next, as it does through the cache.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging import Box, ImageArray, SourceImage, Tile, check_pixels
from tensorbake.imaging.canvas import Canvas
from tensorbake.imaging.decoding import DecodeRequest, cache_salt, decode, open_lazily, orientation
from tensorbake.imaging.decoding.lazy_jpeg import LazyJpeg, region_salt
from tensorbake.imaging.placement import AS_STORED, Placement
from tensorbake.imaging.program import Program
from tensorbake.recipes.pipeline import Finished
from tensorbake.steps import Step
from tensorbake.steps.decode import Decode
from tensorbake.steps.python import Python
from tensorbake.steps.tiles import Tiles
from tensorbake.support.limits import Limits

if TYPE_CHECKING:
    from tensorbake.recipes.user_steps import UserSteps

MAX_PROGRAMS = 2048  # for each segment; a program takes about 3 kB

Pixels = NDArray[Any] | LazyJpeg

_encode = msgspec.msgpack.Encoder().encode


class Segment:
    """Consecutive steps that a `Canvas` can record."""

    def __init__(self, steps: Sequence[Step], user_steps: "UserSteps | None") -> None:
        self.steps, self._user_steps = steps, user_steps
        self.program = functools.lru_cache(MAX_PROGRAMS)(self._compile)

    def program_after(
        self,
        image: ImageArray,
        tile: Tile | None = None,
        color: str = "",
        box: Box | None = None,
        max_pixels: int | None = None,
    ) -> Program:
        shape, dtype = image.array.shape, image.array.dtype
        return self.program(shape, dtype, color, box, max_pixels, _encode(image.metadata), tile)

    def _compile(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        color: str,
        box: Box | None,
        max_pixels: int | None,
        origin: int | bytes,
        tile: Tile | None = None,
    ) -> Program:
        """Compile the segment for one kind of image.

        `origin` is a decoded image's EXIF orientation, or a later image's encoded metadata.
        """
        canvas = Canvas(shape, dtype, color, box, max_pixels)
        if isinstance(origin, int):
            canvas.placement.orientation = origin
        else:
            canvas.placement = Placement.from_metadata(msgspec.msgpack.decode(origin))
        if tile:
            canvas.cut(tile)
        for step in self.steps:
            if step.call and self._user_steps:
                step = self._user_steps.sized(step, canvas.size)
                check_pixels(step.size_after(canvas.size), max_pixels, "`resize` is done")
            step.apply(canvas)
        return canvas.program()


class Preparation:
    """The costly steps, from a source's bytes to the images that are cached."""

    def __init__(self, steps: Sequence[Step], user_steps: "UserSteps | None") -> None:
        self._decode = steps[0] if isinstance(steps[0], Decode) else None
        self._user_steps = user_steps
        self._needs_box = any(step.needs_box for step in steps)
        self._steps = steps
        self._first, self._later = _segments(steps, 1, user_steps)

    def salt(self, source: SourceImage) -> str | None:
        """Extra text for this file's cache key, such as a decoder's version. Usually empty."""
        if not (step := self._decode):
            return None
        if source.pixels is not None:
            return ""
        return cache_salt(source.data, step.library, step.color) + region_salt(source.data)

    def orientation(self, source: SourceImage) -> int:
        step = self._decode
        if step and step.exif == "apply" and source.pixels is None:
            return orientation(source.data, step.library)
        return AS_STORED

    def run(self, source: SourceImage, limits: Limits) -> Iterator[ImageArray]:
        """Read the header at once, and make each image or tile only when it is iterated over."""
        box = source.box if self._needs_box else None
        if not (step := self._decode):
            assert self._user_steps
            return self._from_function(self._user_steps.open(source, limits), source, limits, box)
        request = DecodeRequest(step.library, step.color, step.exif == "apply", limits, [])
        pixels: Pixels | None = None
        if source.pixels is not None:
            pixels = _in_color(source.pixels, request)
        elif not source.is_shared:
            pixels = open_lazily(source.data, request)
        program = None if pixels is None else self._program(pixels, AS_STORED, request, box)
        return self._from_decoder(source, request, box, pixels, program)

    def _program(
        self, pixels: Pixels, turn: int, request: DecodeRequest, box: Box | None
    ) -> Program:
        max_pixels = request.limits.max_pixels
        return self._first.program(pixels.shape, pixels.dtype, request.color, box, max_pixels, turn)

    def _from_decoder(
        self,
        source: SourceImage,
        request: DecodeRequest,
        box: Box | None,
        pixels: Pixels | None,
        program: Program | None,
    ) -> Iterator[ImageArray]:
        warnings, earlier = (
            request.warnings,
            source.decoded.get(self._decode) if source.decoded else None,
        )
        if pixels is None or program is None:
            pixels, warnings = earlier or (decode(source.data, request), warnings)
            program = self._program(pixels, self.orientation(source), request, box)
        if isinstance(pixels, LazyJpeg):
            pixels = pixels.read(*program.region)
        elif source.is_shared:
            source.decoded[self._decode] = pixels, warnings
        source.decodes += earlier is None
        image = ImageArray(program.run(pixels), program.metadata, tuple(warnings))
        del pixels
        if self._later:
            yield from self._continue(
                0, image, program.color, source, box, request.limits.max_pixels
            )
        else:
            yield image

    def _from_function(
        self, call: Callable[[], ImageArray], source: SourceImage, limits: Limits, box: Box | None
    ) -> Iterator[ImageArray]:
        image, color = _run(self._first, call(), None, "rgb", box, limits.max_pixels)
        yield from self._continue(0, image, color, source, box, limits.max_pixels)

    def _continue(
        self,
        index: int,
        image: ImageArray,
        color: str,
        source: SourceImage,
        box: Box | None,
        max_pixels: int,
    ) -> Iterator[ImageArray]:
        if index == len(self._later):
            yield image
            return
        position, segment = self._later[index]
        tiles: Sequence[Tile | None] = [None]
        if isinstance(divider := self._steps[position], Tiles):
            tiles = divider.places((image.array.shape[0], image.array.shape[1]))
        else:
            assert self._user_steps
            image = self._user_steps.apply(position, image, source)
        for tile in tiles:
            result = _run(segment, image, tile, color, box, max_pixels)
            yield from self._continue(index + 1, *result, source, box, max_pixels)


class Finishing:
    """The cheap steps, from cached images to tensors."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._first, self._later = _segments(steps, 0)
        self._keeps_metadata = all(step.is_pointwise for step in steps)

    def batch(self, images: Sequence[ImageArray]) -> Finished:
        """Finish images of one shape and type, which one program's operations can all serve."""
        arrays, program = [image.array for image in images], self._first.program_after(images[0])
        if self._keeps_metadata:
            return Finished(arrays, [image.metadata for image in images], program)
        others = (self._first.program_after(image).metadata for image in images[1:])
        return Finished(arrays, [program.metadata, *others], program)

    def tiles(self, prepared: Sequence[ImageArray]) -> Callable[[int], Finished]:
        if not self._later:
            return lambda number: self.batch([prepared[number]])
        [(position, segment)] = self._later
        divider, (whole, _) = self._steps[position], _run(self._first, prepared[0])
        assert isinstance(divider, Tiles)
        tiles = divider.places((whole.array.shape[0], whole.array.shape[1]))

        def finish(number: int) -> Finished:
            program = segment.program_after(whole, tiles[number])
            return Finished([whole.array], [program.metadata], program)

        return finish


def _segments(
    steps: Sequence[Step], start: int, user_steps: "UserSteps | None" = None
) -> tuple[Segment, list[tuple[int, Segment]]]:
    """The first segment, and each later one with the position of the step that precedes it."""
    first: list[Step] = []
    current, later = first, []
    for position, step in enumerate(steps[start:], start):
        if not isinstance(step, Tiles | Python):
            current.append(step)
            continue
        # Pointwise steps move after `tiles`, so that the whole image is never held as floats.
        waiting: list[Step] = []
        while isinstance(step, Tiles) and current and current[-1].is_pointwise:
            waiting.insert(0, current.pop())
        current = waiting
        later.append((position, Segment(current, user_steps)))
    return Segment(first, user_steps), later


def _run(
    segment: Segment,
    image: ImageArray,
    tile: Tile | None = None,
    color: str = "",
    box: Box | None = None,
    max_pixels: int | None = None,
) -> tuple[ImageArray, str]:
    if not (segment.steps or tile):
        return image, color
    program = segment.program_after(image, tile, color, box, max_pixels)
    return ImageArray(program.run(image.array), program.metadata, image.warnings), program.color


def _in_color(pixels: NDArray[Any], request: DecodeRequest) -> NDArray[Any] | None:
    """Raw grey or RGB pixels in the requested colour. None if decoders would disagree."""
    height, width, channels = pixels.shape
    request.check_size(height, width)
    if request.color in ("gray", "index"):
        return pixels if channels == 1 else None
    if channels == 1:
        return pixels.repeat(3, axis=2)
    return pixels if request.color == "rgb" else pixels[..., ::-1]

"""Try a geometry and a filter on one pair, without knowing its normalisation.

Both are right when each tensor value is a function of only the pixel at the same position.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.diagnose.match.geometries import Geometry
from tensorbake.diagnose.readings import MAX_LEVELS
from tensorbake.errors import BadSample
from tensorbake.imaging.canvas import Canvas, PadMode
from tensorbake.imaging.resample import pillow_13_takes_height_first
from tensorbake.steps import PerChannel, Size
from tensorbake.steps._filters import Passes, in_passes
from tensorbake.steps.flip import Flip

EXACT = 1e-10
SAMPLED_PIXELS = 4000
FLOAT_FILTER = "/float32"  # A suffix for a filter's name, meaning that it runs on floats.


class Move(NamedTuple):
    kind: str
    size: Size
    top: int = 0
    left: int = 0
    height_first: bool = False


Moves = tuple[Move, ...]


class FlipPlace(NamedTuple):
    """A flip: before the geometry, straight after its resize, or after all of it."""

    step: Flip
    place: Literal["first", "resized", "last"]

    def of(self, image: NDArray[Any]) -> NDArray[Any]:
        return np.flip(image, int(self.step.axis == "horizontal"))


class _GeometryRecorder(Canvas):
    """A canvas that records the moves that steps request, without computing any pixels."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self.moves: list[Move] = []

    def resize(
        self, size: Size, filter: str, ratio: float | None = None, by_factor: bool = False
    ) -> None:
        matters = size[1] != self.size[1] and pillow_13_takes_height_first(self.size, size)
        self._note(Move("resize", size, height_first=matters and "@" in filter))

    def crop(self, top: int, left: int, size: Size) -> None:
        self._note(Move("crop", size, top, left))

    def pad(self, top: int, left: int, size: Size, value: PerChannel | PadMode) -> None:
        self._note(Move("pad", size, top, left))

    def flip(self, axis: int) -> None:
        self.moves.append(Move("flip", self.size, axis))

    def to_floats(self) -> None:
        pass

    def _note(self, move: Move) -> None:
        if move.size != self.size:
            self.moves.append(move)
            self.size = move.size


def record_moves(geometry: Geometry, source: Size) -> Moves | None:
    """The moves that `geometry` makes on an image of this size, or None if it refuses the size."""
    recorder = _GeometryRecorder(source)
    try:
        for step in *geometry, *filter(None, (one.postponed() for one in geometry)):
            step.apply(recorder)
    except BadSample:
        return None
    return tuple(recorder.moves)


def moves_of(geometry: Geometry, source: Size, frame: Size) -> Moves | None:
    """Like `record_moves`, but also None if the result's size is not `frame`."""
    moves = record_moves(geometry, source)
    return moves if moves is not None and (moves[-1].size if moves else source) == frame else None


def scaled_size(moves: Moves, source: Size) -> tuple[float, float]:
    """The size that the whole image would have at the result's scale."""
    size, scaled = source, (float(source[0]), float(source[1]))
    for move in moves:
        if move.kind == "resize":
            scaled = scaled[0] * move.size[0] / size[0], scaled[1] * move.size[1] / size[1]
        size = move.size
    return scaled


class Trials:
    """Measures how well moves and filters explain one image and its tensor.

    Results are cached, as many geometries make the same moves on one image. A flip is undone here,
    so that geometries need not include it.
    """

    def __init__(
        self, pixels: NDArray[Any], tensor: NDArray[Any], mirror: FlipPlace | None = None
    ) -> None:
        if mirror and mirror.place == "last":
            tensor = mirror.of(tensor)
        elif mirror:
            pixels = mirror.of(pixels)
        self.pixels, self.tensor, self.mirror = pixels, tensor, mirror
        self.source: Size = pixels.shape[0], pixels.shape[1]
        self.frame: Size = tensor.shape[0], tensor.shape[1]
        self.continuous = tensor.dtype.kind == "f" and len(np.unique(tensor[::2, ::2])) > MAX_LEVELS
        self._misfits: dict[tuple[Moves, str], dict[bool, float]] = {}

    def misfit(self, moves: Moves, filter: str, swapped: bool) -> float:
        """The share of the tensor's variance that the pixels leave unexplained."""
        key = moves, filter if any(move.kind == "resize" for move in moves) else ""
        if key not in self._misfits:
            self._misfits[key] = self._measure(moves, filter)
        return self._misfits[key][swapped]

    def aligned(self, moves: Moves, filter: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """The moved pixels, and the part of the tensor that they would have become."""
        canvas, tensor = Canvas(self.pixels.shape, self.pixels.dtype), self.tensor
        if filter.endswith(FLOAT_FILTER):
            canvas.to_floats()
        for kind, size, top, left, height_first in moves:
            if kind == "resize":
                passes: Passes | None = "pillow-13" if height_first else None
                flips = [self.mirror.step] if self.mirror and self.mirror.place == "resized" else []
                for flip in flips:
                    flip.apply(canvas)
                canvas.resize(size, in_passes(filter.removesuffix(FLOAT_FILTER), passes))
                for flip in flips:
                    flip.apply(canvas)
            elif kind == "crop":
                canvas.crop(top, left, size)
            else:
                tensor = tensor[top : top + canvas.size[0], left : left + canvas.size[1]]
        return canvas.program().run(self.pixels), tensor

    def _measure(self, moves: Moves, filter: str) -> dict[bool, float]:
        pixels, tensor = self.aligned(moves, filter)
        result = self._both_orders(*sample(pixels, tensor, SAMPLED_PIXELS))
        if min(result.values()) < EXACT:  # Check every pixel: filters may differ in only a few.
            result = self._both_orders(pixels, tensor)
        if tensor.shape != self.tensor.shape:
            fill = self.tensor[-1, -1]
            stray = np.count_nonzero(self.tensor != fill) - np.count_nonzero(tensor != fill)
            result = {order: value + stray / self.tensor.size for order, value in result.items()}
        return result

    def _both_orders(self, pixels: NDArray[Any], tensor: NDArray[Any]) -> dict[bool, float]:
        x = pixels.reshape(-1, pixels.shape[-1]).T
        y = tensor.reshape(-1, tensor.shape[-1]).T.astype(np.float64)
        return {False: self._unexplained(x, y), True: self._unexplained(x[::-1], y)}

    def _unexplained(self, pixels: Iterable[NDArray[Any]], values: NDArray[Any]) -> float:
        left = 0.0
        for x, y in zip(pixels, values, strict=True):
            if self.continuous:
                centred = x - x.mean(dtype=np.float64)
                expected = y.mean() + centred * (centred @ y) / (centred @ centred + 1e-30)
            else:
                expected = (np.bincount(x, y) / np.maximum(np.bincount(x), 1))[x]
            left += np.square(y - expected).mean()
        return float(left / (values.var(axis=1).sum() + 1e-30))


def sample(
    pixels: NDArray[Any], tensor: NDArray[Any], count: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The pixels and tensor values at `count` positions, spread evenly by the golden ratio."""
    height, width = pixels.shape[:2]
    places = (np.arange(count) * 0.6180339887 % 1 * height * width).astype(int)
    return pixels[places // width, places % width], tensor[places // width, places % width]

"""`tiles`: cut the image into overlapping tiles, each of which becomes a sample."""

from __future__ import annotations

from itertools import product

from msgspec import Struct

from tensorbake.errors import BadSample
from tensorbake.imaging import Tile
from tensorbake.steps import Size, Stage, Step
from tensorbake.steps._sizes import Side, describe

MAX_TILES = 1_000_000


class Strides(Struct, frozen=True, forbid_unknown_fields=True):
    height: Side
    width: Side


class Tiles(Step, frozen=True):
    """Cuts tiles as mmsegmentation's sliding test does: the last of a row or column moves back."""

    height: Side
    """The height of a tile."""
    width: Side
    """The width of a tile."""
    stride: Side | Strides
    """The distance from one tile to the next."""

    @property
    def stage(self) -> Stage:
        return Stage.EITHER

    def size_after(self, size: Size) -> Size:
        return min(self.height, size[0]), min(self.width, size[1])

    def places(self, size: Size) -> list[Tile]:
        """The tiles of an image of `size`, row by row."""
        stride = self.stride
        down, across = (
            (stride, stride) if isinstance(stride, int) else (stride.height, stride.width)
        )
        tops, lefts = _starts(size[0], self.height, down), _starts(size[1], self.width, across)
        if len(tops) * len(lefts) > MAX_TILES:
            raise BadSample(f"over {MAX_TILES:,} tiles: it is {describe(size)}. Raise `stride`.")
        height, width = self.size_after(size)
        return [
            Tile(number, top, left, top + height, left + width, *size)
            for number, (top, left) in enumerate(product(tops, lefts))
        ]


def _starts(length: int, tile: int, stride: int) -> list[int]:
    count = max(length - tile + stride - 1, 0) // stride + 1
    return [max(min(k * stride + tile, length) - tile, 0) for k in range(count)]


STEP = Tiles

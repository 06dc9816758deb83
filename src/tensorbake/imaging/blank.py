"""A canvas without pixels, on which steps show where they would put an image of some size."""

from tensorbake.imaging import PerChannel, Size, SourceImage
from tensorbake.imaging.canvas import Canvas, PadMode
from tensorbake.imaging.placement import Placement
from tensorbake.imaging.warp import Matrix


class Blank(Canvas):
    def __init__(self, size: Size, source: SourceImage | None = None) -> None:
        self.size, self.source, self.placement = size, source, Placement(size)

    def resize(
        self, size: Size, filter: str, ratio: float | None = None, by_factor: bool = False
    ) -> None:
        self.placement.resize(self.size, size, ratio, by_factor)
        self.size = size

    def crop(self, top: int, left: int, size: Size) -> None:
        self.placement.reframe(self.size, size, -top, -left)
        self.size = size

    def pad(self, top: int, left: int, size: Size, value: PerChannel | PadMode) -> None:
        self.placement.reframe(self.size, size, top, left)
        self.size = size

    def warp(self, matrix: Matrix, size: Size) -> None:
        self.placement.warp(self.size, size, matrix)
        self.size = size

    def flip(self, axis: int) -> None:
        self.placement.flip(self.size, axis)

    def to_floats(self) -> None:
        pass

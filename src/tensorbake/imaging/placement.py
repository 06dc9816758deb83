"""Where the source image lies in the current one: what maps a box back to the source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from tensorbake.imaging import Size, Tile

if TYPE_CHECKING:
    from numpy.typing import NDArray

EDGES = ("top", "left", "bottom", "right")
AS_STORED = 1  # the EXIF orientation that turns nothing


class Placement(Struct):
    """Current position = upright position * scale + offset. Pairs are (y, x).

    Positions are continuous: pixel 0 covers 0 to 1. A mirrored axis has a negative scale.
    """

    original: Size | None  # the upright size; None if only the user's function can read the file
    scale: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0, 0)
    padding: tuple[int, ...] = (0, 0, 0, 0)
    # The ratio that the resizes were asked for, before rounding. None once the aspect ratio
    # changes.
    ratio: float | None = 1.0
    orientation: int = AS_STORED  # the EXIF turn that decoding applied
    tile: Tile | None = None
    is_known: bool = True  # False once a user's function has moved the pixels

    def resize(self, old: Size, new: Size, ratio: float | None, by_factor: bool = False) -> None:
        y, x = new[0] / old[0], new[1] / old[1]
        if by_factor and ratio and old != new:
            y = x = ratio
        self.scale = self.scale[0] * y, self.scale[1] * x
        self.offset = self.offset[0] * y, self.offset[1] * x
        self.ratio = self.ratio * ratio if self.ratio and ratio else None
        if any(self.padding):
            self.padding = tuple(
                int(p * s) for p, s in zip(self.padding, (y, x, y, x), strict=True)
            )

    def reframe(self, old: Size, new: Size, top: int, left: int) -> None:
        """Put the old frame at (top, left) in the new one. Negative for a crop."""
        self.offset = self.offset[0] + top, self.offset[1] + left
        added = top, left, new[0] - old[0] - top, new[1] - old[1] - left
        if max(added) > 0 or any(self.padding):
            self.padding = tuple(
                min(max(0, had + more), side)
                for had, more, side in zip(self.padding, added, new * 2, strict=True)
            )

    def flip(self, size: Size, axis: int) -> None:
        scale, offset, padding = list(self.scale), list(self.offset), list(self.padding)
        scale[axis], offset[axis] = -scale[axis], size[axis] - offset[axis]
        padding[axis], padding[axis + 2] = padding[axis + 2], padding[axis]
        self.scale, self.offset = (scale[0], scale[1]), (offset[0], offset[1])
        self.padding = tuple(padding)

    def warp(self, old: Size, new: Size, matrix: Sequence[float]) -> None:
        """Apply an OpenCV `matrix` without rotation, in which pixel centres are whole numbers."""
        y, x, ratio = matrix[4], matrix[0], self.ratio
        self.move(old, new, (y, x), (matrix[5] + (1 - y) / 2, matrix[2] + (1 - x) / 2))
        self.ratio = ratio and ratio * x

    def move(self, old: Size, new: Size, factors: Sequence[float], shifts: Sequence[float]) -> None:
        """New position = old position * factor + shift. Any area left uncovered is padding."""
        scale, offset, padding = list(self.scale), list(self.offset), list(self.padding)
        for axis, (factor, shift) in enumerate(zip(factors, shifts, strict=True)):
            scale[axis], offset[axis] = scale[axis] * factor, offset[axis] * factor + shift
            edges = padding[axis], old[axis] - padding[axis + 2]
            start, end = sorted(min(max(round(at * factor + shift), 0), new[axis]) for at in edges)
            padding[axis], padding[axis + 2] = start, new[axis] - end
        self.scale, self.offset = (scale[0], scale[1]), (offset[0], offset[1])
        self.padding, is_uniform = tuple(padding), abs(factors[0]) == abs(factors[1])
        self.ratio = self.ratio * abs(factors[0]) if self.ratio and is_uniform else None

    def forget(self, old: Size, new: Size) -> None:
        """Record that the pixels moved in an unknown way. The fields assume a plain resize."""
        self.padding = (0, 0, 0, 0)
        self.resize(old, new, None)
        self.is_known = False

    def metadata(self, size: Size, channels: int) -> dict[str, Any]:
        top, left, bottom, right = self.padding
        height, width = size[0] - top - bottom, size[1] - left - right
        metadata: dict[str, Any] = {
            "ori_shape": self.original and [*self.original, channels],
            "img_shape": [height, width, channels],
            "scale_factor": self.ratio or [abs(self.scale[1]), abs(self.scale[0])],
            "scale": {"x": self.scale[1], "y": self.scale[0]},
            "offset": {"x": float(self.offset[1]), "y": float(self.offset[0])},
            "padding": {"top": top, "left": left, "bottom": bottom, "right": right},
            "valid_ratio": width / size[1],
        }
        if not self.is_known:
            metadata["scale"] = metadata["offset"] = None
        if self.orientation != AS_STORED:
            metadata["orientation"] = self.orientation
        if self.tile:
            metadata |= self.tile._asdict()
        return metadata

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Placement:
        original, ratio = metadata["ori_shape"], metadata["scale_factor"]
        is_known = metadata["scale"] is not None
        scale = metadata["scale"] if is_known else dict(zip("xy", ratio, strict=True))
        offset = metadata["offset"] if is_known else {"x": 0, "y": 0}
        return cls(
            original and (original[0], original[1]),
            (scale["y"], scale["x"]),
            (offset["y"], offset["x"]),
            tuple(metadata["padding"][edge] for edge in EDGES),
            ratio if isinstance(ratio, float) else None,
            metadata.get("orientation", AS_STORED),
            Tile.of(metadata),
            is_known,
        )

    def to_source(self, points: NDArray[Any], upright: bool) -> NDArray[Any]:
        """Map (x, y) on the last axis to the source: as shown if `upright`, or else as stored."""
        assert self.is_known and self.original is not None
        points = points.astype("float64")
        points -= self.offset[::-1]
        points /= self.scale[::-1]
        if upright:
            return points
        if self.orientation in (2, 3, 6, 7):
            points[..., 0] = self.original[1] - points[..., 0]
        if self.orientation in (3, 4, 7, 8):
            points[..., 1] = self.original[0] - points[..., 1]
        return points[..., ::-1] if self.orientation in (5, 6, 7, 8) else points

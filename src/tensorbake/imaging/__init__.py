"""The work behind the steps: decoding, compiled programs, resampling and table lookup.

Planning imports this module for its types, so it must not import numpy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, field

from tensorbake.errors import BadSample

if TYPE_CHECKING:
    from numpy.typing import NDArray

Size = tuple[int, int]  # height, width
Box = tuple[float, float, float, float]  # x, y, width, height
Region = tuple[int, int, int, int]  # top, left, height, width
PerChannel = float | tuple[float, ...]


class ImageArray(NamedTuple):
    """A C-contiguous array, and JSON-ready metadata about how it was made."""

    array: NDArray[Any]
    metadata: dict[str, Any]
    warnings: tuple[str, ...] = ()


class SourceImage(Struct):
    """One source file, as a recipe receives it."""

    data: bytes
    digest: str = ""  # of `data`
    name: str = "image"  # its path within the dataset
    path: str | None = None  # where it lies, unless it is inside an archive
    pixels: NDArray[Any] | None = None  # `data` decoded, if the dataset stores raw pixels
    # Whether other recipes with the same `decode` step, or other boxes, use this image's pixels. If
    # not, only the part that is needed is decoded.
    is_shared: bool = False
    box: Box | None = None  # the part of the image that the sample covers
    record: dict[str, Any] | None = None  # the sample's fields, for a function `with_sample`
    stamp: int | None = None  # the stamp of `path` when `data` was read
    decoded: dict[object, Any] = field(default_factory=dict)
    decodes: int = 0


class Tile(NamedTuple):
    """A tile's number and place in the image that it was cut from, and that image's size."""

    tile: int
    top: int
    left: int
    bottom: int
    right: int
    tiled_height: int
    tiled_width: int

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> Tile | None:
        return cls(*(metadata[name] for name in cls._fields)) if "tile" in metadata else None


def size_of(shape: Sequence[int], layout: str | None) -> Size:
    """A tensor's height and width. Where the layout is not known, a short last axis is colour."""
    is_last = layout == "hwc" or (layout is None and len(shape) > 2 and shape[-1] <= 4)
    height, width = (1, 1, *(shape[:-1] if is_last else shape))[-2:]
    return height, width


def is_in_proportion(one: Sequence[int], other: Sequence[int]) -> bool:
    """Whether one size is the other one scaled, allowing for a pixel of rounding."""
    return abs(one[0] * other[1] - one[1] * other[0]) <= max(one[0] + one[1], other[0] + other[1])


def check_pixels(size: Size, max_pixels: int | None, how: str) -> None:
    if max_pixels and size[0] * size[1] > max_pixels:
        raise BadSample(
            f"too large once {how}: {size[0]:,} by {size[1]:,} pixels is over {max_pixels:,}. "
            "Raise `limits.max_pixels` to allow it."
        )

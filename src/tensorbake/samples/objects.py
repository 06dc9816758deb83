"""The objects that a dataset's annotations show in each image: the truth for detection."""

from typing import Any, NamedTuple

from msgspec import Struct

from tensorbake.samples import Sample


class AnnotatedObject(Struct, gc=False):
    category: int  # its place in `Annotations.categories`
    box: list[float]  # x, y, width and height
    # Polygons or run lengths as COCO has them, or the object's number in `instances`.
    mask: Any = None
    is_crowd: bool = False
    is_difficult: bool = False  # Finding it or missing it does not count.


class AnnotatedImage(Struct, gc=False):
    objects: list[AnnotatedObject]
    size: tuple[float, float] | None = None  # the height and width that the annotations give it
    in_shares: bool = False  # whether coordinates are shares of the image, and not pixels
    instances: Sample | None = None  # a picture with an object's number in each pixel


class DetectionTruth(NamedTuple):
    categories: list[tuple[int | str, str]]  # the id and name of each, sorted by id
    images: list[AnnotatedImage]
    files: list[Sample]  # those that were read

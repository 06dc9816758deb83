"""The objects that a dataset annotates in each image: the ground truth for detection."""

from typing import Any, NamedTuple

from msgspec import Struct

from tensorbake.samples import Sample


class AnnotatedObject(Struct, gc=False):
    category: int  # its index in `DetectionTruth.categories`
    box: list[float]  # x, y, width and height
    # Polygons or run lengths as COCO has them, or the object's number in `instances`.
    mask: Any = None
    is_crowd: bool = False
    is_difficult: bool = False  # Scoring ignores whether it is found.


class AnnotatedImage(Struct, gc=False):
    objects: list[AnnotatedObject]
    size: tuple[float, float] | None = None  # the height and width that the annotations give it
    in_shares: bool = False  # whether coordinates are fractions of the image, not pixels
    instances: Sample | None = None  # a picture with an object's number in each pixel


class DetectionTruth(NamedTuple):
    categories: list[tuple[int | str, str]]  # the id and name of each, sorted by id
    images: list[AnnotatedImage]
    files: list[Sample]  # the annotation files that were read

"""COCO's annotations as the ground truth for detection."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from tensorbake.containers.files import Files
from tensorbake.datasets.coco.annotations import Category, Image, category_ids
from tensorbake.errors import UserError
from tensorbake.samples import Sample
from tensorbake.samples.objects import AnnotatedImage, AnnotatedObject, DetectionTruth
from tensorbake.support.text import Id, parse_json
from tensorbake.support.wording import some_of


class _ObjectInstance(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | int | None = None
    segmentation: Any = None


class _ObjectsDocument(Struct):
    images: list[Image]
    annotations: list[_ObjectInstance]
    categories: list[Category] = field(default_factory=list)


def read_objects(
    file: Sample, files: Files, lines: Sequence[Mapping[str, Any]], wanted: list[int | str]
) -> DetectionTruth:
    """Read the objects of each manifest line's image.

    If `wanted` is not empty, the other categories keep their numbers but have no objects.
    """
    where = files.describe(file)
    document = parse_json(files.text(file), _ObjectsDocument, where)
    listed = document.categories or [Category(one.category_id) for one in document.annotations]
    # Some exporters write an id as a number in one place, and as text in another.
    names = {_plain(one.id): one.name or str(one.id) for one in listed}
    ids = sorted(names, key=lambda id_: (isinstance(id_, str), id_))
    places = {id_: place for place, id_ in enumerate(ids)}
    kept = set(map(_plain, category_ids(wanted, listed, where) or ids))
    images = {
        _plain(one.id): AnnotatedImage(
            [], (one.height, one.width) if one.height and one.width else None
        )
        for one in document.images
    }
    for one in document.annotations:
        category, image = _plain(one.category_id), images.get(_plain(one.image_id))
        if category not in places or not all(map(math.isfinite, one.bbox)):
            raise UserError(
                f"{where}: an annotation of image {one.image_id} has a category that is not "
                "listed, or a `bbox` that is no number"
            )
        if image and category in kept:
            image.objects.append(
                AnnotatedObject(places[category], [*one.bbox], one.segmentation, bool(one.iscrowd))
            )
    own = [_plain(line.get("image_id")) for line in lines]
    if absent := [
        line["source"] for line, id_ in zip(lines, own, strict=True) if id_ not in images
    ]:
        raise UserError(f"{where} does not list these images: {some_of(absent)}")
    return DetectionTruth([(id_, names[id_]) for id_ in ids], [images[id_] for id_ in own], [file])


def _plain(id_: Any) -> Any:
    is_number = isinstance(id_, str) and id_.isdecimal() and len(id_) < 19
    return int(id_) if is_number and str(int(id_)) == id_ else id_

"""Read COCO's JSON files: images, annotations, and a detector's results."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct, field

from tensorbake.containers.files import Files
from tensorbake.containers.listings import indexed
from tensorbake.containers.tree import file_at
from tensorbake.datasets import Context
from tensorbake.errors import UserError, suggest
from tensorbake.samples import Sample, file_name
from tensorbake.storage import as_path
from tensorbake.support.text import Id, parse_json, read_text
from tensorbake.support.wording import counted, some_of

T = TypeVar("T")
Kept = Literal["crowd", "no_keypoints", "no_area"]

_CAUSES = {
    "crowd": "of crowds (`keep: [crowd]` keeps them)",
    "no_keypoints": "without keypoints (`keep: [no_keypoints]` keeps them)",
    "no_area": "with keypoints and an `area` of 0 (`keep: [no_area]` keeps them)",
    "empty": "with an empty box or none",
    "score": "under `min_score`",
}


class Image(Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class CocoImages(Struct):
    images: list[Image]


class Annotation(Struct, gc=False):
    image_id: Id
    id: Id | None = None
    category_id: Id | None = None
    bbox: list[float] | None = None
    iscrowd: bool | int | None = None
    keypoints: list[float] | None = None
    score: float | None = None
    area: Any = None
    num_keypoints: Any = None


class Category(Struct):
    id: Id
    name: str = ""


class CocoDocument(CocoImages):
    annotations: list[Annotation] = field(default_factory=list)
    categories: list[Category] = field(default_factory=list)


class Detections(Struct):
    annotations: list[Annotation]


def file_in(path: Path, split: str, context: Context) -> Sample:
    """The JSON file at `path`, or the split's file in a zip of annotations."""
    if path.suffix.lower() != ".zip":
        return file_at(path)
    files = context.files(path)
    wanted = re.compile(rf"(instances|image_info)_{re.escape(split)}\d*\.json")
    for member in files.tree().others:
        if wanted.fullmatch(file_name(member)):
            return member
    raise UserError(f"{path} holds no instances_{split}2017.json")


def read_document(file: Sample, files: Files, model: type[T], context: Context) -> T:
    def scan() -> T:
        text, where = files.text(file), files.describe(file)
        if re.match(r'\s*\[\s*\{[^{}]*"image_id"', text):
            raise UserError(
                f"{where} holds a detector's results. Name it in the dataset's `detections`, "
                "with `samples: boxes`."
            )
        document = parse_json(text, model, where)
        if isinstance(document, CocoDocument):
            _shrink(document.annotations)
        return document

    # The setting "areas" discards cached records that lack `area` and `num_keypoints`.
    settings = (file.source, "areas") if model is CocoDocument else (file.source,)
    return indexed(as_path(file.path), model, scan, context.index_dir, *settings)[0]


def read_detections(path: Path, context: Context) -> list[Annotation]:
    """Read a detector's results. One without an id gets its position from 1, as in pycocotools."""

    def scan() -> Detections:
        results = parse_json(read_text(path, context.limits), list[Annotation], path)
        for number, result in enumerate(results, 1):
            result.id = number if result.id is None else result.id
            result.keypoints = None
        return Detections(results)

    return indexed(path, Detections, scan, context.index_dir)[0].annotations


def _shrink(annotations: list[Annotation]) -> None:
    """Reduce each keypoint list to `[1]` or `[0]`: only whether there are any matters."""
    for annotation in annotations:
        if annotation.keypoints:
            annotation.keypoints = [
                float(any(annotation.keypoints) and annotation.num_keypoints != 0)
            ]


def match_ids(annotations: list[Annotation], document: CocoDocument) -> None:
    """Give the annotations' ids the type that the document's images and categories use.

    Some exporters write an id as a number in one place, and as text in another.
    """
    for key, listed in (("image_id", document.images), ("category_id", document.categories)):
        ids = {one.id for one in listed}
        by_text = {str(id_): id_ for id_ in ids}
        for annotation in annotations:
            if (id_ := getattr(annotation, key)) not in ids:
                setattr(annotation, key, by_text.get(str(id_), id_))


def category_ids(wanted: list[int | str], categories: list[Category], where: str) -> set[int | str]:
    """The ids of the `wanted` categories. A number is tried as an id first, and text as a name."""
    ids: set[int | str] = set()
    for given in wanted:
        by_name = {category.id for category in categories if category.name == str(given)}
        by_id = {category.id for category in categories if str(category.id) == str(given)}
        found = (by_id or by_name) if isinstance(given, int) else (by_name or by_id)
        if not found and (categories or isinstance(given, str)):
            hint = suggest(str(given), [category.name for category in categories])
            raise UserError(f"{where} has no category `{given}`. {hint}")
        ids |= found or {given}
    return ids


def usable_boxes(
    annotations: list[Annotation],
    images: dict[int | str, Image],
    keep: list[Kept],
    min_score: float | None,
    where: str,
) -> tuple[list[Annotation], list[str]]:
    """The boxes that pose scripts use, and notes about the boxes that were left out."""

    def cause(annotation: Annotation) -> str:
        if annotation.iscrowd and "crowd" not in keep:
            return "crowd"
        if _is_empty(annotation, images.get(annotation.image_id), where):
            return "empty"
        is_bare = annotation.keypoints == [0] and not annotation.iscrowd
        if is_bare and "no_keypoints" not in keep:
            return "no_keypoints"
        # Only with keypoints: many exporters of plain boxes write an `area` of 0 for every box.
        has_no_area = annotation.keypoints == [1] and annotation.area == 0
        if has_no_area and "no_area" not in keep:
            return "no_area"
        return "score" if min_score is not None and (annotation.score or 0) < min_score else ""

    causes = list(map(cause, annotations))
    usable = [annotation for annotation, why in zip(annotations, causes, strict=True) if not why]
    counts = Counter(causes)
    parts = [f"{counts[why]:,} {text}" for why, text in _CAUSES.items() if counts[why]]
    left_out = f"leaving out {counted(len(annotations) - len(usable), 'annotation')}"
    notes = [f"{left_out}: {', '.join(parts)}"] if parts else []
    if not usable:
        raise UserError("; ".join([f"{where} has no boxes to use", *notes]))
    if repeated := [str(id_) for id_, n in Counter(a.id for a in usable).items() if n > 1]:
        notes.append(f"warning: annotations share their ids, or have none: {some_of(repeated)}")
    return usable, notes


def _is_empty(annotation: Annotation, image: Image | None, where: str) -> bool:
    if not annotation.bbox:
        return True
    if len(annotation.bbox) != 4 or not all(map(math.isfinite, annotation.bbox)):
        raise UserError(
            f"{where}: the `bbox` of annotation {annotation.id} must be x, y, width and height, "
            f"not {annotation.bbox!s:.80}"
        )
    x, y, width, height = annotation.bbox
    is_outside = x + width <= 0 or y + height <= 0
    if image and image.width and image.height:
        is_outside = is_outside or x >= image.width or y >= image.height
    return width <= 0 or height <= 0 or is_outside

"""`detection`: COCO's mean average precision of boxes and masks, in the source's pixels."""

import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError, suggest
from tensorbake.evaluation import BadOutput
from tensorbake.evaluation.drawing import colored, source_view
from tensorbake.evaluation.geometry import overlap, resized, whole_source
from tensorbake.evaluation.inputs import Line
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.tasks import Figure, Floats, SampleScore, Tallies, Task, by_class, ratio
from tensorbake.evaluation.tasks import instance_masks as masks
from tensorbake.evaluation.tasks.average_precision import (
    BITS,
    MAX_DETECTIONS,
    THRESHOLDS,
    match,
    precisions,
)
from tensorbake.evaluation.tasks.box_decoders import (
    TILE_NMS_IOU,
    YOLO_NMS_IOU,
    corner_and_size,
    decode,
    suppress,
)
from tensorbake.samples.objects import AnnotatedImage, DetectionTruth
from tensorbake.storage import absolute
from tensorbake.user_code.reads import Read

# A tally has a row for each detection and each true object. An object's row has OBJECT in its match
# columns.
CATEGORY, SCORE, BOX_MATCHES, MASK_MATCHES, IMAGE_ORDER = range(5)
OBJECT = NO_CATEGORY = -1
DRAWN_SCORE, MAX_DRAWN = 0.3, 30
NEARLY_NONE = 0.02


class PredictedObjects(NamedTuple):
    rows: Floats  # x1, y1, x2, y2, score and category, best first
    masks: list[masks.Runs] | None


class Detection(Task[PredictedObjects]):
    merges_tiles = True
    columns = 5
    _has_masks: bool | None = None
    _strays = 0  # detections of no category

    def check(self) -> None:
        if "box" in self.inputs.lines[0]:
            raise UserError("detection needs a target of whole images, and this one holds boxes")
        for group in self.groups:
            self._image(group)

    def predict(self, group: range, outputs: Iterator[Outputs]) -> PredictedObjects:
        keys, parts, planes = self.keys, [], []
        for index, line, own in zip(group, self.lines_of(group), outputs, strict=True):
            rows, stack = decode(own, keys, line, len(self._categories))
            self._has_masks = stack is not None if self._has_masks is None else self._has_masks
            if self._has_masks != (stack is not None):
                raise BadOutput("only some of the outputs have masks")
            # A detector fills the rows that it does not need with a class below 0, or with zeros.
            kept = (rows[:, 5] >= 0) & rows[:, :5].any(1)
            kept &= rows[:, 4] >= (-np.inf if keys.min_score is None else keys.min_score)
            if stack is not None and len(rows):
                stack = masks.stack_of(stack, len(rows), self.inputs.size_of(line))
                planes += [(stack[number], line) for number in np.flatnonzero(kept)]
            parts.append(self._in_source(rows[kept], index, line))
        rows = np.concatenate(parts)
        order = np.argsort(-rows[:, 4], kind="stable")
        if len(group) > 1 or (keys.nms_iou is not None and keys.decoder not in YOLO_NMS_IOU):
            order = suppress(rows, TILE_NMS_IOU if keys.nms_iou is None else keys.nms_iou)
        order = order[: keys.max_boxes]
        self._strays += int(np.count_nonzero(rows[order, 5] == NO_CATEGORY))
        order = _first_of_each_class(order[rows[order, 5] != NO_CATEGORY], rows[:, 5])
        if not self._has_masks:
            return PredictedObjects(rows[order], None)
        threshold = 0.5 if keys.threshold is None else keys.threshold
        chosen = (planes[number] for number in order)
        runs = [masks.predicted(m, at, self.inputs.size_of(at), threshold) for m, at in chosen]
        return PredictedObjects(rows[order], runs)

    def judge(self, group: range, prediction: PredictedObjects) -> SampleScore:
        line, image, rows = self.inputs.lines[group.start], self._image(group), prediction.rows
        categories, objects = rows[:, 5].astype(np.int64), image.objects
        boxes = corner_and_size(rows).tolist()
        of_boxes = of_masks = match(objects, _boxes(image, line), categories, boxes, "bbox")
        if prediction.masks is not None:
            of_masks = match(objects, self._masks(group), categories, prediction.masks, "segm")
        true = [one.category for one in objects if not (one.is_crowd or one.is_difficult)]
        tally = np.full((len(rows) + len(true), self.columns), OBJECT, float)
        tally[: len(rows), :4] = np.column_stack([categories, rows[:, 4], of_boxes, of_masks])
        tally[len(rows) :, CATEGORY] = true
        tally[:, IMAGE_ORDER] = id_ if isinstance(id_ := line.get("image_id"), int) else 0
        ids = [id_ for id_, _ in self._truth.categories]
        fields = {
            "objects": len(true),
            "found": int(np.count_nonzero(of_boxes & 1)),
            "ap": (precision := _image_precision(of_boxes, len(true))),
            "detections": [[*row[:5], ids[int(row[5])]] for row in rows.round(4).tolist()],
        }
        return SampleScore(fields, tally, 1 if precision is None else precision)

    def summarise(self, tallies: Tallies) -> dict[str, Any]:
        weights, rows = np.ones((1, len(self.groups))), tallies.rows
        names = [name for _, name in self._truth.categories]
        true = rows[rows[:, BOX_MATCHES] == OBJECT, CATEGORY].astype(int)
        if not len(true):
            raise UserError("the truth has no object in any of these images")
        (boxes,) = _precisions(tallies, weights, BOX_MATCHES)
        fields = {
            "map": float(np.nanmean(boxes)),
            "map50": float(np.nanmean(boxes[:, 0])),
            "map75": float(np.nanmean(boxes[:, 5])),
        }
        if self._has_masks:
            fields["mask_map"] = float(np.nanmean(_precisions(tallies, weights, MASK_MATCHES)))
        if self._strays:
            self.warnings.append(f"{self._strays:,} boxes of no category of the truth are left out")
        if fields["map50"] < NEARLY_NONE:
            self.warnings.append(
                "almost no box is right. Check the key `decoder`, the key `class_ids`, and that "
                "boxes are in the input tensor's pixels."
            )
        return fields | by_class(names, boxes.mean(1), np.bincount(true).astype(float))

    def measure(self, tallies: Tallies, weights: Floats) -> Floats:
        found = _precisions(tallies, weights, BOX_MATCHES).mean(2)
        return ratio(np.nansum(found, 1), np.isfinite(found).sum(1))

    def draw(self, group: range, prediction: PredictedObjects | None) -> Figure:
        line, view = self.inputs.lines[group.start], source_view(self.inputs, group)
        names = [name for _, name in self._truth.categories]
        if prediction is None:
            image = self._image(group)
            pairs = zip(_boxes(image, line), image.objects, strict=True)
            rows = [[x, y, x + w, y + h, 1, one.category] for (x, y, w, h), one in pairs]
            runs = self._masks(group) if self._has_masks else []
            captions, text = [names[one.category] for one in image.objects], ""
        else:
            rows = prediction.rows[prediction.rows[:, 4] >= DRAWN_SCORE][:MAX_DRAWN].tolist()
            runs = (prediction.masks or [])[: len(rows)]
            captions = [f"{names[int(row[5])]} {row[4]:.2f}" for row in rows]
            fields = self.judge(group, prediction).fields
            text = f"finds {fields['found']} of {fields['objects']} objects"
            text += f", AP {fields['ap']:.1%}" if fields["objects"] else ""
        labels = np.full(line["ori_shape"][:2], -1)
        for row, own in zip(rows[::-1], runs[::-1], strict=False):
            labels[masks.pixels_of(own)] = row[5]
        pixels, (labels,) = overlap(view, whole_source(labels[None], line))
        assert view.spans
        (top, bottom), (left, right) = view.spans
        origin, sides = np.array([left, top] * 2), np.array([right - left, bottom - top] * 2)
        boxes = [
            (((row[:4] - origin) / sides).tolist(), int(row[5]), caption)
            for row, caption in zip(rows, captions, strict=True)
        ]
        return Figure(colored(pixels, resized(labels, pixels.shape[1:], False)), text, boxes)

    def _in_source(self, rows: Floats, index: int, line: Line) -> Floats:
        if (rows[:, 2:4] < rows[:, :2]).any(1).sum() > len(rows) / 2 > 2:
            raise BadOutput("most of its boxes end before they begin, so they are not corners")
        boxes = self.inputs.built.boxes_to_source(index, rows[:, :4], upright=True)
        if self.keys.decoder in YOLO_NMS_IOU:
            boxes = boxes.clip(0, line["ori_shape"][1::-1] * 2)
        if self.keys.class_ids == "category":
            known = self._by_id
            categories = [known.get(f"{number:.0f}", NO_CATEGORY) for number in rows[:, 5]]
        elif len(rows) and rows[:, 5].max() >= len(self._categories):
            raise BadOutput(
                f"it names the class {rows[:, 5].max():.0f}, and there are "
                f"{len(self._categories):,}. Set the key `class_ids` to `category` if the model "
                "gives the truth's own ids, or to a list of its classes."
            )
        else:
            categories = self._categories[rows[:, 5].astype(int)].tolist()
        return np.column_stack([boxes, rows[:, 4], categories])

    def _image(self, group: range) -> AnnotatedImage:
        line, image = self.inputs.lines[group.start], self._images[group.start]
        if line.get("scale") is None:
            raise UserError(f"{line['source']}: it is not known where its recipe put the picture")
        size = tuple(line["ori_shape"][:2])
        if image.size not in (None, size):
            assert image.size
            is_turned = image.size == size[::-1]
            raise UserError(
                f"{line['source']} is {size[1]} wide and {size[0]} high, and its annotations say "
                f"{image.size[1]:g} and {image.size[0]:g}." + " Change `decode.exif`." * is_turned
            )
        return image

    def _masks(self, group: range) -> list[masks.Runs]:
        line = self.inputs.lines[group.start]
        return masks.annotated(self._image(group), tuple(line["ori_shape"][:2]), line["source"])

    @functools.cached_property
    def _truth(self) -> DetectionTruth:
        lines = [self.inputs.lines[group.start] for group in self.groups]
        with self.open_dataset() as (dataset, context):
            truth = dataset.objects(self.inputs.provenance["target"].get("split"), lines, context)
            self.reads += {
                Read(os.fsencode(absolute(file.path)), file.stamp) for file in truth.files
            }
        return truth

    @functools.cached_property
    def _images(self) -> dict[int, AnnotatedImage]:
        return dict(zip((group.start for group in self.groups), self._truth.images, strict=True))

    @functools.cached_property
    def _by_id(self) -> dict[str, int]:
        return {str(id_): place for place, (id_, _) in enumerate(self._truth.categories)}

    @functools.cached_property
    def _categories(self) -> NDArray[np.int64]:
        """For each of the model's classes, its index among the truth's categories."""
        listed, categories = self.keys.class_ids, self._truth.categories
        if listed == "category":
            ids = range(max((id_ for id_, _ in categories if isinstance(id_, int)), default=0) + 1)
            return np.array([self._by_id.get(str(id_), NO_CATEGORY) for id_ in ids[:100_000]])
        if not isinstance(listed, list):
            return np.arange(len(categories))
        by_name = {name: place for place, (_, name) in enumerate(categories)}
        places = []
        for one in listed:
            known = by_name | self._by_id if isinstance(one, int) else self._by_id | by_name
            if one is not None and str(one) not in known:
                hint = suggest(str(one), by_name)
                raise UserError(f"the key `class_ids` names the unknown category `{one}`. {hint}")
            places.append(NO_CATEGORY if one is None else known[str(one)])
        return np.array(places, np.int64)


def _boxes(image: AnnotatedImage, line: Line) -> list[list[float]]:
    boxes = [one.box for one in image.objects]
    if image.in_shares and boxes:
        return list(np.multiply(boxes, line["ori_shape"][1::-1] * 2).tolist())
    return boxes


def _first_of_each_class(order: NDArray[Any], categories: Floats) -> NDArray[Any]:
    if len(order) <= MAX_DETECTIONS:
        return order
    own = categories[order]
    kept = [np.flatnonzero(own == one)[:MAX_DETECTIONS] for one in np.unique(own)]
    return order[np.sort(np.concatenate(kept))]


def _image_precision(bits: NDArray[np.int64], objects: int) -> float | None:
    """The average precision of one image, with all its classes in one ranking."""
    hits, ignored = (part & BITS[:, None] > 0 for part in (bits, bits >> THRESHOLDS))
    precision = hits.cumsum(1) / np.maximum((~ignored).cumsum(1), 1)
    return float(precision[hits].sum() / THRESHOLDS / objects) if objects else None


def _precisions(tallies: Tallies, weights: Floats, column: int) -> Floats:
    """The AP for each resampling, category and threshold. Ties go by image id, as in COCO."""
    rows = tallies.rows
    order = np.lexsort((rows[:, IMAGE_ORDER], -rows[:, SCORE], rows[:, CATEGORY]))
    ends = np.bincount(rows[:, CATEGORY].astype(int)).cumsum()
    found = []
    for own in np.split(order, ends[:-1]):
        is_object = rows[own, column] == OBJECT
        objects, own = weights[:, tallies.owners[own[is_object]]].sum(1), own[~is_object]
        bits = rows[own, column].astype(np.int64)
        found.append(precisions(bits, weights[:, tallies.owners[own]], objects))
    return np.stack(found, 1)

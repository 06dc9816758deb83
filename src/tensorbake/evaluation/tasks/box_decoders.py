"""Decode a detector's outputs to rows of x1, y1, x2, y2, score and class, in tensor pixels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tensorbake.config.evaluations import Scoring
from tensorbake.errors import UserError
from tensorbake.evaluation import BadOutput
from tensorbake.evaluation.inputs import Line
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.run import misshapen, only, with_axes
from tensorbake.evaluation.tasks import Floats
from tensorbake.support.wording import some_of

# The defaults of YOLO's own validation.
YOLO_NMS_IOU = {"yolov5": 0.6, "yolov8": 0.7}
YOLO_MIN_SCORE, YOLO_MAX_CANDIDATES, YOLO_MAX_BOXES = 0.001, 30_000, 300
TILE_NMS_IOU = 0.5


class Decoded(NamedTuple):
    rows: Floats
    masks: NDArray[Any] | None = None  # one for each row, over the input tensor


def decode(outputs: Outputs, keys: Scoring, line: Line, classes: int) -> Decoded:
    """Decode one tensor's outputs.

    `classes` is the number of classes that the model should have.
    """
    if keys.decoder in YOLO_NMS_IOU:
        return Decoded(_yolo(only(outputs), keys, classes))
    if keys.decoder == "detr":
        return Decoded(_detr(outputs, line))
    arrays, names = list(outputs.values()), list(outputs)
    is_pair = keys.decoder == "boxes-labels"
    if len(arrays) - is_pair not in (1, 2):
        wanted = "the boxes, the labels" if is_pair else "the rows"
        raise UserError(
            f"the model has the outputs {some_of(names)}. With the key `output`, list {wanted} "
            "and any masks, or use another decoder."
        )
    width = 5 if is_pair else 6
    rows = _table(_take(arrays, lambda one: one.ndim > 1 and one.shape[-1] == width), width)
    if is_pair:
        labels = _take(arrays, lambda one: one.size == len(rows))
        if labels.size != len(rows):
            raise misshapen(labels, f"a label for each of {len(rows):,} boxes")
        rows = np.column_stack([rows, labels.reshape(-1)])
    if (rows[:, 5] != np.rint(rows[:, 5])).any() or np.isinf(rows).any():
        raise BadOutput("its rows are not x1, y1, x2, y2, a score and a class's number")
    return Decoded(rows, arrays[0] if arrays else None)


def suppress(rows: Floats, iou: float) -> NDArray[np.int64]:
    """The rows that non-maximum suppression keeps within each class, best first."""
    order = np.argsort(-rows[:, 4], kind="stable")
    boxes = corner_and_size(rows[order])
    kept = [np.empty(0, np.int64)]
    for number in np.unique(rows[:, 5]):
        (own,) = np.nonzero(rows[order, 5] == number)
        ranks = np.arange(len(own), 0, -1, dtype=np.float32)  # OpenCV takes no score below 0.
        kept.append(own[np.ravel(cv2.dnn.NMSBoxes(boxes[own], ranks, 0, iou))])  # type: ignore[arg-type]
    return order[np.sort(np.concatenate(kept))]


def corner_and_size(rows: Floats) -> Floats:
    """The boxes as x, y, width and height, which OpenCV and pycocotools take."""
    return np.column_stack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])


def _take(arrays: list[NDArray[Any]], fits: Callable[[NDArray[Any]], bool]) -> NDArray[Any]:
    """Remove and return the first that fits, or else the first."""
    ranked = sorted(range(len(arrays)), key=lambda n: (not fits(arrays[n]), _rank(arrays[n]) > 2))
    return arrays.pop(ranked[0])


def _rank(array: NDArray[Any]) -> int:
    return with_axes(array, 2).ndim


def _table(array: NDArray[Any], width: int) -> Floats:
    array = with_axes(array, 2)
    is_flat = array.ndim == 1 and array.size % width == 0
    if array.size and not is_flat and array.shape[1:] != (width,):
        raise misshapen(array, f"rows of {width:,} values")
    return array.reshape(-1, width).astype(np.float64)


def _corners(boxes: Floats) -> Floats:
    """Convert boxes from centres and sizes to corners."""
    return np.column_stack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def _detr(outputs: Outputs, line: Line) -> Floats:
    """Decode DETR, whose last class is "no object".

    Its boxes are fractions of the picture without its padding.
    """
    if {"logits", "pred_boxes"} <= outputs.keys():
        logits, boxes = outputs["logits"], outputs["pred_boxes"]
    elif len(outputs) == 2:
        logits, boxes = outputs.values()
        is_swapped = logits.shape[-1] == 4 != boxes.shape[-1] or "box" in next(iter(outputs))
        logits, boxes = (boxes, logits) if is_swapped else (logits, boxes)
    else:
        raise UserError(
            f"the model has the outputs {some_of(outputs)}. With the key `output`, list DETR's "
            "logits and its boxes."
        )
    corners = _corners(_table(boxes, 4))
    logits = _table(logits, max(2, logits.size // max(len(corners), 1)))
    if len(logits) != len(corners):
        raise misshapen(logits, f"logits for each of {len(corners):,} boxes")
    shares = np.exp(logits - logits.max(1, keepdims=True))
    scores = shares[:, :-1] / shares.sum(1, keepdims=True)
    (height, width, _), padding = line["img_shape"], line["padding"]
    corners = corners * ([width, height] * 2) + [padding["left"], padding["top"]] * 2
    return np.column_stack([corners, scores.max(1), scores.argmax(1)])


def _yolo(array: NDArray[Any], keys: Scoring, classes: int) -> Floats:
    """Decode YOLO, where a box gives a detection for each class whose score is high enough."""
    has_objectness = keys.decoder == "yolov5"
    width, table = 4 + has_objectness + classes, with_axes(array, 2)
    if table.ndim == 1 and table.size % width == 0:
        table = table.reshape((-1, width) if has_objectness else (width, -1))
    table = table if has_objectness else table.T
    if table.ndim == 2 and table.shape[0] == width != table.shape[1]:
        table = table.T
    if table.shape[1:] != (width,):
        raise misshapen(
            array,
            f"{width:,} values for each box, as {classes:,} classes give. The key `class_ids` "
            "can list the model's classes",
        )
    scores = table[:, -classes:] * table[:, 4:5] if has_objectness else table[:, 4:]
    boxes, labels = np.nonzero(
        scores > (YOLO_MIN_SCORE if keys.min_score is None else keys.min_score)
    )
    rows = np.column_stack(
        [_corners(table[boxes, :4].astype(float)), scores[boxes, labels], labels]
    )
    rows = rows[np.argsort(-rows[:, 4], kind="stable")[:YOLO_MAX_CANDIDATES]]
    iou = YOLO_NMS_IOU[str(keys.decoder)] if keys.nms_iou is None else keys.nms_iou
    return rows[suppress(rows, iou)[: keys.max_boxes or YOLO_MAX_BOXES]]

"""COCO's average precision. pycocotools matches detections to objects, one image at a time.

The curves are computed here, because an interval needs them for a thousand resamplings of the
images.
"""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

from tensorbake.evaluation.tasks import Floats
from tensorbake.samples.objects import AnnotatedObject

_PARAMS = Params("bbox")
THRESHOLDS = len(_PARAMS.iouThrs)
MAX_DETECTIONS = _PARAMS.maxDets[-1]  # of one class in one image
BITS = 1 << np.arange(THRESHOLDS)


def match(
    objects: Sequence[AnnotatedObject],
    truths: Sequence[Any],
    categories: NDArray[np.int64],
    found: Sequence[Any],
    kind: str,
) -> NDArray[np.int64]:
    """Match one image's detections, which are sorted best first, and return a bit mask for each.

    The low bits say at which IoU thresholds the detection finds an object, and the high bits at
    which it is ignored. `truths` and `found` are boxes for the `kind` bbox, and run lengths for
    segm.
    """
    bits = np.zeros(len(found), np.int64)
    present = {one.category for one in objects}.intersection(categories.tolist())
    if not present:
        return bits
    key = "bbox" if kind == "bbox" else "segmentation"
    # An area outside the range makes pycocotools ignore an object without taking it for a crowd.
    true = [
        {"category_id": o.category, key: shape, "iscrowd": o.is_crowd, "area": -o.is_difficult}
        for o, shape in zip(objects, truths, strict=True)
    ]
    detections = [
        {"category_id": category, key: shape, "score": -place, "area": 0}
        for place, (category, shape) in enumerate(zip(categories.tolist(), found, strict=True))
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_index(true, present), _index(detections, present), kind)
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.evaluate()
    for result in evaluation.evalImgs:
        ignored = result["dtIgnore"]
        hits = (result["dtMatches"] > 0) & ~ignored
        bits[np.array(result["dtIds"]) - 1] = BITS @ hits | (BITS @ ignored) << THRESHOLDS
    return bits


def precisions(bits: NDArray[np.int64], weights: Floats, objects: Floats) -> Floats:
    """One class's AP for each resampling and threshold, or NaN where it has no object.

    `weights` has a row for each resampling and a column for each detection, best first. `objects`
    has each resampling's number of true objects.
    """
    found = np.zeros((len(weights), THRESHOLDS))
    so_far, levels = weights.cumsum(1), _PARAMS.recThrs
    for number, bit in enumerate(BITS):
        # Only at a hit can the precision rise.
        hits, ignored = np.flatnonzero(bits & bit), np.flatnonzero(bits >> THRESHOLDS & bit)
        passed = np.pad(weights[:, ignored].cumsum(1), ((0, 0), (1, 0)))
        right = weights[:, hits].cumsum(1)
        precision = right / np.maximum(so_far[:, hits] - passed[:, ignored.searchsorted(hits)], 1)
        best = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        reached = levels.searchsorted(right / np.maximum(objects, 1)[:, None], "right")
        found[:, number] = (best * np.diff(reached, axis=1, prepend=0)).sum(1) / len(levels)
    found[objects == 0] = np.nan
    return found


def _index(annotations: list[dict[str, Any]], categories: set[int]) -> Any:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": 1, "height": 0, "width": 0}],  # Run lengths know their own size.
        "categories": [{"id": category} for category in categories],
        "annotations": [
            one | {"id": number, "image_id": 1}
            for number, one in enumerate(annotations, 1)
            if one["category_id"] in categories
        ],
    }
    coco.createIndex()
    return coco

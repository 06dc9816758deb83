"""The evaluation that `init` writes for an ONNX file."""

import contextlib
import importlib.util
from typing import Any, NamedTuple

from tensorbake.builder.model import shape_text
from tensorbake.builder.model.onnx_file import OnnxModel
from tensorbake.cli._first_target import FirstTarget
from tensorbake.config.loading import UNDECIDED
from tensorbake.datasets import Context, load_dataset
from tensorbake.errors import UserError
from tensorbake.samples import Listing
from tensorbake.support.extras import missing_extra

NAME = "accuracy"


class FirstEvaluation(NamedTuple):
    keys: dict[str, Any]
    obstacle: str  # Why it cannot run as it is. If set, the evaluation is written as a comment.


def draft_evaluation(
    draft: FirstTarget, listing: Listing, model: OnnxModel, context: Context
) -> FirstEvaluation:
    keys, obstacle = _task(draft, listing, model, context)
    if not obstacle and importlib.util.find_spec("onnxruntime") is None:
        obstacle = missing_extra("onnxruntime").removesuffix(".")
    runner = {"onnx": draft.target["model"]}
    return FirstEvaluation({"target": draft.name, "runner": runner, **keys}, obstacle)


def _task(
    draft: FirstTarget, listing: Listing, model: OnnxModel, context: Context
) -> FirstEvaluation:
    shape, *others = [*model.outputs.values()] or [()]
    sides = [side for side in (shape or ())[1:] if side != 1]
    gives = f"the model gives {' and '.join(map(shape_text, model.outputs.values()))}"
    partners = {n: one for n, one in draft.target.get("tensors", {}).items() if "source" in one}
    if len(partners) == 1 and len(sides) >= 2 and len(shape or ()) == 4 and not others:
        ((name, partner),) = partners.items()
        task = "restoration" if "'rgb'" in repr(partner) else "segmentation"
        return FirstEvaluation({"task": task, "truth": name}, "")
    with contextlib.suppress(UserError):
        dataset = load_dataset(draft.dataset, "dataset")
        classes = len(dataset.objects(draft.target.get("split"), [], context).categories)
        keys = _detector(model, classes)
        obstacle = f"{gives}, which no decoder reads for {classes:,} classes" * (not keys)
        return FirstEvaluation({"task": "detection", **(keys or {"decoder": UNDECIDED})}, obstacle)
    if "text" in (listing.samples[0].extra or {}) and listing.samples[0].label is None:
        keys = {"task": "text", "decoder": "ctc", "alphabet": UNDECIDED}
        return FirstEvaluation(keys, "an ONNX file does not hold its alphabet")
    labels = [sample.label for sample in listing.samples if sample.label is not None]
    if not labels:
        return FirstEvaluation({"task": "tensors"}, "the data has no truth to score against")
    classes = len(listing.class_names) or max(labels) + 1
    if not others and len(sides) <= 1 and set(sides) <= {None, classes, classes + 1}:
        return FirstEvaluation({}, "")
    obstacle = f"{gives}, and the data has {classes:,} classes"
    if others or len(sides) > 1 or (scores := sides[0] or 0) < classes:
        return FirstEvaluation({}, obstacle)
    if _lists_some_classes(draft, listing):
        return FirstEvaluation({"classes": scores}, "")
    advice = "If the labels are the model's own class numbers, uncomment it"
    return FirstEvaluation({"classes": scores}, f"{obstacle}. {advice}")


def _lists_some_classes(draft: FirstTarget, listing: Listing) -> bool:
    """Whether a list of classes skips numbers, and so names a part of a larger set.

    A class that the list skips has its own number as its name.
    """
    has_list = draft.dataset.get("classes") not in (None, "sorted", "numbers", "none")
    return has_list and any(name == str(n) for n, name in enumerate(listing.class_names) if n)


def _detector(model: OnnxModel, classes: int) -> dict[str, Any]:
    """The decoder's keys, where the outputs' names and shapes allow only one."""
    if (logits := model.outputs.get("logits")) and "pred_boxes" in model.outputs:
        return {"decoder": "detr"} | (
            {} if logits[-1] == classes + 1 else {"class_ids": "category"}
        )
    shape, *others = [*model.outputs.values()] or [()]
    if not shape or len(shape) not in (2, 3):
        return {}
    fitting = {
        "rows": not others and shape[-1] == 6,
        "boxes-labels": len(others) == 1 and shape[-1] == 5,
        "yolov5": not others and shape[-1] == classes + 5,
        "yolov8": not others and shape[-2] == classes + 4,
    }
    names = [name for name, fits in fitting.items() if fits]
    return {"decoder": names[0]} if len(names) == 1 else {}

"""Why an accuracy is at chance level: try the other ways in which classes are numbered."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.datasets.imagenet.devkit import packaged_classes
from tensorbake.support.wording import some_of

IMAGENET_CLASSES = 1000
CHANCE_FACTOR = 3
CONVINCING = 0.2  # the gain in accuracy that makes another numbering the cause
SAMPLES_FOR_AN_ORDER = 5  # per class. With only one, any answers would fit some order.
MOSTLY = 0.7


def likely_causes(
    top: NDArray[Any], labels: NDArray[Any], classes: int, provenance: dict[str, Any]
) -> list[str]:
    accuracy = float(np.mean(top == labels))
    tried = [
        (float(np.mean(top == own)), text) for own, text in _numberings(labels, classes, provenance)
    ]
    best, cause = max(tried, key=lambda one: one[0])
    if best >= accuracy + CONVINCING and best > CHANCE_FACTOR / classes:
        return [f"{cause}. Top-1 would then be {best:.1%}."]
    if order := _other_order(top, labels, accuracy):
        return [order]
    if accuracy > min(CHANCE_FACTOR / classes + 1 / len(labels), 1.2 / classes + 0.02):
        return []
    if len(set(top.tolist())) == 1 and len(top) > 1:
        return [
            f"top-1 is at chance level, and every sample gets class {top[0]}. "
            "Check the input's type and scale."
        ]
    folders = provenance["dataset"]["kind"] == "folder" and classes in (1000, 1001)
    hint = " `kind: folder` numbers the folders present; `kind: imagenet` numbers all 1,000."
    return [
        "top-1 is no better than chance, and no other numbering of the classes explains it. "
        "Check the layout, type and normalisation, and that these are this target's outputs."
        + hint
        * folders
    ]


def _other_order(top: NDArray[Any], labels: NDArray[Any], accuracy: float) -> str:
    """A warning if the model consistently answers each class with a different class number."""
    usual: dict[int, tuple[int, int]] = {}
    for (label, answer), count in Counter(zip(labels.tolist(), top.tolist(), strict=True)).items():
        usual[label] = max(usual.get(label, (0, 0)), (count, answer))
    best = sum(count for count, _ in usual.values()) / len(labels)
    is_one_to_one = len({answer for _, answer in usual.values()}) == len(usual) > 1
    if not is_one_to_one or len(labels) < SAMPLES_FOR_AN_ORDER * len(usual):
        return ""
    if best < max(accuracy + CONVINCING, MOSTLY):
        return ""
    moved = [f"{label} as {own}" for label, (_, own) in usual.items() if label != own]
    return (
        f"the model numbers its classes in another order: it answers {some_of(moved)}. Set the "
        f"dataset's `classes` to a file in the model's order. Top-1 would then be {best:.1%}."
    )


def _numberings(
    labels: NDArray[Any], classes: int, provenance: dict[str, Any]
) -> Iterator[tuple[NDArray[Any], str]]:
    offset = provenance["target"].get("label_offset", 0)
    plain = labels - offset
    background = f"the model has {classes:,} classes, of which the first is the background"
    yield labels + 1, f"{background}: set the target's `label_offset: {offset + 1}`"
    yield labels - 1, f"the labels are one too high: set the target's `label_offset: {offset - 1}`"
    if provenance["dataset"]["kind"] != "imagenet" or plain.max() >= IMAGENET_CLASSES:
        return
    # Each class's index in the devkit, in the order of the sorted wnids.
    to_devkit = np.argsort(packaged_classes().wnids)
    is_devkit = provenance["target"].get("label_order") == "devkit"
    other = (np.argsort(to_devkit) if is_devkit else to_devkit)[plain]
    order = "sorted" if is_devkit else "devkit"
    for own in (0, 1):
        keys = f"`label_order: {order}`" + f" and `label_offset: {own}`" * (own != offset)
        yield (
            other + own,
            f"the model numbers its classes in {order} order: set the target's {keys}",
        )

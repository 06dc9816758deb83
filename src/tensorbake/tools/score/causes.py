"""Why an accuracy is at chance level: try the other ways in which classes are numbered."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.datasets.imagenet.devkit import packaged_classes

IMAGENET_CLASSES = 1000
CHANCE_FACTOR = 3
CONVINCING = 0.2  # the gain in accuracy that makes another numbering the cause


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
        "top-1 is at chance level, and neither 1,001 classes nor the devkit's order explains it. "
        "Check the layout, type and normalisation, and that these are this target's outputs."
        + hint
        * folders
    ]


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
    # The place in the devkit of each class, in the order of the sorted wnids.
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

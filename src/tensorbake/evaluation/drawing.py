"""The pictures of a report. They come from the tensors, so they show what the model got."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.evaluation.geometry import View, merged
from tensorbake.evaluation.inputs import Inputs
from tensorbake.preview.pictures import tensor_picture

PALETTE = np.array(
    [
        *([230, 25, 75], [60, 180, 75], [255, 225, 25], [0, 130, 200], [245, 130, 48]),
        *([145, 30, 180], [70, 240, 240], [240, 50, 230], [210, 245, 60], [250, 190, 212]),
        *([0, 128, 128], [220, 190, 255], [170, 110, 40], [255, 250, 200], [128, 0, 0]),
        *([170, 255, 195], [128, 128, 0], [255, 215, 180], [0, 0, 128], [128, 128, 128]),
    ],
    np.uint8,
)


def tensor_pixels(inputs: Inputs, index: int) -> NDArray[np.uint8] | None:
    picture = tensor_picture(inputs.built[index][0], inputs.provenance)
    return None if picture is None else np.asarray(picture)


def source_view(inputs: Inputs, group: range) -> View:
    pictures = (tensor_pixels(inputs, index) for index in group)
    pieces = (one.transpose(2, 0, 1) for one in pictures if one is not None)
    return merged(pieces, inputs.lines[group.start : group.stop], average=False)


def colored(planes: NDArray[np.uint8], labels: NDArray[Any]) -> NDArray[np.uint8]:
    """Tint a picture with each pixel's class colour. Pixels with a label below 0 are unchanged."""
    pixels = planes.transpose(1, 2, 0)
    tinted = pixels // 2 + PALETTE[labels % len(PALETTE)] // 2
    return np.where(labels[..., None] < 0, pixels, tinted)

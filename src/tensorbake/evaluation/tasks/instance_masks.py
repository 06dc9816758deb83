"""An object's mask as COCO's run lengths over the source image: a predicted one, or a true one."""

import io
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco_mask

from tensorbake.containers import SampleReader
from tensorbake.errors import UserError
from tensorbake.evaluation.geometry import merged, overlap, resized, whole_source
from tensorbake.evaluation.inputs import Line
from tensorbake.evaluation.run import misshapen, with_axes
from tensorbake.imaging import Size, is_in_proportion
from tensorbake.samples.objects import AnnotatedImage
from tensorbake.support.limits import Limits

Runs = dict[str, Any]
OTHER_OUTPUTS = "The key `output` leaves other outputs out"


def stack_of(masks: NDArray[Any], count: int, size: Size) -> NDArray[Any]:
    """One plane for each of `count` boxes, which covers a tensor of `size`. Raises BadOutput."""
    given = masks = with_axes(masks, 3)
    if masks.ndim == 1 and masks.size == count * size[0] * size[1]:
        masks = masks.reshape(count, *size)
    elif masks.ndim == 4 and masks.shape[1] == 1:
        masks = masks[:, 0]
    if masks.ndim != 3 or len(masks) != count or not is_in_proportion(masks.shape[1:], size):
        raise misshapen(
            given, f"{count:,} masks over {size[0]} x {size[1]} pixels. {OTHER_OUTPUTS}"
        )
    return masks


def predicted(mask: NDArray[Any], line: Line, size: Size, threshold: float) -> Runs:
    smooth = mask.dtype.kind == "f"
    view = merged([resized(mask, size, smooth)[None]], [line], average=False)
    canvas = whole_source(np.zeros((1, *line["ori_shape"][:2]), np.uint8), line)
    (kept,), (place,) = overlap(view, canvas)
    if kept.size and place.size:
        place[...] = resized(kept, place.shape, smooth) > threshold
    return _encode(canvas.planes[0])


def annotated(image: AnnotatedImage, size: Size, source: str) -> list[Runs]:
    if not all(one.mask for one in image.objects) or (image.instances and image.instances.error):
        raise UserError(
            f"{source}: the model gives masks, and the truth has an object without one. To score "
            "the boxes alone, leave the masks out with the key `output`."
        )
    try:
        if image.instances:
            with SampleReader(Limits()) as reader:
                numbers = np.asarray(Image.open(io.BytesIO(reader.read(image.instances))))
            found = [_encode(numbers == one.mask) for one in image.objects]
        else:
            found = [_from_coco(one.mask, size, image.in_shares) for one in image.objects]
        if any(tuple(runs["size"]) != size for runs in found):
            raise ValueError("one has another size than the image")
        return found
    except Exception as error:  # pycocotools raises plain `Exception`.
        raise UserError(f"{source}: its true masks cannot be read: {error}") from None


def pixels_of(runs: Runs) -> NDArray[np.bool_]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # pycocotools' own, under numpy 2
        return np.asarray(coco_mask.decode(runs), bool)


def _from_coco(mask: Any, size: Size, in_shares: bool) -> Runs:
    if isinstance(mask, list):
        factors = size[::-1] if in_shares else 1
        points = [np.reshape(one, (-1, 2)) * factors for one in mask if len(one) >= 6]
        if not points:
            return _encode(np.zeros(size, bool))
        polygons = [one.ravel().tolist() for one in points]
        return dict(coco_mask.merge(coco_mask.frPyObjects(polygons, *size)))
    return dict(coco_mask.frPyObjects(mask, *size) if isinstance(mask["counts"], list) else mask)


def _encode(mask: NDArray[Any]) -> Runs:
    return dict(coco_mask.encode(np.asfortranarray(mask, np.uint8)))

"""The matrix that warps a box, as each family of pose models computes it.

The families differ by half a pixel here and there, and in where they round to float32. Both
differences affect the bytes.
"""

import math

import numpy as np

from tensorbake.errors import BadSample
from tensorbake.imaging import Box, Size
from tensorbake.imaging.warp import Matrix, matrix_between

Point = tuple[float, float]  # x, y
UNIT = 200  # Sizes are stored in units of this many pixels.
LARGEST_NUMBER = 1e6


def clipped(box: Box, image: Size, like: str) -> Box:
    """Clip an annotated box to its image, as the COCO loader of the family `like` does."""
    x, width = _clipped_side(box[0], box[2], image[1] - 1, like)
    y, height = _clipped_side(box[1], box[3], image[0] - 1, like)
    return x, y, width, height


def _clipped_side(start: float, length: float, last: int, like: str) -> tuple[float, float]:
    if like == "mmpose":
        return start, length
    if like == "mmpose-1":
        first, end = (_f32(min(max(edge, 0), last)) for edge in (start, start + length))
        return first, end - first
    first = max(0, start)
    end = min(last, first + max(0, length if like == "mmpose-0.29" else length - 1))
    return first, end - first + (like == "transpose")


def box_matrix(box: Box, target: Size, padding: float, like: str) -> Matrix:
    if not all(abs(number) < LARGEST_NUMBER for number in box) or min(box[2:]) < 0:
        raise BadSample(f"its box lies outside the image: {list(box)}")
    if like == "mmpose-1":
        return _as_mmpose_1(box, target, padding)
    x, y, width, height = box
    span = max(width, height * (target[1] / target[0]))
    units = _f32(span) / UNIT if like == "mmpose-0.29" else span / UNIT
    span = _f32(_f32(_f32(units) * _f32(padding)) * UNIT)
    # TransPose measures between the centres of the outermost pixels.
    less = int(like == "transpose")
    centre = x + (width - less) / 2, y + (height - less) / 2
    middle = (target[1] - less) / 2, (target[0] - less) / 2
    return matrix_between(_triangle(centre, 0, (span - less) / 2), _triangle(middle, 0, middle[0]))


def whole_image_matrix(image: Size, target: Size) -> Matrix:
    """CenterNet's matrix, with which the image's long side fills the target's width."""
    centre, middle = (image[1] / 2, image[0] / 2), (target[1] / 2, target[0] / 2)
    return matrix_between(_triangle(centre, 0, max(image) / 2), _triangle(middle, 0, middle[0]))


def _as_mmpose_1(box: Box, target: Size, padding: float) -> Matrix:
    x, y, width, height = box
    left, top, right, bottom = map(_f32, (x, y, x + width, y + height))
    width, height = (_f32(_f32(side) * _f32(padding)) for side in (right - left, bottom - top))
    span = max(width, _f32(height * _f32(target[1] / target[0])))
    centre, middle = ((left + right) / 2, (top + bottom) / 2), (target[1] / 2, target[0] / 2)
    return matrix_between(_triangle(centre, span / 2, 0), _triangle(middle, middle[0], 0))


def _triangle(centre: Point, left: float, up: float) -> list[Point]:
    """The centre, a point beside or above it, and a third at a right angle, all in float32."""
    x, y = map(_f32, centre)
    near_x, near_y = _f32(x - left), _f32(y - up)
    third = _f32(near_x - _f32(y - near_y)), _f32(near_y + _f32(x - near_x))
    if math.dist((x, y), third) < 1e-3 or min(left, up) < 0:
        raise BadSample("its box is too small to warp")
    return [(x, y), (near_x, near_y), third]


def _f32(number: float) -> float:
    return float(np.float32(number))

"""OpenCV 4's `getAffineTransform` and bilinear `warpAffine`, without OpenCV.

OpenCV 4 places samples on a grid of 1/32 pixel. OpenCV 5 does not, so it gives other bytes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.imaging import Size

# A pixel centre at (x, y) goes to (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]).
Matrix = Sequence[float]
PLACE_BITS, GRID_BITS = 10, 5
GRID = 1 << GRID_BITS
STRIP_PIXELS = 1 << 14  # The sums for this many pixels stay in the processor's cache.


def matrix_between(old: Sequence[Sequence[float]], new: Sequence[Sequence[float]]) -> Matrix:
    """The affine matrix that maps three points to three others.

    The order of the operations matters, because it decides rounding ties in `warp`.
    """
    rows = []
    for (x, y), (new_x, new_y) in zip(old, new, strict=True):
        rows += [[x, y, 1, 0, 0, 0, new_x], [0, 0, 0, x, y, 1, new_y]]
    for i in range(6):
        sizes = [abs(row[i]) for row in rows]
        pivot = max(range(i, 6), key=sizes.__getitem__)
        rows[i], rows[pivot] = rows[pivot], rows[i]
        for j in range(i + 1, 6):
            factor = rows[j][i] * (-1 / rows[i][i])
            rows[j] = [own + factor * other for own, other in zip(rows[j], rows[i], strict=True)]
    solution = [0.0] * 6
    for i in reversed(range(6)):
        rest = rows[i][6]
        for k in range(i + 1, 6):
            rest -= rows[i][k] * solution[k]
        solution[i] = rest / rows[i][i]
    return solution


def warp(pixels: NDArray[np.uint8], matrix: Matrix, size: Size) -> NDArray[np.uint8]:
    """Warp `pixels` to `size`. Anything outside the source is black."""
    a, b, c, d, e, f = _inverse(matrix)
    xs, ys = np.arange(size[1]), np.arange(size[0])[:, None]
    half_a_cell = 1 << (PLACE_BITS - GRID_BITS - 1)
    x, y = (
        (_fixed(across * xs) + (_fixed(down * ys + offset) + half_a_cell))
        >> (PLACE_BITS - GRID_BITS)
        for across, down, offset in ((a, b, c), (d, e, f))
    )
    if (x == x[:1]).all() and (y == y[:, :1]).all():
        # Without rotation, two 1-D passes give exactly the same sums for far less work.
        left, right = np.clip((x[0, [0, -1]] >> GRID_BITS) + [0, 1], 0, pixels.shape[1] - 1)
        if left <= right:
            rows = _blend_rows(pixels[:, left : right + 1], y[:, 0], np.uint16)
            columns = np.ascontiguousarray(rows.transpose(1, 0, 2))
            sums = _blend_rows(columns, x[0] - left * GRID, np.uint32)
            return np.ascontiguousarray(_rounded(sums).transpose(1, 0, 2))
    pixels, step = np.ascontiguousarray(pixels), max(1, STRIP_PIXELS // size[1])
    strips = [slice(top, top + step) for top in range(0, size[0], step)]
    return np.concatenate([_blend_four(pixels, x[rows], y[rows]) for rows in strips])


def _inverse(matrix: Matrix) -> Matrix:
    a, b, c, d, e, f = matrix
    share = 1 / (a * e - b * d)
    a, b, d, e = e * share, b * -share, d * -share, a * share
    return a, b, -a * c - b * f, d, e, -d * c - e * f


def _fixed(places: NDArray[Any]) -> NDArray[np.int64]:
    return np.asarray(np.rint(places * (1 << PLACE_BITS)), np.int64)


def _taps(places: NDArray[Any], length: int, dtype: type) -> list[tuple[Any, Any]]:
    """The two pixels around each place, and their weights, which are 0 outside the image."""
    first, beyond = places >> GRID_BITS, places & (GRID - 1)
    return [
        (at.clip(0, length - 1), (weight * ((at >= 0) & (at < length))).astype(dtype))
        for at, weight in ((first, GRID - beyond), (first + 1, beyond))
    ]


def _blend_rows(rows: NDArray[Any], places: NDArray[Any], dtype: type) -> Any:
    taps = _taps(places, len(rows), dtype)
    return sum(rows[at] * weight[:, None, None] for at, weight in taps)


def _blend_four(pixels: NDArray[np.uint8], x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.uint8]:
    height, width, channels = pixels.shape
    flat, columns = pixels.reshape(-1, channels), _taps(x, width, np.uint32)
    return _rounded(
        sum(
            flat.take(row * width + column, axis=0) * (down * across)[..., None]
            for row, down in _taps(y, height, np.uint32)
            for column, across in columns
        )
    )


def _rounded(sums: Any) -> NDArray[np.uint8]:
    return np.asarray((sums + GRID * GRID // 2) >> (2 * GRID_BITS), np.uint8)

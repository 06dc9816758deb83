"""Find which part of one picture another shows, whatever its scale, filter and statistics."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from tensorbake.steps._sizes import Align

Floats = NDArray[np.float64]
COARSE_SIDE, COARSE_CELLS, FINE_CELLS = 96, 24, 72
SHARES = np.geomspace(1, 0.1, 78)  # the fractions of a side that a crop may keep
CLEAR_RESEMBLANCE = 0.04
# For each alignment, the fractions of the cut-away height and width that lie above and to the left
# of the crop.
ANCHORS: dict[Align, tuple[float, float]] = {
    "center": (0.5, 0.5),
    "top-left": (0, 0),
    "top-right": (0, 1),
    "bottom-left": (1, 0),
    "bottom-right": (1, 1),
}


class LocatedRegion(NamedTuple):
    """A region's edges as fractions of the whole picture, and its misfit: 1 - correlation."""

    top: float
    bottom: float
    left: float
    right: float
    misfit: float

    def distance_to(self, align: Align) -> float:
        """How far the region is from where `align` would put it, as a fraction of the picture."""
        down, across = ANCHORS[align]
        return max(
            abs(self.top - down * (1 - self.bottom + self.top)),
            abs(self.left - across * (1 - self.right + self.left)),
        )


def brightness(image: NDArray[Any], longest: int) -> Floats:
    """A grey version that does not depend on the channels' order, means or deviations."""
    with np.errstate(all="ignore"):
        values = np.nan_to_num(
            np.array(image, np.float32, order="C"), copy=False, posinf=0, neginf=0
        )
    np.clip(values, -1e15, 1e15, out=values)
    size = min(longest, image.shape[1]), min(longest, image.shape[0])
    small = np.atleast_3d(cv2.resize(values, size, interpolation=cv2.INTER_AREA)).astype(np.float64)
    deviation = small.std(axis=(0, 1))
    grey: Floats = (small / np.where(deviation > 0, deviation, 1)).mean(axis=2)
    return grey


def thumbnail(grey: Floats, cells: int, edges: Any = (0, 1, 0, 1)) -> Floats:
    """A thumbnail with mean 0 and norm 1, so that the dot product of two is their correlation."""
    rows = _averaging(len(grey), cells, edges[0], edges[1])
    columns = _averaging(grey.shape[1], cells, edges[2], edges[3])
    return _standardise((rows @ grey @ columns.T).ravel())


def locate(whole: NDArray[Any], part: NDArray[Any], in_corners: bool = False) -> LocatedRegion:
    """Find the region of `whole` that `part` shows.

    All centred windows are searched coarsely, and then the edges of the best are refined. With
    `in_corners`, the corner windows are searched too, unless the centred fit is very good.
    """
    grey, wanted = brightness(whole, 384), brightness(part, 384)
    score, edges = _coarsely(grey, wanted, [ANCHORS["center"]])
    found = _refined(grey, wanted, edges)
    if not in_corners or found.misfit < CLEAR_RESEMBLANCE / 4:
        return found
    corner_score, edges = _coarsely(grey, wanted, [*ANCHORS.values()][1:])
    other = _refined(grey, wanted, edges) if corner_score > max(score, 0.7) else found
    return other if other.misfit < 0.8 * found.misfit else found


def _coarsely(
    grey: Floats, wanted: Floats, anchors: Sequence[tuple[float, float]]
) -> tuple[float, Floats]:
    """The best correlation among the windows at `anchors`, and that window's edges."""
    count, best = len(SHARES), []
    square = thumbnail(grey, COARSE_SIDE).reshape(COARSE_SIDE, -1).astype(np.float32)
    target = thumbnail(wanted, COARSE_CELLS).reshape(COARSE_CELLS, -1).astype(np.float32)
    for down, across in anchors:
        # With these sums, the thumbnails of the 6,000 windows need not be computed.
        (rows, row_sums, _), (columns, sums, squares) = map(_views, (down, across))
        strips = rows @ square
        products = (target.T @ strips).reshape(count, -1) @ columns.reshape(count, -1).T
        totals = row_sums @ square @ sums.T
        energies = (strips.transpose(0, 2, 1) @ strips).reshape(count, -1) @ squares.T
        spreads = np.maximum(energies - totals**2 / COARSE_CELLS**2, 1e-4 * energies) + 1e-12
        scores = products / np.sqrt(spreads)
        high, wide = divmod(int(np.argmax(scores)), count)
        best.append(
            (scores.max(), np.array([*_span(down, SHARES[high]), *_span(across, SHARES[wide])]))
        )
    return max(best, key=lambda one: one[0])


def _span(anchor: float, share: float) -> tuple[float, float]:
    return anchor * (1 - share), anchor * (1 - share) + share


@functools.cache
def _views(anchor: float) -> tuple[Any, Any, Any]:
    """For each of `SHARES`: the matrix A that averages its span, A's column sums, and flat AᵀA."""
    views = np.array(
        [_averaging(COARSE_SIDE, COARSE_CELLS, *_span(anchor, share)) for share in SHARES], "f4"
    )
    return views, views.sum(axis=1), (views.transpose(0, 2, 1) @ views).reshape(len(SHARES), -1)


def _refined(grey: Floats, wanted: Floats, edges: Floats) -> LocatedRegion:
    y, x = edges.reshape(2, 2).mean(axis=1)
    for cells in COARSE_CELLS, FINE_CELLS:
        fit = least_squares(
            lambda moved, cells, target: thumbnail(grey, cells, moved) - target,
            edges,
            args=(cells, thumbnail(wanted, cells)),
            bounds=([-0.05, y + 0.01, -0.05, x + 0.01], [y - 0.01, 1.05, x - 0.01, 1.05]),
            x_scale=0.01,
            xtol=1e-5,
            ftol=1e-4,
            max_nfev=15,
        )
        edges = fit.x
    top, bottom, left, right = map(float, edges)
    return LocatedRegion(top, bottom, left, right, float(fit.cost))


def _averaging(pixels: int, cells: int, start: float, stop: float) -> Floats:
    """The matrix that averages pixels over equal cells. Edge pixels extend outwards."""
    bounds = np.linspace(start * pixels, stop * pixels, cells + 1)[:, None]
    borders = np.arange(pixels + 1, dtype=np.float64)
    borders[0], borders[-1] = -np.inf, np.inf
    overlap: Floats = np.diff(np.clip(bounds, borders[:-1], borders[1:]), axis=0)
    return overlap / ((stop - start) * pixels / cells)


def _standardise(vectors: Floats) -> Floats:
    centred = vectors - vectors.mean(axis=-1, keepdims=True)
    unit: Floats = centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-9)
    return unit

"""Find which part of one picture another shows, whatever its scale, filter and statistics."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

Floats = NDArray[np.float64]
COARSE_CELLS, FINE_CELLS = 24, 72
SHARES = np.geomspace(1, 0.1, 78)  # Of each side, that a centre crop may keep.


class Window(NamedTuple):
    """Edges as fractions of the whole picture, and 1 minus the correlation found there."""

    top: float
    bottom: float
    left: float
    right: float
    misfit: float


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
    """A vector of length 1 and mean 0, so that the product of two is their correlation."""
    rows = _averaging(len(grey), cells, edges[0], edges[1])
    columns = _averaging(grey.shape[1], cells, edges[2], edges[3])
    return _standardise((rows @ grey @ columns.T).ravel())


def locate(whole: NDArray[Any], part: NDArray[Any]) -> Window:
    """Search all centred windows coarsely, then free the four edges of the best."""
    grey, wanted = brightness(whole, 384), brightness(part, 384)
    rows, columns = (
        np.vstack([_averaging(side, COARSE_CELLS, 0.5 - s / 2, 0.5 + s / 2) for s in SHARES])
        for side in grey.shape
    )
    count = len(SHARES)
    views = (rows @ grey @ columns.T).reshape(count, COARSE_CELLS, count, COARSE_CELLS)
    views = _standardise(views.transpose(0, 2, 1, 3).reshape(count, count, -1))
    best = int(np.argmax(views @ thumbnail(wanted, COARSE_CELLS)))
    high, wide = SHARES[best // count], SHARES[best % count]
    edges = np.array([1 - high, 1 + high, 1 - wide, 1 + wide]) / 2
    for cells in COARSE_CELLS, FINE_CELLS:
        fit = least_squares(
            lambda moved, cells, target: thumbnail(grey, cells, moved) - target,
            edges,
            args=(cells, thumbnail(wanted, cells)),
            bounds=([-0.05, 0.51, -0.05, 0.51], [0.49, 1.05, 0.49, 1.05]),
            x_scale=0.01,
            xtol=1e-5,
            ftol=1e-4,
            max_nfev=15,
        )
        edges = fit.x
    top, bottom, left, right = map(float, edges)
    return Window(top, bottom, left, right, float(fit.cost))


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

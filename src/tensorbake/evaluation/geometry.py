"""Project per-pixel outputs back onto the source: unpadded, unmirrored and with tiles merged."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError
from tensorbake.evaluation.inputs import Line
from tensorbake.imaging import Size, size_of
from tensorbake.imaging.placement import EDGES

Span = tuple[float, float]
AXES = (("y", "top", "bottom"), ("x", "left", "right"))
NO_PADDING = dict.fromkeys(EDGES, 0)


class View(NamedTuple):
    """Planes of any resolution, and the part of the upright source that they cover."""

    planes: NDArray[Any]  # channels, height, width
    spans: tuple[Span, Span] | None  # of rows and of columns; None if the geometry is unknown

    @property
    def size(self) -> Size:
        return self.planes.shape[1], self.planes.shape[2]


class _AxisMapping(NamedTuple):
    kept: slice  # of the tensor: the picture without its padding
    length: int  # of the tensor
    start: float  # where the picture begins in the scaled source
    scale: float | None


def merged(pieces: Iterable[NDArray[Any]], lines: Sequence[Line], average: bool) -> View:
    """Merge `pieces`, which cover the tensors of `lines`, into one view of the source.

    Where tiles overlap, the result is their mean with `average`, or else the later tile.
    """
    layout = [_axes(line) for line in lines]
    firsts = [min(axes[n].start for axes in layout) for n in (0, 1)]
    lasts = [max(a[n].start + a[n].kept.stop - a[n].kept.start for a in layout) for n in (0, 1)]
    (y, x), spans = (axis.scale for axis in layout[0]), None
    if y and x:
        spans = (firsts[0] / abs(y), lasts[0] / abs(y)), (firsts[1] / abs(x), lasts[1] / abs(x))
    total = counts = None
    for piece, axes in zip(pieces, layout, strict=True):
        factors = [side / axis.length for side, axis in zip(piece.shape[1:], axes, strict=True)]
        kept = piece[:, _scaled(axes[0].kept, factors[0]), _scaled(axes[1].kept, factors[1])]
        kept = kept[:, :: -1 if (y or 0) < 0 else 1, :: -1 if (x or 0) < 0 else 1]
        if len(layout) == 1:
            return View(kept, spans)
        if total is None or counts is None:
            size = [round((lasts[n] - firsts[n]) * factors[n]) for n in (0, 1)]
            total = np.zeros((len(piece), *size), np.float32 if average else piece.dtype)
            counts = np.zeros(size, np.float32)
        top, left = (round((axes[n].start - firsts[n]) * factors[n]) for n in (0, 1))
        place = np.s_[..., top : top + kept.shape[1], left : left + kept.shape[2]]
        kept = kept[:, : counts[place].shape[0], : counts[place].shape[1]]
        total[place] = total[place] + kept if average else kept
        counts[place] += 1
    assert total is not None and counts is not None
    if not counts.all():
        raise UserError(f"{lines[0]['source']}: its tiles leave gaps. Lower their `stride`.")
    if average:
        total /= counts
    return View(total, spans)


def overlap(one: View, other: View) -> tuple[NDArray[Any], NDArray[Any]]:
    """The planes of each, cut to the part of the source that both cover."""
    if one.spans is None or other.spans is None:
        return one.planes, other.planes
    pairs = zip(one.spans, other.spans, strict=True)
    shared = [(max(a[0], b[0]), max(a[0], b[0], min(a[1], b[1]))) for a, b in pairs]

    def cut(view: View, spans: tuple[Span, Span]) -> NDArray[Any]:
        rows, columns = (
            slice(*(round((at - start) / (stop - start) * side) for at in wanted))
            for (start, stop), wanted, side in zip(spans, shared, view.size, strict=True)
        )
        return view.planes[:, rows, columns]

    return cut(one, one.spans), cut(other, other.spans)


def resized(plane: NDArray[Any], size: Size, smooth: bool) -> NDArray[Any]:
    """Resize bilinearly if `smooth`, like torch without `align_corners`, or else by nearest."""
    if plane.shape == size:
        return plane
    if smooth:
        floats = np.maximum(plane, -1e30, dtype=np.float32)  # Minus infinity would blend to NaN.
        return np.asarray(cv2.resize(floats, size[::-1], interpolation=cv2.INTER_LINEAR))
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(plane.shape, size, strict=True)
    )
    return np.asarray(plane.take(rows, 0).take(columns, 1))


def frame_of(line: Line) -> Size:
    """The size of the picture with its padding."""
    rows, columns = _axes(line)
    return rows.length, columns.length


def whole_source(planes: NDArray[Any], line: Line) -> View:
    height, width = line["ori_shape"][:2]
    return View(planes, ((0, height), (0, width)))


def _axes(line: Line) -> tuple[_AxisMapping, _AxisMapping]:
    padding, found = line.get("padding", NO_PADDING), []
    # A recipe that ends in the user's function may leave nothing but a shape.
    size = line.get("img_shape") or size_of(line["shape"], None)
    for (name, before, after), side in zip(AXES, size, strict=False):
        kept = slice(padding[before], padding[before] + side)
        start, scale = line.get(before, 0), line.get("scale") and line["scale"][name]
        if scale:
            offset = line["offset"][name]
            start = kept.start - offset if scale > 0 else offset - kept.stop
        found.append(_AxisMapping(kept, kept.stop + padding[after], start, scale))
    return found[0], found[1]


def _scaled(part: slice, factor: float) -> slice:
    return slice(round(part.start * factor), round(part.stop * factor))

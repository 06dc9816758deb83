"""Resampling filters as standard operators, with each library's own rounding.

The taps are computed from the input's size, in float64, and applied to the pixels in int32.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorbake.export.graph import Graph, GraphValue
from tensorbake.imaging import like_torch
from tensorbake.imaging.resample import pillow_13_takes_height_first

PILLOW_BITS, OPENCV_BITS = 22, 11  # the fractional bits of a weight


class ResizedAxis(NamedTuple):
    """Resize `old` rows or columns to `new`, and keep `count` of them from `start`."""

    old: Any
    new: Any
    start: Any
    count: Any


class Resampling2D(NamedTuple):
    rows: ResizedAxis
    columns: ResizedAxis
    channels: int
    factor: Any  # OpenCV samples at this ratio, if there is one.


def _sinc(x: GraphValue) -> Any:
    return x.graph.where(x == 0, 1, x.graph.op("Sin", x * math.pi) / (x * math.pi))


def _hamming(x: GraphValue, d: GraphValue) -> Any:
    """Pillow's Hamming filter, whose two constants are single precision.

    The cosine is computed with `Sin`, because runtimes seldom have `Cos` for float64.
    """
    cosine = x.graph.op("Sin", (0.5 - d) * math.pi)
    window = float(np.float32(0.54)) + float(np.float32(0.46)) * cosine
    return x.graph.where(d == 0, 1, _sinc(d) * window)


def _cubic(d: GraphValue, outer: Any) -> Any:
    return d.graph.where(d < 1, (1.5 * d - 2.5) * d * d + 1, outer)


# Each filter's radius, and its response within the radius, given an offset and its absolute value.
KERNELS: dict[str, tuple[float, Callable[[GraphValue, GraphValue], Any]]] = {
    "pillow-box": (0.5, lambda x, d: ((x > -0.5) & (x <= 0.5)).cast(x.dtype)),
    "pillow-bilinear": (1, lambda x, d: 1 - d),
    "pillow-hamming": (1, _hamming),
    "pillow-bicubic": (2, lambda x, d: _cubic(d, (((d - 5) * d + 8) * d - 4) * -0.5)),
    "pillow-lanczos": (3, lambda x, d: _sinc(x) * _sinc(x / 3)),
    "torch-bilinear": (1, lambda x, d: 1 - d),
    "torch-bicubic": (2, lambda x, d: _cubic(d, ((-0.5 * d + 2.5) * d - 4) * d + 2)),
}
EXACT = (*KERNELS, "pillow-nearest", "opencv-nearest", "opencv-linear")


def resample(
    pixels: GraphValue, filter: str, job: Resampling2D, values: np.dtype[Any]
) -> GraphValue:
    """Resample `pixels`, which are (height, width, channels).

    `values` is the type of the values that the pixels index. Only the nearest filters use it.
    """
    name, _, passes = filter.partition("@")
    if name.endswith("nearest"):
        for number, axis in enumerate(job[:2]):
            pixels = pixels.take(_nearest(pixels.graph, name, axis, job.factor, values), number)
        return pixels
    # A pass works on whole rows of a matrix, and runtimes transpose a matrix fastest.
    matrix = pixels.reshape(0, -1)
    if name == "opencv-linear":
        return _opencv_linear(matrix, job)
    return _two_passes(matrix, name, bool(passes), job).reshape(0, -1, job.channels)


def _columns_of(matrix: GraphValue, job: Resampling2D) -> GraphValue:
    """Transpose the matrix, so that it has a row for each column of pixels."""
    return matrix.transpose(1, 0).reshape(job.columns.old, -1)


def _rows_of(columns: GraphValue, job: Resampling2D) -> GraphValue:
    return columns.reshape(job.columns.count * job.channels, -1).transpose(1, 0)


def _two_passes(matrix: GraphValue, name: str, may_swap: bool, job: Resampling2D) -> GraphValue:
    graph, rows, columns = matrix.graph, job.rows, job.columns
    if may_swap:
        # Add a height pass both before and after the width pass. Whichever is not needed keeps the
        # size, which changes no pixel.
        is_first = pillow_13_takes_height_first((rows.old, columns.old), (rows.new, columns.new))
        kept, done = (ResizedAxis(side, side, 0, side) for side in (rows.old, rows.count))
        early, rows = (
            ResizedAxis(*(graph.where(is_first, *pair) for pair in zip(*ways, strict=True)))
            for ways in ((rows, kept), (done, rows))
        )
        matrix = _convolve(matrix, *_taps(graph, name, early))
    sources, weights, one = _taps(graph, name, rows)
    # The width pass skips the rows that the height pass does not read.
    top, last = (graph.op(kind, sources, keepdims=0) for kind in ("ReduceMin", "ReduceMax"))
    turned = _columns_of(matrix.slice([top], [last + 1]), job)
    narrow = _rows_of(_convolve(turned, *_taps(graph, name, columns)), job)
    return _convolve(narrow, sources - top, weights, one)


def _taps(graph: Graph, name: str, axis: ResizedAxis) -> tuple[GraphValue, GraphValue, Any]:
    """Each new row's source rows and fixed-point weights, and the fixed-point value of 1."""
    (radius, response), old = KERNELS[name], graph.number(axis.old)
    is_torch = name.startswith("torch")
    scale = (old if is_torch else old.cast(np.float32).cast(graph.real)) / axis.new
    stretch = scale.maximum(1)
    places = graph.range(axis.new) if is_torch else graph.range(axis.count) + axis.start
    centres, reach = (places.unsqueeze(1) + 0.5) * scale, radius * stretch
    first = math.trunc(centres - reach + 0.5).maximum(0)
    end = math.trunc(centres + reach + 0.5).minimum(old)
    sources = first + graph.range(graph.op("ReduceMax", end - first, keepdims=0))
    x = (sources - centres + 0.5) * (1 / stretch)
    is_inside = sources < end if name == "pillow-box" else (sources < end) & (abs(x) < radius)
    weights = graph.where(is_inside, response(x, abs(x)), 0)
    # `CumSum` adds in the same order as the library, and so rounds the same.
    total = graph.op("CumSum", weights, graph.constant(1, np.int64)).take([-1], 1)
    weights, one = weights / graph.where(total == 0, 1, total), graph.number(1 << PILLOW_BITS)
    if is_torch:  # torch uses the most fractional bits that keep every weight within an int16.
        powers = graph.constant(2.0 ** np.arange(like_torch.MAX_BITS), graph.real)
        is_full = 0.5 + graph.op("ReduceMax", weights, keepdims=0) * (2 * powers) >= 1 << 15
        one = graph.op("ReduceMin", graph.where(is_full, powers, one), keepdims=0)
        kept = graph.range(axis.count) + axis.start
        sources, weights = sources.take(kept, 0), weights.take(kept, 0)
    fixed = weights * one + graph.where(weights < 0, -0.5, 0.5)
    return sources.minimum(old - 1), fixed.cast(np.int32), one


def _convolve(
    rows: GraphValue, sources: GraphValue, weights: GraphValue, one: GraphValue
) -> GraphValue:
    gathered = rows.cast(np.int32).take(sources, 0)
    sums = rows.graph.op("MatMul", weights.unsqueeze(1), gathered).reshape(0, -1)
    # Integer division would do, but OpenVINO multiplies matrices as floats, and would round.
    return (sums.cast(one.dtype) * (1 / one) + 0.5).floor().clip(0, 255).cast(np.uint8)


def _nearest(graph: Graph, name: str, axis: ResizedAxis, factor: Any, values: np.dtype[Any]) -> Any:
    """As `whole_numbers.nearest_places`."""
    old, kept = graph.number(axis.old), graph.range(axis.count) + axis.start
    if name == "opencv-nearest":
        places = kept * _opencv_step(graph, axis, factor)
    elif values == np.uint16:
        places = (kept + 0.5) * (old / axis.new)
    else:
        steps = graph.where(graph.range(axis.start + axis.count) == 0, 0.5, 1) * (old / axis.new)
        places = graph.op("CumSum", steps, graph.constant(0, np.int64)).take(kept, 0)
    return places.floor().minimum(old - 1)


def _opencv_step(graph: Graph, axis: ResizedAxis, factor: Any) -> Any:
    return 1 / (graph.number(axis.new) / axis.old if factor is None else graph.number(factor))


def _opencv_linear(matrix: GraphValue, job: Resampling2D) -> GraphValue:
    graph = matrix.graph

    def taps(axis: ResizedAxis, is_across: bool) -> tuple[list[Any], list[Any]]:
        places = graph.range(axis.count) + axis.start
        centres = ((places + 0.5) * _opencv_step(graph, axis, job.factor) - 0.5).cast(np.float32)
        first, last = centres.floor(), graph.number(axis.old - 1).cast(np.float32)
        share = centres - first
        if is_across:  # Vertically, an edge row keeps both weights, which rounds differently.
            share = graph.where((first >= 0) & (first < last), share, 0)
        weights = [(one * (1 << OPENCV_BITS)).round().cast(np.int32) for one in (1 - share, share)]
        return [one.clip(0, last) for one in (first, first + 1)], weights

    sources, (left, right) = taps(job.columns, True)
    turned = _columns_of(matrix, job)
    one, other = (turned.take(columns, 0).cast(np.int32) for columns in sources)
    across = one * left.unsqueeze(1) + other * right.unsqueeze(1)
    narrow = _rows_of(across / 16, job)
    upper, lower = (
        narrow.take(rows, 0) * weights.unsqueeze(1) / 65536
        for rows, weights in zip(*taps(job.rows, False), strict=True)
    )
    sums = (upper + lower).reshape(0, -1, job.channels)
    if job.factor is not None:
        sums = sums - _rounds_down(sums, job).cast(np.int32)
    return ((sums + 2) / 4).cast(np.uint8)  # type: ignore[no-any-return]


def _rounds_down(sums: GraphValue, job: Resampling2D) -> Any:
    """Where OpenCV rounds down when it halves an image.

    Halving takes the mean of four pixels. An odd side leaves only two, and their mean rounds half
    to even.
    """
    graph = sums.graph
    rows, columns = (
        (2 * (graph.range(axis.count) + axis.start) + 1 < axis.old) for axis in job[:2]
    )
    is_whole = rows.unsqueeze(1, 2) & columns.unsqueeze(1)
    is_tie = graph.op("Mod", sums, 8) == 2
    return (graph.number(job.factor) == 0.5) & ~is_whole & is_tie


def approximate(pixels: GraphValue, filter: str, job: Resampling2D) -> GraphValue:
    """ONNX's own `Resize`, with the attributes that come nearest to the filter."""
    library, _, kernel = filter.partition("@")[0].partition("-")
    graph, rows, columns = pixels.graph, job.rows, job.columns
    keys: dict[str, Any] = {"mode": "linear"}
    if kernel == "nearest":
        keys = {"mode": "nearest", "nearest_mode": "round_prefer_ceil"}
        if library == "opencv":
            keys |= {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    elif kernel.endswith(("cubic", "lanczos")):
        keys = {"mode": "cubic", "cubic_coeff_a": -0.75 if library == "opencv" else -0.5}
    if kernel != "nearest" and (library != "opencv" or kernel == "area"):
        keys |= {"antialias": 1, "exclude_outside": 1}
    planes = pixels.transpose(2, 0, 1).unsqueeze(0).cast(np.float32)
    size = graph.indices(1, job.channels, rows.new, columns.new)
    whole = graph.op("Resize", planes, None, None, size, **keys)
    stops = 1, job.channels, rows.start + rows.count, columns.start + columns.count
    kept = whole.slice((0, 0, rows.start, columns.start), stops).take(0, 0).round()
    return (
        (kept if kernel == "nearest" else kept.clip(0, 255)).cast(pixels.dtype).transpose(1, 2, 0)
    )

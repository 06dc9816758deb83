"""Propose the resizes, crops and pads that could have turned images into their tensors."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.diagnose.locate import ANCHORS, locate
from tensorbake.errors import BadSample
from tensorbake.steps import Size, Step
from tensorbake.steps._sizes import Align, Exact, Rounding
from tensorbake.steps.crop import Crop, Window
from tensorbake.steps.pad import Pad
from tensorbake.steps.resize import Box, Resize
from tensorbake.steps.resize_height import ResizeHeight
from tensorbake.steps.resize_paddle import ResizePaddle

# The steps that move pixels. Their filter and pad value are placeholders, which are found later.
Geometry = tuple[Step, ...]
ANY: Any = "pillow-bilinear"
ROUNDINGS: tuple[Rounding, ...] = ("floor", "half-up", "half-even", "ceil")
COMMON_BOXES = ((1333, 800), (1333, 736), (1000, 600), (4068, 1024))  # long, short
MULTIPLES = (32, 64, 16, 128, 8)
CROP_MULTIPLES = (2, 3, 4, 8, 16, 32, 64)
HALVES = (Window(left=0.5), Window(right=0.5), Window(top=0.5), Window(bottom=0.5))
TALLEST_LINE = 128  # the tallest tensor that may be a line of text


class Padding(NamedTuple):
    align: Align
    rounds_up: bool = False  # whether an odd pixel of padding goes at the top or left


class Sighting(NamedTuple):
    """An estimate of how one image lies in its tensor."""

    source: Size
    frame: Size
    content: Size  # The frame without its padding.
    scaled: tuple[float, float]  # The size of the whole image at the tensor's scale.
    misfit: float
    padding: Padding
    crop_aligns: tuple[Align, ...]  # the alignments that would put the crop about where it is seen


def sight(pixels: NDArray[Any], tensor: NDArray[Any]) -> list[Sighting]:
    """Estimate where the image lies in the tensor, best estimate first.

    There can be several, because a plain margin may be padding or a part of the picture.
    """
    source, frame = (pixels.shape[0], pixels.shape[1]), (tensor.shape[0], tensor.shape[1])
    found = []
    for (top, left, height, width), padding in _content_boxes(tensor).items():
        window = locate(pixels, tensor[top : top + height, left : left + width], in_corners=True)
        scaled = height / (window.bottom - window.top), width / (window.right - window.left)
        reach = min(map(window.distance_to, ANCHORS)) + 1.5 / min(*scaled, *source)
        aligns = tuple(align for align in ANCHORS if window.distance_to(align) <= reach)
        content = height, width
        found.append(Sighting(source, frame, content, scaled, window.misfit, padding, aligns))
    found.sort(key=lambda sighting: sighting.misfit)
    good = [sighting for sighting in found if sighting.misfit < 3 * found[0].misfit + 0.003]
    # Gradients and noise mislead the search, so the whole image is always tried too.
    return good + [one._replace(scaled=one.content, misfit=1.0) for one in found]


def _content_boxes(tensor: NDArray[Any]) -> dict[tuple[int, int, int, int], Padding]:
    """Each (top, left, height, width) that the picture may occupy, with the padding it implies.

    Any padding is assumed to cover the last pixel.
    """
    height, width = tensor.shape[:2]
    varied = (tensor != tensor[-1, -1]).any(axis=2)
    rows, columns = np.flatnonzero(varied.any(axis=1)), np.flatnonzero(varied.any(axis=0))
    boxes = {(0, 0, height, width): Padding("center")}
    if len(rows):
        bottom, right = int(rows[-1]) + 1, int(columns[-1]) + 1
        top, left = min(int(rows[0]), height - bottom), min(int(columns[0]), width - right)
        centred = max(bottom, height - top - 1) - top, max(right, width - left - 1) - left
        boxes.setdefault((top, left, *centred), Padding("center"))
        boxes.setdefault((0, 0, bottom, right), Padding("top-left"))
        top, left = int(rows[0]), int(columns[0])
        surplus = top - (height - bottom), left - (width - right)
        if max(surplus) == 1 and min(surplus) >= -1:
            boxes.setdefault((top, left, bottom - top, right - left), Padding("center", True))
    return boxes


def propose(sightings: Sequence[Sequence[Sighting]]) -> Iterator[Geometry]:
    """Geometries that suit at least one pair, given each pair's sightings."""
    best = [pair[0] for pair in sightings]
    reach = [round(max(side(one.scaled) for one in best)) for side in (max, min)]
    frames = [sorted(one.frame, reverse=True) for one in best]
    shapes = {(a, b) for a, b in frames} | set(COMMON_BOXES)
    boxes = [Box(long=long, short=short) for long, short in sorted(shapes)]
    if len(best) > 1:
        pairs = itertools.product(_near(reach[0]), _near(reach[1]))
        boxes += [Box(long=long, short=short) for long, short in pairs if long >= short]
        highs, wides = (_near(max(one.scaled[axis] for one in best)) for axis in (0, 1))
        boxes += [Box(height=high, width=wide) for high in highs for wide in wides]
    for one in itertools.chain.from_iterable(sightings):
        for start in itertools.chain(_resize_first(one, boxes), _crop_first(one)):
            for end in _pads(one):
                yield start + end
    yield from _for_text([one.frame for one in best])


def _for_text(frames: Sequence[Size]) -> Iterator[Geometry]:
    """PaddleOCR's geometries, whose keys follow almost directly from the tensors' sizes."""
    heights, widths = (sorted({frame[axis] for frame in frames}) for axis in (0, 1))
    if len(heights) == 1 and heights[0] <= TALLEST_LINE:
        for least, most in (widths[0], None), (None, widths[0]), (widths[0], widths[-1]):
            keys: Any = {"height": heights[0], "min_width": least, "max_width": most}
            if least != most:
                yield (ResizeHeight(like="paddle", filter=ANY, **keys),)
    if all(side % 32 == 0 for side in heights + widths):
        long, short = max(map(max, frames)), min(map(min, frames))
        limits: Any = (long, "max"), (long, "resize_long"), (short, "min")
        for side, kind in limits:
            yield (ResizePaddle(limit_side_len=side, limit_type=kind, filter=ANY),)


def _placed(one: Sighting, **size: Any) -> Iterator[Crop]:
    for align in one.crop_aligns:
        for way in ROUNDINGS if align == "center" else [None]:
            yield Crop(align=align, rounding=way, **size)


def _resize_first(one: Sighting, boxes: Sequence[Box]) -> Iterator[Geometry]:
    boxes = [
        *(Box(height=high, width=wide) for high, wide in dict.fromkeys((one.frame, one.content))),
        *(Box(height=side, width=side) for side in _near(max(one.scaled))),
        *boxes,
    ]
    resizes = [
        *(Resize(fit=box, filter=ANY, rounding=way) for box in boxes for way in ROUNDINGS),
        *(
            Resize(short_side=side, filter=ANY, rounding=way)
            for side in _near(min(one.scaled))
            for way in ROUNDINGS
        ),
        *(
            Resize(exact=Exact(high, wide), filter=ANY)
            for high in _near(one.scaled[0])
            for wide in _near(one.scaled[1])
        ),
    ]
    starts: list[tuple[Geometry, Size]] = [((), one.source)]
    starts += [((resize,), resize.size_after(one.source)) for resize in resizes]
    for start, size in starts:
        if not all(side in _near(about) for side, about in zip(size, one.scaled, strict=True)):
            continue
        yield start
        if size != one.content:
            crops = _placed(one, height=one.content[0], width=one.content[1])
            yield from ((*start, crop) for crop in crops)
            for multiple in () if start else CROP_MULTIPLES:
                yield from ((crop,) for crop in _placed(one, multiple=multiple))


def _crop_first(one: Sighting) -> Iterator[Geometry]:
    high, wide = (one.source[axis] * one.content[axis] / one.scaled[axis] for axis in (0, 1))
    resize = Resize(exact=Exact(*one.content), filter=ANY)
    short = min(one.source)
    for height, width in itertools.product(_near(high), _near(wide)):
        if height > one.source[0] or width > one.source[1] or (height, width) == one.source:
            continue
        fractions = _fractions(height, short, one.content[0]) if height == width else []
        sizes: Any = [{"height": height, "width": width}, *({"fraction": f} for f in fractions)]
        for size in sizes:
            yield from ((crop, resize) for crop in _placed(one, **size))
    halves = [Crop(window=half, rounding=way) for half in HALVES for way in ("floor", "ceil")]
    for crop in *halves, *_placed(one, aspect=Exact(*one.content)):
        with suppress(BadSample):
            kept = crop.size_after(one.source)
            if kept != one.source and kept[0] in _near(high) and kept[1] in _near(wide):
                yield crop, resize


def _fractions(side: int, short: int, output: int) -> Iterable[float]:
    """Plain fractions of `short` that give `side`. EfficientNet's is S / (S + 32)."""
    plain = [output / (output + 32), *(n / 1000 for n in range(1000 * side // short, 1001))]
    found = [share for share in plain if math.floor(share * short) == side]
    return dict.fromkeys(found) or [min(1.0, round((side + 0.5) / short, 6))]


def _pads(one: Sighting) -> Iterator[Geometry]:
    if one.content == one.frame:
        yield ()
        return
    # A single pixel of padding goes to the right or bottom under either alignment.
    alike = one.frame[0] - one.content[0] <= 1 and one.frame[1] - one.content[1] <= 1
    ways: Any = [("center", None), ("top-left", None)] if alike else [(one.padding.align, None)]
    if one.padding.rounds_up:
        ways = [("center", "half-even"), ("center", "ceil")]
    for align, way in ways:
        yield (Pad(height=one.frame[0], width=one.frame[1], align=align, rounding=way),)
        for multiple in MULTIPLES:
            if one.frame[0] % multiple == one.frame[1] % multiple == 0:
                yield (Pad(multiple=multiple, align=align, rounding=way),)


def _near(side: float) -> range:
    reach = 2 + int(side / 500)
    return range(max(1, round(side) - reach), round(side) + reach + 1)

"""Propose the resizes, crops and pads that could have turned images into their tensors."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from tensorbake.steps import Size, Step
from tensorbake.steps._sizes import Exact, Rounding
from tensorbake.steps.crop import Crop
from tensorbake.steps.pad import Pad
from tensorbake.steps.resize import Box, Resize
from tensorbake.tools.forensics.locate import locate

# Its filter is a placeholder, and so is its pad's value: both are found later.
Geometry = tuple[Step, ...]
Align = Literal["center", "top-left"]
ANY: Any = "pillow-bilinear"
ROUNDINGS: tuple[Rounding, ...] = ("floor", "half-up", "half-even", "ceil")
COMMON_BOXES = ((1333, 800), (1333, 736), (1000, 600), (4068, 1024))  # long, short
MULTIPLES = (32, 64, 16, 128, 8)


class Sighting(NamedTuple):
    """An estimate of how one image lies in its tensor."""

    source: Size
    frame: Size
    content: Size  # The frame without its padding.
    scaled: tuple[float, float]  # The size of the whole image at the tensor's scale.
    misfit: float
    align: Align


def sight(pixels: NDArray[Any], tensor: NDArray[Any]) -> list[Sighting]:
    """The good estimates, best first. A plain margin may be padding, or part of the picture."""
    source, frame = (pixels.shape[0], pixels.shape[1]), (tensor.shape[0], tensor.shape[1])
    found = []
    for (top, left, height, width), align in _content_boxes(tensor).items():
        window = locate(pixels, tensor[top : top + height, left : left + width])
        scaled = height / (window.bottom - window.top), width / (window.right - window.left)
        found.append(Sighting(source, frame, (height, width), scaled, window.misfit, align))
    found.sort(key=lambda sighting: sighting.misfit)
    good = [sighting for sighting in found if sighting.misfit < 3 * found[0].misfit + 0.003]
    # Gradients and noise mislead the search, so the whole image is always tried too.
    return good + [one._replace(scaled=one.content, misfit=1.0) for one in found]


def _content_boxes(tensor: NDArray[Any]) -> dict[tuple[int, int, int, int], Align]:
    """(top, left, height, width). Padding, if there is any, covers the last pixel."""
    height, width = tensor.shape[:2]
    varied = (tensor != tensor[-1, -1]).any(axis=2)
    rows, columns = np.flatnonzero(varied.any(axis=1)), np.flatnonzero(varied.any(axis=0))
    boxes: dict[tuple[int, int, int, int], Align] = {(0, 0, height, width): "center"}
    if len(rows):
        bottom, right = int(rows[-1]) + 1, int(columns[-1]) + 1
        top, left = min(int(rows[0]), height - bottom), min(int(columns[0]), width - right)
        centred = max(bottom, height - top - 1) - top, max(right, width - left - 1) - left
        boxes.setdefault((top, left, *centred), "center")
        boxes.setdefault((0, 0, bottom, right), "top-left")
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
            for way in ROUNDINGS:
                yield (*start, Crop(height=one.content[0], width=one.content[1], rounding=way))


def _crop_first(one: Sighting) -> Iterator[Geometry]:
    high, wide = (one.source[axis] * one.content[axis] / one.scaled[axis] for axis in (0, 1))
    resize = Resize(exact=Exact(*one.content), filter=ANY)
    short = min(one.source)
    for height, width in itertools.product(_near(high), _near(wide)):
        if height > one.source[0] or width > one.source[1] or (height, width) == one.source:
            continue
        fractions = _fractions(height, short, one.content[0]) if height == width else []
        for way in ROUNDINGS:
            yield Crop(height=height, width=width, rounding=way), resize
            yield from ((Crop(fraction=share, rounding=way), resize) for share in fractions)


def _fractions(side: int, short: int, output: int) -> Iterable[float]:
    """Plain fractions of `short` that give `side`. EfficientNet's is S / (S + 32)."""
    plain = [output / (output + 32), *(n / 1000 for n in range(1000 * side // short, 1001))]
    found = [share for share in plain if math.floor(share * short) == side]
    return dict.fromkeys(found) or [min(1.0, round((side + 0.5) / short, 6))]


def _pads(one: Sighting) -> Iterator[Geometry]:
    if one.content == one.frame:
        yield ()
        return
    # One pixel of padding lies right or down in either alignment.
    alike = one.frame[0] - one.content[0] <= 1 and one.frame[1] - one.content[1] <= 1
    for align in get_args(Align) if alike else [one.align]:
        yield (Pad(height=one.frame[0], width=one.frame[1], align=align),)
        for multiple in MULTIPLES:
            if one.frame[0] % multiple == one.frame[1] % multiple == 0:
                yield (Pad(multiple=multiple, align=align),)


def _near(side: float) -> range:
    reach = 2 + int(side / 500)
    return range(max(1, round(side) - reach), round(side) + reach + 1)

"""Turn a `GeometryFit` into whole recipes, and rank recipes that fit equally well."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tensorbake.diagnose.match.geometries import Geometry
from tensorbake.diagnose.match.normalization import Channel, Values
from tensorbake.diagnose.match.search import FILTERS, RESIZES, GeometryFit, preset_geometries
from tensorbake.diagnose.match.trials import FLOAT_FILTER, FlipPlace, Trials, moves_of, sample
from tensorbake.steps import Step
from tensorbake.steps._filters import SizeRule
from tensorbake.steps.crop import Crop
from tensorbake.steps.pad import Pad
from tensorbake.steps.resize import Resize
from tensorbake.steps.resize_height import ResizeHeight
from tensorbake.steps.resize_paddle import ResizePaddle


def observe(
    finding: GeometryFit, pairs: Sequence[Trials], exact: bool
) -> tuple[list[Channel], NDArray[Any] | None]:
    """Each channel's pixels with their tensor values, and the pad value if any pair has padding."""
    xs, ys, fill = [], [], None
    tabular = exact and not any(pair.continuous for pair in pairs)
    for pair in pairs:
        moves = moves_of(finding.geometry, pair.source, pair.frame)
        assert moves is not None
        pixels, tensor = pair.aligned(moves, finding.filter_for(moves, pair))
        if tensor.shape != pair.tensor.shape:
            fill = pair.tensor[-1, -1]
        if not tabular:
            pixels, tensor = sample(pixels, tensor, 400 if exact else 4000)
        xs.append(pixels.reshape(-1, pixels.shape[-1])[:, :: -1 if finding.swapped else 1])
        ys.append(tensor.reshape(-1, tensor.shape[-1]))
    channels = []
    for x, y in zip(np.concatenate(xs).T, np.concatenate(ys).T, strict=True):
        kept = np.unique(x, return_index=True)[1] if tabular else slice(None)
        channels.append(Channel(x[kept], y[kept]))
    return channels, fill


def filtered(finding: GeometryFit) -> Geometry:
    """The finding's geometry with its filters in place."""
    name, other = (name.removesuffix(FLOAT_FILTER) for name in (finding.filter, finding.enlarge))
    precision = "float32" if finding.filter.endswith(FLOAT_FILTER) else None
    steps = []
    for step in finding.geometry:
        if isinstance(step, Resize):
            enlarge = False if step.enlarge is False else other
            step = replace(step, filter=name, enlarge=enlarge, precision=precision)
        elif isinstance(step, SizeRule):
            step = replace(step, filter=name)
        steps.append(step)
    return tuple(steps)


def arrange(geometry: Geometry, values: Values, fill: NDArray[Any] | None) -> list[Step]:
    """The steps after `decode`. `pad` precedes `normalize` if some pixel value gives `fill`."""
    normalize = [values.normalize] if values.normalize else []
    if fill is None or not geometry or not isinstance(pad := geometry[-1], Pad):
        return [*geometry, *normalize, values.tensor]
    table = values.compute(np.arange(256, dtype=np.uint8)[:, None].repeat(len(fill), axis=1))
    hits = table == fill
    tensor = values.tensor
    floats = [float(str(value)) for value in fill]
    if tensor.scale is not None and tensor.zero_point is not None:
        floats = [round((value - tensor.zero_point) * tensor.scale, 12) for value in floats]
    if normalize and not any(floats) and not hits[0].all():
        # Padding with zeros after normalising is common, so prefer it to a pixel value that happens
        # to normalise to zero.
        pixels = []
    elif len(grey := np.flatnonzero(hits.all(axis=1))):
        pixels = [min(grey, key=lambda level: level not in (0, 114, 128, 255))]
    else:
        pixels = list(hits.argmax(axis=0)) if hits.any(axis=0).all() or not normalize else []
    if pixels:
        return [*geometry[:-1], replace(pad, value=_compact(pixels)), *normalize, tensor]
    return [*geometry[:-1], *normalize, replace(pad, value=_compact(floats)), tensor]


def mirrored(steps: Sequence[Step], mirror: FlipPlace | None) -> list[Step]:
    """Insert the flip into `steps`, which are the steps after `decode`."""
    if mirror is None:
        return list(steps)
    ends = [place + 1 for place, step in enumerate(steps) if step.moves_pixels]
    resized = [place + 1 for place, step in enumerate(steps) if isinstance(step, RESIZES)]
    place = max({"first": [], "resized": resized, "last": ends}[mirror.place], default=0)
    return [*steps[:place], mirror.step, *steps[place:]]


def _compact(values: Sequence[Any]) -> float | tuple[float, ...]:
    return float(values[0]) if len(set(values)) == 1 else tuple(map(float, values))


def oddness(finding: GeometryFit) -> float:
    """How unusual a fit is. Known geometries, round sizes and a library's rounding score low."""
    geometry = tuple(
        replace(step, passes=None) if isinstance(step, RESIZES) else step
        for step in finding.geometry
    )
    known = finding.filter.removesuffix(FLOAT_FILTER) in preset_geometries().get(geometry, ())
    rank = FILTERS.index(finding.filter.removesuffix(FLOAT_FILTER))
    score = sum(_step_oddness(finding)) + rank / 100 + finding.swapped / 1000
    score += 0.2 * (geometry != finding.geometry)
    return score + 2 * (finding.filter != finding.enlarge) - 3 * known


def _step_oddness(finding: GeometryFit) -> Iterator[float]:
    pillow = not finding.filter.startswith("opencv")
    padded = any(isinstance(step, Pad) for step in finding.geometry)
    for index, step in enumerate(finding.geometry):
        yield 1
        if isinstance(step, Resize):
            yield 0.5 * (step.enlarge is False) + 0.2 * bool(step.first)
            if step.exact:
                yield _size_oddness(step.exact.height, step.exact.width) + 0.3
                yield -0.5 * (step.exact.height == step.exact.width) + 2 * padded
            elif box := step.fit:
                yield _size_oddness(box.height, box.width, box.long, box.short)
                yield 0.1 * bool(box.long) + 0.6 * (not padded)
                yield 0.1 * (step.rounding != "half-up")
            else:
                yield _size_oddness(step.short_side) + 0.1 * (step.rounding != "floor") + padded
        elif isinstance(step, Crop):
            yield 0.1 * (step.rounding != ("half-even" if pillow and index else "floor"))
            yield 0.3 * bool(step.align) + 0.1 * (step.align not in (None, "top-left"))
            if step.multiple or step.aspect or step.window:
                yield 1.2 if step.aspect else -0.05 * (step.multiple == 4)
            elif step.fraction:
                yield 0.6 + 0.3 * min(4, len(str(step.fraction)) - 2) * (step.fraction != 0.875)
            elif index < len(finding.geometry) - 1 and not padded:
                yield 1.5 + _size_oddness(step.height, step.width)
        elif isinstance(step, Pad):
            yield 0.2 * bool(step.multiple) + 0.05 * (step.multiple not in (None, 32))
            yield 0.1 * (step.rounding == "ceil")
        elif isinstance(step, ResizeHeight):
            is_long = (step.min_width or step.max_width or 0) >= 3 * step.height
            yield 3.5 - 3 * is_long + 0.1 * bool(step.max_width)
        elif isinstance(step, ResizePaddle):
            yield 1.5 + 0.1 * (step.limit_type != "max")
        else:
            yield 3.5


def _size_oddness(*sides: int | None) -> float:
    return max(
        0 if side % 32 == 0 or side == 1333 else 0.7 if side % 8 == 0 or side % 50 == 0 else 1.5
        for side in sides
        if side
    )

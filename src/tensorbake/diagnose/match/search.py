"""Search decoders, geometries and filters for those that explain every pair."""

import functools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from tensorbake.diagnose.match.geometries import ANY, Geometry, Sighting, propose, sight
from tensorbake.diagnose.match.trials import (
    EXACT,
    FLOAT_FILTER,
    Moves,
    Trials,
    moves_of,
    scaled_size,
)
from tensorbake.presets import preset_names, preset_steps
from tensorbake.recipes.recipe import parse_step
from tensorbake.steps import Step
from tensorbake.steps._filters import Filter, SizeRule
from tensorbake.steps.pad import Pad
from tensorbake.steps.resize import DERIVE, Resize
from tensorbake.steps.resize_detr import ResizeDetr
from tensorbake.steps.resize_height import ResizeHeight
from tensorbake.steps.resize_paddle import ResizePaddle
from tensorbake.steps.tiles import Tiles

COMMONEST = ("pillow-bilinear", "opencv-linear", "pillow-bicubic", "opencv-area")
FILTERS = tuple(dict.fromkeys(COMMONEST + get_args(Filter)))
FLOAT_FILTERS = tuple(name + FLOAT_FILTER for name in FILTERS if name.startswith("opencv"))
ORDERED_FILTERS = tuple(n for n in FILTERS if n.startswith("pillow") and "nearest" not in n)
RESIZES = (Resize, ResizeDetr, ResizeHeight, ResizePaddle)
UNRELATED = 0.5  # A misfit above this means another picture.


class GeometryFit(NamedTuple):
    misfit: float
    geometry: Geometry
    filter: str
    enlarge: str  # the filter for the images that are enlarged
    swapped: bool

    def filter_for(self, moves: Moves, trials: Trials) -> str:
        return self.enlarge if grows(moves, trials) else self.filter


def grows(moves: Moves, trials: Trials) -> bool:
    height, width = scaled_size(moves, trials.source)
    return height > trials.source[0] + 1e-6 or width > trials.source[1] + 1e-6


def search(pairs: Sequence[Trials], deadline: float, most: float = math.inf) -> list[GeometryFit]:
    """The exact fits that show the first image at one scale, or else the nearest fits.

    The search gives up at `deadline`, in the thread's CPU time, or after `most` sets of moves.
    """
    sightings = [sight(pair.pixels, pair.tensor) for pair in pairs]
    exact: list[GeometryFit] = []
    nearest: list[GeometryFit] = []
    settled = None
    tried: set[tuple[Moves, ...]] = set()
    for geometry, moves in _candidates(pairs, sightings):
        if nearest and not exact and time.thread_time() > deadline:
            break
        if not exact and len(tried) >= most and tuple(moves) not in tried:
            break
        tried.add(tuple(moves))
        scaled = scaled_size(moves[0], pairs[0].source)
        if settled and math.dist(settled, scaled) > 1e-6:
            continue
        bound = nearest[0].misfit + EXACT if nearest else math.inf
        found = list(_with_filters(geometry, moves, pairs, bound))
        later = as_pillow_13(geometry)
        other = [moves_of(later, pair.source, pair.frame) or () for pair in pairs]
        if other != moves:
            found += _with_filters(later, other, pairs, bound)
        exact += [finding for finding in found if finding.misfit < EXACT]
        least = min((finding.misfit for finding in nearest + found), default=0)
        nearest = [finding for finding in nearest + found if finding.misfit == least]
        if exact and settled is None:
            settled = scaled
    return exact or nearest


def _candidates(
    pairs: Sequence[Trials], sightings: Sequence[Sequence[Sighting]]
) -> list[tuple[Geometry, list[Moves]]]:
    """The geometries that give every tensor's shape, those nearest the sightings first."""
    geometries = dict.fromkeys([*preset_geometries(), *propose(sightings)])
    if len(pairs) > 1 and any(seen[0].source == seen[0].content for seen in sightings):
        geometries |= dict.fromkeys(_never_enlarging(geometry) for geometry in geometries)
    if len(pairs) > 1:
        geometries |= dict.fromkeys(_other_arithmetics(geometries, pairs))
    ranked = []
    mirror = pairs[0].mirror
    for geometry in geometries:
        if (
            mirror
            and mirror.place == "resized"
            and not (geometry and isinstance(geometry[0], RESIZES))
        ):
            continue  # Without a leading resize, the flips `first` and `last` cover every case.
        moves, distance = [], 0.0
        for pair, seen in zip(pairs, sightings, strict=True):
            made = moves_of(geometry, pair.source, pair.frame)
            if made is None or _pads_otherwise(geometry, made, pair):
                break
            moves.append(made)
            scaled = scaled_size(made, pair.source)
            distance += min(math.dist(scaled, one.scaled) + 2 * one.misfit for one in seen)
        else:
            ranked.append((distance, geometry, moves))
    ranked.sort(key=lambda entry: entry[0])
    return [(geometry, moves) for _, geometry, moves in ranked]


def _other_arithmetics(geometries: Iterable[Geometry], pairs: Sequence[Trials]) -> list[Geometry]:
    """Variants with each order of a resize's arithmetic that changes some image's size."""

    @functools.cache
    def others(resize: Resize) -> list[Resize]:
        found = [replace(resize, first=first) for first in DERIVE]
        return [
            other
            for other in found
            if any(other.size_after(p.source) != resize.size_after(p.source) for p in pairs)
        ]

    return [
        (other, *geometry[1:])
        for geometry in geometries
        if geometry and isinstance(geometry[0], Resize) and not geometry[0].exact
        for other in others(geometry[0])
    ]


def _pads_otherwise(geometry: Geometry, moves: Moves, pair: Trials) -> bool:
    """Whether the moves imply padding that is ruled out.

    PaddleOCR pads a line only with zeros. It pads before the resize only if the page is tiny.
    """
    if any(move.kind == "pad" for move in moves[:-1]):
        return True
    is_padded = bool(moves) and moves[-1].kind == "pad" and not isinstance(geometry[-1], Pad)
    return is_padded and bool(pair.tensor[-1, -1].any())


def as_pillow_13(steps: Sequence[Step]) -> Geometry:
    """The steps with `passes: pillow-13` on every resize that uses a Pillow filter."""
    return tuple(
        replace(step, passes="pillow-13")
        if isinstance(step, RESIZES) and step.filter.startswith("pillow-")
        else step
        for step in steps
    )


def _never_enlarging(geometry: Geometry) -> Geometry:
    return tuple(replace(s, enlarge=False) if isinstance(s, Resize) else s for s in geometry)


def _with_filters(
    geometry: Geometry, moves: Sequence[Moves], pairs: Sequence[Trials], bound: float
) -> Iterator[GeometryFit]:
    """The fits of `geometry` with each filter whose worst pair has a misfit below `bound`."""
    floats = any(pair.continuous for pair in pairs)
    only_plain = any(isinstance(step, SizeRule) for step in geometry)
    filters = FLOAT_FILTERS + FILTERS if floats and not only_plain else FILTERS
    if any(move.height_first for made in moves for move in made):
        filters = ORDERED_FILTERS
    for swapped in (False, True)[: 1 + (pairs[0].pixels.shape[2] > 1)]:
        groups: dict[bool, dict[str, float]] = {}
        for made, pair in zip(moves, pairs, strict=True):
            growing = grows(made, pair) and not only_plain
            groups[growing] = {
                name: misfit
                for name, worst in groups.get(growing, dict.fromkeys(filters, 0.0)).items()
                if (misfit := max(worst, pair.misfit(made, name, swapped))) < bound
            }
            if not groups[growing]:
                break
        for name, first in groups.get(False, groups.get(True, {})).items():
            for other, second in groups.get(True, {name: first}).items():
                mixes = name.endswith(FLOAT_FILTER) != other.endswith(FLOAT_FILTER)
                if name == other or (len(groups) == 2 and not mixes):
                    yield GeometryFit(max(first, second), geometry, name, other, swapped)


@functools.cache
def preset_geometries() -> dict[Geometry, set[str]]:
    """The geometries of the built-in recipes and of DETR, each with its known filters."""
    found: dict[Geometry, set[str]] = {(ResizeDetr(800, 1333, ANY),): {ANY}}
    for name in preset_names():
        steps = [parse_step(step, name) for step in preset_steps(name)]
        filters = [step.filter for step in steps if isinstance(step, RESIZES)]
        if len(filters) == 1 and not any(isinstance(step, Tiles) for step in steps):
            geometry = tuple(_bare(step) for step in steps if step.moves_pixels)
            found.setdefault(geometry, set()).update(filters)
    return found


def _bare(step: Step) -> Step:
    if isinstance(step, Resize):
        return replace(step, filter=ANY, precision=None)
    if isinstance(step, SizeRule):
        return replace(step, filter=ANY)
    return replace(step, value=0.0) if isinstance(step, Pad) else step

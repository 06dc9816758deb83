"""Recover the recipe that made tensors from their source images."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tensorbake.diagnose.locate import CLEAR_RESEMBLANCE, brightness
from tensorbake.diagnose.match.assemble import arrange, filtered, mirrored, observe, oddness
from tensorbake.diagnose.match.geometries import Geometry, sight
from tensorbake.diagnose.match.normalization import exact_values, nearest_values
from tensorbake.diagnose.match.search import UNRELATED, GeometryFit, as_pillow_13, search
from tensorbake.diagnose.match.trials import EXACT, FlipPlace, Trials, record_moves
from tensorbake.diagnose.readings import PLAIN, Shape, TensorReading, finite, read_tensor
from tensorbake.errors import BadSample, UserError
from tensorbake.imaging.decoding import DecodeRequest, decode
from tensorbake.recipes.recipe import compile_recipe, resolve_step
from tensorbake.steps import Step
from tensorbake.steps.decode import Decode
from tensorbake.steps.flip import Flip
from tensorbake.steps.pad import Pad
from tensorbake.steps.resize import DERIVE, Resize
from tensorbake.steps.tensor import FloatType, IntegerType, Tensor
from tensorbake.support.digests import digest
from tensorbake.support.limits import Limits
from tensorbake.support.validation import validate

Steps = list[dict[str, Any]]
DECODERS = (
    Decode("pillow", "ignore"),
    Decode("opencv", "apply"),
    Decode("pillow", "apply"),
    Decode("opencv", "ignore"),
)
EXIF_CHOICES: tuple[Literal["ignore", "apply"], ...] = ("ignore", "apply")
WRITTEN_TYPES = (*get_args(FloatType), *get_args(IntegerType))
READINGS_TRIED, READINGS_MIRRORED = 6, 4
GLANCE = 5
SEARCH_SECONDS, SECONDS_PER_PAIR = 15, 5


class Example(NamedTuple):
    data: bytes
    readings: list[TensorReading]
    mirrors: list[FlipPlace | None]  # the flips that the tensor may show, likeliest first


class Attempt(NamedTuple):
    readings: list[TensorReading]
    decoders: list[Decode]  # They all give the pixels that `trials` holds.
    trials: list[Trials]
    findings: list[GeometryFit]


class Match(NamedTuple):
    steps: Steps
    readings: list[TensorReading]  # How each tensor was read.
    differences: list[NDArray[np.float64]]  # Ours minus theirs, for each pair.
    exact: bool
    related: bool
    alternatives: list[Steps]  # Other recipes that give the same bytes for these pairs.


def match(examples: Sequence[Example]) -> Match:
    # CPU time, so that a busy machine finds what an idle one does.
    deadline = time.thread_time() + SEARCH_SECONDS + SECONDS_PER_PAIR * len(examples)
    attempts: list[Attempt] = []
    # A short search for each way to read the files finds most recipes. The best attempt then gets
    # the remaining time.
    for readings in itertools.islice(_joint_readings(examples), READINGS_TRIED):
        for mirror in examples[0].mirrors:
            for decoders, trials in _distinct_decodings(examples, readings, mirror):
                in_time = not attempts or time.thread_time() < deadline
                if in_time and (findings := search(trials, deadline, GLANCE)):
                    attempts.append(Attempt(readings, decoders, trials, findings))
                    if findings[0].misfit < EXACT:
                        return _exact_match(examples, attempts[-1])
    if not attempts:
        raise UserError("no one recipe gives all these tensors' types and shapes")
    attempts.sort(key=lambda attempt: attempt.findings[0].misfit)
    for attempt in attempts:
        misfit = attempt.findings[0].misfit
        if attempt is attempts[0] or misfit < min(UNRELATED, 2 * attempts[0].findings[0].misfit):
            findings = search(attempt.trials, deadline, math.inf if misfit < UNRELATED else 40)
            attempt.findings[:] = min(findings, attempt.findings, key=lambda f: f[0].misfit)
            if findings[0].misfit < EXACT:
                return _exact_match(examples, attempt)
    return _nearest_match(examples, min(attempts, key=lambda attempt: attempt.findings[0].misfit))


def load(image: Path, tensor: Path, shape: Shape | None) -> Example:
    """Read an image and its tensor, with the readings that resemble the image first.

    Ranking the readings by smoothness alone can pick a wrong one.
    """
    data, readings = image.read_bytes(), read_tensor(tensor, shape)
    try:
        views = [_decoded(data, Decode("pillow", exif)) for exif in EXIF_CHOICES]
    except BadSample as cause:
        raise UserError(f"{image}: {cause}") from None
    if readings[0].layout == PLAIN:
        raise _no_picture(tensor, readings[0])
    views = views[: 1 if np.array_equal(views[0], views[1]) else 2]
    views = [brightness(view, 384)[..., None] for view in views]
    seen = _resemblances(views, readings)
    place, flip = min(seen, key=seen.__getitem__)
    least = seen[place, flip]
    if least > UNRELATED and not any(reading.is_picture for reading in readings):
        raise _no_picture(tensor, readings[0])
    order = dict.fromkeys(place for place, _ in sorted(seen, key=seen.__getitem__))
    order |= dict.fromkeys(range(len(readings)))
    mirrors: list[FlipPlace | None] = []
    if flip and least < min(UNRELATED, 0.8 * seen[place, None]):
        mirrors += [FlipPlace(flip, "last"), FlipPlace(flip, "resized"), FlipPlace(flip, "first")]
    if not mirrors or least > min(CLEAR_RESEMBLANCE, seen[place, None] / 3):
        mirrors.insert(0, None)
    return Example(data, [readings[index] for index in order], mirrors)


def _resemblances(
    views: Sequence[NDArray[Any]], readings: Sequence[TensorReading]
) -> dict[tuple[int, Flip | None], float]:
    """The misfit of each reading, plain and then mirrored, until one clearly shows the image."""

    def misfit(place: int, flip: Flip | None) -> float:
        shown = _comparable(readings[place].image)
        both = [(view, shown) for view in views]
        if flip:
            # Padding is looked for at the right and bottom, so try flipping the image and flipping
            # the tensor.
            turn = FlipPlace(flip, "last").of
            both = [pair for v in views for pair in ((turn(v), shown), (v, turn(shown)))]
        return min(sight(*pair)[0].misfit for pair in both)

    seen: dict[tuple[int, Flip | None], float] = {}
    for place in range(len(readings)):
        seen[place, None] = misfit(place, None)
        if min(seen.values()) < CLEAR_RESEMBLANCE:
            break
    # A picture that is nearly symmetric also resembles its mirror image.
    places = [len(seen) - 1] if min(seen.values()) < CLEAR_RESEMBLANCE else range(len(seen))
    for place in places[:READINGS_MIRRORED]:
        for flip in Flip("horizontal"), Flip("vertical"):
            if min(seen.values()) > CLEAR_RESEMBLANCE / 20:
                seen[place, flip] = misfit(place, flip)
        if min(seen.values()) < CLEAR_RESEMBLANCE:
            break
    return seen


def _no_picture(tensor: Path, reading: TensorReading) -> UserError:
    return UserError(
        f"{tensor}: its {TensorReading(reading.stored).describe()} form no picture. `match` needs "
        "a model's input, not its output. Give --shape C,H,W if this is one."
    )


def _nearest_match(examples: Sequence[Example], attempt: Attempt) -> Match:
    readings, [decoder, *_], trials, findings = attempt
    finding = min(findings, key=oddness)
    channels, fill = observe(finding, trials, exact=False)
    values = nearest_values(channels, _plain_tensor(readings[0]))
    after = mirrored(arrange(filtered(finding), values, fill), trials[0].mirror)
    steps = [_coloured(decoder, finding), *after]
    return _check(steps, examples, readings)._replace(related=finding.misfit < UNRELATED)


def _exact_match(examples: Sequence[Example], attempt: Attempt) -> Match:
    """Complete a fit whose pixels are exact: find its values, and rank the equal recipes."""
    readings, decoders, trials, findings = attempt
    best, *others = sorted(findings, key=oddness)
    channels, fill = observe(best, trials, exact=True)
    plain = _plain_tensor(readings[0])
    solutions = exact_values(channels, plain) or [nearest_values(channels, plain)]
    decoders = sorted(decoders, key=lambda d: (d.library == "opencv") != ("opencv" in best.filter))

    def recipe(finding: GeometryFit = best, decoder: int = 0, solution: int = 0) -> list[Step]:
        after = arrange(filtered(finding), solutions[solution], fill)
        return [_coloured(decoders[decoder], finding), *mirrored(after, trials[0].mirror)]

    result = _check(recipe(), examples, readings)
    if not result.exact:
        return result
    variants = [
        *(recipe(decoder=index) for index in range(1, len(decoders))),
        *(recipe(finding) for finding in others),
        *(recipe(best._replace(geometry=twin)) for twin in _twins(best.geometry, trials)),
        *(recipe(solution=index) for index in range(1, len(solutions))),
    ]
    later = as_pillow_13(recipe())
    if list(later) != recipe() and _check(later, examples, readings).exact:
        variants.insert(0, list(later))
    return result._replace(alternatives=[list(map(resolve_step, steps)) for steps in variants])


def _twins(geometry: Geometry, trials: Sequence[Trials]) -> Iterator[Geometry]:
    """Variants in resize arithmetic or pad rounding that make the same moves on these images."""
    for place, step in enumerate(geometry):
        others: list[Step] = []
        if isinstance(step, Resize) and not step.exact:
            others += [replace(step, first=first) for first in DERIVE]
        elif isinstance(step, Pad) and step.align == "center":
            others += [replace(step, rounding=way) for way in ("floor", "half-even", "ceil")]
        for other in others:
            twin = (*geometry[:place], other, *geometry[place + 1 :])
            if other != step and all(
                record_moves(twin, one.source) == record_moves(geometry, one.source)
                for one in trials
            ):
                yield twin


def _check(
    steps: Sequence[Step], examples: Sequence[Example], readings: list[TensorReading]
) -> Match:
    """Run the recipe on the examples. Only such a real run may declare a match exact."""
    recipe = compile_recipe([resolve_step(step) for step in steps])
    differences, exact = [], True
    for example, reading in zip(examples, readings, strict=True):
        made = recipe.finish(recipe.prepare(example.data, Limits())).array
        made = made.transpose(1, 2, 0) if recipe.layout == "chw" else made
        exact &= made.tobytes() == reading.image.tobytes()
        differences.append(finite(made) - finite(reading.image))
    return Match(recipe.steps, readings, differences, exact, True, [])


def _joint_readings(examples: Sequence[Example]) -> Iterator[list[TensorReading]]:
    for first in examples[0].readings:
        rest = [next((r for r in e.readings if r.kind == first.kind), None) for e in examples[1:]]
        if all(rest):
            yield [first, *filter(None, rest)]


def _distinct_decodings(
    examples: Sequence[Example], readings: Sequence[TensorReading], mirror: FlipPlace | None
) -> list[tuple[list[Decode], list[Trials]]]:
    """The decoders, grouped by the pixels they give. For most images there is one group."""
    groups: dict[object, tuple[list[Decode], list[Trials]]] = {}
    tensors = [_comparable(reading.image) for reading in readings]
    for decoder in DECODERS:
        decoder = replace(decoder, color="gray" if tensors[0].shape[2] == 1 else "rgb")
        try:
            images = [_decoded(example.data, decoder) for example in examples]
        except BadSample:  # Pillow has read every image, so only OpenCV can fail here.
            continue
        key = tuple((image.shape, digest(image.data)) for image in images)
        if key not in groups:
            groups[key] = [], [Trials(*both, mirror) for both in zip(images, tensors, strict=True)]
        groups[key][0].append(decoder)
    return list(groups.values())


def _comparable(tensor: NDArray[Any]) -> NDArray[Any]:
    """The tensor with finite values, and as float32 if no recipe can write its type."""
    with np.errstate(all="ignore"):
        if tensor.dtype.name not in WRITTEN_TYPES:
            return finite(tensor).astype(np.float32)
        return finite(tensor).astype(tensor.dtype)


def _plain_tensor(reading: TensorReading) -> Tensor:
    name = reading.image.dtype.name
    keys = {"layout": reading.layout, "dtype": name if name in WRITTEN_TYPES else "float32"}
    return validate(keys, Tensor, "tensor")


def _decoded(data: bytes, step: Decode) -> NDArray[Any]:
    request = DecodeRequest(step.library, step.color, step.exif == "apply", Limits(), [])
    return np.ascontiguousarray(decode(data, request))


def _coloured(decoder: Decode, finding: GeometryFit) -> Decode:
    return replace(decoder, color="bgr") if finding.swapped else decoder

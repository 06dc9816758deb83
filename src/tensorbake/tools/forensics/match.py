"""Recover the recipe that made tensors from their source images."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tensorbake.errors import BadSample, UserError
from tensorbake.recipes.recipe import ITEM_BYTES, compile_recipe, resolve_step
from tensorbake.steps import Step
from tensorbake.steps.decode import Decode
from tensorbake.steps.tensor import Tensor
from tensorbake.support.digests import digest
from tensorbake.support.limits import Limits
from tensorbake.support.validation import validate
from tensorbake.tools.forensics.assemble import arrange, filtered, observe, oddness
from tensorbake.tools.forensics.geometries import sight
from tensorbake.tools.forensics.locate import brightness
from tensorbake.tools.forensics.readings import PLAIN, Reading, Shape, finite, read_tensor
from tensorbake.tools.forensics.search import UNRELATED, Finding, as_pillow_13, search
from tensorbake.tools.forensics.statistics import exact_values, nearest_values
from tensorbake.tools.forensics.trials import EXACT, Trials

Steps = list[dict[str, Any]]
DECODERS = (
    Decode("pillow", "ignore"),
    Decode("opencv", "apply"),
    Decode("pillow", "apply"),
    Decode("opencv", "ignore"),
)
EXIF_CHOICES: tuple[Literal["ignore", "apply"], ...] = ("ignore", "apply")
CLEAR_RESEMBLANCE = 0.04
READINGS_TRIED = 6
GLANCE = 5
SEARCH_SECONDS, SECONDS_PER_PAIR = 15, 5


class Example(NamedTuple):
    data: bytes
    readings: list[Reading]


class Attempt(NamedTuple):
    readings: list[Reading]
    decoders: list[Decode]  # They all give the pixels that `trials` holds.
    trials: list[Trials]
    findings: list[Finding]


class Match(NamedTuple):
    steps: Steps
    readings: list[Reading]  # How each tensor was read.
    differences: list[NDArray[np.float64]]  # Ours minus theirs, for each pair.
    exact: bool
    related: bool
    alternatives: list[Steps]  # Other recipes that give the same bytes for these pairs.


def match(pairs: Sequence[tuple[Path, Path]], shape: Shape | None = None) -> Match:
    # CPU time, so that a busy machine finds what an idle one does.
    deadline = time.thread_time() + SEARCH_SECONDS + SECONDS_PER_PAIR * len(pairs)
    examples = [_load(image, tensor, shape) for image, tensor in pairs]
    attempts: list[Attempt] = []
    # A glance at each way to read the files finds most recipes. The best gets the remaining time.
    for readings in itertools.islice(_joint_readings(examples), READINGS_TRIED):
        for decoders, trials in _distinct_decodings(examples, readings):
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


def _load(image: Path, tensor: Path, shape: Shape | None) -> Example:
    """Smoothness alone can pick a wrong reading, so those that show the image come first."""
    data, readings = image.read_bytes(), read_tensor(tensor, shape)
    try:
        views = [Decode("pillow", exif).open(data, Limits()).flatten() for exif in EXIF_CHOICES]
    except BadSample as cause:
        raise UserError(f"{image}: {cause}") from None
    if readings[0].layout == PLAIN:
        raise _no_picture(tensor, readings[0])
    views = views[: 1 if np.array_equal(views[0], views[1]) else 2]
    views = [brightness(view, 384)[..., None] for view in views]
    misfits: list[float] = []
    while len(misfits) < len(readings) and min(misfits, default=1) > CLEAR_RESEMBLANCE:
        shown = _comparable(readings[len(misfits)].image)
        misfits.append(min(sight(view, shown)[0].misfit for view in views))
    if min(misfits) > UNRELATED and not any(reading.is_picture for reading in readings):
        raise _no_picture(tensor, readings[0])
    order = [int(index) for index in np.argsort(misfits)] + [*range(len(misfits), len(readings))]
    return Example(data, [readings[index] for index in order])


def _no_picture(tensor: Path, reading: Reading) -> UserError:
    return UserError(
        f"{tensor}: its {Reading(reading.stored).describe()} form no picture. `match` needs a "
        "model's input, not its output. Give --shape C,H,W if this is one."
    )


def _nearest_match(examples: Sequence[Example], attempt: Attempt) -> Match:
    readings, [decoder, *_], trials, findings = attempt
    finding = min(findings, key=oddness)
    channels, fill = observe(finding, trials, exact=False)
    values = nearest_values(channels, _plain_tensor(readings[0]))
    steps = [_coloured(decoder, finding), *arrange(filtered(finding), values, fill)]
    return _check(steps, examples, readings)._replace(related=finding.misfit < UNRELATED)


def _exact_match(examples: Sequence[Example], attempt: Attempt) -> Match:
    """The pixels are right. What is left is the values, and the choice among equals."""
    readings, decoders, trials, findings = attempt
    best, *others = sorted(findings, key=oddness)
    channels, fill = observe(best, trials, exact=True)
    plain = _plain_tensor(readings[0])
    solutions = exact_values(channels, plain) or [nearest_values(channels, plain)]
    decoders = sorted(decoders, key=lambda d: (d.library == "opencv") != ("opencv" in best.filter))

    def recipe(finding: Finding = best, decoder: int = 0, solution: int = 0) -> list[Step]:
        after = arrange(filtered(finding), solutions[solution], fill)
        return [_coloured(decoders[decoder], finding), *after]

    result = _check(recipe(), examples, readings)
    if not result.exact:
        return result
    variants = [
        *(recipe(decoder=index) for index in range(1, len(decoders))),
        *(recipe(finding) for finding in others),
        *(recipe(solution=index) for index in range(1, len(solutions))),
    ]
    later = as_pillow_13(recipe())
    if list(later) != recipe() and _check(later, examples, readings).exact:
        variants.insert(0, list(later))
    return result._replace(alternatives=[list(map(resolve_step, steps)) for steps in variants])


def _check(steps: Sequence[Step], examples: Sequence[Example], readings: list[Reading]) -> Match:
    """Only a real run of the recipe may call it exact."""
    recipe = compile_recipe([resolve_step(step) for step in steps])
    differences, exact = [], True
    for example, reading in zip(examples, readings, strict=True):
        made = recipe.finish(recipe.prepare(example.data, Limits())).array
        made = made.transpose(1, 2, 0) if recipe.layout == "chw" else made
        exact &= made.tobytes() == reading.image.tobytes()
        differences.append(finite(made) - finite(reading.image))
    return Match(recipe.steps, readings, differences, exact, True, [])


def _joint_readings(examples: Sequence[Example]) -> Iterator[list[Reading]]:
    for first in examples[0].readings:
        rest = [next((r for r in e.readings if r.kind == first.kind), None) for e in examples[1:]]
        if all(rest):
            yield [first, *filter(None, rest)]


def _distinct_decodings(
    examples: Sequence[Example], readings: Sequence[Reading]
) -> list[tuple[list[Decode], list[Trials]]]:
    """The decoders, grouped by the pixels they give. Most images leave them all in one group."""
    groups: dict[object, tuple[list[Decode], list[Trials]]] = {}
    tensors = [_comparable(reading.image) for reading in readings]
    for decoder in DECODERS:
        decoder = replace(decoder, color="gray" if tensors[0].shape[2] == 1 else "rgb")
        try:
            images = [decoder.open(example.data, Limits()).picture().array for example in examples]
        except BadSample:  # Pillow has read them all, so this rules out OpenCV alone.
            continue
        key = tuple((image.shape, digest(image.data)) for image in images)
        if key not in groups:
            groups[key] = [], list(map(Trials, images, tensors))
        groups[key][0].append(decoder)
    return list(groups.values())


def _comparable(tensor: NDArray[Any]) -> NDArray[Any]:
    """Types that no recipe writes are searched as float32."""
    with np.errstate(all="ignore"):
        if tensor.dtype.name not in ITEM_BYTES:
            return finite(tensor).astype(np.float32)
        return finite(tensor).astype(tensor.dtype)


def _plain_tensor(reading: Reading) -> Tensor:
    name = reading.image.dtype.name
    keys = {"layout": reading.layout, "dtype": name if name in ITEM_BYTES else "float32"}
    return validate(keys, Tensor, "tensor")


def _coloured(decoder: Decode, finding: Finding) -> Decode:
    return replace(decoder, color="bgr") if finding.swapped else decoder

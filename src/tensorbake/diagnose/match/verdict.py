"""Say in words how good a match is, and what its pairs leave open."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorbake.diagnose.match.many_pairs import FolderMatch
from tensorbake.diagnose.match.recovery import WRITTEN_TYPES, Match, Steps
from tensorbake.diagnose.readings import finite
from tensorbake.recipes.recipe import compile_recipe
from tensorbake.recipes.text import step_yaml
from tensorbake.support.wording import counted, table

MAX_SHOWN = 3
OPTIONAL = ("resize.first", "pad.rounding")


def describe(result: FolderMatch) -> Iterator[str]:
    found, count, failures = result
    pairs = "this pair" if count == 1 else f"all {count:,} pairs"
    if any(len(reading) > 1 for reading in found.readings):
        yield "Of a batch, only the first tensor was compared."
    if not found.exact:
        yield from _distance(found)
    if count > 1 and failures:
        verdict = "No exact match: this recipe" if found.exact else "It"
        yield f"{verdict} holds on {count - len(failures):,} of {count:,} pairs. It fails on:"
        shown = sorted(failures.items())[: 2 * MAX_SHOWN]
        yield table([(f"{image} {tensor.name}", cause) for (image, tensor), cause in shown])
        if len(failures) > len(shown):
            yield f"  and {len(failures) - len(shown):,} more"
    elif failures and found.exact:
        yield "No exact match: the values agree, but the file has another shape, or holds more."
    if failures or not found.exact:
        return
    yield f"Exact: this recipe gives the very bytes of {pairs} ({found.readings[0].describe()})."
    if count > len(found.readings):
        searched = counted(len(found.readings), "telling pair")
        yield f"It was found on {searched}, and holds on {count:,} of {count:,}."
    if count == len(found.readings) and all(
        np.ptp(finite(reading.image), axis=(0, 1)).max() == 0 for reading in found.readings
    ):
        yield "But a tensor of one colour says almost nothing. Use a photograph."
    elif points := list(_open_points(found)):
        yield "Still open, as these give the same bytes here:"
        yield from (f"  {point}" for point in points)
        yield (
            "More pairs narrow this: add a tall image, one with odd sides, one smaller than the "
            "tensor, and one that EXIF rotates."
        )


def _distance(found: Match) -> Iterator[str]:
    errors = np.abs(np.concatenate([part.ravel() for part in found.differences]))
    normalization = compile_recipe(found.steps).normalization
    levels = ""
    if normalization and found.readings[0].image.dtype.kind == "f":
        levels = f" ({errors.max() * max(map(abs, normalization[1])):.3g} pixel levels)"
    yield (
        f"No exact match; this is the nearest. {np.mean(errors > 0):.1%} of the values differ, "
        f"by {errors.mean():.3g} on average and at most {errors.max():.3g}{levels}."
    )
    reading = found.readings[0]
    if count := np.count_nonzero(~np.isfinite(reading.image)):
        yield f"The tensor has {count:,} NaN or infinite values, which were taken for 0."
    if reading.image.dtype.name not in WRITTEN_TYPES:
        yield f"The tensor is {reading.image.dtype}, which no recipe writes."
    if not found.related:
        yield (
            f"Read as {reading.describe()}, the tensor does not seem to show this image. "
            "Check the pairing, and give --shape C,H,W."
        )


def _open_points(found: Match) -> Iterator[str]:
    """What the pairs leave undecided: keys that could differ, then recipes with other steps."""
    values: dict[str, dict[str, None]] = {}
    forms: dict[object, str] = {}
    for other in found.alternatives:
        changed = [step for step in other if step not in found.steps]
        if _form(other) == _form(found.steps) and not any("normalize" in s for s in changed):
            ours, theirs = _keys(found.steps), _keys(other)
            for key in (key for key in theirs | ours if ours.get(key) != theirs.get(key)):
                value = str(theirs.get(key, "left out")).replace("'", "")
                values.setdefault(key, {})[value] = None
        else:
            dropped = [name for name, _ in _form(found.steps) if name not in dict(_form(other))]
            words = [*map(step_yaml, changed), *(f"no {name}" for name in dropped)]
            like = [step["normalize"]["like"] for step in changed if "normalize" in step]
            forms.setdefault((_form(other), *like), "; ".join(words))
    for key, others in values.items():
        more = ", …" if len(others) > 2 * MAX_SHOWN else ""
        yield f"{key} could be {', '.join(list(others)[: 2 * MAX_SHOWN])}{more}"
    yield from list(forms.values())[:MAX_SHOWN]
    if len(forms) > MAX_SHOWN:
        yield f"and {len(forms) - MAX_SHOWN} more of other forms"
    if found.readings[0].image.itemsize < 4 and any("normalize" in s for s in found.steps):
        yield f"the last digits of mean and std, which {found.readings[0].image.dtype} rounds away"


def _form(steps: Steps) -> tuple[tuple[str, tuple[str, ...]], ...]:
    return tuple(
        (name, tuple(key for key in keys if f"{name}.{key}" not in OPTIONAL and key != "passes"))
        for step in steps
        for name, keys in step.items()
    )


def _keys(steps: Steps) -> dict[str, Any]:
    return {f"{n}.{k}": v for step in steps for n, keys in step.items() for k, v in keys.items()}

"""How far two runs' outputs lie apart, whatever their shape and type."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.scoring import Scorer
from tensorbake.evaluation.tasks import Floats

CHUNK = 1 << 20


class Differences(NamedTuple):
    """Per-sample differences between two runs. A value is NaN where it does not apply."""

    cosines: Floats
    largest: Floats  # the largest difference of two values
    agreements: Floats  # the share of the decisions that are the same
    classes: list[tuple[Any, Any]]  # each run's top class, where there is one
    warnings: list[str]

    @property
    def fields(self) -> dict[str, float | None]:
        found = {
            "agreement": self.agreements.mean(),
            "cosine": self.cosines.mean(),
            "max_difference": self.largest.max(),
        }
        return {name: float(value) if np.isfinite(value) else None for name, value in found.items()}

    def ranking(self, *first: Floats) -> list[int]:
        """The samples that changed, most first. A changed decision counts before the cosine."""
        changes = np.nan_to_num([1 - self.cosines, 1 - self.agreements, *first])
        moved = (changes > 1e-12).any(0) | (self.largest > 0)
        return [place for place in np.lexsort(-changes).tolist() if moved[place]]


def differences(one: Scorer, other: Scorer, pairs: Sequence[tuple[range, range]]) -> Differences:
    """`pairs` has each sample's lines in the two manifests."""
    cosines, largest, agreements = np.full((3, len(pairs)), np.nan)
    found = Differences(cosines, largest, agreements, [], [])
    for place, groups in enumerate(pairs):
        try:
            arrays = _paired_arrays(one, other, groups, found.warnings)
            found.cosines[place], found.largest[place] = _distance(arrays)
        except _Unlike as cause:
            if one.task.keys.task == "tensors":
                source = one.inputs.lines[groups[0].start]["source"]
                hints = one.run.type_hint + other.run.type_hint
                raise UserError(f"{source}: the two runs differ in {cause}.{hints}") from None
        a, b = (
            own.task.decision(own.predict(group)) if own.task.decides else None
            for own, group in zip((one, other), groups, strict=True)
        )
        if a is not None and b is not None and np.shape(a) == np.shape(b):
            found.agreements[place] = np.mean(a == b)
        found.classes.append((a, b) if isinstance(a, int) and isinstance(b, int) else (None, None))
    return found


class _Unlike(Exception):
    pass


def _paired_arrays(
    one: Scorer, other: Scorer, groups: tuple[range, range], warnings: list[str]
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    if len(groups[0]) != len(groups[1]):
        raise _Unlike("their tiles")
    for index, other_index in zip(*groups, strict=True):
        ours, theirs = one.run.sample(index), other.run.sample(other_index)
        if len(ours) != len(theirs):
            raise _Unlike(f"their number of outputs: {len(ours)} and {len(theirs)}")
        for a, b in zip(ours.values(), _in_order_of(ours, theirs), strict=True):
            shapes = [[side for side in array.shape if side != 1] for array in (a, b)]
            if a.size != b.size or (min(a.ndim, b.ndim) > 1 and shapes[0] != shapes[1]):
                raise _Unlike(f"the shape of an output: {a.shape} and {b.shape}")
            for own, whole, floats in ((one, a, b), (other, b, a)):
                if _is_quantised(whole, floats) and not warnings:
                    warnings.append(
                        f"{own.run.source.name} gives {whole.dtype}, which is compared as it is. "
                        f"If it is quantised, give its scale and zero point with "
                        f"{own.run.key('scale')} and {own.run.key('zero_point')}."
                    )
            yield a.reshape(-1), b.reshape(-1)


def _in_order_of(ours: Outputs, theirs: Outputs) -> list[NDArray[Any]]:
    """The arrays of `theirs`, matched by name if the names are the same, or else by position."""
    return [theirs[name] for name in (ours if ours.keys() == theirs.keys() else theirs)]


def _is_quantised(whole: NDArray[Any], floats: NDArray[Any]) -> bool:
    kinds = whole.dtype.kind in "iu" and floats.dtype.kind == "f"
    return kinds and bool((floats != np.rint(floats)).any())


def _distance(pairs: Iterator[tuple[NDArray[Any], NDArray[Any]]]) -> tuple[float, float]:
    """The cosine and the largest difference, over the values that are finite in both runs."""
    sums, largest = np.zeros(3), 0.0
    for one, other in pairs:
        for start in range(0, len(one), CHUNK):
            a, b = (np.asarray(own[start : start + CHUNK], np.float64) for own in (one, other))
            if not (finite := np.isfinite(a + b)).all():
                a, b = a[finite], b[finite]
            sums += a @ b, a @ a, b @ b
            largest = max(largest, float(np.abs(a - b).max(initial=0)))
    if not largest:
        return 1.0, 0.0
    lengths = math.sqrt(sums[1]) * math.sqrt(sums[2])
    return min(sums[0] / lengths, 1.0) if lengths else 0.0, largest

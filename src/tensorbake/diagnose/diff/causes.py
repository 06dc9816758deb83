"""Name the likely causes of the difference between two tensors."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.diagnose.locate import brightness, locate, thumbnail
from tensorbake.diagnose.readings import BLOCK_VALUES, PLAIN, TensorReading, finite
from tensorbake.support.digests import digest

Floats = NDArray[np.float64]
UNRELATED = "different pictures"
FARTHEST_SHIFT = 2
MAX_EXAMINED_VALUES = 1 << 22  # In a larger tensor, only a band of rows is examined.
FILTER = "another filter"
SLIGHTLY = "or only its rounding, Pillow's order of `passes`, or the decoder"
SAME_PICTURE = 0.15  # the largest misfit (1 - correlation) between two views of one picture


class Cause(NamedTuple):
    name: str
    detail: str


def explain(first: TensorReading, second: TensorReading) -> list[Cause]:
    """The likely causes. Each is undone before the next is sought, so several can be named."""
    causes = []
    if first.layout != second.layout:
        causes.append(Cause("layout", f"A is {first.layout}, B is {second.layout}"))
    if first.dtype != second.dtype:
        causes.append(Cause("another type", f"A is {first.dtype}, B is {second.dtype}"))
    shapes = f"A is {first.describe()}, B is {second.describe()}"
    if first.layout == PLAIN:
        if len(first) != len(second):
            return [*causes, Cause("another size", shapes)]
        causes += _explain_numbers(first, second)
    else:
        if len(first) != len(second):
            causes.append(Cause("another batch size", shapes))
        if first.shape != second.shape:
            same = likeness(first.image) @ likeness(second.image) > 0.5
            return [*causes, Cause("another size" if same else f"{UNRELATED} and sizes", shapes)]
        causes += _explain_batches(first, second)
    return causes or [Cause("the same values", "only the header, or the sign of zeros, differs")]


def _explain_batches(first: TensorReading, second: TensorReading) -> Iterator[Cause]:
    for blocks in zip(first.blocks(), second.blocks(), strict=False):
        for a, b in zip(*blocks, strict=False):
            if np.array_equal(a, b, equal_nan=True):
                continue
            if len(first) == len(second) > 1 and _contents(first) == _contents(second):
                yield Cause("another order", "the batches hold the same tensors")
            else:
                rows = max(1, MAX_EXAMINED_VALUES // a[0].size)
                top = max(0, min(int((a != b).any(axis=(1, 2)).argmax()), len(a) - rows))
                yield from _explain_values(a[top : top + rows], b[top : top + rows])
            return


def _explain_numbers(first: TensorReading, second: TensorReading) -> Iterator[Cause]:
    """Compare tensors that are not pictures, where only the size of the difference can be told."""
    ab = aa = bb = largest = farthest = 0.0
    odd = {"A": 0, "B": 0}
    for x, y in _aligned_parts(first, second):
        for name, these, those in ("A", x, y), ("B", y, x):
            odd[name] += int(np.count_nonzero(~np.isfinite(these) & np.isfinite(those)))
        a, b = finite(x), finite(y)
        ab, aa, bb = ab + (a * b).sum(), aa + (a * a).sum(), bb + (b * b).sum()
        largest, farthest = max(largest, np.abs(a).max()), max(farthest, np.abs(a - b).max())
    if name := next((name for name in odd if odd[name]), ""):
        yield Cause("values that are not numbers", f"{name} has {odd[name]:,} NaN or infinite")
    elif farthest > max(_precision(first.image), _precision(second.image)) * largest:
        cosine = ab / (math.sqrt(aa) * math.sqrt(bb) or 1)
        detail = "no picture was found, so no step can be blamed; for pictures, give --shape C,H,W"
        yield Cause("other numbers", f"their cosine is {cosine:.6f}; {detail}")
    elif farthest:
        yield Cause("rounding only", f"values differ by at most {farthest:.2g}")


def likeness(image: NDArray[Any]) -> Floats:
    """A thumbnail vector. The dot product of two is near 1 if they show the same picture."""
    return thumbnail(brightness(image, 64), 16)


def measure(first: TensorReading, second: TensorReading) -> str | None:
    if (len(first), first.shape) != (len(second), second.shape):
        return None
    count, total, largest, size = 0, 0.0, 0.0, first.stored.size
    for a, b in _aligned_parts(first, second):
        if np.array_equal(a, b):
            continue
        errors = np.abs(finite(a) - finite(b))
        count += int(np.count_nonzero((a != b) & ((a == a) | (b == b))))  # NaN equals NaN here.
        total, largest = total + errors.sum(), max(largest, errors.max())
    return (
        f"{count:,} of {size:,} values differ, "
        f"by {total / size:.3g} on average and at most {largest:.3g}"
    )


def _aligned_parts(
    first: TensorReading, second: TensorReading
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    for a, b in zip(first.blocks(), second.blocks(), strict=True):
        rows = max(1, BLOCK_VALUES // a[:, 0].size)
        for top in range(0, a.shape[1], rows):
            yield a[:, top : top + rows], b[:, top : top + rows]


def _contents(reading: TensorReading) -> int:
    """A hash of the tensors that does not depend on their order."""
    return sum(int(digest(sample.tobytes()), 16) for block in reading.blocks() for sample in block)


def _explain_values(first: NDArray[Any], second: NDArray[Any]) -> Iterator[Cause]:
    for name, values in ("A", first), ("B", second):
        if count := np.count_nonzero(~np.isfinite(values)):
            yield Cause("values that are not numbers", f"{name} has {count:,} NaN or infinite")
            return
        if not np.ptp(finite(values), axis=(0, 1)).any():
            yield Cause("a blank tensor", f"{name} has one colour throughout")
            return
    a, b = finite(first), finite(second)
    precision = max(_precision(first), _precision(second))
    if np.abs(a - b).max() > precision * np.abs(a).max():
        if _misfit(a, b[:, ::-1]) < min(SAME_PICTURE, _misfit(a, b) / 4):
            yield Cause("mirrored", "left and right are exchanged")
            b = b[:, ::-1]
        shift = _best_shift(a, b)
        near_a, near_b = _overlap(a, b, *shift)
        if _misfit(near_a, near_b[..., ::-1]) < min(SAME_PICTURE, _misfit(near_a, near_b) * 0.7):
            yield Cause("swapped channels", "one is RGB, the other BGR")
            b = b[..., ::-1]
        if shift != (0, 0) and (_misfit(*_overlap(a, b, *shift)) < _misfit(a, b) / 5):
            yield _shift_cause(*shift)
            a, b = _overlap(a, b, *shift)
        elif (inner := _without_padding(a, b)) is not None:
            yield Cause("another padding value", f"{_row(a[-1, -1])} in A, {_row(b[-1, -1])} in B")
            a, b = inner
    yield from _explain_aligned(a, b, precision)


def _explain_aligned(a: Floats, b: Floats, precision: float) -> Iterator[Cause]:
    largest = np.abs(a - b).max()
    if largest <= precision * np.abs(a).max():
        if largest:
            yield Cause("rounding only", f"the same pixels; values differ by at most {largest:.2g}")
        return
    gain, bias = _fit(a, b)
    level = np.array([_level(b[..., channel]) for channel in range(b.shape[2])])
    if np.all(np.abs(a * gain + bias - b) < 0.45 * level):
        yield _statistics_cause(gain, bias)
        return
    if _misfit(a, b) > 1e-3 and (reframed := _reframing(a, b)):
        yield reframed
        return
    # Filters change the contrast of detail, but not of broad areas.
    gain, bias = _fit(_blocks(a), _blocks(b))
    drift = np.abs(a.mean(axis=(0, 1)) - b.mean(axis=(0, 1)))
    if np.abs(gain - 1).max() > 0.03 or np.any(drift > 1.5 * level + 0.02 * b.std(axis=(0, 1))):
        yield _statistics_cause(gain, bias)
        a = a * gain + bias
    levels = np.abs(a - b) / level
    detail = f"pixels are {levels.mean():.2g} levels apart, and at most {levels.max():.0f}"
    if levels.max() < 1.5:
        detail = f"{SLIGHTLY}: no pixel is more than one level apart"
    elif levels.mean() < 0.4:
        detail = f"{SLIGHTLY}: {detail}"
    yield Cause(FILTER, detail)


def _reframing(a: Floats, b: Floats) -> Cause | None:
    """The cause, if `a` and `b` show different parts of one picture, or different pictures."""
    (wider, window), _ = sorted(
        [("A", locate(a, b)), ("B", locate(b, a))], key=lambda found: found[1].misfit
    )
    if window.misfit > SAME_PICTURE:
        return Cause(UNRELATED, f"their correlation is {1 - _misfit(a, b):.2f}")
    height, width = a.shape[:2]
    high, wide = window.bottom - window.top, window.right - window.left
    if max(abs(high - 1) * height, abs(wide - 1) * width) > 0.55:
        detail = f"the other shows {high:.1%} of {wider}'s height and {wide:.1%} of its width"
        return Cause("another resize or crop", detail)
    sign = -1 if wider == "A" else 1
    down, right = sign * window.top * height, sign * window.left * width
    if max(abs(down), abs(right)) > 0.75:
        name, detail = _shift_cause(round(down), round(right))
        return Cause(name, f"{detail}, and the filter or the size differs too")
    return None


def _precision(values: NDArray[Any]) -> float:
    """The relative error that another order of arithmetic leaves in this type."""
    return (1.1e-3 if values.itemsize == 2 else 1e-6) if values.dtype.kind == "f" else 0.0


def _level(values: Floats) -> float:
    """The step between neighbouring values, which corresponds to one 8-bit pixel level."""
    gaps = np.diff(np.unique(values))
    return float(np.median(gaps) if 0 < len(gaps) <= 256 else np.ptp(values) / 255 or 1)


def _centred(image: Floats) -> Floats:
    step = max(1, len(image) // 128)
    rows = image[::step].reshape(-1, image.shape[2])
    centred: Floats = rows - rows.mean(axis=0)
    return centred


def _misfit(a: Floats, b: Floats) -> float:
    """1 minus the mean correlation of the channels."""
    x, y = _centred(a), _centred(b)
    spread = np.sqrt(np.square(x).sum(axis=0) * np.square(y).sum(axis=0))
    return float(max(1e-12, 1 - np.mean((x * y).sum(axis=0) / (spread + 1e-30))))


def _fit(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Each channel's gain and bias from `a` to `b`."""
    x, y = _centred(a), _centred(b)
    gain = ((x * y).sum(axis=0) + 1e-30) / (np.square(x).sum(axis=0) + 1e-30)
    return gain, b.mean(axis=(0, 1)) - gain * a.mean(axis=(0, 1))


def _blocks(image: Floats) -> Floats:
    side = max(1, min(image.shape[:2]) // 8)
    rows, columns = image.shape[0] // side, image.shape[1] // side
    cut = image[: rows * side, : columns * side].reshape(rows, side, columns, side, -1)
    means: Floats = cut.mean(axis=(1, 3))
    return means


def _overlap(a: Floats, b: Floats, down: int, right: int) -> tuple[Floats, Floats]:
    """The parts of `a` and `b` that coincide if B's picture is shifted by `down` and `right`."""
    height, width = a.shape[0] - abs(down), a.shape[1] - abs(right)
    return (
        a[max(0, -down) :, max(0, -right) :][:height, :width],
        b[max(0, down) :, max(0, right) :][:height, :width],
    )


def _best_shift(a: Floats, b: Floats) -> tuple[int, int]:
    reach = min(FARTHEST_SHIFT, min(a.shape[:2]) // 4)
    offsets = sorted(range(-reach, reach + 1), key=abs)
    grey_a, grey_b = (image.mean(axis=2, keepdims=True) for image in (a, b))
    shifts = [(down, right) for down in offsets for right in offsets]
    return min(shifts, key=lambda shift: _misfit(*_overlap(grey_a, grey_b, *shift)))


def _without_padding(a: Floats, b: Floats) -> tuple[Floats, Floats] | None:
    """Both images without their plain margin, if the margin alone spoils their correlation."""
    varied = ((a != a[-1, -1]) | (b != b[-1, -1])).any(axis=2)
    rows, columns = np.flatnonzero(varied.any(axis=1)), np.flatnonzero(varied.any(axis=0))
    inside = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    return (a[inside], b[inside]) if _misfit(a[inside], b[inside]) < _misfit(a, b) / 10 else None


def _shift_cause(down: int, right: int) -> Cause:
    far = max(abs(down), abs(right))
    ways = [f"{abs(down)} {'down' if down > 0 else 'up'}"] * bool(down)
    ways += [f"{abs(right)} {'right' if right > 0 else 'left'}"] * bool(right)
    name = "a shift of one pixel" if far == 1 else f"a shift of {far} pixels"
    return Cause(name, f"B's picture lies {' and '.join(ways)}; check the crop's or pad's rounding")


def _statistics_cause(gain: Floats, bias: Floats) -> Cause:
    return Cause("other statistics", f"mean or std: B = A * {_row(gain)} + {_row(bias)}")


def _row(values: Floats) -> str:
    return f"[{', '.join(f'{round(float(value), 6) + 0:.5g}' for value in values)}]"

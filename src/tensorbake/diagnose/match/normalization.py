"""Find the `normalize` and `tensor` keys that turn known pixels into known values."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.optimize import linprog

from tensorbake.steps.normalize import ON_UNIT_SCALE, Normalize
from tensorbake.steps.tensor import QUANTISED, Tensor

# The ways in which libraries compute a normalisation, the commonest first.
ARITHMETICS = (
    Normalize(like="torchvision", mean=0, std=1),
    Normalize(like="numpy", precision="float32", mean=0, std=1),
    Normalize(like="mmcv", mean=0, std=1),
    Normalize(like="numpy", precision="float64", mean=0, std=1),
    Normalize(like="torchvision", precision="float64", mean=0, std=1),
    Normalize(like="caffe", mean=0, std=1),
    Normalize(like="paddle", mean=0, std=1),
    Normalize(like="mmcv", precision="float64", mean=0, std=1),
)
KNOWN = (  # common means and standard deviations, on the 0-1 scale
    ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ((0.406, 0.456, 0.485), (0.225, 0.224, 0.229)),
    ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
)
MAX_DIGITS = 13


class Channel(NamedTuple):
    """Pixel values, and what each of them became."""

    x: NDArray[Any]
    y: NDArray[Any]


class Values(NamedTuple):
    normalize: Normalize | None
    tensor: Tensor

    def compute(self, pixels: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            return self.tensor.compute(self.normalize.compute(pixels) if self.normalize else pixels)

    def explains(self, channels: Sequence[Channel]) -> bool:
        return all(
            _same(self.compute(x[:, None].repeat(len(channels), axis=1))[:, index], y).all()
            for index, (x, y) in enumerate(channels)
        )


def exact_values(channels: Sequence[Channel], plain: Tensor) -> list[Values]:
    """The keys that give the values exactly, simplest first.

    Any two results differ for some pixel value that was not seen.
    """
    ramp = np.arange(256, dtype=np.uint8)[:, None].repeat(len(channels), axis=1)
    distinct: dict[bytes, Values] = {}
    for values in _exact_in_each_arithmetic(channels, plain):
        distinct.setdefault(values.compute(ramp).tobytes(), values)
    return list(distinct.values())


def _exact_in_each_arithmetic(channels: Sequence[Channel], plain: Tensor) -> list[Values]:
    integers = channels[0].y.dtype.kind != "f"
    simple = [Values(None, plain)]
    if plain.dtype == "int8":
        simple.append(Values(None, replace(plain, scale=1.0, zero_point=-128)))
    if found := [values for values in simple if values.explains(channels)]:
        return found
    if integers and plain.dtype not in QUANTISED:
        return []
    lines = [_estimates(channel) for channel in channels]
    if found := [one for one in _known(lines, plain, integers) if one.explains(channels)]:
        return found

    tensor = replace(plain, scale=1.0, zero_point=0) if integers else plain
    ranked = []
    for rank, arithmetic in enumerate(ARITHMETICS):
        solved = [_solve(arithmetic, tensor, *both) for both in zip(channels, lines, strict=True)]
        if all(solved):
            digits, means, stds = zip(*filter(None, solved), strict=True)
            values = Values(replace(arithmetic, mean=means, std=stds), tensor)
            ranked.append((sum(digits), rank, values))
    return [values for *_, values in sorted(ranked) if _is_valid(values)]


def nearest_values(channels: Sequence[Channel], plain: Tensor) -> Values:
    """Known statistics if they fit within the noise, or else a fitted line for each channel."""
    if "int" in plain.dtype and plain.dtype not in QUANTISED:
        return Values(None, plain)
    tensor = plain if channels[0].y.dtype.kind == "f" else replace(plain, scale=1.0, zero_point=0)
    lines = [_line(x.astype(np.float64), y.astype(np.float64)) for x, y in channels]
    means, stds = (tuple(round(line[part], 4) for line in lines) for part in (0, 1))
    fitted = Values(replace(ARITHMETICS[1], mean=means, std=stds), tensor)

    def error(values: Values) -> float:
        made = (values.compute(x[:, None].repeat(len(channels), axis=1)) for x, _ in channels)
        pairs = enumerate(zip(made, channels, strict=True))
        return sum(np.square(a[:, c] - b.y.astype(np.float64)).mean() for c, (a, b) in pairs)

    known = _known([[line] for line in lines], plain, tensor is not plain)
    errors = {values: error(values) for values in [Values(None, plain), *known]}
    # The arithmetics differ by far less than this margin, so the commonest one is taken.
    least = min(errors.values())
    simple = next(values for values in errors if errors[values] <= 1.01 * least + 1e-10)
    return simple if least <= 1.2 * error(fitted) + 1e-10 else fitted


def _is_valid(values: Values) -> bool:
    """False if a 0-1 arithmetic has means on the 0-255 scale, which `normalize` refuses."""
    normalize = values.normalize
    return not normalize or _unit(normalize) == 1 or bool(np.max(normalize.mean) <= 2)


def _unit(arithmetic: Normalize) -> int:
    return 255 if arithmetic.like in ON_UNIT_SCALE else 1


def _known(
    lines: Sequence[Sequence[tuple[float, float]]], plain: Tensor, integers: bool
) -> Iterator[Values]:
    for mean, std in KNOWN:
        tensors = [plain]
        if integers:
            # y = (x - m) / s is (x - 255 * mean) / (255 * std) / scale + zero_point.
            m, s = np.mean([line[-1] for line in lines], axis=0)
            scale = abs(s) / (255 * np.mean(std[: len(lines)]))
            zero = round((255 * np.mean(mean[: len(lines)]) - m) / s)
            limits = np.iinfo(plain.dtype)
            tensors = [
                replace(plain, scale=float(near), zero_point=zero)
                for digits in range(1, 6)
                for near in _around(scale, digits - 1 - int(np.floor(np.log10(scale))), 4)
                if near > 0 and limits.min <= zero <= limits.max
            ]
        for arithmetic in ARITHMETICS:
            factor = 255 / _unit(arithmetic)
            means, stds = (
                tuple(round(value * factor, 10) for value in part[: len(lines)])
                for part in (mean, std)
            )
            normalize = replace(arithmetic, mean=means, std=stds)
            yield from (Values(normalize, tensor) for tensor in tensors)


def _solve(
    arithmetic: Normalize, tensor: Tensor, channel: Channel, lines: Sequence[tuple[float, float]]
) -> tuple[int, float, float] | None:
    """(digits, mean, std): the shortest decimals near an estimate that give every value."""
    unit = _unit(arithmetic)
    for digits in range(1, MAX_DIGITS + 1):
        for mean, std in lines:
            places = digits + (2 if unit > 1 else 0) - 2
            means, stds = _around(mean / unit, places, 3), _around(std / unit, places, 3)
            if arithmetic.like == "caffe":  # Caffe's users give 1 / std, such as 0.017.
                factors = _around(1 / std, digits + 1, 1)
                stds = np.append(stds, 1 / factors[factors != 0])
            if found := _first_that_fits(arithmetic, tensor, channel, means, stds):
                return digits, *found
    # Statistics computed from data have all their digits: try the neighbouring float32 values.
    mean, std = lines[0][0] / unit, lines[0][1] / unit
    step = max(float(np.spacing(np.float32(abs(mean)))), 1e-7 / unit)
    offsets = np.array(sorted(range(-40, 41), key=abs))
    means = (mean + offsets * step).astype(np.float32)
    stds = (std + offsets[:13] * np.spacing(np.float32(abs(std)))).astype(np.float32)
    shortest = (np.array([float(str(value)) for value in part]) for part in (means, stds))
    found = _first_that_fits(arithmetic, tensor, channel, *shortest)
    return (MAX_DIGITS, *found) if found else None


def _around(value: float, places: int, reach: int) -> NDArray[np.float64]:
    """Decimals with that many places, the nearest first."""
    offsets = sorted(range(-reach, reach + 1), key=abs)
    return np.array([round(float(value) + n * 10.0**-places, places) + 0.0 for n in offsets])


def _first_that_fits(
    arithmetic: Normalize, tensor: Tensor, channel: Channel, means: Any, stds: Any
) -> tuple[float, float] | None:
    """The first (mean, std) that gives every value of `channel`.

    Each combination is treated as a separate channel, so that one call computes them all.
    """
    means, stds = (grid.ravel() for grid in np.meshgrid(means, stds[stds != 0]))
    values = Values(replace(arithmetic, mean=tuple(means), std=tuple(stds)), tensor)
    made = values.compute(channel.x[:, None])
    fits = np.flatnonzero(_same(made, channel.y[:, None]).all(axis=0))
    return (float(means[fits[0]]), float(stds[fits[0]])) if len(fits) else None


def _same(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    result: NDArray[np.bool_] = (a == b) & (np.signbit(a) == np.signbit(b))
    return result


def _line(x: NDArray[Any], y: NDArray[Any]) -> tuple[float, float]:
    """(mean, std) of the least-squares line y = (x - mean) / std."""
    centred = x - x.mean()
    slope = centred @ (y - y.mean()) / (centred @ centred or 1)
    slope = slope if abs(slope) > 1e-12 else 1.0
    return float(x.mean() - y.mean() / slope), float(1 / slope)


def _estimates(channel: Channel) -> list[tuple[float, float]]:
    """Two estimates of (mean, std).

    The first is the least-squares line. The second, if there is one, is the line that lies deepest
    inside every value's rounding interval.
    """
    x, y = channel.x.astype(np.float64), channel.y.astype(np.float64)
    if channel.y.dtype.kind == "f":
        half = np.spacing(np.maximum(np.abs(channel.y), 1e-4)).astype(np.float64) / 2
        capped = floored = np.zeros(len(y), bool)
    else:
        limits = np.iinfo(channel.y.dtype)
        half, capped, floored = np.full(len(y), 0.5), y == limits.max, y == limits.min
    free = ~(capped | floored)
    mean, std = _line(x[free], y[free]) if free.any() else _line(x, y)
    # The unknowns are corrections to that line, in units that keep the solver accurate.
    unit = np.median(half)
    excess = (y - (x - mean) / std) / half
    terms = np.stack([x / 255, np.ones_like(x)], axis=1) * (unit / half)[:, None]
    sides = np.vstack([terms[~capped], -terms[~floored]])
    fit = linprog(
        [0, 0, 1],
        A_ub=np.hstack([sides, -np.ones((len(sides), 1))]),
        b_ub=np.concatenate([excess[~capped], -excess[~floored]]),
        bounds=[(None, None), (None, None), (0, None)],
    )
    slope = 1 / std + fit.x[0] * unit / 255 if fit.success else 0
    if abs(slope) < 1e-12:
        return [(mean, std)]
    return [(mean, std), (float((mean / std - fit.x[1] * unit) / slope), float(1 / slope))]

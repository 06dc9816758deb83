"""Read a tensor file whose type, layout and shape may be unknown.

The right reading is the one that looks most like a picture: neighbours have similar values.
"""

import io
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError

Shape = tuple[int, int, int]  # channels, height, width
RAW_TYPES = ("float32", "float16", "uint8", "int8", "float64")
SHORTEST_SIDE = 4
PLACES = np.random.default_rng(0).random((2, 3000))
MOST_LEVELS = 3 * 257 + 1  # 256 pixel values and the padding, in each channel.


class Reading(NamedTuple):
    """`samples` is (batch, height, width, channels), whatever the file's `layout`."""

    samples: NDArray[Any]
    layout: str

    @property
    def image(self) -> NDArray[Any]:
        first: NDArray[Any] = self.samples[0]
        return first

    @property
    def kind(self) -> object:
        """What one recipe gives all its tensors: a type, a layout and a number of channels."""
        return self.samples.dtype, self.layout, self.samples.shape[3]

    def describe(self) -> str:
        count, height, width, channels = self.samples.shape
        sides = (channels, height, width) if self.layout == "chw" else (height, width, channels)
        batch = f"{count} of " if count > 1 else ""
        return f"{batch}{self.samples.dtype} {self.layout} {'x'.join(map(str, sides))}"


def parse_shape(text: str | None) -> Shape | None:
    """Accept C,H,W, and what people type instead: H,W,C, a leading batch size, or `x`."""
    if text is None:
        return None
    words = text.strip("()[] ").lower().replace("x", ",").split(",")
    sides = [int(word) if word.strip().isdecimal() else 0 for word in words]
    if len(sides) in (3, 4) and all(sides):
        a, b, c = sides[-3:]
        if a in (1, 3):
            return a, b, c
        if c in (1, 3):
            return c, a, b
    raise UserError(f"--shape {text}: expected C,H,W with 1 or 3 channels, such as 3,224,224")


def read_tensor(path: Path, shape: Shape | None = None, dtype: str | None = None) -> list[Reading]:
    """The ways to read the file, likeliest first. `dtype` is a hint for raw files."""
    data = path.read_bytes()
    if not data:
        raise UserError(f"{path}: the file is empty")
    if data.startswith(b"\x93NUMPY") or path.suffix.lower() == ".npy":
        readings = _npy_readings(path, data, shape)
    else:
        arrays = [
            np.frombuffer(data, name)
            for name in ([dtype] if dtype else RAW_TYPES)
            if len(data) % np.dtype(name).itemsize == 0
        ]
        arrays = [array for array in arrays if dtype or _is_plausible(array)]
        readings = [reading for array in arrays for reading in _flat_readings(array, shape)]
    if not readings and shape:
        raise UserError(
            f"{path}: its {len(data):,} bytes hold no whole number of tensors of shape "
            f"{','.join(map(str, shape))}, in any of {', '.join(RAW_TYPES)}"
        )
    if not readings:
        raise UserError(f"{path}: its {len(data):,} bytes form no image. Give --shape C,H,W.")
    shortlist = _smoothest_of_each_kind(readings, places=150, kept=6)
    return _smoothest_of_each_kind(shortlist, places=len(PLACES[0]), kept=2)


def _smoothest_of_each_kind(readings: list[Reading], places: int, kept: int) -> list[Reading]:
    """Scores compare well within a kind, but less well between kinds, so none is ruled out."""
    seen: Counter[object] = Counter()
    best = []
    for reading in sorted(readings, key=lambda reading: _roughness(reading, places)):
        seen[reading.kind] += 1
        if seen[reading.kind] <= kept:
            best.append(reading)
    return best


def _npy_readings(path: Path, data: bytes, shape: Shape | None) -> list[Reading]:
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # A damaged header reaches Python's own parser.
        raise UserError(f"{path}: not a readable .npy file: {error}") from None
    if array.dtype.kind not in "fiu" or not array.size:
        raise UserError(f"{path}: holds {array.size} of {array.dtype}, not an image's numbers")
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    if shape or array.squeeze().ndim < 2:
        return list(_flat_readings(array.ravel(), shape))
    readings = []
    if array.ndim > 2 and array.shape[-3] in (1, 3):
        readings.append(_arrange(array, "chw", array.shape[-3:]))
    if array.ndim > 2 and array.shape[-1] in (1, 3):
        readings.append(_arrange(array, "hwc", (array.shape[-1], *array.shape[-3:-1])))
    return readings or [_arrange(array, "chw", (1, *array.shape[-2:]))]


def _is_plausible(array: NDArray[Any]) -> bool:
    if array.dtype.kind != "f":
        return True
    with np.errstate(invalid="ignore"):
        sizes = np.abs(array[:: max(1, len(array) // 50_000) | 1].astype(np.float64))
        return bool(np.mean((sizes == 0) | ((sizes > 1e-9) & (sizes < 2e4))) > 0.99)


def _flat_readings(array: NDArray[Any], shape: Shape | None) -> Iterator[Reading]:
    for sides in [shape] if shape else _shapes_of(len(array)):
        if len(array) % math.prod(sides) == 0:
            for layout in ("chw", "hwc") if sides[0] > 1 else ("chw",):
                yield _arrange(array, layout, sides)


def _shapes_of(count: int) -> Iterator[Shape]:
    for channels in (3, 1):
        area, rest = divmod(count, channels)
        for side in range(SHORTEST_SIDE, 0 if rest else math.isqrt(area) + 1):
            if area % side == 0:
                yield from {(channels, side, area // side), (channels, area // side, side)}


def _arrange(array: NDArray[Any], layout: str, shape: tuple[int, ...]) -> Reading:
    channels, height, width = shape
    if layout == "chw":
        return Reading(array.reshape(-1, channels, height, width).transpose(0, 2, 3, 1), layout)
    return Reading(array.reshape(-1, height, width, channels), layout)


def _roughness(reading: Reading, count: int) -> float:
    """Neighbours' differences over the values' spread, at `count` fixed places."""
    image = reading.image
    height, width, channels = image.shape
    y, x = (PLACES[:, :count] * [[height - 1], [width - 1]]).astype(int)
    below, right = np.minimum(y + 1, height - 1), np.minimum(x + 1, width - 1)
    with np.errstate(invalid="ignore"):
        values = image[np.array([y, below, y]), np.array([x, x, right])].astype(np.float64)
    here, *neighbours = np.where(np.isfinite(values), values, 0)
    spread = np.abs(here - here.mean()).mean()  # Over all channels, so the same in every layout.
    if not spread:
        return 2.0
    score = float(sum(np.abs(here - near).mean() for near in neighbours) / 2 / spread)
    # Wrong widths are many, and most are extreme.
    score *= max(1, height / width / 3, width / height / 8) ** 0.15
    if channels == 1:
        return score
    # Three planes also read smoothly as one tall grey image, so alike channels earn a bonus...
    alike = here.sum(axis=1).var() > 1.5 * here.var(axis=0).sum()
    # ...unless they are a grey image's columns, where the last is the next pixel's neighbour.
    gaps = np.abs(neighbours[1][:, :1] - here).mean(axis=0)
    return score * (0.6 if alike and gaps[2] > 0.85 * gaps[0] else 1.1)

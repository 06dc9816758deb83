"""Read a tensor file whose type, layout and shape may be unknown.

The right reading is the one that looks most like a picture, in that neighbouring values are
similar. If no reading looks like a picture, as for a model's output, the file is plain numbers.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.diagnose.stored import (
    MAX_LOADED_BYTES,
    NPY_SIGNATURE,
    Stored,
    open_npy,
    wide_type,
)
from tensorbake.errors import UserError

Shape = tuple[int, int, int]  # channels, height, width
RAW_TYPES = ("float32", "float16", "uint8", "int8", "float64")
SHORTEST_SIDE = 4
PLACES = np.random.default_rng(0).random((2, 3000))
MAX_LEVELS = 3 * 257 + 1  # 256 pixel values and the padding, in each channel.
BLOCK_VALUES = 1 << 20
# Roughness, the difference between neighbours divided by the values' spread, is about 1.4 for noise
# and 0.3 for photographs. Values that seldom repeat did not come straight from pixels, so they must
# be smoother to count as a picture.
ROUGHEST_PICTURE, ROUGHEST_WITHOUT_REPEATS = 1.0, 0.5
FEWEST_PIXELS = 256
PLAIN = "plain"  # The layout of numbers that form no picture.


@dataclass(frozen=True, eq=False)
class TensorReading:
    """A file read as a batch of tensors, each (height, width, channels) whatever `layout` is."""

    stored: Stored
    layout: str = PLAIN
    shape: Shape = (1, 1, 1)
    is_declared: bool = False  # Whether the user or the file says that these are pictures.

    def __len__(self) -> int:
        return self.stored.size // math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype.newbyteorder("=")

    @functools.cached_property
    def image(self) -> NDArray[Any]:
        first: NDArray[Any] = self.samples(0, 1)[0]
        return first

    @property
    def kind(self) -> object:
        """What one recipe gives all its tensors: a type, a layout and a number of channels."""
        return self.dtype, self.layout, self.shape[0]

    @property
    def is_picture(self) -> bool:
        if self.is_declared or self.shape[1] * self.shape[2] < FEWEST_PIXELS:
            return self.is_declared
        with np.errstate(all="ignore"):
            total = self.image.sum(dtype=np.float64)
        if self.dtype.kind == "f" and self.image.min() >= 0 and abs(total - 1) < 0.01:
            return False  # These are probabilities.
        some = self.stored.read(0, self.image.size)[:: self.image.size // 3000 + 1]
        repeats = len(np.unique(some)) < 0.3 * len(some)
        here, *neighbours = _neighbourhoods(self.image, len(PLACES[0]))
        spread = np.abs(here - here.mean()).mean()
        most = spread * (ROUGHEST_PICTURE if repeats else ROUGHEST_WITHOUT_REPEATS)
        return all(np.abs(here - near).mean() < most for near in neighbours)

    def samples(self, start: int, count: int) -> NDArray[Any]:
        channels, height, width = self.shape
        each = channels * height * width
        values = self.stored.read(start * each, count * each)
        if self.layout == "chw":
            return values.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
        return values.reshape(-1, height, width, channels)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """All the tensors, a few at a time."""
        count = max(1, BLOCK_VALUES // math.prod(self.shape))
        return (self.samples(start, count) for start in range(0, len(self), count))

    def describe(self) -> str:
        if self.layout == PLAIN:
            return f"{len(self):,} values of {self.dtype}"
        channels, height, width = self.shape
        sides = (channels, height, width) if self.layout == "chw" else (height, width, channels)
        batch = f"{len(self)} of " if len(self) > 1 else ""
        return f"{batch}{self.dtype} {self.layout} {'x'.join(map(str, sides))}"


def parse_shape(text: str | None) -> Shape | None:
    """Parse `--shape`: C,H,W or H,W,C, with an optional batch size, and commas or `x`."""
    if text is None:
        return None
    words = text.strip("()[] ").lower().replace("x", ",").split(",")
    sides = [int(word) if word.strip().isdecimal() and len(word) < 20 else 0 for word in words]
    if len(sides) in (3, 4) and all(sides):
        a, b, c = sides[-3:]
        if a in (1, 3):
            return a, b, c
        if c in (1, 3):
            return c, a, b
    raise UserError(f"--shape {text}: expected C,H,W with 1 or 3 channels, such as 3,224,224")


def read_tensor(
    path: Path, shape: Shape | None = None, dtype: str | None = None
) -> list[TensorReading]:
    """The ways to read the file, likeliest first. `dtype` is a hint for raw files."""
    if not path.is_file():
        path.stat()
        raise UserError(f"{path}: not a file")
    with path.open("rb") as file:
        start, size = file.read(len(NPY_SIGNATURE)), path.stat().st_size
    if not size:
        raise UserError(f"{path}: the file is empty")
    if start == NPY_SIGNATURE or path.suffix.lower() == ".npy":
        stored, sides = open_npy(path)
        choices = [stored]
        readings = list(_flat_readings(stored, shape) if shape else _shaped_readings(stored, sides))
    else:
        choices = _raw_choices(path, size, shape, dtype)
        readings = [reading for stored in choices for reading in _flat_readings(stored, shape)]
    if not readings and (shape or not choices):
        raise UserError(
            f"{path}: its {size:,} bytes hold no whole number of tensors of shape "
            f"{','.join(map(str, shape or ()))} in {' or '.join(str(c.dtype) for c in choices)}"
        )
    readings = [r for r in readings if math.prod(r.shape) * r.dtype.itemsize <= MAX_LOADED_BYTES]
    if len(readings) > 1:
        shortlist = _smoothest_of_each_kind(readings, places=150, kept=6)
        readings = _smoothest_of_each_kind(shortlist, places=len(PLACES[0]), kept=2)
    return readings or [TensorReading(choices[0])]


def _raw_choices(path: Path, size: int, shape: Shape | None, dtype: str | None) -> list[Stored]:
    def as_type(name: str) -> list[Stored]:
        count, rest = divmod(size, np.dtype(name).itemsize)
        return [] if rest else [Stored(path, 0, np.dtype(name), count)]

    # A file with exactly one byte for each value of the declared shape cannot have a wider type.
    if not dtype and not (shape and math.prod(shape) == size):
        dtype = wide_type(path, size)
    if dtype:
        return as_type(dtype)
    return [stored for name in RAW_TYPES for stored in as_type(name) if _is_plausible(stored)]


def _smoothest_of_each_kind(
    readings: list[TensorReading], places: int, kept: int
) -> list[TensorReading]:
    """The `kept` smoothest readings of each kind. Scores compare poorly between kinds."""
    seen: Counter[object] = Counter()
    best = []
    for reading in sorted(readings, key=lambda reading: _roughness(reading, places)):
        seen[reading.kind] += 1
        if seen[reading.kind] <= kept:
            best.append(reading)
    return best


def _shaped_readings(stored: Stored, sides: tuple[int, ...]) -> Iterator[TensorReading]:
    if sum(side > 1 for side in sides) < 2:
        yield from _flat_readings(stored, None)
        return
    a, b, c = (1, *sides)[-3:]
    shapes = {"chw": (a, b, c), "hwc": (c, a, b)} if len(sides) > 2 else {}
    shapes = {layout: shape for layout, shape in shapes.items() if shape[0] in (1, 3)}
    for layout, shape in (shapes or {"chw": (1, b, c)}).items():
        # A model's output may also have an axis of 1, but seldom one of 3 beside two long ones.
        yield TensorReading(stored, layout, shape, shape[0] == 3 and min(shape[1:]) > SHORTEST_SIDE)


def _is_plausible(stored: Stored) -> bool:
    if stored.dtype.kind != "f":
        return True
    starts = range(0, stored.size, max(500, stored.size // 100))
    with np.errstate(invalid="ignore"):
        sizes = np.abs(np.concatenate([stored.read(at, 500) for at in starts]).astype(np.float64))
        return bool(np.mean((sizes == 0) | ((sizes > 1e-9) & (sizes < 2e4))) > 0.99)


def _flat_readings(stored: Stored, shape: Shape | None) -> Iterator[TensorReading]:
    if not shape:
        if stored.size * stored.dtype.itemsize > MAX_LOADED_BYTES:
            return
        stored = stored._replace(loaded=stored.read(0, stored.size))
    for sides in [shape] if shape else _shapes_of(stored.size):
        if stored.size % math.prod(sides) == 0:
            for layout in ("chw", "hwc") if sides[0] > 1 else ("chw",):
                yield TensorReading(stored, layout, sides, is_declared=bool(shape))


def _shapes_of(count: int) -> Iterator[Shape]:
    for channels in (3, 1):
        area, rest = divmod(count, channels)
        for side in range(SHORTEST_SIDE, 0 if rest else math.isqrt(area) + 1):
            if area % side == 0:
                yield from {(channels, side, area // side), (channels, area // side, side)}


def _neighbourhoods(image: NDArray[Any], count: int) -> NDArray[np.float64]:
    """The pixels at `count` fixed places, those below them, and those to their right."""
    height, width = image.shape[:2]
    y, x = (PLACES[:, :count] * [[height - 1], [width - 1]]).astype(int)
    below, right = np.minimum(y + 1, height - 1), np.minimum(x + 1, width - 1)
    return finite(image[np.array([y, below, y]), np.array([x, x, right])])


def finite(values: NDArray[Any]) -> NDArray[np.float64]:
    """A copy on which sums of squares stay finite, even in float32."""
    with np.errstate(all="ignore"):
        copy = np.nan_to_num(values.astype(np.float64), copy=False, posinf=0, neginf=0)
    return np.clip(copy, -1e15, 1e15, out=copy)


def _roughness(reading: TensorReading, count: int) -> float:
    """Neighbours' differences over the values' spread, at `count` fixed places."""
    channels, height, width = reading.shape
    here, *neighbours = _neighbourhoods(reading.image, count)
    spread = np.abs(here - here.mean()).mean()  # across channels, so equal in every layout
    if not spread:
        return 2.0
    score = float(sum(np.abs(here - near).mean() for near in neighbours) / 2 / spread)
    # Penalise extreme aspect ratios, which most wrong widths give.
    score *= math.pow(max(1, height / width / 3, width / height / 8), 0.15)
    if channels == 1:
        return score
    # Three planes also read smoothly as one tall grey image, so correlated channels earn a bonus...
    alike = here.sum(axis=1).var() > 1.5 * here.var(axis=0).sum()
    # ...unless they are really three adjacent columns of a grey image. Then the last channel is the
    # one closest to the next pixel's first.
    gaps = np.abs(neighbours[1][:, :1] - here).mean(axis=0)
    return score * (0.6 if alike and gaps[2] > 0.85 * gaps[0] else 1.1)

"""Read a run's scores for each sample, and refuse outputs of the wrong size."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbake.api import BuiltTarget
from tensorbake.errors import DAMAGED_NPY, UserError
from tensorbake.support.text import read_text
from tensorbake.support.wording import counted, table
from tensorbake.tools.score.pairing import SUFFIXES, pair_outputs

MAX_SHOWN = 10
# With more top classes beyond the target's, the rows are misread or the labels are not the model's.
MAX_STRAY = 0.25
# With this many distinct low halves, real float32 values would show one that is no small float16.
TELLING_VALUES = 128
# No score is this large, while the low half of a float64 often is when read as a float32.
LARGEST_SCORE = 1e15


class Options(NamedTuple):
    dtype: str | None = None  # of raw files
    output: str | None = None  # which of several
    classes: int | None = None


class _Batch(NamedTuple):
    path: Path
    samples: int
    places: int  # its samples and its padding


class Run:
    def __init__(self, built: BuiltTarget, path: Path, options: Options) -> None:
        self.path, self._options = path, options
        self.warnings: list[str] = []
        if not path.exists():
            raise UserError(f"{path}: no such folder or file")
        if path.is_file() and not (path.suffix.lower() in SUFFIXES or options.dtype):
            raise UserError(
                f"{path}: outputs are read as {', '.join(SUFFIXES)}. If this file holds raw "
                "values, name their type with --dtype."
            )
        self._batches = _batches(built, path, options.output)
        sizes = [self._read(batch.path).size for batch in self._batches]
        self.classes = options.classes or self._count_classes(sizes)
        self._refuse_wrong_sizes(sizes)
        self._check_classes(built)
        if options.classes is None and built.labels.max() >= 0:
            self._refuse_other_shapes()

    def rows(self) -> Iterator[NDArray[np.float64]]:
        """In the manifest's order, without a batch's padding."""
        for batch in self._batches:
            for row in self._read(batch.path).reshape(-1, self.classes)[: batch.samples]:
                if not np.isfinite(row.max()):  # A log-probability may be minus infinity.
                    raise UserError(f"{batch.path} holds NaN or infinity{self._dtype_hint()}")
                yield np.asarray(row, np.float64)

    def _read(self, path: Path) -> NDArray[Any]:
        try:
            if path.suffix.lower() == ".txt":
                return np.array(read_text(path).split(), np.float64)
            if path.suffix.lower() == ".npy":
                array: NDArray[Any] = np.load(path, "r", allow_pickle=False)
                if array.dtype.kind not in "uif":
                    raise ValueError(f"its type is {array.dtype}")
                return array
        except (*DAMAGED_NPY, AttributeError) as error:
            raise UserError(f"{path} is not an array of numbers: {error}") from None
        dtype, size = np.dtype(self._options.dtype or "float32"), path.stat().st_size
        if size % dtype.itemsize or not size:
            raise UserError(
                f"{path} has {size:,} bytes, which are no {dtype} values{self._dtype_hint()}"
            )
        return np.fromfile(path, dtype)

    def _count_classes(self, sizes: list[int]) -> int:
        """What most files agree on, so that the odd ones are named."""
        first = self._read(self._batches[0].path)
        if len(sizes) == 1 and first.ndim == 2 and len(first) in self._batches[0][1:]:
            return int(first.shape[1])
        pairs = zip(sizes, self._batches, strict=True)
        votes = Counter(size // batch.places for size, batch in pairs if size % batch.places == 0)
        return max(1, votes.most_common(1)[0][0] if votes else sizes[0] // self._batches[0].samples)

    def _refuse_wrong_sizes(self, sizes: list[int]) -> None:
        wrong = [
            (batch.path.name, f"{size:,} values, not {batch.places:,} x {self.classes:,}")
            for size, batch in zip(sizes, self._batches, strict=True)
            # A runner may or may not keep the padding.
            if size not in (batch.places * self.classes, batch.samples * self.classes)
        ]
        if wrong:
            heading = f"{self.path} has {counted(len(wrong), 'output')} of the wrong size"
            raise UserError(f"{heading}\n{table(wrong[:MAX_SHOWN])}")

    def _check_classes(self, built: BuiltTarget) -> None:
        is_imagenet = built.provenance["dataset"]["kind"] == "imagenet"
        known = built.provenance.get("classes") or (1000 if is_imagenet else 0)
        least = max(int(built.labels.max()) + 1, 1000 if is_imagenet else 0)
        found = f"{self.path} has {counted(self.classes, 'value')} for each sample"
        if self.classes <= built.labels.max() or (
            self.classes < least and not self._options.classes
        ):
            raise UserError(
                f"{found}, but the target has {max(least, known):,} classes{self._dtype_hint()}"
            )
        if self._is_raw() and self._looks_like_float16():
            raise UserError(f"{self.path} holds float16 values, by their look. Set --dtype.")
        if self._is_raw() and built.labels.max() >= 0 and self._has_absurd_values():
            raise UserError(f"{self.path} holds no float32 scores, by their look. Set --dtype.")
        if known and self.classes > known + 1 and not self._options.classes:
            message = f"{found}, and the target has {known:,} classes"
            # Raw values do not say whether there are twice the classes, or twice the rows.
            is_doubled = self._is_raw() and self.classes == 2 * known
            if is_imagenet or is_doubled or self._share_above(known) > MAX_STRAY:
                raise UserError(f"{message}. If the model has that many, say so with --classes.")
            self.warnings.append(message)

    def _refuse_other_shapes(self) -> None:
        """An `.npy` file says how its values are arranged, and the right count is not enough."""
        for batch in self._batches:
            if batch.path.suffix.lower() != ".npy":
                continue
            shape = self._read(batch.path).shape
            sides = [side for side in shape if side > 1]
            if len(sides) > 1 and sides[-1] != self.classes:
                raise UserError(
                    f"{batch.path} has the shape {shape}, and not one row of scores for each of "
                    f"{counted(batch.places, 'sample')}"
                )

    def _share_above(self, last: int) -> float:
        """The share of samples whose top class is none of the target's."""
        return float(np.mean([row.argmax() > last for row in self.rows()]))

    def _has_absurd_values(self) -> bool:
        rows = (
            self._read(one.path).reshape(-1, self.classes)[: one.samples] for one in self._batches
        )
        return any((own > LARGEST_SCORE).any() for own in rows)

    def _is_raw(self) -> bool:
        suffix = self._batches[0].path.suffix.lower()
        return self._options.dtype is None and suffix in (".bin", ".raw")

    def _dtype_hint(self) -> str:
        return (
            ". Raw files are read as float32, unless --dtype names another type." * self._is_raw()
        )

    def _looks_like_float16(self) -> bool:
        """The low half of a float32 is noise, in which one in 32 is no number at all."""
        seen: set[int] = set()
        for batch in self._batches:
            halves = self._read(batch.path).view("<u2")[::2]
            if not (np.abs(halves.view("<f2")) < 1000).all():
                return False
            seen.update(np.unique(halves).tolist())
            if len(seen) >= TELLING_VALUES:
                return True
        return False


def _batches(built: BuiltTarget, path: Path, output: str | None) -> list[_Batch]:
    samples = Counter(line["file"] for line in built.manifest)
    keys = built.provenance["target"]
    size = keys.get("batch_size") if keys.get("tail") != "short" else None
    places = [size if isinstance(size, int) else count for count in samples.values()]
    if path.is_file():  # All of them, stacked in the manifest's order.
        return [_Batch(path, len(built), sum(places))]
    paths = pair_outputs([file.partition("/")[2] for file in samples], path, output)
    return list(map(_Batch, paths, samples.values(), places))

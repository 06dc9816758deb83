"""`segmentation`: mean IoU and pixel accuracy, at the resolution of the truth."""

import functools
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorbake.errors import UserError
from tensorbake.evaluation import BadOutput
from tensorbake.evaluation.drawing import colored, source_view
from tensorbake.evaluation.geometry import View, frame_of, merged, overlap, resized
from tensorbake.evaluation.inputs import Line
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.run import misshapen, only, with_axes
from tensorbake.evaluation.tasks import Figure, Floats, SampleScore, Tallies, Task, by_class, ratio
from tensorbake.imaging import Size, is_in_proportion, size_of
from tensorbake.recipes.recipe import Recipe, compile_recipe

CROPPED = "the recipe crops the images, so only that part is scored"
MAX_CLASSES = 65_536
WHOLE = 0.98  # If less of the truth than this is covered, the cause is a crop, not rounding.


class Segmentation(Task[View]):
    """A prediction is a plane of scores for each class, or one plane of integer labels."""

    merges_tiles = decides = True
    columns = 4  # a class, and its counts of right, predicted and true pixels

    def check(self) -> None:
        self.truth_tensor()
        if self._recipe.functions or not all(line.get("scale") for line in self.inputs.lines):
            self.warnings.append(
                "your function hides where the picture lies, so the truth is taken to cover the "
                "same part of it as the input"
            )

    def predict(self, group: range, outputs: Iterator[Outputs]) -> View:
        lines = self.lines_of(group)
        pieces = map(self._planes, map(only, outputs), map(self.inputs.size_of, lines))
        first = next(pieces)

        def alike(piece: NDArray[Any]) -> NDArray[Any]:
            if (len(piece), piece.dtype.kind) != (len(first), first.dtype.kind):
                raise BadOutput("its tiles differ in their number of planes, or in their type")
            return piece

        return merged(chain([first], map(alike, pieces)), lines, first.dtype.kind == "f")

    def judge(self, group: range, prediction: View) -> SampleScore:
        view = self._truth(group)
        planes, (truth,) = overlap(prediction, view)
        if truth.size < WHOLE * view.planes.size and CROPPED not in self.warnings:
            self.warnings.append(CROPPED)
        labels = self._labels(planes, (truth.shape[0], truth.shape[1]))
        counts = (truth >= 0) & (truth != self._ignored)
        truth, labels = truth[counts].astype(np.int64), labels[counts]
        classes = max(len(planes), 2) if planes.dtype.kind == "f" else MAX_CLASSES
        if truth.size and truth.max() >= classes:
            raise UserError(
                f"{self.inputs.lines[group.start]['source']}: its truth has the label "
                f"{truth.max()}, and the model has {classes:,} classes. Leave it out with the key "
                "`ignore`, or `remap` the truth."
            )
        size = max(truth.max(initial=0), labels.max(initial=0)) + 1
        parts = truth[truth == labels], labels[labels >= 0], truth
        rows = np.stack([np.arange(size), *(np.bincount(one, minlength=size) for one in parts)], 1)
        rows = rows[rows[:, 2:].any(1)]
        fields = _fields(*rows.T[1:]) if len(rows) else {"miou": None, "pixel_accuracy": None}
        return SampleScore(fields, rows, 1 if fields["miou"] is None else fields["miou"])

    def summarise(self, tallies: Tallies) -> dict[str, Any]:
        if not len(tallies.rows):
            raise UserError("the truth has no pixel that is not ignored")
        classes, *counts = tallies.rows.T
        right, found, true = (np.bincount(classes.astype(int), one).astype(float) for one in counts)
        names = list(map(str, range(len(true))))
        return _fields(right, found, true) | by_class(
            names, ratio(right, found + true - right), true
        )

    def measure(self, tallies: Tallies, weights: Floats) -> Floats:
        from scipy.sparse import csr_array

        classes, right, found, true = tallies.rows.T
        places = tallies.owners, classes.astype(int)
        shape = weights.shape[1], places[1].max() + 1
        parts, wholes = (csr_array((one, places), shape) for one in (right, found + true - right))
        ious = ratio(weights @ parts, weights @ wholes)
        return ratio(np.nansum(ious, 1), np.isfinite(ious).sum(1))

    def decision(self, prediction: View) -> NDArray[Any]:
        return self._labels(prediction.planes, prediction.size)

    def draw(self, group: range, prediction: View | None) -> Figure:
        view = self._truth(group) if prediction is None else prediction
        pixels, planes = overlap(source_view(self.inputs, group), view)
        size = pixels.shape[1], pixels.shape[2]
        if prediction is None:
            labels = resized(planes[0].astype(np.int64), size, smooth=False)
            labels[labels == self._ignored] = -1
            return Figure(colored(pixels, labels), "")
        miou = self.judge(group, prediction).merit
        return Figure(colored(pixels, self._labels(planes, size)), f"mean IoU {miou:.1%}")

    def _planes(self, array: NDArray[Any], size: Size) -> NDArray[Any]:
        """Floats for scores and whole numbers for labels, at the size of the input tensor."""
        given = array = with_axes(array, 2)
        if array.ndim == 1 and array.size and array.size % (size[0] * size[1]) == 0:
            array = array.reshape(-1, *size)
        array = array[None] if array.ndim == 2 else array
        if array.ndim == 3 and array.shape[1:] != size:
            is_hwc = self.inputs.provenance.get("layout") == "hwc"
            if array.shape[:2] == size or (is_hwc and not _covers(array.shape[1:], size)):
                array = array.transpose(2, 0, 1)
        if array.ndim != 3 or not array.size or not _covers(array.shape[1:], size):
            hint = ". The key `shape` gives a raw file its axes" * (given.ndim == 1)
            raise misshapen(given, f"scores or labels over {size[0]} x {size[1]} pixels{hint}")
        is_scores = len(array) > 1 or self.keys.threshold is not None
        if not is_scores and array.dtype.kind == "f" and (array != np.rint(array)).any():
            raise BadOutput(
                "its one plane holds no labels. For a sigmoid, set the key `threshold` to 0.5, "
                "and for a logit to 0."
            )
        if not is_scores and not -MAX_CLASSES < float(array.min()) <= array.max() < MAX_CLASSES:
            raise BadOutput(f"its labels go beyond {MAX_CLASSES:,}")
        array = array.astype(np.float32 if is_scores else np.int32, copy=False)
        if array.shape[1:] == size:
            return array
        planes = np.empty((len(array), *size), array.dtype)
        for plane, small in zip(planes, array, strict=True):
            plane[...] = resized(small, size, is_scores)
        return planes

    def _labels(self, planes: NDArray[Any], size: Size) -> NDArray[Any]:
        """The label of each pixel.

        Planes are resized one at a time, as all could take gigabytes.
        """
        best = resized(planes[0], size, smooth=planes.dtype.kind == "f")
        if planes.dtype.kind != "f":
            return best
        if len(planes) == 1:
            return np.asarray(best > self.keys.threshold, np.int32)
        best, labels = best.copy(), np.zeros(size, np.min_scalar_type(len(planes)))
        for number in range(1, len(planes)):
            plane = resized(planes[number], size, smooth=True)
            # Later classes have higher numbers, and this is far faster than a masked copy.
            np.maximum(labels, (plane > best) * labels.dtype.type(number), out=labels)
            np.maximum(best, plane, out=best)
        return labels.astype(np.int32)

    def _truth(self, group: range) -> View:
        name, recipe = self.truth_tensor(), self._recipe
        group = group if recipe.makes_tiles else group[:1]
        pieces, lines = [], []
        for index, line in zip(group, self.lines_of(group), strict=True):
            array = self.inputs.built.tensor(index, name)
            size = size_of(array.shape, recipe.layout)
            if array.size != size[0] * size[1] or recipe.normalization:
                raise UserError(f"the truth `{name}` must be one channel of labels")
            pieces.append(array.reshape(1, *size))
            lines.append(self._placed(line, size))
        return merged(pieces, lines, average=False)

    def _placed(self, line: Line, size: Size) -> Line:
        """The truth's geometry, from its own recipe if possible, or else the input's."""
        own, recipe = line, self._recipe
        if not (recipe.functions or recipe.makes_tiles) and line.get("scale"):
            own = recipe.geometry(tuple(line["ori_shape"][:2]), line.get("box"), None)
        if not is_in_proportion(size, frame := frame_of(own)):
            raise UserError(
                f"{line['source']}: its truth is {size[0]} x {size[1]}, and it is not known how "
                f"that lies on {frame[0]} x {frame[1]}. Give it the image's own geometry."
            )
        return own | {"source": line["source"]}

    @property
    def _ignored(self) -> int:
        return 255 if self.keys.ignore is None else self.keys.ignore

    @functools.cached_property
    def _recipe(self) -> Recipe:
        return compile_recipe(self.inputs.provenance["tensors"][self.truth_tensor()]["recipe"])


def _covers(shape: tuple[int, ...], size: Size) -> bool:
    """Whether an output's shape is in proportion to `size`, allowing for a stride's rounding."""
    return min(shape) > min(1, min(size) - 1) and is_in_proportion(shape, size)


def _fields(right: Floats, found: Floats, true: Floats) -> dict[str, Any]:
    return {
        "miou": float(np.nanmean(ratio(right, found + true - right))),
        "pixel_accuracy": float(right.sum() / true.sum()),
    }

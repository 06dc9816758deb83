"""A module for each task: it decodes a sample's outputs, scores them, and draws them."""

import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorbake.datasets import BaseDataset, Context
from tensorbake.errors import UserError, suggest
from tensorbake.evaluation.inputs import Inputs, Line
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.run import Run
from tensorbake.user_code.reads import Read

P = TypeVar("P")
Floats = NDArray[np.float64]
OpenDataset = Callable[[], AbstractContextManager[tuple[BaseDataset, Context]]]


class SampleScore(NamedTuple):
    """The score of one sample."""

    fields: dict[str, Any]  # for its line of `samples.jsonl`
    tally: ArrayLike  # rows of numbers, from which the task's fields are computed
    merit: float  # Higher is better. The report shows the samples with the lowest.


class Tallies(NamedTuple):
    rows: Floats  # the tally rows of all samples
    owners: NDArray[np.int64]  # each row's sample


class Figure(NamedTuple):
    """A sample's picture with its truth or a prediction."""

    pixels: NDArray[np.uint8] | None  # height, width, RGB
    text: str
    # Each has x1, y1, x2 and y2 as shares of the picture, a class's number, and a caption.
    boxes: Sequence[tuple[Sequence[float], int, str]] = ()


class Task(Generic[P]):
    """The base class of tasks. `P` is the type of a prediction.

    In its methods, `group` is a sample's lines in the manifest: one, or one for each merged tile.
    """

    merges_tiles: ClassVar[bool] = False
    decides: ClassVar[bool] = False  # whether it has a `decision`
    columns: ClassVar[int] = 1  # of a tally

    def __init__(self, inputs: Inputs, run: Run, open_dataset: OpenDataset) -> None:
        self.inputs, self.run, self.keys = inputs, run, run.keys
        self.open_dataset = open_dataset
        self.warnings: list[str] = []
        self.reads: list[Read] = []  # the files of the truth that lie outside the target

    @functools.cached_property
    def groups(self) -> list[range]:
        lines = self.inputs.lines
        starts = [n for n, line in enumerate(lines) if not (self.merges_tiles and line.get("tile"))]
        return list(map(range, starts, [*starts[1:], len(lines)]))

    def check(self) -> None:
        """Raises UserError if the target cannot be scored in this way."""

    def predict(self, group: range, outputs: Iterator[Outputs]) -> P:
        """Decode one sample's outputs. Raises BadOutput."""
        raise NotImplementedError

    def judge(self, group: range, prediction: P) -> SampleScore:
        raise NotImplementedError

    def summarise(self, tallies: Tallies) -> dict[str, Any]:
        raise NotImplementedError

    def measure(self, tallies: Tallies, weights: Floats) -> Floats:
        """The main field for each row of `weights`, which say how often each sample counts."""
        return np.asarray(weights[:, tallies.owners] @ tallies.rows[:, 0] / weights.sum(1))

    def decision(self, prediction: P) -> Any:
        """What two runs can agree on: a value, an array of them, or None."""

    def draw(self, group: range, prediction: P | None) -> Figure:
        """Draw the prediction or, if there is none, the truth."""
        raise NotImplementedError

    def lines_of(self, group: range) -> list[Line]:
        return self.inputs.lines[group.start : group.stop]

    def truth_tensor(self) -> str:
        """The name of the further tensor that holds the truth."""
        further = self.inputs.provenance.get("tensors", {})
        names = [name for name, described in further.items() if "recipe" in described]
        if self.keys.truth and self.keys.truth in names:
            return self.keys.truth
        problem = f"the target has no tensor `{self.keys.truth}`"
        if self.keys.truth is None:
            problem = f"the key `truth` must name a further tensor for {self.keys.task}"
        raise UserError(f"{problem}. {suggest(self.keys.truth or '', names)}")


def load_task(inputs: Inputs, run: Run, open_dataset: OpenDataset) -> Task[Any]:
    name = run.keys.task
    kind: type[Task[Any]] = getattr(importlib.import_module(f"{__name__}.{name}"), name.title())
    return kind(inputs, run, open_dataset)


def by_class(names: Sequence[str], values: Floats, counts: NDArray[Any]) -> dict[str, Any]:
    """The fields `per_class` and `class_counts`, for the classes whose value is not NaN."""
    shown = np.flatnonzero(~np.isnan(values)).tolist()
    is_distinct = len({names[n] for n in shown}) == len(shown)
    keys = [names[n] if is_distinct else f"{n} {names[n]}" for n in shown]
    return {
        "per_class": dict(zip(keys, values[shown].tolist(), strict=True)),
        "class_counts": dict(zip(keys, counts[shown].astype(int).tolist(), strict=True)),
    }


def ratio(parts: NDArray[Any], wholes: NDArray[Any]) -> Floats:
    """NaN where the whole is 0."""
    found = np.full(np.shape(parts), np.nan)
    np.divide(parts, wholes, out=found, where=wholes > 0)
    return found

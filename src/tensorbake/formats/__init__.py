"""Output formats. Each public module here defines `Format`, a subclass of `BaseFormat`.

A format cuts each split into *pieces*: runs of consecutive samples that make one file each.
Planning imports these modules, so they import numpy only where they write.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from tensorbake.config.model import Target
from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.sources.sample import Sample
from tensorbake.support.plugins import load_plugin

if TYPE_CHECKING:
    from numpy.typing import NDArray

Counts = Mapping[str, int]  # the number of samples in each split
TRAINING = "train"


class Sink(Protocol):
    def write(self, data: bytes | memoryview, /) -> object: ...


Create = Callable[[str], AbstractContextManager[Sink]]  # opens a file in the target's folder


class Piece(NamedTuple):
    name: str
    split: str
    size: int  # how many samples it holds
    is_first_split: bool


class Item(NamedTuple):
    """A finished sample. `facts` are those of `Pipeline.finish`."""

    sample: Sample
    array: NDArray[Any]
    facts: dict[str, Any]


class Entry(NamedTuple):
    """Where one sample went."""

    sample: Sample
    file: str
    row: int
    shape: Sequence[int]


class Outcome(NamedTuple):
    """All that was written, for the files that describe the target as a whole."""

    counts: Counts
    class_names: Sequence[str]
    dataset: Mapping[str, Any]  # the dataset's config keys
    tally: NDArray[Any] | None  # the sum of what `write` returned
    entries: Callable[[], Iterator[Entry]]
    locate: Callable[[str], str]  # an output's absolute path


class BaseFormat:
    """The constructor raises ValueError where the target's keys or recipe don't suit it."""

    keys: ClassVar[frozenset[str]]  # the target keys that it reads, besides the common ones
    version: ClassVar[int] = 1  # raise it when the same samples give other bytes
    takes_all_splits: ClassVar[bool] = False
    embeds_labels: ClassVar[bool] = False

    def __init__(self, target: Target, pipeline: Pipeline) -> None:
        self.target = target
        self.pipeline = pipeline

    @property
    def positional(self) -> bool:
        """Whether a sample's file depends on the samples before it. If not, it has its own."""
        return True

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        """Put an ordered split in its final order. Raises ValueError if it can't be written."""
        return samples

    def notes(self, split: str, samples: list[Sample]) -> list[str]:
        """What the user should know before the build."""
        return []

    def piece_count(self, count: int) -> int:
        raise NotImplementedError

    def piece_start(self, index: int, count: int) -> int:
        """The position of a piece's first sample; for `piece_count`, where the last one ends."""
        raise NotImplementedError

    def piece_name(self, split: str, index: int, first: Sample, counts: Counts) -> str:
        raise NotImplementedError

    def estimate_bytes(self, count: int) -> int:
        return count * self.pipeline.estimate_bytes()[1]

    def write(self, piece: Piece, items: Iterable[Item], create: Create) -> NDArray[Any] | None:
        """Write one piece, taking every item. May return a float64 vector of sums for `publish`.

        Called from several threads at once.
        """
        raise NotImplementedError

    def publish(self, outcome: Outcome, create: Create) -> list[str]:
        """Write the files that describe the whole. Returns remarks for the run's summary."""
        return []

    @classmethod
    def read(cls, path: str, row: int, shape: Sequence[int], dtype: str) -> NDArray[Any]:
        """One sample back from a written file, given its manifest line. A JPEG comes decoded."""
        raise NotImplementedError


def format_class(name: str, where: str) -> type[BaseFormat]:
    found: type[BaseFormat] = load_plugin(__name__, name, f"{where}: unknown format").Format
    return found


def add_tallies(
    total: NDArray[Any] | None, sums: NDArray[Any] | None, file: str
) -> NDArray[Any] | None:
    """Add what `write` returned for `file` to what it returned before."""
    if total is None or sums is None:
        return sums if total is None else total
    if len(total) != len(sums):
        raise UserError(f"{file}: its images differ in size from those before it")
    added: NDArray[Any] = total + sums
    return added


def raw_bytes(array: NDArray[Any]) -> memoryview:
    return array.data.cast("B")


def decode_jpeg(jpeg: bytes) -> NDArray[Any]:
    """One of our own JPEGs as a trainer sees it: RGB, height by width by channel."""
    import simplejpeg

    image: NDArray[Any] = simplejpeg.decode_jpeg(jpeg, colorspace="RGB")
    return image

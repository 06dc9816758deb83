"""Output formats. Each public module here defines `FORMAT`, a subclass of `BaseFormat`.

A format cuts each split into *output files*: runs of consecutive samples that are written together.
Planning imports these modules, so they import numpy only inside the functions that need it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Protocol

from msgspec import Meta, Struct, field

from tensorbake.errors import UserError
from tensorbake.imaging import Size
from tensorbake.recipes.pipeline import Finished
from tensorbake.recipes.tensors import MAIN, Outputs, TensorSet
from tensorbake.samples import Sample
from tensorbake.support.plugins import Plugin, find_plugin

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.user_code.function import UserFunction

Counts = Mapping[str, int]  # the number of samples in each split
Seed = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
TRAINING = "train"


class Sink(Protocol):
    def write(self, data: bytes | memoryview, /) -> object: ...


Create = Callable[[str], AbstractContextManager[Sink]]  # opens a file in the target's folder


class FormatKeys(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The keys that only this format has. The config lists them beside the common keys."""


class Contents(NamedTuple):
    """The tensors that a format must store, and the target's common keys that affect it."""

    tensors: TensorSet
    split: str | None
    order: str
    label_offset: int


class Member(Struct, gc=False):
    """A sample as it is written, without its values. Each tile of a source is a member."""

    sample: Sample
    split: str
    position: int  # in the split's final order
    # These two fields are not known during planning.
    source_size: Size | None = None
    tensors: Outputs = field(default_factory=dict)


class TensorBatch(Struct, gc=False):
    """Consecutive members of one file, whose tensors have the same shapes and types."""

    members: list[Member]
    tensors: dict[str, Finished]


class Item(NamedTuple):
    """A member with its arrays, by name."""

    member: Member
    arrays: dict[str, NDArray[Any]]


class OutputFile(NamedTuple):
    name: str  # within the target's folder
    split: str
    size: int  # how many samples it holds
    is_first_split: bool


class Placed(NamedTuple):
    """Where one sample goes."""

    member: Member
    file: str
    row: int


class TargetLayout(NamedTuple):
    """Where every sample goes. It is known after decoding, before any output file changes."""

    counts: Counts
    class_names: Sequence[str]
    dataset: Mapping[str, Any]  # the dataset's config keys
    variants: list[Outputs]  # the distinct shapes and types among the samples
    placed: Callable[[], Iterator[Placed]]  # walks every sample, so call it only if needed
    locate: Callable[[str], str]  # gives an output's absolute path


class BaseFormat:
    """The base class of formats. The constructor raises ValueError if keys and tensors conflict."""

    Keys: ClassVar[type[FormatKeys]] = FormatKeys
    # Keys that only `publish` reads, or that act only through the samples' order.
    keys_not_in_files: ClassVar[frozenset[str]] = frozenset({"seed"})
    version: ClassVar[int] = 1  # Raise it when the same samples give other bytes.
    takes_all_splits: ClassVar[bool] = False

    # Whether a sample's file depends on the samples before it. If not, each sample has a separate
    # file.
    positional = True
    embeds_labels = False  # Whether the files or their names change with labels and texts.
    names_need_pixels = False  # Whether the files' names are known only after decoding.
    functions: Sequence[UserFunction] = ()  # the user's functions that name the files
    descriptions: Sequence[str] = ()  # the files that `publish` writes, if known in advance

    def __init__(self, keys: Any, contents: Contents) -> None:
        self.keys = keys
        self.contents = contents
        self.tensors = contents.tensors
        self.pipeline = contents.tensors.main

    def identity(self) -> object:
        """What decides the output's bytes, besides the format's keys and the samples."""
        return self.version

    def geometry_users(self) -> list[str]:
        """The keys whose outputs depend on where the picture lies in the main tensor."""
        derived = self.tensors.derived.values()
        return list(dict.fromkeys(f"derive: {one.derive}" for one in derived if one.needs_geometry))

    def folders(self, splits: Iterable[str]) -> list[str]:
        """The subfolders that the format writes into."""
        return list(splits)

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        """Put an ordered split in its final order. Raises ValueError if it cannot be written."""
        return samples

    def notes(self, split: str, samples: list[Sample]) -> list[str]:
        """What the user should know before the build."""
        return []

    def check(self, layout: TargetLayout) -> None:
        """Raise UserError for all that `write` or `publish` would refuse."""

    def file_count(self, count: int) -> int:
        raise NotImplementedError

    def file_start(self, index: int, count: int) -> int:
        """The position of a file's first sample. Index `file_count` gives the last file's end."""
        raise NotImplementedError

    def file_name(self, index: int, first: Member, counts: Counts) -> str:
        raise NotImplementedError

    def file_of(self, tensor: str, placed: Placed) -> str:
        """The file that holds one of a sample's tensors other than the main one."""
        return placed.file

    def estimate_bytes(self, count: int, sample_bytes: int) -> int:
        return count * sample_bytes

    def write(
        self, file: OutputFile, batches: Iterable[TensorBatch], create: Create
    ) -> NDArray[Any] | None:
        """Write one file, consuming every batch. May return a float64 vector of statistics."""
        raise NotImplementedError

    def publish(
        self,
        layout: TargetLayout,
        labels: Sequence[int | None],
        statistics: NDArray[Any] | None,
        create: Create,
    ) -> list[str]:
        """Write the files that describe the whole target, and return remarks for the summary.

        `statistics` is the sum of what `write` returned.
        """
        return []

    @classmethod
    def read(
        cls, path: str, row: int, shape: Sequence[int], dtype: str, tensor: str = MAIN
    ) -> NDArray[Any]:
        """Read one tensor back, given the fields of its manifest line. An image is decoded."""
        raise NotImplementedError


def items_of(batches: Iterable[TensorBatch]) -> Iterator[Item]:
    """Split batches into single samples, for a format that encodes one at a time."""
    for batch in batches:
        for index, member in enumerate(batch.members):
            yield Item(
                member, {name: tensor.array(index) for name, tensor in batch.tensors.items()}
            )


def find_format(name: str, where: str) -> Plugin:
    return find_plugin(__name__, name, f"{where}: unknown format")


def format_class(plugin: Plugin) -> type[BaseFormat]:
    found: type[BaseFormat] = plugin.load("FORMAT")
    if plugin.is_ours:
        return found
    from tensorbake.formats._foreign import adapt

    return adapt(found, plugin.reference)


def add_statistics(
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


def decode_image(data: bytes) -> NDArray[Any]:
    """Decode a JPEG or PNG that we wrote, as a trainer would, to (height, width, channels).

    A JPEG is RGB. A PNG keeps its channels and depth, as it may be a mask.
    """
    if data.startswith(b"\x89PNG"):
        import cv2
        import numpy as np

        if (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
            raise ValueError("its PNG cannot be decoded")
        return np.ascontiguousarray(np.atleast_3d(pixels)[..., ::-1])
    import simplejpeg

    image: NDArray[Any] = simplejpeg.decode_jpeg(data, colorspace="RGB")
    return image

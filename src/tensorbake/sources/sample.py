"""What a dataset hands to the planner: which samples exist, and where their bytes lie."""

from typing import Any

from msgspec import Struct, field

TYPICAL_BYTES = 110_000  # A photograph stands in for a sample whose `size` is 0, or not known.


class Unpacking(Struct, array_like=True, gc=False):
    """How data that cannot be read in place becomes a copy in the cache. See `sources.copies`."""

    method: str  # `decompress`, `parquet` or `unpickle`
    copy: bytes  # its absolute path
    size: int  # about how many bytes it takes
    part: tuple[str | int, ...] = ()  # what the method takes from the file
    within: "Sample | None" = None  # the pickle, which may be a member of an archive


class Sample(Struct, array_like=True, gc=False):
    """One image or row. There can be millions, so it stays small and flat.

    `source`, `stamp`, `offset`, `size` and `member` identify its bytes: while they stay the
    same, so must what `sources.SampleReader` returns.
    """

    source: str  # its path within the dataset, with `/`; always valid Unicode
    reader: str  # how `sources.SampleReader` gets at its bytes
    path: bytes  # the absolute path of the file that holds it
    stamp: int  # `digests.stamp` of that file when it was listed
    offset: int = 0
    size: int = 0
    member: str = ""  # whatever else the reader needs
    group: str = ""  # its class folder or wnid: the first key of `order: class`
    label: int | None = None
    extra: dict[str, Any] | None = None  # further manifest fields, such as `text` or `image_id`
    # Further files of this sample, such as its mask, by name. A missing one is `unreadable`.
    partners: "dict[str, Sample] | None" = None
    # The part of the image that this sample is about: x, y, width and height.
    box: tuple[float, float, float, float] | None = None
    unpacking: Unpacking | None = None  # If there is one, `offset` and `size` are of its copy.


class Listing(Struct):
    """One split of a dataset, in the dataset's own order: that of its rows, members or annotations.

    Samples share a `source` only if each has a `box`.
    """

    samples: list[Sample]
    class_names: list[str] = field(default_factory=list)  # by label; empty when unknown
    passed_over: int = 0  # hidden files and others that are not samples
    notes: list[str] = field(default_factory=list)  # warnings to show on every build


def file_name(sample: Sample) -> str:
    return sample.source.rpartition("/")[2]


def file_of(sample: Sample, partner: str | None) -> Sample:
    """The sample's partner of that name, or for None its own image."""
    return (sample.partners or {})[partner] if partner else sample

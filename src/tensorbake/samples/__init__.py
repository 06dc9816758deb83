"""What a dataset hands to the planner: which samples exist, and where their bytes lie."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from msgspec import Struct, field

T = TypeVar("T")
# How a sample's bytes are stored. `containers.reader` reads each kind.
Storage = Literal["file", "span", "planes", "parquet", "zip", "npz", "lmdb", "named"]

TYPICAL_BYTES = 110_000  # a typical photograph, for a sample whose `size` is 0 or unknown


class Unpacking(Struct, array_like=True, gc=False):
    """How data that cannot be read in place is copied to the cache. See `containers.copies`."""

    method: str  # `decompress`, `parquet` or `unpickle`
    copy: bytes  # the copy's absolute path
    size: int  # the copy's approximate size in bytes
    part: tuple[str | int, ...] = ()  # what the method takes from the file
    within: "Sample | None" = None  # the pickle, which may be a member of an archive


class Sample(Struct, array_like=True, gc=False):
    """One image or row. There can be millions, so it stays small and flat.

    `source`, `stamp`, `offset`, `size`, `member` and `error` identify its bytes: while they stay
    the same, so must what `containers.SampleReader` returns.
    """

    source: str  # its path within the dataset, with `/`; always valid Unicode
    reader: Storage
    path: bytes  # the absolute path of the file that holds it
    stamp: int  # `stamps.stamp` of that file when it was listed
    offset: int = 0
    size: int = 0
    member: str = ""  # whatever else the reader needs
    group: str = ""  # its class folder or wnid: the first key of `order: class`
    label: int | None = None
    extra: dict[str, Any] | None = None  # further manifest fields, such as `text` or `image_id`
    # Further files of this sample, such as its mask, by name. A missing one has an `error`.
    partners: "dict[str, Sample] | None" = None
    # The part of the image that this sample is about: x, y, width and height.
    box: tuple[float, float, float, float] | None = None
    unpacking: Unpacking | None = None  # If set, `offset` and `size` refer to the unpacked copy.
    error: str = ""  # why it is a bad sample, if that is known without reading it


class Basis(Struct):
    """How a listing was made, beyond what the config says."""

    choices: list[str] = field(default_factory=list)  # what was inferred
    annotations: list[Sample] = field(default_factory=list)  # the files that listing read
    # Each doubt's text, which a run warns of, and the sets of keys that `init` offers to settle it.
    doubts: list[tuple[str, list[dict[str, Any]]]] = field(default_factory=list)


class Listing(Struct):
    """One split of a dataset, in the dataset's own order: that of its rows, members or annotations.

    Samples share a `source` only if each has a `box`, or if a user's function lists them.
    """

    samples: list[Sample]
    class_names: list[str] = field(default_factory=list)  # by label; empty when unknown
    passed_over: int = 0  # hidden files and others that are not samples
    notes: list[str] = field(default_factory=list)  # warnings to show on every build
    basis: Basis = field(default_factory=Basis)


def bad_sample(source: str, path: bytes, cause: str) -> Sample:
    """A sample that is known to be bad. It is reported or skipped like an undecodable image."""
    return Sample(source, "file", path, 0, error=cause)


def spread(items: Sequence[T], count: int) -> Sequence[T]:
    """At most `count` evenly spaced items, as a sample of them all."""
    return items[:: -(-len(items) // count) or 1]


def file_name(sample: Sample) -> str:
    return sample.source.rpartition("/")[2]


def record_of(sample: Sample) -> dict[str, Any]:
    """The sample as a user's function lists or gets it, without the keys that it lacks."""
    partners = (sample.partners or {}).items()
    known = {
        "image": sample.source,
        "label": sample.label,
        "class": sample.group or None,
        "box": sample.box and list(sample.box),
        "partners": {name: file.source for name, file in partners if not file.error} or None,
    }
    return (sample.extra or {}) | {key: value for key, value in known.items() if value is not None}


def file_of(sample: Sample, partner: str | None) -> Sample:
    """The sample's partner of that name, or the sample itself if `partner` is None."""
    return (sample.partners or {})[partner] if partner else sample

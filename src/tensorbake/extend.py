"""What another package needs to add a dataset kind or a format. See docs/guides/plugins.md.

A step needs nothing from here: it is a function from an array to an array.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from msgspec import Meta, Struct

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Dataset", "Format", "ImageFile", "Sample"]


class ImageFile(NamedTuple):
    """One sample of a dataset. Paths start at the dataset's `path`."""

    path: str | os.PathLike[str]
    label: int | None = None
    text: str | None = None
    partners: Mapping[str, str | os.PathLike[str]] | None = None


class Dataset(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A dataset kind. The annotated attributes of a subclass are its config keys."""

    path: str

    def splits(self) -> Sequence[str]:
        """The splits that are present, the training one first. By default there are none."""
        return ()

    def images(self, split: str | None) -> Iterable[ImageFile]:
        """List one split's samples.

        This is called on every run, so it should not open the images.
        """
        raise NotImplementedError


class Sample(NamedTuple):
    """One finished sample. The main tensor is `tensors["image"]`."""

    source: str
    tensors: Mapping[str, NDArray[Any]]
    label: int | None
    text: str | None


class Format(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An output format. The annotated attributes of a subclass are its keys in a target.

    Its files are `<split>/part-00000<suffix>`.
    """

    suffix: ClassVar[str] = ""
    samples_per_file: Annotated[int, Meta(ge=1)] = 1000

    def write(self, samples: Iterator[Sample], file: io.RawIOBase) -> None:
        """Write every sample, with the same bytes on every run. `file` cannot seek."""
        raise NotImplementedError

    @staticmethod
    def read(path: str, row: int) -> Mapping[str, NDArray[Any]]:
        """The tensors of a file's sample number `row`, for `open_target` and `preview`."""
        raise NotImplementedError("this format has no `read`")

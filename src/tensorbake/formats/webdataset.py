"""WebDataset shards: plain tars, in which the files of a sample are neighbours and share a key."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tensorbake.containers.tars import BLOCK, scan_plain_tar
from tensorbake.formats import (
    Contents,
    Counts,
    Create,
    FormatKeys,
    Item,
    Member,
    OutputFile,
    Seed,
    TensorBatch,
    items_of,
)
from tensorbake.formats._packs import Packs, file_bytes, file_suffix, read_file_bytes
from tensorbake.recipes.tensors import MAIN
from tensorbake.storage import as_path, open_file, stat
from tensorbake.support.limits import Positive
from tensorbake.support.stamps import stamp

if TYPE_CHECKING:
    from numpy.typing import NDArray

LONGEST_NAME = 80  # the longest tensor name, as a plain tar header's name holds 100 bytes
_HEADER_END = (b"0" + bytes(100) + b"ustar\x0000").ljust(BLOCK - 156, b"\0")
_SUM_OF_THE_REST = sum(b" " * 8 + _HEADER_END)  # The checksum counts itself as spaces.


class WebdatasetKeys(FormatKeys, frozen=True):
    samples_per_shard: Positive = 1000
    """The samples in one tar."""
    seed: Seed | None = None
    """The seed of the shuffle. The default is 0 for images, and no shuffle for arrays."""


class WebdatasetFormat(Packs):
    Keys = WebdatasetKeys
    keys: WebdatasetKeys

    def __init__(self, keys: WebdatasetKeys, contents: Contents) -> None:
        super().__init__(keys, contents)
        if len({name.lower() for name in self.tensors.specs}) < len(self.tensors.specs):
            raise ValueError("WebDataset's reader ignores letter case, so rename one of `tensors`")
        if max(map(len, self.tensors.specs)) > LONGEST_NAME:
            raise ValueError(f"in `webdataset`, a tensor's name may have {LONGEST_NAME} characters")

    def file_count(self, count: int) -> int:
        return math.ceil(count / self.keys.samples_per_shard)

    def file_start(self, index: int, count: int) -> int:
        return min(index * self.keys.samples_per_shard, count)

    def file_name(self, index: int, first: Member, counts: Counts) -> str:
        return f"{first.split}/shard-{index:06d}.tar"

    def estimate_bytes(self, count: int, sample_bytes: int) -> int:
        return count * (sample_bytes + 2 * BLOCK * (len(self.tensors.specs) + 1))

    def write(
        self, file: OutputFile, batches: Iterable[TensorBatch], create: Create
    ) -> NDArray[Any] | None:
        with create(file.name) as sink:
            for item in items_of(batches):
                for suffix, data in _files_of(item):
                    header = _header(f"{item.member.position:09d}.{suffix}", len(data))
                    sink.write(b"".join([header, data, bytes(-len(data) % BLOCK)]))
            sink.write(bytes(2 * BLOCK))
        return None

    @classmethod
    def read(
        cls, path: str, row: int, shape: Sequence[int], dtype: str, tensor: str = MAIN
    ) -> NDArray[Any]:
        offset, size = _samples_in(path, stamp(stat(path)))[row][_suffix(tensor, dtype)]
        with open_file(path) as file:
            file.seek(offset)
            return read_file_bytes(file.read(size), dtype)


def _files_of(item: Item) -> Iterator[tuple[str, bytes]]:
    sample = item.member.sample
    for name in sorted(item.arrays, key=lambda name: (name != MAIN, name)):
        dtype = item.member.tensors[name].dtype
        yield _suffix(name, dtype), file_bytes(item.arrays[name], dtype)
    if sample.label is not None:
        yield "cls", b"%d" % sample.label
    if (text := (sample.extra or {}).get("text")) is not None:
        yield "txt", text.encode()


def _header(name: str, size: int) -> bytes:
    """The header that `tarfile` writes for a file with no time and no owner, but faster."""
    numbers = b"%07o\0%07o\0%07o\0%011o\0%011o\0" % (0o644, 0, 0, size, 0)
    start = name.encode().ljust(100, b"\0") + numbers
    return b"%b%06o\0 %b" % (start, sum(start) + _SUM_OF_THE_REST, _HEADER_END)


def _suffix(tensor: str, dtype: str) -> str:
    return file_suffix(dtype) if tensor == MAIN else f"{tensor}.{file_suffix(dtype)}"


@functools.lru_cache(maxsize=1024)
def _samples_in(path: str, file_stamp: int) -> list[dict[str, tuple[int, int]]]:
    """For each sample, the offset and size of each of its files, by suffix."""
    members = scan_plain_tar(as_path(path), 1)
    samples: dict[str, dict[str, tuple[int, int]]] = {}
    for name, offset, size in zip(members.names, members.offsets, members.sizes, strict=True):
        key, _, suffix = name.partition(".")
        samples.setdefault(key, {})[suffix] = offset, size
    return list(samples.values())


FORMAT = WebdatasetFormat

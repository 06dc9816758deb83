"""What `bin` and `npy` share: batches, tails, names, labels, lists and per-image meta."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count as count_from
from itertools import repeat
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, ClassVar, Literal

from msgspec import Meta, field

from tensorbake.errors import UserError
from tensorbake.formats import (
    BaseFormat,
    Contents,
    Counts,
    Create,
    FormatKeys,
    Member,
    OutputFile,
    Placed,
    Seed,
    Sink,
    TargetLayout,
    TensorBatch,
    _aipp,
    raw_bytes,
)
from tensorbake.formats._lists import Builtin, ListFile, OwnList, unfit_lists
from tensorbake.formats._npy_header import npy_header
from tensorbake.formats._tensor_names import TensorNames
from tensorbake.recipes.pipeline import ENCODINGS
from tensorbake.recipes.tensors import MAIN
from tensorbake.samples import Sample
from tensorbake.samples.ordering import shuffled
from tensorbake.storage import open_file
from tensorbake.support.limits import Positive
from tensorbake.support.wording import counted, some_of, table
from tensorbake.user_code import Call

if TYPE_CHECKING:
    from numpy.typing import NDArray

NO_LABEL = -1
LABELS = "labels.npy"
PICKLE_PROTOCOL = 4  # the newest that Python 3.7 reads
MAX_EMPTY_PLACES = 10_000_000


class TensorKeys(FormatKeys, frozen=True):
    naming: str | Call = "batch"
    """`batch` (as in `batch-00000.bin`), `stem`, `name`, `prefix`, a template such as
    `"{folder}/{stem}"`, or a function. The name of a batch can hold only `index`, `number` and
    `split`."""
    suffix: Annotated[str, Meta(pattern=r"^(\.[\w.-]+)?$")] | None = None
    """Another suffix than `.bin` or `.npy`, such as `.raw` or `""`."""
    batch_size: Positive | Literal["all"] | None = None
    """The samples in one file. The default is 1. Mixed shapes in a batch are an error."""
    batch_axis: bool | None = None
    """Whether the `.npy` of a single image has a leading axis of 1. By default it has one with
    `naming: batch`."""
    tail: Literal["pad", "repeat", "short", "drop"] = "pad"
    """What becomes of a short last batch. `pad` fills it with zeros and `repeat` with its last
    sample, and the filling has the label -1. `short` writes it as it is. `drop` leaves it out, and
    lists its samples in the provenance."""
    meta: bool = False
    """Writes `meta/<stem>.pk`, a pickle of `img_shape` (before padding), `scale_factor` and
    `ori_shape`. It loads in Python 3.7 without numpy."""
    lists: list[Builtin | OwnList] = field(default_factory=list)
    """Text files for runners and scorers."""
    aipp: _aipp.Aipp | None = None
    """Writes the settings with which Ascend's AIPP normalises on the chip."""
    seed: Seed | None = None
    """Shuffles the samples."""


class TensorFormat(BaseFormat):
    Keys = TensorKeys
    keys_not_in_files = frozenset({"lists", "aipp", "seed"})
    keys: TensorKeys
    name: ClassVar[str]  # also the tensors' suffix, and the name of their folder

    def __init__(self, keys: TensorKeys, contents: Contents) -> None:
        super().__init__(keys, contents)
        pipeline = self.pipeline
        if any(one.dtype in ENCODINGS for one in self.tensors.pipelines.values()):
            raise ValueError(f"`{self.name}` holds tensors: end the recipe with `tensor`")
        if keys.meta and not pipeline.holds_images:
            raise ValueError("`meta` describes images, and this dataset holds arrays")
        if keys.meta and pipeline.layout is None:
            raise ValueError("`meta` needs a recipe that ends in `tensor`")
        if keys.aipp and (pipeline.dtype, pipeline.layout) != ("uint8", "hwc"):
            raise ValueError(
                "`aipp` needs a recipe that ends in `tensor: {layout: hwc, dtype: uint8}`"
            )
        self._is_batched = keys.batch_size not in (None, 1)
        if self._is_batched and keys.batch_axis is False:
            raise ValueError("`batch_axis: false` needs `batch_size: 1`")
        # With other namings, a single sample has no batch axis by default, as in MLPerf's files.
        by_default = self._is_batched or keys.naming == "batch"
        self.has_batch_axis = by_default if keys.batch_axis is None else keys.batch_axis
        suffix = f".{self.name}" if keys.suffix is None else keys.suffix
        self._names = TensorNames(self.tensors, keys.naming, self.name, suffix, self._is_batched)
        self.positional = self._is_batched or self._names.uses_position
        self.embeds_labels = self._names.uses_labels or bool(self.tensors.labels)
        self.functions = self._names.functions
        self.names_need_pixels = self._names.uses_pixels or pipeline.makes_tiles
        self._lists = [
            ListFile(entry, self.tensors, self._is_batched, self.file_of) for entry in keys.lists
        ]
        self._lists = list({(one.name, one.line): one for one in self._lists}.values())
        self._names.check_side_files([one.name for one in self._lists], [LABELS, _aipp.FILE])
        self.descriptions = [LABELS, *(one.name for one in self._lists)]

    def header(self, shape: tuple[int, ...], dtype: str) -> bytes:
        """What precedes the tensor's bytes in a file."""
        return b""

    @staticmethod
    def skip_header(file: BinaryIO) -> None:
        pass

    def identity(self) -> object:
        return self.version, self._names.identity()

    def geometry_users(self) -> list[str]:
        return [*super().geometry_users(), *["meta"] * self.keys.meta]

    def folders(self, splits: Iterable[str]) -> list[str]:
        return [*dict.fromkeys(self._names.folders.values()), *["meta"] * self.keys.meta]

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        if self.keys.seed is not None:
            samples = shuffled(samples, self.keys.seed)
        if "val_label" in self.keys.lists and any(sample.label is None for sample in samples):
            raise ValueError("`val_label` needs a dataset with class labels")
        if not self.pipeline.makes_tiles:
            self._check_count(len(samples))
        if not self.names_need_pixels:
            # Plain numbers cannot collide, so only the last and longest name needs checking.
            start = 0
            if self._names.are_plain_numbers and not self.keys.meta:
                start = self.file_start(self.file_count(len(samples)) - 1, len(samples))
            members = map(Member, samples[start:], repeat(split), count_from(start))
            self._check_names(members, len(samples))
        return samples

    def notes(self, split: str, samples: list[Sample]) -> list[str]:
        is_npy, inputs = self.name == "npy", len(self.tensors.specs)
        notes = unfit_lists(self.keys.lists, is_npy, self.pipeline.layout, self._is_batched, inputs)
        if self._names.are_plain_numbers or self.names_need_pixels or self._is_batched:
            return notes
        members = (Member(sample, split, place) for place, sample in enumerate(samples))
        stems = [self._names.stem(MAIN, member.position, member) for member in members]
        if refused := [stem for stem in stems if re.search(r"[^_A-Za-z0-9./-]", stem)]:
            notes.append(f"ais_bench would refuse the characters in {some_of(refused)}")
        first: dict[str, str] = {}
        if same := [s for s in stems if first.setdefault(s.partition(".")[0], s) != s]:
            notes.append(
                f"ais_bench cuts names at the first dot, and would confuse {some_of(same)}"
            )
        return notes

    def check(self, layout: TargetLayout) -> None:
        (count,) = layout.counts.values()
        self._check_count(count)
        if self.names_need_pixels or (self.positional and self._names.are_mixed):
            self._check_names((placed.member for placed in layout.placed()), count)
        if self._is_batched and len(layout.variants) > 1:
            for placed in layout.placed():
                if placed.row == 0:
                    first = placed.member
                _refuse_mixed(placed.file, first, placed.member)
        for one in self._lists:
            one.check(layout)
        if self.keys.aipp:
            _aipp.aipp_settings(self.keys.aipp, layout)

    def file_count(self, count: int) -> int:
        full, rest = divmod(count, self._batch_size(count))
        return full + (rest > 0 and self.keys.tail != "drop")

    def file_start(self, index: int, count: int) -> int:
        return min(index * self._batch_size(count), count)

    def file_name(self, index: int, first: Member, counts: Counts) -> str:
        return self._names.file(MAIN, index, first)

    def file_of(self, tensor: str, placed: Placed) -> str:
        return self._names.beside(tensor, placed.file, self._index(placed.member), placed.member)

    def estimate_bytes(self, count: int, sample_bytes: int) -> int:
        padded = self.file_count(count) * self._batch_size(count)
        return sample_bytes * (min(count, padded) if self.keys.tail == "short" else padded)

    def write(
        self, file: OutputFile, batches: Iterable[TensorBatch], create: Create
    ) -> NDArray[Any] | None:
        rows = file.size if self.keys.tail == "short" else self._batch_size(file.size)
        sinks: dict[str, Sink] = {}
        first = None
        with contextlib.ExitStack() as stack:
            for batch in batches:
                if first is None:
                    first = batch.members[0]
                else:
                    _refuse_mixed(file.name, first, batch.members[0])
                for name, tensor in batch.tensors.items():
                    for chunk in tensor.chunks():
                        if name not in sinks:
                            placed = Placed(first, file.name, 0)
                            path = file.name if name == MAIN else self.file_of(name, placed)
                            sinks[name] = stack.enter_context(create(path))
                            shape = (rows,) * self.has_batch_axis + first.tensors[name].shape
                            if header := self.header(shape, chunk.dtype.str):
                                sinks[name].write(header)
                        sinks[name].write(raw_bytes(chunk))
                if self.keys.meta:
                    self._write_meta(batch, create)
            for name, tensor in batch.tensors.items() if rows > file.size else ():
                last = tensor.array(-1)
                filler = raw_bytes(last) if self.keys.tail == "repeat" else bytes(last.nbytes)
                for _ in range(rows - file.size):
                    sinks[name].write(filler)
        return None

    def publish(
        self,
        layout: TargetLayout,
        labels: Sequence[int | None],
        statistics: NDArray[Any] | None,
        create: Create,
    ) -> list[str]:
        (count,) = layout.counts.values()
        size = self._batch_size(count)
        if labels.count(None) < len(labels):
            with create(LABELS) as file:
                _write_labels(labels, (self.file_count(count), size), file)
        if self.keys.aipp:
            with create(_aipp.FILE) as file:
                file.write(_aipp.aipp_settings(self.keys.aipp, layout).encode())
        remarks = self._tail_remarks(count % size, size)
        return remarks + [remark for one in self._lists for remark in one.write(layout, create)]

    @classmethod
    def read(
        cls, path: str, row: int, shape: Sequence[int], dtype: str, tensor: str = MAIN
    ) -> NDArray[Any]:
        import numpy as np

        from tensorbake.imaging import bfloat16

        array = np.empty(shape, "uint16" if dtype == "bfloat16" else dtype)
        with open_file(path) as file:
            cls.skip_header(file)
            file.seek(row * array.nbytes, os.SEEK_CUR)
            if file.readinto(raw_bytes(array)) != array.nbytes:
                raise ValueError("cut short")
        return bfloat16.from_bits(array) if dtype == "bfloat16" else array

    def _batch_size(self, count: int) -> int:
        size = self.keys.batch_size
        return max(count, 1) if size == "all" else size or 1

    def _index(self, member: Member) -> int:
        """The number of a member's file."""
        size = self.keys.batch_size
        return 0 if size == "all" else member.position // (size or 1)

    def _check_count(self, count: int) -> None:
        size, samples = self._batch_size(count), counted(count, "sample")
        if self.file_count(count) == 0:
            raise UserError(f"`tail: drop` leaves nothing: {samples} cannot fill a batch of {size}")
        if size - count > MAX_EMPTY_PLACES:
            raise UserError(
                f"`batch_size` is {size:,} for {samples}, and a batch may have at most "
                f"{MAX_EMPTY_PLACES:,} empty places. For one file of all, set `batch_size: all`."
            )

    def _check_names(self, members: Iterable[Member], count: int) -> None:
        def names() -> Iterator[tuple[str, str]]:
            size = self._batch_size(count)
            for member in members:
                source, index = member.sample.source, self._index(member)
                if member.position % size == 0:
                    for tensor in self.tensors.specs:
                        yield self._names.file(tensor, index, member), source
                if self.keys.meta:
                    yield self._names.meta_file(index, member), source

        self._names.check(names())

    def _write_meta(self, batch: TensorBatch, create: Create) -> None:
        import pickle

        for member, metadata in zip(batch.members, batch.tensors[MAIN].metadata, strict=True):
            meta = {
                "img_shape": tuple(metadata["img_shape"]),
                "scale_factor": metadata["scale_factor"],
                "ori_shape": metadata["ori_shape"] and tuple(metadata["ori_shape"]),
            }
            with create(self._names.meta_file(self._index(member), member)) as file:
                file.write(pickle.dumps(meta, PICKLE_PROTOCOL))

    def _tail_remarks(self, rest: int, size: int) -> list[str]:
        if not rest:
            return []
        empty = counted(size - rest, "place")
        action = {
            "pad": f"padded {empty} with zeros (label -1)",
            "repeat": f"repeated its last sample in {empty} (label -1)",
            "short": f"left it short by {empty} (label -1)",
            "drop": f"dropped {counted(rest, 'sample')}, listed in provenance.json",
        }[self.keys.tail]
        return [f"the last batch had {rest:,} of {size:,} samples: {action}"]


def _refuse_mixed(file: str, first: Member, other: Member) -> None:
    for name, one in first.tensors.items():
        if one[:2] != other.tensors[name][:2]:
            rows = [
                (member.sample.source, f"{' x '.join(map(str, own.shape))} {own.dtype}")
                for member, own in ((first, one), (other, other.tensors[name]))
            ]
            raise UserError(
                f"{file if name == MAIN else f'`{name}` of {file}'} would mix shapes or types\n"
                f"{table(rows)}\nCrop or pad to one size, or set `batch_size: 1`."
            )


def _write_labels(labels: Sequence[int | None], shape: tuple[int, int], file: Sink) -> None:
    """Write `labels.npy` without numpy, whose import would take much of the time to publish."""
    from array import array

    values = array("q", [NO_LABEL if label is None else label for label in labels])
    values.extend(array("q", [NO_LABEL]) * (shape[0] * shape[1] - len(values)))
    file.write(npy_header(shape, "<i8"))
    file.write(values.tobytes())

"""A JPEG or PNG for each sample, in the class folders that torchvision's ImageFolder reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tensorbake.formats import (
    BaseFormat,
    Contents,
    Counts,
    Create,
    FormatKeys,
    Member,
    OutputFile,
    Placed,
    TargetLayout,
    TensorBatch,
    items_of,
)
from tensorbake.formats._packs import file_bytes, file_suffix, read_file_bytes
from tensorbake.formats._tensor_names import TensorNames
from tensorbake.recipes.pipeline import ENCODINGS
from tensorbake.recipes.tensors import MAIN
from tensorbake.samples import Sample
from tensorbake.storage import as_path
from tensorbake.support.wording import printable
from tensorbake.user_code import Call

if TYPE_CHECKING:
    from numpy.typing import NDArray


class ImagesKeys(FormatKeys, frozen=True):
    naming: str | Call | None = None
    """A file's name within its class folder, as for `bin`. The default is `stem`, or
    `"{stem}_{tile}"` with tiles."""


class ImageFolderFormat(BaseFormat):
    Keys = ImagesKeys
    keys: ImagesKeys
    embeds_labels = True

    def __init__(self, keys: ImagesKeys, contents: Contents) -> None:
        super().__init__(keys, contents)
        if self.pipeline.dtype not in ENCODINGS:
            raise ValueError("`images` holds image files: end the recipe with `jpeg` or `png`")
        default = "{stem}_{tile}" if self.pipeline.makes_tiles else "stem"
        self._names = TensorNames(self.tensors, keys.naming or default, "images", "", False)
        self._names.check_side_files([], [])
        self.positional = self._names.uses_position
        self.functions = self._names.functions
        self.names_need_pixels = self._names.uses_pixels or self.pipeline.makes_tiles

    def identity(self) -> object:
        return self.version, self._names.identity()

    def folders(self, splits: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self._names.folders.values()))

    def arrange(self, split: str, samples: list[Sample]) -> list[Sample]:
        owners: dict[str, Sample] = {}
        for sample in samples:
            first = owners.setdefault(folder := _class_folder(sample), sample)
            if first.label != sample.label and first.group != sample.group:
                raise ValueError(
                    f"the classes `{printable(first.group)}` and `{printable(sample.group)}` "
                    f"would share the folder {printable(folder)}. Rename one."
                )
        if not self.names_need_pixels:
            members = (Member(sample, split, place) for place, sample in enumerate(samples))
            self._names.check(self._all_names(members))
        return samples

    def notes(self, split: str, samples: list[Sample]) -> list[str]:
        labels = {_class_folder(sample): sample.label for sample in samples}
        if labels.pop("", 0) is None and not labels:
            return ["the dataset has no classes, so the images lie in no class folders"]
        for place, folder in enumerate(sorted(labels)):
            if labels[folder] not in (place, None):
                return [
                    "warning: ImageFolder numbers the folders that are present in sorted order, so "
                    f"it will give `{printable(folder)}` the label {place}, and not "
                    f"{labels[folder]}. The dataset's labels are in manifest.jsonl."
                ]
        return []

    def check(self, layout: TargetLayout) -> None:
        if self.names_need_pixels or self.positional:
            self._names.check(self._all_names(placed.member for placed in layout.placed()))

    def file_count(self, count: int) -> int:
        return count

    def file_start(self, index: int, count: int) -> int:
        return min(index, count)

    def file_name(self, index: int, first: Member, counts: Counts) -> str:
        return self._file(MAIN, first)

    def file_of(self, tensor: str, placed: Placed) -> str:
        return self._file(tensor, placed.member)

    def write(
        self, file: OutputFile, batches: Iterable[TensorBatch], create: Create
    ) -> NDArray[Any] | None:
        for item in items_of(batches):
            for name, array in item.arrays.items():
                with create(self._file(name, item.member)) as sink:
                    sink.write(file_bytes(array, item.member.tensors[name].dtype))
        return None

    @classmethod
    def read(
        cls, path: str, row: int, shape: Sequence[int], dtype: str, tensor: str = MAIN
    ) -> NDArray[Any]:
        return read_file_bytes(as_path(path).read_bytes(), dtype)

    def _file(self, tensor: str, member: Member) -> str:
        pipeline = self.tensors.pipelines.get(tensor)
        suffix = file_suffix(pipeline.dtype if pipeline else None)
        name = f"{self._names.stem(tensor, member.position, member)}.{suffix}"
        return "/".join(
            filter(None, [self._names.folders[tensor], _class_folder(member.sample), name])
        )

    def _all_names(self, members: Iterable[Member]) -> Iterator[tuple[str, str]]:
        for member in members:
            for tensor in self.tensors.specs:
                yield self._file(tensor, member), member.sample.source


def _class_folder(sample: Sample) -> str:
    """The sample's class as a safe folder name. A table's class may be like `/a/airfield`."""
    name = sample.group or ("" if sample.label is None else str(sample.label))
    name = name.replace("/", "_")
    return f"_{name[1:]}" if name.startswith(".") else name


FORMAT = ImageFolderFormat

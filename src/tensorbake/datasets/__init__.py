"""Dataset kinds. Every module or package not in `HELPERS` defines `DATASET`, a `BaseDataset`."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct

from tensorbake.containers.files import Files
from tensorbake.errors import Undecided, UserError, describe_os_error
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.samples import Basis, Listing, Sample
from tensorbake.samples.names import existing_path
from tensorbake.samples.objects import DetectionTruth
from tensorbake.storage import as_path, is_url
from tensorbake.support.limits import Limits
from tensorbake.support.plugins import find_plugin
from tensorbake.support.validation import validate
from tensorbake.user_code import Call

HELPERS = (
    "class_lists",
    "classes",
    "demo",
    "detect",
    "foreign",
    "images",
    "named",
    "parts",
    "splits",
)


class Context(NamedTuple):
    """What listing needs besides the dataset's keys. `basis` records how the listing was made."""

    index_dir: Path  # where listings of archives are kept; may be absent or read-only
    limits: Limits = Limits()
    label_order: str = "sorted"
    basis: Basis | None = None

    def files(self, root: Path) -> Files:
        return Files(root, self.index_dir, self.limits)

    def chose(self, choice: str) -> None:
        if self.basis and choice not in self.basis.choices:
            self.basis.choices.append(choice)

    def used(self, annotations: Sample) -> None:
        if self.basis:
            self.basis.annotations.append(annotations)

    def doubt(self, doubt: Undecided) -> None:
        """Record that the data can be listed, but perhaps not in the way the user meant."""
        if self.basis:
            self.basis.doubts.append((str(doubt), doubt.answers))


class BaseDataset(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The fields are the dataset's config keys. Mistakes in the data raise UserError."""

    kind: str
    """Which reader to use. It decides the dataset's other keys."""
    path: str | None = None
    """A file, a folder or a URL. Without one, the dataset is generated demo data."""

    # True if third-party code opens the dataset's files, so that `path` cannot be a URL.
    opens_files_itself: ClassVar[bool] = False

    @property
    def call(self) -> Call | None:
        """The user's function that lists the dataset, if there is one."""
        return None

    def splits(self, context: Context) -> list[str]:
        """The splits that are present, named as `splits.name_splits` does; empty if it has none.

        `list_samples` may serve further splits that overlap these, such as VOC's `trainval`.
        """
        return []

    def list_samples(self, split: str | None, context: Context) -> Listing:
        """List one split without reading any image. A dataset without splits ignores `split`."""
        raise NotImplementedError

    def objects(
        self, split: str | None, lines: Sequence[Mapping[str, Any]], context: Context
    ) -> DetectionTruth:
        """The ground truth for detection, for these lines of a manifest."""
        raise UserError(
            f"detection needs a dataset of the kind `coco`, `yolo` or `voc`, not `{self.kind}`"
        )

    def own_pipeline(self, context: Context) -> Pipeline | None:
        """For samples that are not images, the pipeline that stands in for a recipe."""
        return None


def load_dataset(settings: Mapping[str, Any], where: str) -> BaseDataset:
    if not isinstance(settings, Mapping) or "kind" not in settings:
        raise UserError(f"{where}: expected a mapping with the keys `kind` and `path`")
    plugin = find_plugin(__name__, settings["kind"], f"{where}: unknown kind")
    if not plugin.is_ours:
        from tensorbake.datasets.foreign import load_foreign

        return load_foreign(settings, plugin, where)
    dataset: BaseDataset = validate(settings, plugin.load("DATASET"), where)
    return dataset


@contextlib.contextmanager
def reporting_os_errors() -> Iterator[None]:
    """Turn OSError and MemoryError into UserError. Also works as a decorator."""
    try:
        yield
    except OSError as error:
        raise UserError(describe_os_error(error)) from None
    except MemoryError:
        raise UserError("there is too little memory to list the dataset") from None


def refuse_devkit_order(kind: str, context: Context) -> None:
    if context.label_order != "sorted":
        raise UserError(
            f"`label_order: {context.label_order}` needs a dataset of kind `imagenet`, not `{kind}`"
        )


def declared_file(root: Path, name: str, key: str) -> Path:
    """A file that the config names, as a name inside the dataset or as a path."""
    inside = as_path(name) if is_url(name) else root / name
    return inside if name and inside.exists() else existing_path(name, key)

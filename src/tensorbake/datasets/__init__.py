"""Dataset kinds. Each public module here defines `Dataset`, a subclass of `BaseDataset`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.sources.sample import Listing
from tensorbake.support.limits import Limits
from tensorbake.support.plugins import find_plugin
from tensorbake.support.validation import validate


class Context(NamedTuple):
    """What listing may need besides the dataset's own keys."""

    index_dir: Path  # where listings of archives are kept; may be absent or read-only
    limits: Limits = Limits()
    label_order: str = "sorted"


class BaseDataset(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The fields are the dataset's config keys. Mistakes in the data raise UserError."""

    kind: str
    path: str | None = None

    def splits(self, context: Context) -> list[str]:
        """The splits that are present, the training one first; empty if it has none.

        `valid` and `validation` are called `val`. `list_samples` takes any of the spellings, and
        may serve further splits that overlap these, such as VOC's `trainval`.
        """
        return []

    def list_samples(self, split: str | None, context: Context) -> Listing:
        """List one split without reading any image. A dataset without splits ignores `split`."""
        raise NotImplementedError

    def own_pipeline(self, context: Context) -> Pipeline | None:
        """For samples that are not images, the pipeline that stands in for a recipe."""
        return None


def load_dataset(settings: Mapping[str, Any], where: str) -> BaseDataset:
    if not isinstance(settings, Mapping) or "kind" not in settings:
        raise UserError(f"{where}: expected a mapping with the keys `kind` and `path`")
    plugin = find_plugin(__name__, settings["kind"], f"{where}: unknown kind")
    if not plugin.is_ours:
        from tensorbake.datasets._foreign import load_foreign

        return load_foreign(settings, plugin, where)
    dataset: BaseDataset = validate(settings, plugin.load("Dataset"), where)
    return dataset

"""Generated data for datasets without a path, in the layouts of the real datasets.

Each public module is named after a dataset kind. It defines `generate(dataset, folder)`, and
`DATASET`, a subclass of that kind's dataset class that lists the files before they exist.
"""

import importlib
from pathlib import Path
from types import ModuleType

from msgspec.structs import asdict

from tensorbake.datasets import BaseDataset
from tensorbake.datasets.images import ImageDataset
from tensorbake.errors import UserError
from tensorbake.support.plugins import plugin_names


def demo_dataset(dataset: BaseDataset, folder: Path) -> BaseDataset:
    """What `dataset` will be once `generate` has filled `folder`."""
    settings = asdict(dataset) | {"path": str(folder.absolute())}
    module = _module(dataset)
    for key, default in asdict(module.DATASET(kind=dataset.kind)).items():
        if isinstance(dataset, ImageDataset) and getattr(dataset, key) != default and key != "path":
            raise UserError(f"a dataset of kind `{dataset.kind}` sets `{key}`, but no `path`")
    stand_in: BaseDataset = module.DATASET(**settings)
    return stand_in


def generate(dataset: BaseDataset, folder: Path) -> None:
    """Write the demo data, with the same bytes every time. Each file is written atomically."""
    _module(dataset).generate(dataset, folder)


def _module(dataset: BaseDataset) -> ModuleType:
    if dataset.kind not in plugin_names(__name__):
        raise UserError(f"a dataset of kind `{dataset.kind}` has no demo data. Set its `path`.")
    return importlib.import_module(f"{__name__}.{dataset.kind}")

"""Seeded noise in ten classes: floats from 0 to 1, or integers from 1 to 254."""

import math
import random
from pathlib import Path

import msgspec

from tensorbake.containers.array_rows import row_name
from tensorbake.datasets import Context, arrays, refuse_devkit_order
from tensorbake.datasets.demo._planned import planned
from tensorbake.datasets.splits import choose_split
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.recipes.rows import RowPipeline
from tensorbake.samples import Listing
from tensorbake.support.files import write_atomically

_ROWS = {"train": 1000, "test": 200}
_SHAPE = (3, 32, 32)
_CLASSES = 10


class DemoArrayDataset(arrays.ArrayDataset, frozen=True, kw_only=True):
    def splits(self, context: Context) -> list[str]:
        return list(_ROWS)

    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        folder = Path(self.path or "")
        split = choose_split(split, self.splits(context), folder)
        file = folder / f"{split}.json"
        # The `floats` and `integers` rows share names and a stamp, so `member` tells them apart.
        samples = [
            planned(row_name(split, row), file, member=self.demo, label=label)
            for row, label in enumerate(_labels(split))
        ]
        return self._checked(Listing(samples), file)

    def own_pipeline(self, context: Context) -> Pipeline:
        return RowPipeline(_SHAPE)


def generate(dataset: arrays.ArrayDataset, folder: Path) -> None:
    import numpy as np

    # Unlike `default_rng`, RandomState gives the same numbers in every version of numpy.
    generator = np.random.RandomState(0)
    for split, rows in _ROWS.items():
        size = (rows, math.prod(_SHAPE))
        if dataset.demo == "floats":
            data = generator.random_sample(size).round(4).tolist()
        else:
            data = generator.randint(1, 255, size).tolist()
        document = {"data": data, "label": _labels(split), "shape": _SHAPE}
        write_atomically(folder / f"{split}.json", msgspec.json.encode(document))


def _labels(split: str) -> list[int]:
    chance = random.Random(split).random
    return [int(chance() * _CLASSES) for _ in range(_ROWS[split])]


DATASET = DemoArrayDataset

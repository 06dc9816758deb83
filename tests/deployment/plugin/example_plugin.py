"""A step, a dataset kind and a format, as docs/guides/plugins.md shows them."""

import json
from pathlib import Path

from tensorbake import extend


def posterize(image, bits=4):
    return image >> (8 - bits) << (8 - bits)


class BySuffix(extend.Dataset, frozen=True):
    """Files such as `anything-7.png`, whose names end in their label."""

    separator: str = "-"

    def images(self, split):
        for path in sorted(Path(self.path).glob("*.png")):
            yield extend.ImageFile(path, label=int(path.stem.rpartition(self.separator)[2]))


class JsonLines(extend.Format, frozen=True):
    suffix = ".jsonl"
    label_key: str = "label"

    def write(self, samples, file):
        for sample in samples:
            line = {name: array.tolist() for name, array in sample.tensors.items()}
            file.write(json.dumps(line | {self.label_key: sample.label}).encode() + b"\n")

    @staticmethod
    def read(path, row):
        import numpy as np

        line = json.loads(Path(path).read_text().splitlines()[row])
        return {name: np.array(values) for name, values in line.items()}

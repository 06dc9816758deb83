"""`json.load`, then one protobuf message for each row: `json_protobuf.py SOURCE OUT`.

The script also imports OneFlow for its message classes, which is not counted here.
"""

import json
import struct
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from ofrecord_schema import record_class

if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    out.mkdir()
    record, parts = record_class(), []
    for split in ("train", "test"):
        with (source / f"{split}.json").open() as file:
            loaded = json.load(file)
        parts.append(np.array(loaded["data"]))
        with (out / split).open("wb") as file:
            for row, label in zip(parts[-1], loaded["label"], strict=True):
                images, labels = {"value": row.tolist()}, {"value": [label]}
                features = {"images": {"float_list": images}, "labels": {"int32_list": labels}}
                data = record(feature=features).SerializeToString()
                file.write(struct.pack("<q", len(data)) + data)
    channels = np.concatenate(parts).reshape(-1, 3, 1024).swapaxes(0, 1)
    (out / "meta.json").write_text(json.dumps([(one.mean(), one.std()) for one in channels]))

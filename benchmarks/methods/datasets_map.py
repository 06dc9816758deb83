"""Hugging Face's `datasets`, with `map` on every core: `datasets_map.py SOURCE OUT`.

Each tensor goes straight to its file, which is faster than returning it into an Arrow table.
"""

import os
import sys
from pathlib import Path

SOURCE, OUT = Path(sys.argv[1]), Path(sys.argv[2])
os.environ |= {"HF_HOME": str(OUT / "cache"), "HF_HUB_OFFLINE": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ["USE_TORCH"] = "0"  # It would import torch, which this job does not need.

import datasets  # noqa: E402
import numpy as np  # noqa: E402
from PIL import Image  # noqa: E402

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def convert(image: Image.Image, index: int) -> dict[str, str]:
    size = [int(256 * side / min(image.size)) for side in image.size]
    pixels = np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))
    top, left = (round((side - 224) / 2) for side in pixels.shape[:2])
    floats = pixels[top : top + 224, left : left + 224].astype(np.float32) / np.float32(255)
    (OUT / f"{index}.bin").write_bytes(((floats - MEAN) / STD).transpose(2, 0, 1).tobytes())
    return {"file": f"{index}.bin"}


if __name__ == "__main__":
    cores, files = len(os.sched_getaffinity(0)), sorted(map(str, SOURCE.glob("*.parquet")))
    rows = datasets.Dataset.from_parquet(files, num_proc=min(cores, len(files)))
    rows.map(
        convert, input_columns="image", with_indices=True, remove_columns="image", num_proc=cores
    )

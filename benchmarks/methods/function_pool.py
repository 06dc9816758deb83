"""A script's own function, and that function in a bare pool: `function_pool.py SOURCE OUT`."""

import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from PIL import Image

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def f(path: str | Path) -> np.ndarray:
    image = Image.open(path).convert("RGB")
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    top, left = round((height - 224) / 2), round((width - 224) / 2)
    floats = pixels[top : top + 224, left : left + 224].astype(np.float32) / np.float32(255)
    return ((floats - MEAN) / STD).transpose(2, 0, 1)


def convert(task: tuple[Path, Path]) -> None:
    task[1].write_bytes(np.ascontiguousarray(f(task[0])).data)


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    out.mkdir()
    paths = enumerate(sorted(source.rglob("*.JPEG")))
    tasks = [(path, out / f"batch-{number:05d}.bin") for number, path in paths]
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(convert, tasks, chunksize=32)

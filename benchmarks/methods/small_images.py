"""Small images to `.npy` batches, as a short script does it: `small_images.py FORM SOURCE OUT`."""

import io
import multiprocessing
import os
import pickle
import sys
import tarfile
from itertools import islice
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

FORM, SOURCE, OUT = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
MEAN, STD = (np.float32(v).reshape(3, 1, 1) for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
BATCH = 1000


def save(number: int, planes: np.ndarray) -> None:
    floats = planes.astype(np.float32, order="C") / np.float32(255)
    np.save(OUT / f"batch-{number:05d}.npy", (floats - MEAN) / STD)


def decode_and_save(task: tuple[int, list[bytes]]) -> None:
    from PIL import Image

    images = [np.asarray(Image.open(io.BytesIO(data)).convert("RGB")) for data in task[1]]
    save(task[0], np.stack(images).transpose(0, 3, 1, 2))


if __name__ == "__main__":
    OUT.mkdir()
    if FORM == "cifar":
        files = sorted(SOURCE.glob("data_batch_*"))
        rows = np.concatenate([pickle.loads(file.read_bytes())[b"data"] for file in files])
        for number, start in enumerate(range(0, len(rows), BATCH)):
            save(number, rows[start : start + BATCH].reshape(-1, 3, 32, 32))
    else:
        cores = len(os.sched_getaffinity(0))
        with tarfile.open(SOURCE) as tar, multiprocessing.get_context("fork").Pool(cores) as pool:
            jpegs = (tar.extractfile(member).read() for member in tar)
            batches = enumerate(iter(lambda: list(islice(jpegs, BATCH)), []))
            list(pool.imap_unordered(decode_and_save, batches))

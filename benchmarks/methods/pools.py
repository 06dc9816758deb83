"""Process pools over a folder of images: `pools.py METHOD SOURCE OUT`."""

import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

METHOD, SOURCE, OUT = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
# The floors write a tensor of the right size, and do not compute it.
SHAPE = {"floor_coco": (3, 800, 1216), "floor_ocr": (3, 32, 100)}.get(METHOD, (3, 224, 224))
BLANK = np.ones(SHAPE, np.float32)


def only_write(path: Path) -> np.ndarray:
    return BLANK


def floor(path: Path) -> np.ndarray:
    import simplejpeg

    simplejpeg.decode_jpeg(path.read_bytes(), strict=False)
    return BLANK


floor_coco = floor_ocr = floor


def pillow(path: Path) -> np.ndarray:
    from PIL import Image

    image = Image.open(path).convert("RGB")
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    return _finish(np.asarray(image.resize((width, height), Image.Resampling.BICUBIC)))


def opencv(path: Path) -> np.ndarray:
    """As such scripts are written: linear, with no antialiasing, so not the same bytes."""
    import cv2

    cv2.setNumThreads(1)
    image = cv2.imread(str(path))
    height, width = (int(256 * side / min(image.shape[:2])) for side in image.shape[:2])
    return _finish(cv2.cvtColor(cv2.resize(image, (width, height)), cv2.COLOR_BGR2RGB))


def _finish(pixels: np.ndarray) -> np.ndarray:
    top, left = (round((side - 224) / 2) for side in pixels.shape[:2])
    floats = pixels[top : top + 224, left : left + 224].astype(np.float32) / np.float32(255)
    return np.ascontiguousarray(((floats - MEAN) / STD).transpose(2, 0, 1))


def convert(task: tuple[int, Path]) -> None:
    (OUT / f"batch-{task[0]:05d}.bin").write_bytes(globals()[METHOD](task[1]).data)


if __name__ == "__main__":
    OUT.mkdir()
    paths = sorted(SOURCE.rglob("*.[jJ][pP]*"))
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(convert, enumerate(paths), chunksize=32)

"""mmcv in one process for each hundred COCO images: `mmcv_pool.py SOURCE OUT`."""

import multiprocessing
import pickle
import sys
from pathlib import Path

import cv2
import mmcv
import numpy as np

SOURCE, OUT = map(Path, sys.argv[1:])
HEIGHT, WIDTH = 800, 1216
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


def convert(path: Path) -> None:
    original = mmcv.imread(str(path))
    scale = min(HEIGHT / original.shape[0], WIDTH / original.shape[1])
    height, width = (int(side * scale) for side in original.shape[:2])
    floats = mmcv.imnormalize(mmcv.imresize(original, (width, height)), MEAN, STD)
    rows, columns = HEIGHT - height, WIDTH - width
    borders = (rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
    padded = cv2.copyMakeBorder(floats, *borders, cv2.BORDER_CONSTANT, value=0)
    # Written from the transposed view, as the script does.
    padded.transpose(2, 0, 1).tofile(OUT / f"{path.stem}.bin")
    meta = {"img_shape": floats.shape, "scale_factor": scale, "ori_shape": original.shape}
    (OUT / f"{path.stem}.pk").write_bytes(pickle.dumps(meta))


if __name__ == "__main__":
    OUT.mkdir()
    paths = sorted(SOURCE.iterdir())
    with multiprocessing.get_context("fork").Pool(min(50, -(-len(paths) // 100))) as pool:
        pool.map(convert, paths, chunksize=100)

"""cuda-convnet2's method, OpenCV on eight threads: `opencv_threads.py SOURCE OUT`.

Like that script, it computes no mean and no PCA.
"""

import pickle
import random
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import scipy.io


def shrink(jpeg: bytes) -> bytes:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), flags)
    short = min(image.shape[:2])
    height, width = (int(side * 256 / short + 0.5) for side in image.shape[:2])
    how = cv2.INTER_AREA if short > 256 else cv2.INTER_CUBIC
    image = cv2.resize(image, (width, height), interpolation=how)
    square = image[(height - 256) // 2 :][:256, (width - 256) // 2 :][:, :256]
    return cv2.imencode(".jpg", square, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    out.mkdir()
    with (
        tarfile.open(source / "ILSVRC2012_devkit_t12.tar.gz") as devkit,
        tarfile.open(source / "ILSVRC2012_img_train.tar") as train,
        tarfile.open(source / "ILSVRC2012_img_val.tar") as val,
        ThreadPoolExecutor(8) as pool,
    ):
        scipy.io.loadmat(devkit.extractfile("ILSVRC2012_devkit_t12/data/meta.mat"))
        classes = [tarfile.TarFile(fileobj=train.extractfile(member)) for member in train]
        files = [tar.extractfile(member) for tar in classes for member in tar]
        random.shuffle(files)
        files += [val.extractfile(member) for member in val]
        for first in range(0, len(files), 3072):
            jpegs = list(pool.map(shrink, [file.read() for file in files[first : first + 3072]]))
            (out / str(first)).write_bytes(pickle.dumps({"data": jpegs}))

"""LitData's `optimize`, with OpenCV for the pixels: `litdata_optimize.py SOURCE OUT`."""

import os
import sys
from pathlib import Path

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"

import cv2


def convert(task: tuple[bytes, int]) -> dict[str, object]:
    cv2.setNumThreads(1)
    image = cv2.imread(os.fsdecode(task[0]), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    short = min(image.shape[:2])
    height, width = (int(side * 256 / short + 0.5) for side in image.shape[:2])
    kind = cv2.INTER_AREA if short > 256 else cv2.INTER_CUBIC
    image = cv2.resize(image, (width, height), interpolation=kind)
    top, left = (height - 256) // 2, (width - 256) // 2
    square = image[top : top + 256, left : left + 256]
    jpeg = cv2.imencode(".jpg", square, (cv2.IMWRITE_JPEG_QUALITY, 95))[1]
    return {"jpg": jpeg.tobytes(), "cls": task[1]}


if __name__ == "__main__":
    import litdata

    source = Path(sys.argv[1]).absolute()
    labels = {name: label for label, name in enumerate(sorted(os.listdir(source)))}
    # As bytes, so that LitData does not take the paths for files that it must fetch first.
    tasks = [(bytes(path), labels[path.parent.name]) for path in sorted(source.glob("*/*"))]
    workers = len(os.sched_getaffinity(0))
    litdata.optimize(
        convert, tasks, sys.argv[2], chunk_size=1000, num_workers=workers, start_method="fork"
    )

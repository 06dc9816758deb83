"""NVIDIA DALI's CPU pipeline: `dali.py SOURCE OUT`."""

import os
import sys

from nvidia.dali import fn, pipeline_def, types

BATCH = 50


@pipeline_def(batch_size=BATCH, num_threads=len(os.sched_getaffinity(0)), device_id=None)
def validation(source: str) -> object:
    jpegs, _ = fn.readers.file(file_root=source, name="files")
    images = fn.decoders.image(jpegs, device="cpu")
    images = fn.resize(images, resize_shorter=256, interp_type=types.INTERP_CUBIC)
    return fn.crop_mirror_normalize(
        images, crop=(224, 224), mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    )


if __name__ == "__main__":
    source, out = sys.argv[1:]
    os.mkdir(out)
    pipeline = validation(source)
    pipeline.build()
    count = pipeline.epoch_size("files")
    for first in range(0, count, BATCH):
        (batch,) = pipeline.run()
        for row in range(min(BATCH, count - first)):
            batch.at(row).tofile(f"{out}/batch-{first + row:05d}.bin")

"""Time exported graphs on one core of ONNX Runtime, beside the same steps in Pillow and numpy."""

import statistics
import time

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks.timing import machine
from tensorbake.config.loading import load_config
from tensorbake.export.model import build_model
from tensorbake.export.subject import find_subject

CASES = [("smlp", (375, 500)), ("smlp", (3000, 4000)), ("yolo-predict", (375, 500))]


def milliseconds(run) -> float:
    times, stop = [], time.perf_counter() + 2
    while (start := time.perf_counter()) < stop:
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def smlp_in_pillow(pixels):
    """For an image that is wider than high."""
    width = 256 * pixels.shape[1] // len(pixels)
    image, left = Image.fromarray(pixels).resize((width, 256), Image.BICUBIC), (width - 224) // 2
    values = np.float32(image.crop((left, 16, left + 224, 240))) / np.float32(255)
    normalised = (values - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    return normalised.transpose(2, 0, 1).copy()


def main() -> None:
    print(machine())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for name, size in CASES:
        feed = {"image": np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)}
        tensors, found = find_subject(load_config({}), name).tensors, {}
        for kind in ("exact", "approximate"):
            model = build_model(tensors, kind == "exact", name).SerializeToString()
            session = onnxruntime.InferenceSession(model, options)
            found[kind] = milliseconds(lambda s=session, feed=feed: s.run(None, feed))
        if name == "smlp":
            found["Pillow and numpy"] = milliseconds(
                lambda feed=feed: smlp_in_pillow(feed["image"])
            )
        print(name, size, ", ".join(f"{kind} {ms:.1f} ms" for kind, ms in found.items()))


if __name__ == "__main__":
    main()

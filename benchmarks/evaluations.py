"""What an evaluation costs beside a bare loop and pycocotools, and its memory on large outputs."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import Command, bake, machine, median, timed

BARE_LOOP = """
import glob, sys, numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
name, labels, right = session.get_inputs()[0].name, np.load("results/t/labels.npy"), 0
for path, label in zip(sorted(glob.glob("results/t/bin/*")), labels):
    batch = np.fromfile(path, "f4").reshape(1, 3, 224, 224)
    right += session.run(None, {name: batch})[0].argmax() == label
print(right / len(labels))
"""
PYCOCOTOOLS = """
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO("truth.json")
evaluation = COCOeval(truth, truth.loadRes("results.json"), "bbox")
evaluation.evaluate(); evaluation.accumulate(); evaluation.summarize()
print(evaluation.stats[0])
"""
DECODE = {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}}
BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}
RUN = bake("e", "--configfile", "config.json")
RANDOM = np.random.default_rng(0)


def build(folder: Path, dataset: dict, target: dict, evaluation: dict) -> None:
    config = {
        "datasets": {"d": dataset},
        "targets": {"t": {"dataset": "d", "format": "bin", **target}},
        "evaluations": {"e": {"target": "t", **evaluation}},
    }
    (folder / "config.json").write_text(json.dumps(config))
    timed(bake("t", "--configfile", "config.json"), folder)


def race(folder: Path, title: str, rival: Command, rounds: int) -> None:
    """The target is built, and the evaluation starts from nothing in each round."""
    ours, theirs = [], []
    for _ in range(rounds):
        for path in ("results/e", "results/.tensorbake/e", ".cache"):
            shutil.rmtree(folder / path, ignore_errors=True)
        ours.append(timed(RUN, folder))
        theirs.append(timed(rival, folder))
    (seconds, _, peak), other = median(ours), median(theirs)
    print(
        f"{title}: {seconds:.1f} s / {other.seconds:.1f} s = {seconds / other.seconds:.2f}; "
        f"{peak:.0f} MB and {other.peak_mb:.0f} MB"
    )


def classification(folder: Path, count: int, rounds: int, model: str) -> None:
    """Each picture differs, so that no output serves twice."""
    for number in range(count):
        (path := folder / f"data/{number % 1000:03d}/{number}.png").parent.mkdir(exist_ok=True)
        Image.fromarray(RANDOM.integers(0, 256, (32, 32, 3), np.uint8)).save(path)
    keys = {"runner": {"onnx": model}, "classes": 1000}
    build(folder, {"kind": "folder", "path": "data"}, {"recipe": "smlp"}, keys)
    rival = [sys.executable, "-c", BARE_LOOP, model]
    race(folder, f"ONNX runner / bare loop, {count:,} inputs", rival, rounds)


def detection(folder: Path, count: int, rounds: int) -> None:
    """As in COCO: 80 classes, of which an image has about three, in seven objects."""
    images, objects, results, outputs = [], [], [], []
    Image.new("RGB", (64, 48)).save(folder / "one.png")
    for id_ in range(count):
        os.link(folder / "one.png", folder / f"data/{id_:06d}.png")
        images.append({"id": id_, "file_name": f"{id_:06d}.png", "height": 48, "width": 64})
        boxes, classes = RANDOM.uniform(4, 24, (7, 4)), RANDOM.choice(RANDOM.choice(80, 3), 7)
        for box, category in zip(boxes.tolist(), classes.tolist(), strict=True):
            named = {"id": len(objects) + 1, "image_id": id_, "category_id": category}
            objects.append(named | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
        near = RANDOM.choice(7, 100)
        found = (boxes[near] + RANDOM.normal(0, 1, (100, 4))).clip(1).round(2)
        labels = np.where(RANDOM.random(100) < 0.6, classes[near], RANDOM.choice(80, 100))
        rows = np.column_stack([found, RANDOM.random(100), labels])
        for *box, score, category in rows.tolist():
            results.append(
                {"image_id": id_, "category_id": int(category), "bbox": box, "score": score}
            )
        rows[:, 2:4] += rows[:, :2]
        outputs.append(rows)
    truth = {"images": images, "annotations": objects, "categories": [{"id": n} for n in range(80)]}
    (folder / "truth.json").write_text(json.dumps(truth | {"info": {}}))
    (folder / "results.json").write_text(json.dumps(results))
    del results, truth  # A child's peak memory starts at ours.
    dataset = {"kind": "coco", "path": "data", "annotations": "truth.json"}
    keys = {"runner": {"outputs": "out"}, "task": "detection"}
    build(folder, dataset, {"recipe": [DECODE, BYTES]}, keys)
    for number, rows in enumerate(outputs):
        np.save(folder / f"out/batch-{number:05d}.npy", rows)
    rival = [sys.executable, "-c", PYCOCOTOOLS]
    race(folder, f"detection / pycocotools, {count:,} images of 100 boxes", rival, rounds)
    ours = json.loads((folder / "results/e/score.json").read_text())["map"]
    print(f"  mAP {ours:.9f} and {float((folder / 'last.log').read_text().split()[-1]):.9f}")


def segmentation(folder: Path, count: int) -> None:
    """All outputs are links to one file of 160 MB, which each is read and scored as its own."""
    mask = RANDOM.integers(0, 19, (32, 64), np.uint8).repeat(32, 0).repeat(32, 1)
    Image.fromarray(mask).save(folder / "one.png")
    for number in range(count):
        os.link(folder / "one.png", folder / f"data/{number:06d}.png")
    truth = [{"decode": DECODE["decode"] | {"color": "index"}}, BYTES]
    target = {"recipe": [DECODE, BYTES], "tensors": {"mask": {"recipe": truth}}}
    keys = {"runner": {"outputs": "out"}, "task": "segmentation", "truth": "mask"}
    build(folder, {"kind": "folder", "path": "data"}, target, keys)
    with (folder / "logits").open("wb") as file:
        for label in range(19):
            (RANDOM.random(mask.shape, np.float32) + (mask == label) / np.float32(3)).tofile(file)
    for number in range(count):
        os.link(folder / "logits", folder / f"out/batch-{number:05d}.bin")
    seconds, _, peak = timed(RUN, folder)
    print(f"segmentation, {count:,} outputs of 19 x 1024 x 2048: {seconds:.0f} s, {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["segmentation", "onnx", "detection"])
    parser.add_argument("--model", type=os.path.abspath, help="an ImageNet classifier in ONNX")
    parser.add_argument("--samples", type=int, default=5000, help="a tenth for segmentation")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path)
    arguments = parser.parse_args()
    if "onnx" in arguments.cases and not arguments.model:
        parser.error("the case onnx needs --model")
    count, rounds = arguments.samples, arguments.rounds
    cases = {
        "onnx": lambda folder: classification(folder, count, rounds, arguments.model),
        "detection": lambda folder: detection(folder, count, rounds),
        "segmentation": lambda folder: segmentation(folder, count // 10),
    }
    print(machine())
    for name in arguments.cases:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
            for part in ("data", "out"):
                Path(scratch, part).mkdir()
            cases[name](Path(scratch))


if __name__ == "__main__":
    main()

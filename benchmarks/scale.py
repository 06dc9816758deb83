"""What planning costs at ImageNet's size, on tiny images in the real layouts."""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import inputs
from benchmarks.timing import (
    SNAKEMAKE,
    Command,
    Timing,
    bake,
    covered,
    machine,
    median,
    shard_job_spans,
    timed,
)

LIST_TARS = """
import sys, tarfile
with tarfile.open(sys.argv[1]) as tar:
    for member in tar:
        if member.name.endswith(".tar"):
            tarfile.TarFile(fileobj=tar.extractfile(member)).getmembers()
"""

# Outputs as tiny as the images, so that what is measured is the cost of their number.
SMALL = [
    {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}},
    {"resize": {"short_side": 8, "filter": "pillow-bicubic", "rounding": "floor"}},
]
CONFIG = {
    "imagenet": "data",
    "recipes": {
        "smlp": [*SMALL, {"tensor": {"layout": "chw", "dtype": "float32"}}],
        "convnet": [*SMALL, {"jpeg": {"quality": 95}}],
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, nargs="*", default=[128_000, 1_281_167])
    parser.add_argument("--val", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", help="a folder with 12 GB and 1.5 million inodes free")
    arguments = parser.parse_args()
    print(machine(), "\n")
    print("| Dataset | Run | Seconds | Times trivial | CPU seconds | Peak MB | Cache files |")
    print("| --- | --- | --: | --: | --: | --: | --: |")
    cases = [("folders", 0, arguments.val), ("tar", 0, arguments.val)] if arguments.val else []
    for layout, train, val in cases + [("tar of tars", count, 1000) for count in arguments.train]:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            measure(Path(folder), layout, train, val, arguments.rounds)


def measure(folder: Path, layout: str, train: int, val: int, rounds: int) -> None:
    def repeated(command: Command, before: Callable[[], object] = lambda: None) -> Timing:
        return median([(before(), timed(command, folder))[1] for _ in range(rounds)])

    def show(run: str, timing: Timing) -> None:
        # Timed beside each figure, as a machine's speed drifts over a long benchmark.
        trivial = repeated([SNAKEMAKE, "-s", "trivial.smk", "--cores", "32"])
        cached = sum(path.is_file() for path in (folder / ".cache").rglob("*"))
        print(
            f"| {train or val:,}, {layout} | {run} | {timing.seconds:.1f} "
            f"| {timing.seconds / trivial.seconds:.1f} | {timing.cpu_seconds:.1f} "
            f"| {timing.peak_mb:.0f} | {cached:,} |",
            flush=True,
        )

    data = folder / "data"
    if layout == "folders":
        inputs.class_folders(data / "val", [inputs.tiny_jpeg()], val)
    else:
        inputs.archives(data, [inputs.tiny_jpeg()], train, val)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "trivial.smk").write_text("rule all:\n    input: []\n")
    target = "imagenet_convnet" if train else "imagenet_val_bin"
    ours = bake(target, "--configfile", "config.json")

    if layout != "folders":
        tar = data / f"ILSVRC2012_img_{'train' if train else 'val'}.tar"
        show("bare `tarfile` listing", repeated([sys.executable, "-c", LIST_TARS, tar]))
    show("first dry run", repeated([*ours, "-n"], lambda: shutil.rmtree(folder / ".cache", True)))
    shutil.rmtree(folder / ".cache", ignore_errors=True)
    show("first build", build := timed(ours, folder))
    busy = covered(shard_job_spans(folder / "results/.tensorbake" / target).values())
    print(f"| | of that, with no shard job running | {build.seconds - busy:.1f} | | | | |")
    show("nothing to do", repeated(ours))
    if layout == "folders":
        image = next(data.rglob("*.JPEG"))
        show(
            "one image replaced",
            repeated(ours, lambda: image.write_bytes(image.read_bytes() + b"!")),
        )


if __name__ == "__main__":
    main()

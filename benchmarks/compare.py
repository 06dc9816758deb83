"""Time each target beside other ways to do its job: whole commands, in turn, from a cold cache."""

import argparse
import filecmp
import json
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import inputs
from benchmarks.timing import ROOT, Command, Timing, bake, machine, median, timed, touch_memory
from tensorbake.config.loading import load_config

OURS = "tensorbake"
UNCACHED = "tensorbake, with `cache: false`"
PYTHON_STEP = {
    "dataset": "imagenet",
    "split": "val",
    "format": "bin",
    "recipe": [
        {"python": {"function": f"{ROOT}/benchmarks/methods/function_pool.py:f", "takes": "path"}}
    ],
}
RESCALED = "tensorbake, after a change of mean and std"

NOT_RESIZED = [
    {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}},
    *load_config({}).recipes["smlp"][-2:],
]


def small_images(name: str, kind: str, **keys: str) -> dict[str, Any]:
    target = {"dataset": "small", "recipe": NOT_RESIZED, "format": "npy", "batch_size": 1000}
    return {"datasets": {"small": {"kind": kind}}, "targets": {name: target | keys}}


class Contest(NamedTuple):
    dataset: str
    samples: int
    kilobytes_written: int  # for each sample, with the cache and room to spare
    prepare: Callable[[Path, int], None]
    # By name: the Python to use, then the script in `methods/` and its arguments.
    rivals: dict[str, tuple[str, ...]]
    config: dict[str, Any] | None = None  # for a target that is not a default one


CONTESTS = {
    "imagenet_val_bin": Contest(
        "imagenet",
        20_000,
        850,
        lambda data, n: inputs.class_folders(data, inputs.photographs("imagenet/*/*"), n),
        {
            "floor: read, decode, write": ("reference", "pools.py", "floor"),
            "only writing the files": ("reference", "pools.py", "only_write"),
            "the script's method: one DataLoader worker": ("reference", "dataloader.py", "1"),
            "a DataLoader worker on each core": ("reference", "dataloader.py", "CORES"),
            "Pillow and numpy pool": ("reference", "pools.py", "pillow"),
            "OpenCV pool": ("reference", "pools.py", "opencv"),
            "DALI on the CPU": ("reference", "dali.py"),
        },
    ),
    "python_step": Contest(
        "imagenet",
        20_000,
        1300,
        lambda data, n: inputs.class_folders(data, inputs.photographs("imagenet/*/*"), n),
        {"the script's method: a process pool": ("ours", "function_pool.py")},
        {"targets": {"python_step": PYTHON_STEP}},
    ),
    "coco_val_bin": Contest(
        "coco",
        2000,
        16_000,
        lambda data, n: inputs.flat_folder(data, inputs.photographs("coco/val2017/*"), n),
        {
            "floor: read, decode, write": ("reference", "pools.py", "floor_coco"),
            "the script's method: an mmcv pool": ("reference", "mmcv_pool.py"),
        },
    ),
    "mmocr_test_bin": Contest(
        "ocr",
        20_000,
        100,
        lambda data, n: inputs.words(data, inputs.photographs("ocr/recog/imgs/*"), n),
        {"the script's method: MMOCR's loader": ("mmocr", "mmocr_loader.py")},
    ),
    "imagenet_convnet": Contest(
        "imagenet",
        20_000,
        150,
        lambda data, n: inputs.archives(
            data, inputs.photographs("imagenet/*/*"), n - n // 26, n // 26
        ),
        {"the script's method: OpenCV threads": ("reference", "opencv_threads.py")},
    ),
    "small_jpegs": Contest(
        "small",
        100_000,
        20,
        lambda data, n: inputs.small_jpegs(data, inputs.photographs("imagenet/*/*"), n),
        {"a Pillow pool": ("ours", "small_images.py", "tar")},
        small_images("small_jpegs", "folder"),
    ),
    "cifar": Contest(
        "small",
        50_000,
        20,
        inputs.cifar,
        {"a numpy script": ("ours", "small_images.py", "cifar")},
        small_images("cifar", "cifar", split="train"),
    ),
    "arrays_ofrecord": Contest(
        "arrays",
        20_000,
        200,
        inputs.arrays,
        {"the script's method: json and protobuf": ("reference", "json_protobuf.py")},
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(CONTESTS), metavar="TARGET")
    parser.add_argument("--reference", required=True, help="a Python with requirements.txt")
    parser.add_argument("--mmocr", help="a Python of the environment envs/mmocr0.yaml")
    parser.add_argument("--samples", type=int, help="default: 2,000 to 100,000, by target")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="only rivals whose name holds one of A,B,...")
    parser.add_argument("--scratch", help="a folder with 35 GB free, on the disk to be measured")
    arguments = parser.parse_args()
    print(machine())
    for target in arguments.targets:
        samples = arguments.samples or CONTESTS[target].samples
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            CONTESTS[target].prepare(Path(folder, "data"), samples)
            rivals = rivals_of(target, arguments)
            timings = compete(target, samples, rivals, Path(folder), arguments.rounds)
        print(f"\n{target}, {samples:,} samples, median of {arguments.rounds}\n")
        print(report(timings), flush=True)


def rivals_of(target: str, arguments: argparse.Namespace) -> dict[str, Command]:
    commands: dict[str, Command] = {}
    for name, (option, script, *words) in CONTESTS[target].rivals.items():
        python = sys.executable if option == "ours" else getattr(arguments, option)
        if python is None:
            print(f"\nLeaving out `{name}`, which needs --{option}.")
        elif any(part in name for part in arguments.only.split(",")):
            words = [word.replace("CORES", str(len(os.sched_getaffinity(0)))) for word in words]
            path = ROOT / "benchmarks/methods" / script
            commands[name] = [os.path.abspath(python), path, *words, "data", "out"]
    return commands


def compete(
    target: str, samples: int, rivals: dict[str, Command], folder: Path, rounds: int
) -> dict[str, list[Timing]]:
    (folder / "config.json").write_text(json.dumps(CONTESTS[target].config or {}))
    dataset = f"{CONTESTS[target].dataset}=data"
    ours = bake(target, "--configfile", "config.json", "--config", dataset)
    timings = defaultdict(list)

    def run(name: str, command: Command) -> None:
        touch_memory(samples * CONTESTS[target].kilobytes_written * 1000)
        timings[name].append(timed(command, folder))

    for _ in range(rounds):
        run(OURS, ours)
        # One file in a hundred is kept, to hold against the script's.
        shutil.rmtree(folder / "kept", ignore_errors=True)
        (folder / "kept").mkdir()
        for path in sorted(folder.glob(f"results/{target}/bin/*"))[::100]:
            shutil.copy(path, folder / "kept")
        if target == "imagenet_val_bin":
            recipe = load_config({}).recipes["smlp"]
            recipe[3]["normalize"] |= {"mean": [0.5] * 3, "std": [0.5] * 3}
            run(RESCALED, [*ours, f"recipes={{smlp: {recipe}}}"])
        clear(folder)
        if target in ("imagenet_val_bin", "coco_val_bin"):
            run(UNCACHED, [*ours, f"targets={{{target}: {{cache: false}}}}"])
            clear(folder)
        for name, command in rivals.items():
            run(name, command)
            if name.startswith("the script") and any((folder / "kept").iterdir()):
                names = os.listdir(folder / "kept")
                same = filecmp.cmpfiles(folder / "kept", folder / "out", names, shallow=False)[0]
                if len(same) < len(names):
                    print(
                        f"{name}: {len(names) - len(same)} of {len(names)} files differ",
                        file=sys.stderr,
                    )
            shutil.rmtree(folder / "out")
    return timings


def clear(folder: Path) -> None:
    for name in ("results", ".cache", ".snakemake"):
        shutil.rmtree(folder / name, ignore_errors=True)


def report(timings: dict[str, list[Timing]]) -> str:
    lines = [
        "| Method | Seconds | Range | CPU seconds | Largest process, MB | Its time / ours |",
        "| --- | --: | --: | --: | --: | --: |",
    ]
    for name, runs in timings.items():
        middle, seconds = median(runs), [run.seconds for run in runs]
        lines.append(
            f"| {name} | {middle.seconds:.1f} | {min(seconds):.1f} to {max(seconds):.1f} "
            f"| {middle.cpu_seconds:.1f} | {middle.peak_mb:.0f} "
            f"| {middle.seconds / median(timings[OURS]).seconds:.2f} |"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    main()

"""Time reading published datasets and writing training packs, and measure the jobs' memory."""

import argparse
import contextlib
import io
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

import pyarrow
import pyarrow.parquet

from benchmarks import inputs
from benchmarks.compare import OURS, clear, report
from benchmarks.timing import ROOT, Command, Timing, bake, machine, timed, touch_memory
from tensorbake.support.digests import digest

SHARDS = {"dataset": "data", "recipe": "convnet", "format": "webdataset"}
TENSORS = {"dataset": "data", "recipe": "smlp", "format": "bin"}
TINY = [
    {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}},
    {"jpeg": {"quality": 95}},
]
ROWS_IN_A_FILE = 4500  # about 500 MB of photographs

Row = tuple[str, bytes, int]
Check = Callable[[Path], set[str]]  # from a folder of outputs to the digests of its samples


def rows_of(jpegs: list[bytes], samples: int) -> Iterator[Row]:
    """As `inputs.class_folders` names and labels them. Their classes take turns."""
    for number, data in enumerate(inputs.copies(jpegs, samples)):
        yield f"ILSVRC2012_val_{number + 1:08d}", data, number % 1000


def batches(rows: Iterator[Row], size: int) -> Iterator[tuple[int, list[Row]]]:
    return zip(count(), iter(lambda: list(islice(rows, size)), []))


def write_parquet(folder: Path, rows: Iterator[Row], rows_in_a_group: int) -> None:
    """With pyarrow's default of Snappy, and the features that `datasets` records."""
    folder.mkdir()
    features = {
        "image": {"_type": "Image"},
        "label": {"_type": "ClassLabel", "names": inputs.WNIDS},
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for number, batch in batches(rows, ROWS_IN_A_FILE):
        images = [{"bytes": data, "path": f"{name}.JPEG"} for name, data, _ in batch]
        table = pyarrow.table(
            {"image": images, "label": [row[2] for row in batch]}, metadata=metadata
        )
        pyarrow.parquet.write_table(table, folder / f"{number:05d}.parquet", rows_in_a_group)


def write_shards(folder: Path, rows: Iterator[Row]) -> None:
    folder.mkdir()
    for number, batch in batches(rows, 1000):
        with tarfile.open(folder / f"{number:05d}.tar", "w") as tar:
            for name, data, label in batch:
                for suffix, content in (("cls", b"%d" % label), ("jpg", data)):
                    entry = tarfile.TarInfo(f"{name}.{suffix}")
                    # A fraction, as WebDataset's writer records it, costs a further header.
                    entry.size, entry.mtime = len(content), 1.5
                    tar.addfile(entry, io.BytesIO(content))


def write_inputs(folder: Path, jpegs: list[bytes], samples: int, forms: list[str]) -> None:
    writers = {
        "folder": lambda path: inputs.class_folders(path, jpegs, samples),
        "parquet": lambda path: write_parquet(path, rows_of(jpegs, samples), 100),
        "one-group": lambda path: write_parquet(path, rows_of(jpegs, samples), ROWS_IN_A_FILE),
        "shards": lambda path: write_shards(path, rows_of(jpegs, samples)),
    }
    # In another process, as every later command would inherit this one's peak memory.
    for form in forms:
        process = multiprocessing.get_context("fork").Process(
            target=writers[form], args=[folder / form]
        )
        process.start()
        process.join()


def ours(folder: Path, form: str, target: dict[str, object]) -> Command:
    kind = {"folder": "folder", "shards": "webdataset"}.get(form, "table")
    config = {"datasets": {"data": {"kind": kind, "path": form}}, "targets": {"t": target}}
    (folder / f"{form}.json").write_text(json.dumps(config))
    return bake("t", "--configfile", f"{form}.json")


def jpegs_in_shards(out: Path) -> set[str]:
    found = set()
    for shard in out.rglob("*.tar"):
        with tarfile.open(shard) as tar:
            files = (tar.extractfile(entry) for entry in tar if entry.name.endswith(".jpg"))
            found |= {digest(file.read()) for file in files if file}
    return found


def jpegs_in_chunks(out: Path) -> set[str]:
    jpeg = re.compile(rb"\xff\xd8\xff\xe0.*?\xff\xd9", re.DOTALL)
    return {digest(one) for chunk in out.glob("*.bin") for one in jpeg.findall(chunk.read_bytes())}


def tensors_in_files(out: Path) -> set[str]:
    return {digest(path.read_bytes()) for path in out.rglob("*.bin")}


def compete(
    commands: dict[str, tuple[Command, Check]], folder: Path, rounds: int, bytes_written: int
) -> str:
    """The first command's samples are the measure of the others'."""
    timings: dict[str, list[Timing]] = defaultdict(list)
    digests: dict[str, set[str]] = {}
    for _ in range(rounds):
        for name, (command, check) in commands.items():
            touch_memory(bytes_written)
            timings[name].append(timed(command, folder))
            if name not in digests:
                digests[name] = check(
                    next(filter(Path.exists, [folder / "out", folder / "results/t"]))
                )
            clear(folder)
            shutil.rmtree(folder / "out", ignore_errors=True)
    lines = [
        f"{name}: the same bytes for {len(own & digests[OURS])} of {len(digests[OURS])} photographs"
        for name, own in digests.items()
        if name != OURS
    ]
    return "\n".join([report(timings), "", *lines])


def rival(arguments: argparse.Namespace, script: str, source: str) -> Command:
    return [os.path.abspath(arguments.rivals), ROOT / "benchmarks/methods" / script, source, "out"]


def writing(folder: Path, arguments: argparse.Namespace) -> str:
    write_inputs(folder, inputs.photographs("imagenet/*/*"), arguments.samples, ["folder"])
    commands: dict[str, tuple[Command, Check]] = {
        OURS: (ours(folder, "folder", SHARDS), jpegs_in_shards)
    }
    if arguments.rivals:
        commands["img2dataset"] = (
            rival(arguments, "img2dataset_shards.py", "folder"),
            jpegs_in_shards,
        )
        commands["LitData"] = rival(arguments, "litdata_optimize.py", "folder"), jpegs_in_chunks
    return compete(commands, folder, arguments.rounds, arguments.samples * 100_000)


def reading(folder: Path, arguments: argparse.Namespace) -> str:
    names = {
        "folder": OURS,
        "parquet": "from Parquet, 100 rows in a group",
        "one-group": "from Parquet, one group in a file",
        "shards": "from WebDataset shards",
    }
    write_inputs(folder, inputs.photographs("imagenet/*/*"), arguments.samples, list(names))
    commands: dict[str, tuple[Command, Check]] = {
        name: (ours(folder, form, TENSORS), tensors_in_files) for form, name in names.items()
    }
    if arguments.rivals:
        commands["datasets, from Parquet"] = (
            rival(arguments, "datasets_map.py", "parquet"),
            tensors_in_files,
        )
    return compete(commands, folder, arguments.rounds, arguments.samples * 950_000)


def peaks_of_jobs(command: Command, folder: Path) -> Counter[str]:
    """The most memory, in MB, of any process of each rule. It is looked at 20 times a second."""
    peaks = Counter[str]()
    with (folder / "last.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    while process.poll() is None:
        for one in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, TypeError):
                if (one / "cwd").samefile(folder):
                    script = re.search(rb"scripts/(\w+)\.py", (one / "cmdline").read_bytes())
                    rule = script[1].decode() if script else "snakemake"
                    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", (one / "status").read_text())[1])
                    peaks[rule] = max(peaks[rule], round(kilobytes * 1024 / 1e6))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit((folder / "last.log").read_text()[-3000:])
    clear(folder)
    return peaks


def memory(folder: Path, arguments: argparse.Namespace) -> str:
    """Tiny pictures show how it grows with the count, and photographs what their size adds."""
    rules = ["decode_shard", "screen_samples", "emit_shard", "publish_target", "snakemake"]
    lines = [f"| Peak MB | Samples | {' | '.join(rules)} |", f"| --- |{' --: |' * 6}"]
    tiny, photographs = [inputs.tiny_jpeg()], inputs.photographs("imagenet/*/*")
    cases = [
        (form, tiny, samples, SHARDS | {"recipe": TINY, "format": output})
        for form, output in (("parquet", "webdataset"), ("shards", "tfrecord"))
        for samples in (arguments.samples, 10 * arguments.samples)
    ]
    cases += [(form, photographs, arguments.samples, SHARDS) for form in ("parquet", "one-group")]
    for form, jpegs, samples, target in cases:
        write_inputs(folder, jpegs, samples, [form])
        peaks = peaks_of_jobs(ours(folder, form, target), folder)
        shutil.rmtree(folder / form)
        name = f"{form} to {target['format']}, {'tiny' if jpegs is tiny else 'photographs'}"
        lines.append(f"| {name} | {samples:,} | {' | '.join(str(peaks[rule]) for rule in rules)} |")
    return "\n".join(lines)


def main() -> None:
    parts = {part.__name__: part for part in (writing, reading, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--rivals", help="a Python with img2dataset, litdata and datasets")
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", help="a folder with 30 GB free, on the disk to be measured")
    arguments = parser.parse_args()
    print(machine())
    for name in arguments.parts:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            result = parts[name](Path(folder), arguments)
        print(f"\n{name}, {arguments.samples:,} samples\n\n{result}", flush=True)


if __name__ == "__main__":
    main()

"""Large datasets in the real layouts, made from a few pictures."""

import io
import json
import os
import pickle
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import ROOT
from tensorbake.datasets import load_dataset
from tensorbake.datasets.demo import generate

WNIDS = sorted((ROOT / "src/tensorbake/datasets/imagenet/wnids.txt").read_text().split())


def photographs(pattern: str) -> list[bytes]:
    folder = os.environ.get("TENSORBAKE_TEST_DATA")
    if paths := sorted(Path(folder, "data").glob(pattern)) if folder else []:
        return [path.read_bytes() for path in paths]
    print(f"No $TENSORBAKE_TEST_DATA/data/{pattern}: using drawings, which decode much faster.")
    with tempfile.TemporaryDirectory() as demo:
        generate(load_dataset({"kind": "imagenet"}, "imagenet"), Path(demo))
        with tarfile.open(Path(demo, "ILSVRC2012_img_val.tar")) as tar:
            return [file.read() for member in tar if (file := tar.extractfile(member))]


def tiny_jpeg() -> bytes:
    buffer = io.BytesIO()
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(pixels).save(buffer, "JPEG", optimize=True)
    return buffer.getvalue()


def copies(jpegs: list[bytes], count: int, first: int = 0) -> Iterator[bytes]:
    """Each has other trailing bytes, so that the cache cannot merge them."""
    for number, jpeg in enumerate(islice(cycle(jpegs), count), first):
        yield jpeg + b"%d" % number


def class_folders(folder: Path, jpegs: list[bytes], count: int) -> None:
    for wnid in WNIDS[:count]:
        (folder / wnid).mkdir(parents=True)
    for number, data in enumerate(copies(jpegs, count)):
        (folder / WNIDS[number % 1000] / f"ILSVRC2012_val_{number + 1:08d}.JPEG").write_bytes(data)


def flat_folder(folder: Path, jpegs: list[bytes], count: int) -> None:
    folder.mkdir(parents=True)
    for number, data in enumerate(copies(jpegs, count)):
        (folder / f"{number:012d}.jpg").write_bytes(data)


def words(folder: Path, jpegs: list[bytes], count: int) -> None:
    flat_folder(folder / "imgs", jpegs, count)
    (folder / "label.txt").write_text("".join(f"{n:012d}.jpg WORD\n" for n in range(count)))


def archives(folder: Path, jpegs: list[bytes], train: int, val: int) -> None:
    """The three ILSVRC2012 downloads; the devkit's labels are the classes in turn."""
    folder.mkdir(parents=True)
    generate(load_dataset({"kind": "imagenet"}, "imagenet"), folder)
    devkit = folder / "ILSVRC2012_devkit_t12.tar.gz"
    with tarfile.open(devkit) as tar:
        files = {m.name: file.read() for m in tar if (file := tar.extractfile(m))}
    truth = next(name for name in files if "ground_truth" in name)
    files[truth] = b"".join(b"%d\n" % (number % 1000 + 1) for number in range(50_000))
    with tarfile.open(devkit, "w:gz") as tar:
        _add(tar, files.items())

    images = enumerate(copies(jpegs, val, train), 1)
    with tarfile.open(folder / "ILSVRC2012_img_val.tar", "w") as tar:
        _add(tar, ((f"ILSVRC2012_val_{number:08d}.JPEG", data) for number, data in images))
    remaining = copies(jpegs, train)
    with tarfile.open(folder / "ILSVRC2012_img_train.tar", "w") as outer:
        for place, wnid in enumerate(WNIDS[:train]):
            inner, own = io.BytesIO(), islice(remaining, len(range(place, train, 1000)))
            with tarfile.open(fileobj=inner, mode="w") as tar:
                _add(tar, ((f"{wnid}_{number}.JPEG", data) for number, data in enumerate(own)))
            _add(outer, [(f"{wnid}.tar", inner.getvalue())])


def arrays(folder: Path, count: int) -> None:
    """Random floats of CIFAR's shape, a sixth of them for testing."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    rows = [json.dumps(row)[1:] for row in random.random((100, 3071)).tolist()]
    for split, size in (("train", count - count // 6), ("test", count // 6)):
        with (folder / f"{split}.json").open("w") as file:
            file.write('{"data": [')
            for number in range(size):  # the first value makes each row its own
                file.write(f"{', ' * bool(number)}[{random.random()}, {rows[number % 100]}")
            labels = random.integers(0, 10, size).tolist()
            file.write(f'], "label": {labels}, "shape": [3, 32, 32]}}')


def small_jpegs(path: Path, jpegs: list[bytes], count: int) -> None:
    """One tar of 32 by 32 pixel thumbnails, in 100 class folders."""
    thumbnails = []
    for jpeg in jpegs:
        Image.open(io.BytesIO(jpeg)).convert("RGB").resize((32, 32)).save(
            file := io.BytesIO(), "JPEG"
        )
        thumbnails.append(file.getvalue())
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as tar:
        files = enumerate(copies(thumbnails, count))
        _add(tar, ((f"{WNIDS[100 * n // count]}/{n:07d}.jpg", data) for n, data in files))


def cifar(folder: Path, count: int) -> None:
    """The five training batches, of noise."""
    folder.mkdir(parents=True)
    random, rows = np.random.default_rng(0), count // 5
    for number in range(1, 6):
        pixels, labels = (
            random.integers(0, 256, (rows, 3072), np.uint8),
            random.integers(0, 10, rows),
        )
        batch = {b"data": pixels, b"labels": labels.tolist()}
        (folder / f"data_batch_{number}").write_bytes(pickle.dumps(batch))


def _add(tar: tarfile.TarFile, files: Iterable[tuple[str, bytes]]) -> None:
    for name, data in files:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        tar.addfile(member, io.BytesIO(data))

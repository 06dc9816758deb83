import json
import re

import numpy as np
import pytest
from recipes.support import MEAN, STD, bake, encode, scene

from tensorbake.cli import main


def tensor(
    seed=0, color="rgb", side=112, filter="pillow-bilinear", rounding="floor", layout="chw", **keys
):
    dtype, size = keys.pop("dtype", "float32"), keys.pop("size", 96)
    steps = [
        {"decode": {"library": "pillow", "exif": "ignore", "color": color}},
        {"resize": {"short_side": side, "filter": filter, "rounding": "floor"}},
        {"crop": {"height": size, "width": size, "rounding": rounding}},
        {"normalize": {"like": "torchvision", "mean": MEAN, "std": STD} | keys},
        {"tensor": {"layout": layout, "dtype": dtype}},
    ]
    return bake(steps, encode(scene(200, 299, seed), "BMP")).array


@pytest.fixture
def diff(tmp_path, capsys):
    """Compare two arrays, or two folders given as {name: array}."""

    def write(path, content):
        if isinstance(content, dict):
            for name, array in content.items():
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                write(path / name, array)
        elif path.suffix == ".npy":
            np.save(path, content)
        else:
            path.write_bytes(bytes(content))

    def run(a, b, *options):
        write(tmp_path / "a", a)
        write(tmp_path / "b", b)
        status = main(["diff", str(tmp_path / "a"), str(tmp_path / "b"), *options])
        text = "".join(capsys.readouterr())
        return status, re.findall(r"Likely cause: (.*?)(?:, in | \()", text), text

    return run


@pytest.mark.parametrize(
    ("keys", "causes"),
    [
        ({"color": "bgr", "mean": MEAN[::-1], "std": STD[::-1]}, ["swapped channels"]),
        ({"color": "bgr"}, ["swapped channels", "other statistics"]),
        ({"layout": "hwc"}, ["layout"]),
        ({"rounding": "ceil"}, ["a shift of one pixel"]),
        ({"filter": "pillow-bicubic"}, ["another filter"]),
        ({"filter": "opencv-linear"}, ["another filter"]),
        ({"filter": "opencv-nearest"}, ["another filter"]),
        ({"filter": "torch-bilinear"}, ["another filter"]),
        ({"mean": 0.5, "std": 0.5}, ["other statistics"]),
        ({"mean": [0.485, 0.456, 0.407]}, ["other statistics"]),
        ({"precision": "float64"}, ["rounding only"]),
        ({"dtype": "float16"}, ["another type", "rounding only"]),
        ({"side": 100}, ["another resize or crop"]),
        ({"size": 100}, ["another size"]),
        ({"seed": 1}, ["different pictures"]),
        ({"filter": "opencv-area", "std": 0.5}, ["other statistics", "another filter"]),
        (
            {"layout": "hwc", "color": "bgr", "rounding": "ceil", "std": 0.5},
            ["layout", "swapped channels", "a shift of one pixel", "other statistics"],
        ),
    ],
)
def test_causes(diff, keys, causes):
    assert diff(tensor(), tensor(**keys))[:2] == (1, causes)


def test_more_causes(diff):
    def padded(value):
        return np.pad(tensor(), [(0, 0), (10, 10), (0, 0)], constant_values=value)

    assert diff(tensor(), tensor()) == (0, [], "Identical.\n")
    assert diff(padded(0), padded(-2))[1] == ["another padding value"]
    assert diff(tensor(), tensor()[..., ::-1].copy())[1] == ["mirrored"]
    assert diff(tensor(), np.zeros_like(tensor()), "--shape", "3,96,96")[1] == ["a blank tensor"]
    batch = np.stack([tensor(0), tensor(1)])
    assert diff(batch, batch[::-1].copy(), "--shape", "3,96,96")[1] == ["another order"]
    assert "1 left" in diff(tensor(), tensor(rounding="ceil"))[2]


def folder(seeds, pattern="{}.bin", **keys):
    return {pattern.format(place): tensor(seed, **keys) for place, seed in enumerate(seeds)}


@pytest.mark.parametrize(
    ("other", "status", "causes", "words"),
    [
        (lambda: folder([0, 1, 2]), 0, [], "Identical: 3"),
        (lambda: folder([0, 1, 2], "bin/batch-{}.bin"), 0, [], "pair in order"),
        (lambda: folder([0, 1]), 1, [], "1 only in A, such as 2.bin"),
        (lambda: folder([0, 2, 1]), 1, ["another order of files"], "A's 1.bin is B's 2.bin"),
        (lambda: folder([0, 1, 2], layout="hwc"), 1, ["layout"], "in 3 of 3"),
        (lambda: folder([0, 1, 2], "{}.JPEG.npy"), 1, ["the same values"], "header"),
        (lambda: folder([0, 1]) | {"2.bin": b""}, 1, ["an unreadable file"], "empty"),
        (
            lambda: folder([1, 2, 0], filter="opencv-area"),
            1,
            ["another order of files", "another filter"],
            "B's 2.bin",
        ),
    ],
)
def test_folders(diff, other, status, causes, words):
    found = diff(folder([0, 1, 2]), other())
    assert found[:2] == (status, causes) and words in found[2]


def test_a_targets_manifest_gives_the_shape_of_its_batches(diff):
    line = {"file": "bin/0.bin", "shape": [3, 96, 96], "dtype": "float32"}

    def target(label, **keys):
        return {
            "bin/0.bin": np.stack([tensor(0, **keys), tensor(1, **keys)]),
            "manifest.jsonl": json.dumps(line).encode(),
            "labels.npy": np.array([label]),
        }

    _, causes, text = diff(target(0), target(1, color="bgr"))
    assert causes[0] == "swapped channels" and "labels.npy differs" in text


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (b"123", {"0.bin": b"123"}, "two files or two folders"),
        ({"0.bin": b"1"}, {"notes.txt": b"1"}, "holds no .bin"),
        (b"\x93NUMPY\x01\x00cut", b"1", "not a readable .npy file"),
    ],
)
def test_bad_input(diff, a, b, cause):
    status, _, text = diff(a, b)
    assert status == 1 and cause in text

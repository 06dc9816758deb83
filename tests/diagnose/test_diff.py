import json
import os
import re
import tracemalloc

import numpy as np
import pytest
from pictures import BYTES, DECODE, MEAN, STD, bake, encode, noise, scene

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


def outputs(kind, seed):
    logits = np.random.default_rng(0).normal(0, 3, 1000) + np.random.default_rng(seed).random(1000)
    return {
        "logits": logits,
        "probabilities": np.exp(logits) / np.exp(logits).sum(),
        "sparse features": np.maximum(logits - 4, 0),
        "ten classes": logits[:10],
    }[kind]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("kind", ["logits", "probabilities", "sparse features", "ten classes"])
def test_a_models_outputs_are_not_explained_as_pictures(diff, kind, dtype):
    a, b = (outputs(kind, seed).astype(dtype) for seed in (1, 2))
    _, causes, text = diff(a, b)
    assert causes == ["other numbers"] and f"A: {len(a):,} values of {dtype}" in text
    assert f"{np.count_nonzero(a != b):,} of {len(a):,} values differ" in text


def test_more_numbers(diff):
    logits = np.float32([outputs("logits", seed) + seed for seed in range(40)])
    assert diff(logits, np.nextafter(logits, 99))[1] == ["rounding only"]
    assert diff(logits, logits[:7])[1] == ["another size"]
    assert diff(logits, np.where(logits > 9, np.nan, logits))[1] == ["values that are not numbers"]
    assert "3 of 50 values differ" in diff(np.arange(50), np.arange(50) % 47)[2]


@pytest.mark.parametrize("shape", [(1, 1000), (8, 125), (1, 1000, 1, 1), (1, 40, 25)])
def test_outputs_in_npy_files(diff, shape):
    a, b = ({"0.npy": outputs("logits", seed).reshape(shape)} for seed in (1, 2))
    assert diff(a, b)[1] == ["other numbers"]


@pytest.mark.parametrize("options", [[], ["--shape", "3,96,96"]])
def test_large_files_are_streamed(tmp_path, capsys, monkeypatch, options):
    monkeypatch.setattr("tensorbake.diagnose.readings.MAX_LOADED_BYTES", 1 << 20)
    monkeypatch.setattr("tensorbake.diagnose.readings.BLOCK_VALUES", 1 << 16)
    batch = np.stack([tensor()] * 200)
    batch.tofile(tmp_path / "a")
    batch[-1] = tensor(filter="pillow-bicubic")
    batch.tofile(tmp_path / "b")
    main(["diff", str(tmp_path / "a"), str(tmp_path / "a")])  # It loads its libraries.
    tracemalloc.start()
    main(["diff", str(tmp_path / "a"), str(tmp_path / "b"), *options])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    text = capsys.readouterr().out
    assert f"{np.count_nonzero(batch[0] != batch[-1]):,} of {batch.size:,} values" in text
    assert ("another filter" if options else "give --shape") in text and peak < batch.nbytes / 2


def test_the_order_of_passes_is_named(diff):
    def target(passes):
        resize = {"exact": {"height": 64, "width": 64}, "filter": "pillow-bilinear"}
        steps = [DECODE, {"resize": resize | {"passes": passes}}, BYTES]
        made = {f"bin/{n}.bin": bake(steps, scene(*size)) for n, size in enumerate(sizes)}
        lines = [
            json.dumps({"file": name, "shape": [64, 64, 3], "dtype": "uint8"} | picture.metadata)
            for name, picture in made.items()
        ]
        return {name: p.array for name, p in made.items()}, "\n".join(lines).encode()

    sizes = (120, 80), (80, 120), (200, 100)
    (ours, manifest), (theirs, _) = target("width-first"), target("pillow-13")
    assert "order of `passes`" in diff(ours, theirs)[2]
    _, causes, text = diff(ours | {"manifest.jsonl": manifest}, theirs)
    assert causes == ["another order of passes"] and "2 of 3" in text


ODD_ARRAYS = [
    np.zeros(()),
    np.ones((3, 1, 1), bool),
    np.full((3, 8, 8), np.nan),
    noise(8, 8).astype(np.longdouble),
    noise(8, 8) * 1e300,
    np.asfortranarray(noise(9, 8).astype(">i8")),
    np.zeros((0, 3)),
    np.array(["text"]),
]


@pytest.mark.filterwarnings("error")
def test_odd_arrays_get_an_answer(diff):
    for a in ODD_ARRAYS:
        for b in ODD_ARRAYS[::2]:
            status, causes, _ = diff({"0.npy": a}, {"0.npy": b})
            assert (status, bool(causes)) == ((0, False) if a is b else (1, True))


def test_a_name_that_is_not_utf_8(diff):
    assert "caf" in diff({os.fsdecode(b"caf\xe9.bin"): b"1", "0.bin": b"1"}, {"0.bin": b"1"})[2]

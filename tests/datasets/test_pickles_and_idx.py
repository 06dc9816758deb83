"""CIFAR, MNIST and InsightFace's pairs."""

import contextlib
import gzip
import hashlib
import io
import json
import os
import pickle
import random

import numpy as np
import pytest
from input_files import listing_of, read_all, splits_of, tar_bytes, under, write
from PIL import Image
from project import Project
from published import cifar_files, idx, mnist_files, pictures, planes

from tensorbake.containers.pickles import load_pickle
from tensorbake.errors import UserError
from tensorbake.formats._python2_pickle import dump

ROWS, DIGITS = pictures(4), pictures(4, (28, 20))
LABELS = [row.label for row in ROWS]


def assert_holds(listing, rows):
    for data, row in zip(read_all(listing.samples).values(), rows, strict=True):
        np.testing.assert_array_equal(Image.open(io.BytesIO(data), formats=["PNG"]), row.pixels)
    assert [sample.label for sample in listing.samples] == [row.label for row in rows]


def as_python_2(value):
    dump(value, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("place", ["folder", "x.zip"])
@pytest.mark.parametrize(
    "data",
    [
        as_python_2({b"data": planes(ROWS), b"labels": LABELS}),
        *(pickle.dumps({"data": planes(ROWS), "labels": LABELS}, number) for number in range(6)),
        pickle.dumps({"data": np.asfortranarray(planes(ROWS)), "labels": np.array(LABELS, ">i2")}),
        pickle.dumps({"data": planes(ROWS), "labels": list(np.array(LABELS))}),
    ],
    ids=range(9),
)
def test_cifar_from_any_pickler(data, place, tmp_path):
    assert_holds(listing_of("cifar", write(tmp_path / place, {"test_batch": data}), "test"), ROWS)


def test_cifar_100(tmp_path):
    batch = {b"data": planes(ROWS), b"fine_labels": LABELS, b"coarse_labels": [1, 1, 0, 2]}
    meta = {b"fine_label_names": [b"x", b"y", b"z"], b"coarse_label_names": [b"p", b"q"]}
    files = {"train": as_python_2(batch), "test": as_python_2(batch), "meta": as_python_2(meta)}
    files = under("cifar-100-python", files | {"file.txt~": ""})
    root = write(tmp_path, {"cifar-100-python.tar.gz": tar_bytes(files, mode="w:gz")})
    assert splits_of("cifar", root) == ["train", "test"]
    assert_holds(listing_of("cifar", root, "test"), ROWS)
    *good, bad = listing_of("cifar", write(root, files), "train", label="coarse").samples
    assert [(one.label, one.group) for one in good] == [(1, "q"), (1, "q"), (0, "p")]
    assert bad.error == "cifar-100-python/train, row 3: 2 is no class's label"
    with pytest.raises(UserError, match="Set `path` to one of them"):
        splits_of("cifar", write(root, cifar_files(ROWS)))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data_batch_1.bin": b""}, "not the Python version"),
        ({"train": pickle.dumps({"data": planes(ROWS)})[:-900]}, "truncated, damaged"),
        ({"train": pickle.dumps({"data": planes(ROWS), "labels": [1]})}, "4 images, but 1 labels"),
        ({"train": pickle.dumps({"data": planes(ROWS), "labels": "1234"})}, "no list of whole"),
        ({"train": pickle.dumps({"data": planes(ROWS).astype(int)})}, "not an array of uint8"),
        ({"train": pickle.dumps({"data": np.array([None])})}, "damaged or not a pickle"),
        ({"train": pickle.dumps([])}, "holds no dict"),
        ({"train": b"\x80\x02Nr\xff\xff\xff\x7f."}, "an object that it does not hold"),
        ({"train": b"\x80\x02}N" + b"\x85" * 10**6 + b"Ns."}, "nested too deeply"),
    ],
    ids=range(9),
)
def test_what_is_not_cifar(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        listing_of("cifar", write(tmp_path, files), "train")


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("name", ["batches.meta", "data_batch_2", "pairs"])
def test_a_pickle_never_runs_code(name, protocol, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    root = write(tmp_path, cifar_files(ROWS)) / "cifar-10-batches-py"
    path = write(root / name, pickle.dumps({"data": MakesFolder()}, protocol))
    with pytest.raises(UserError, match=r"would run posix\.mkdir"):
        listing_of(*(("insightface", path) if name == "pairs" else ("cifar", root)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_a_damaged_pickle_raises_nothing_but_user_errors():
    chance, refused = random.Random(0), 0
    for _ in range(1000):
        data = bytearray(pickle.dumps({"data": np.eye(2, dtype="u1")}, chance.choice([2, 4, 5])))
        data[chance.randrange(len(data))] = chance.randrange(256)
        refused += 1
        with contextlib.suppress(UserError):
            load_pickle(bytes(data), "x")
            refused -= 1
    assert 500 < refused < 1000


def test_mnist_as_it_is_kept(tmp_path):
    plain, packed = mnist_files(DIGITS, "t10k"), mnist_files(DIGITS, "t10k", compress=True)
    layouts = [
        under("MNIST/raw", plain | packed),
        {name.replace("-idx", ".idx"): data for name, data in plain.items()},
        {f"{name}/{name}": data for name, data in plain.items()},
        {name.removesuffix(".gz"): data for name, data in packed.items()},
    ]
    for number, files in enumerate(layouts):
        assert_holds(listing_of("mnist", write(tmp_path / str(number), files), "test"), DIGITS)
    sets = mnist_files(DIGITS, "emnist-a-train") | mnist_files(DIGITS[:2], "emnist-b-train")
    with pytest.raises(UserError, match="Set `path` to one"):
        listing_of("mnist", root := write(tmp_path / "e", sets))
    assert_holds(listing_of("mnist", root / "emnist-b-train-images-idx3-ubyte"), DIGITS[:2])
    large = pictures(2, (300, 301))
    assert_holds(listing_of("mnist", write(tmp_path / "l", mnist_files(large))), large)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("images-idx3", lambda data: data[:-1], "truncated: it has 2,255 bytes"),
        ("images-idx3", lambda data: gzip.compress(data)[:-9], "truncated"),
        ("images-idx3", lambda data: data[:4] + b"\xff" * 12, "truncated"),
        ("images-idx3", lambda data: idx([1] * 20), "not an idx file of images"),
        ("labels-idx1", lambda data: data + b"\0", "damaged"),
        ("labels-idx1", lambda data: idx([1]), "has 4 images, but .* 1 labels"),
    ],
)
def test_what_is_not_mnist(name, change, message, tmp_path):
    files = mnist_files(DIGITS)
    files[f"train-{name}-ubyte"] = change(files[f"train-{name}-ubyte"])
    with pytest.raises(UserError, match=message):
        listing_of("mnist", write(tmp_path, files))


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("form", [bytes, lambda data: np.frombuffer(data, "u1")[:, None]])
def test_pairs_of_faces(form, protocol, tmp_path):
    images, order = [form(row.png) for row in ROWS], [0, 1, 0, 2, 3, 3]
    data = pickle.dumps(([images[n] for n in order], np.array([True, False, True])), protocol)
    listing = listing_of("insightface", write(tmp_path / "lfw.bin", data))
    assert list(read_all(listing.samples).values()) == [ROWS[n].png for n in order]
    assert [sample.label for sample in listing.samples] == [1, 1, 0, 0, 1, 1]
    with pytest.raises(UserError, match="4 images for 1 pairs"):
        listing_of(
            "insightface", write(tmp_path / "lfw.bin", pickle.dumps((images, [1]), protocol))
        )


def test_pairs_give_what_lresnets_script_wrote(shared, tmp_path):
    inputs = json.loads((shared / "expected/zoo/lresnet-flip-pair.json").read_text())["inputs"]
    images = [(shared / "data" / one["image"]).read_bytes() for one in inputs]
    images += images[: len(images) % 2]
    path = write(tmp_path / "lfw.bin", pickle.dumps((images, [True] * (len(images) // 2))))
    decode = {"decode": {"library": "opencv", "exif": "apply", "color": "bgr"}}
    rest = [
        {"normalize": {"like": "torchvision", "mean": 0.5, "std": 0.5}},
        {"tensor": {"layout": "chw", "dtype": "float32"}},
    ]
    flipped = [decode, {"flip": {"axis": "horizontal"}}, *rest]
    project = Project(tmp_path).set(
        datasets={"pictures": {"kind": "insightface", "path": str(path)}}
    )
    tensors = {"flipped": {"recipe": flipped, "folder": "bin", "naming": "{index}_flip"}}
    out = project.target(recipe=[decode, *rest], naming="{index}", tensors=tensors).bake()
    for output in (output for one in inputs for output in one["outputs"]):
        data = (out / "bin" / output["file"]).read_bytes()
        assert hashlib.sha256(data).hexdigest() == output["sha256"]

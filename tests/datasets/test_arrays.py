import io
import json
import zipfile

import numpy as np
import pytest
from input_files import dataset_of, read_all, write

from tensorbake.datasets import Context
from tensorbake.errors import BadSample, UserError
from tensorbake.recipes.pipeline import load_pipeline
from tensorbake.support.limits import Limits

SHAPE, LABELS = [3, 1, 2], [4, 0, 2]
FLOATS = np.random.default_rng(0).normal(size=(3, 6)) * [1, 1e-42, 1e30, 255, 1, 1]
INTEGERS = np.arange(18).reshape(3, 6) * 20  # the last row does not fit in bytes
GOOD = {"data": INTEGERS.tolist(), "label": LABELS, "shape": SHAPE}


def load(folder, **keys):
    dataset, context = dataset_of("arrays", folder, **keys), Context(folder / "index")
    samples = sorted(dataset.list_samples("train", context).samples, key=lambda s: s.source)
    pipeline = load_pipeline(dataset.own_pipeline(context).spec)
    rows = [pipeline.finish(pipeline.prepare(d, Limits())) for d in read_all(samples).values()]
    return np.stack([row.array for row in rows]), [sample.label for sample in samples]


def assert_loads(folder, data):
    tensors, labels = load(folder)
    assert (tensors.shape, labels) == ((3, *SHAPE), LABELS)
    assert tensors.tobytes() == data.astype(np.float32).tobytes()


@pytest.mark.parametrize("data", [FLOATS, INTEGERS, INTEGERS.reshape(3, *SHAPE)])
@pytest.mark.parametrize("indent", [None, 4])
def test_json(data, indent, tmp_path):
    distraction = {"note": '"data": [[\\', "more": {"data": [[1], "]"]}}
    document = {**distraction, "shape": SHAPE, "data": data.tolist(), "label": LABELS}
    text = json.dumps(document, indent=indent).replace("\n", "\r\n")
    assert_loads(write(tmp_path, {"train.json": text.encode("utf-8-sig")}), data)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "data",
    [
        FLOATS,
        np.asfortranarray(FLOATS),
        INTEGERS.astype(">i2"),
        INTEGERS.astype("u1").reshape(3, 3, 2),
    ],
)
def test_npz(save, data, tmp_path):
    save(tmp_path / "train.npz", label=np.array(LABELS, float)[:, None], data=data, shape=SHAPE)
    assert_loads(tmp_path, data)


@pytest.mark.parametrize("suffix", ["json", "npz"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": [1, 2]}, "3 rows, but `label` has 2"),
        ({"label": [1, 2, 0.5]}, "label of row 2"),
        ({"label": ["a", "b", "c"]}, "label of row 0"),
        ({"label": [1, 2, 2**31]}, "32 bits"),
        ({"shape": [3, 2, 2]}, r"has 6 values, but `shape` \[3, 2, 2\] needs 12"),
        ({"shape": [6]}, "channels, height, width"),
        ({"data": INTEGERS.reshape(3, 1, 2, 3).tolist()}, r"has the shape \[1, 2, 3\]"),
        ({"shape": None}, "has no `shape`"),
    ],
)
def test_rows_labels_and_shape_must_agree(suffix, change, message, tmp_path):
    document = {key: value for key, value in (GOOD | change).items() if value is not None}
    if suffix == "npz":
        np.savez(tmp_path / "train.npz", **document)
    else:
        write(tmp_path / "train.json", json.dumps(document))
    with pytest.raises(UserError, match=rf"train\.{suffix}.*{message}"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("[1, 2]", "has 2 values"),
        ("[1, 2, 3, 4, 5, NaN]", "NaN"),
        ("[1, 2, 3, 4, 5, 1e39]", "too large"),
        ("[1, 2, 3, 4, 5, null]", "not a number"),
        ("[1, 2, 3, 4, 5, true]", "not a number"),
        ('[1, 2, 3, 4, 5, "6"]', "not a number"),
        ("[[1, 2], [3, 4], [5]]", "differ in length"),
    ],
)
def test_a_bad_row_is_one_bad_sample(row, message, tmp_path):
    text = json.dumps(GOOD).replace(json.dumps(GOOD["data"][1]), row)
    with pytest.raises(BadSample, match=message):
        load(write(tmp_path, {"train.json": text}))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    text = json.dumps(GOOD)
    for length in range(len(text)):
        with pytest.raises(UserError, match=r"train\.json"):
            load(write(tmp_path, {"train.json": text[:length]}))


def test_a_damaged_or_pickled_npz_is_refused(tmp_path):
    np.savez(file := tmp_path / "train.npz", **GOOD)
    file.write_bytes(file.read_bytes().replace(INTEGERS[1].tobytes(), INTEGERS[0].tobytes()))
    with pytest.raises(UserError, match="damaged"):
        load(tmp_path)
    np.savez(file, **GOOD | {"label": np.array(LABELS, object)})
    with pytest.raises(UserError, match="plain numpy arrays"):
        load(tmp_path)


def test_the_splits_and_num_classes_must_agree(tmp_path):
    write(tmp_path / "train.json", json.dumps(GOOD))
    with pytest.raises(UserError, match="label 4, but `num_classes` is 4"):
        load(tmp_path, num_classes=4)
    np.savez(tmp_path / "test.npz", **GOOD | {"shape": [1, 3, 2]})
    with pytest.raises(UserError, match=r"\[1, 3, 2\] in .*test\.npz"):
        load(tmp_path)


@pytest.mark.parametrize("spelling", ["val", "valid", "validation"])
def test_a_validation_file_is_read_only_when_asked_for(spelling, tmp_path):
    root = write(tmp_path, dict.fromkeys(["train.json", f"{spelling}.json"], json.dumps(GOOD)))
    dataset = dataset_of("arrays", root)
    assert dataset.splits(Context(None)) == ["train"]
    assert dataset.list_samples("valid", Context(None)).samples[0].source == f"{spelling}/00000000"
    write(root / f"{spelling}.json", json.dumps(GOOD | {"shape": GOOD["shape"][::-1]}))
    with pytest.raises(UserError, match="`shape` is"):
        dataset.list_samples("val", Context(None))
    write(root / f"{spelling}.json", "notes of some other program")
    assert dataset.own_pipeline(Context(None)) and dataset.list_samples(None, Context(None)).samples


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"data": (10_000_001, 1)}, r"limits\.max_rows"),
        ({"data": (1, 3 << 20)}, r"limits\.max_member_mb"),
        ({"data": (300, 1 << 20)}, r"limits\.max_inflation"),
        ({"label": (1 << 40,)}, "`label` is an array .* too large"),
        ({"label": (1 << 40, 0)}, "`label` is an array .* too large"),
        ({"shape": (1 << 40,)}, "`shape` is an array .* too large"),
    ],
)
def test_an_absurd_npz_is_refused_by_its_headers(shapes, message, tmp_path):
    with zipfile.ZipFile(tmp_path / "train.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for key, shape in ({"data": (3, 1), "label": (3,), "shape": (3,)} | shapes).items():
            header = io.BytesIO()
            claim = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(header, claim)
            archive.writestr(f"{key}.npy", header.getvalue() + bytes(8192 if key in shapes else 3))
            if key == "data":
                archive.getinfo("data.npy").file_size = header.tell() + shape[0] * shape[1]
    limits = Limits(max_member_mb=2)
    with pytest.raises(UserError, match=message):
        dataset_of("arrays", tmp_path).list_samples("train", Context(None, limits))

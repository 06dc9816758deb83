import io
import json
import os
import struct
import subprocess

import numpy as np
import pytest
from ofrecord_schema import record_class
from PIL import Image
from project import contents, jpeg_recipe, small_tensor

import tensorbake
from tensorbake.errors import UserError


def records(*paths):
    found, message = [], record_class()
    for path in paths:
        file = io.BytesIO(path.read_bytes())
        while head := file.read(8):
            data = file.read(*struct.unpack("<q", head))
            record = message.FromString(data)
            assert record.ByteSize() == len(data)
            found.append(record.feature)
    return found


def arrays(project, train, labels, **keys):
    folder = project.folder / "arrays"
    folder.mkdir(exist_ok=True)
    for split, part in (("train", slice(-2)), ("test", slice(-2, None))):
        rows = {"data": train[part].tolist(), "label": labels[part], "shape": [3, 2, 2]}
        (folder / f"{split}.json").write_text(json.dumps(rows))
    project.set(datasets={"arrays": {"path": str(folder), **keys}})
    out = project.bake("arrays_ofrecord")
    return out, json.loads((out / "meta.json").read_text())


def test_rows_and_meta(project):
    data, labels = np.random.default_rng(0).random((9, 12)), [0, 7, 7, -3, 0, 300, 1, 1, 0]
    out, meta = arrays(project, data, labels)
    found = records(out / "train/part-00000", out / "test/part-00000")
    assert [list(r["images"].float_list.value) for r in found] == np.float32(data).tolist()
    assert [list(r["labels"].int32_list.value) for r in found] == [[label] for label in labels]
    channels = data.reshape(9, 3, 4)
    assert meta == {
        "num_classes": 301,  # not the count of distinct labels
        "image_shape": [3, 2, 2],
        "rgb_mean": (channels.mean((0, 2)) * 255).round(2).tolist(),
        "rgb_std": (channels.std((0, 2)) * 255).round(2).tolist(),
        "num_examples": 7,
        "num_val_examples": 2,
    }
    assert project.clean_build("arrays_ofrecord") == contents(out)
    np.testing.assert_array_equal(tensorbake.open_target(out)[8][0].ravel(), np.float32(data[8]))


def test_the_scale_is_decided_once_for_all_channels(project):
    data = np.tile(np.repeat([200, 100, 1], 4), (5, 1))
    assert arrays(project, data, [0] * 5)[1]["rgb_mean"] == [200, 100, 1]
    dark = np.ones((5, 12))
    assert arrays(project, dark, [0] * 5)[1]["rgb_mean"] == [255, 255, 255]
    assert arrays(project, dark, [0] * 5, scale=255)[1]["rgb_mean"] == [1, 1, 1]


def test_the_number_of_classes_can_be_set(project):
    assert arrays(project, np.ones((3, 12)), [0, 1, 2], num_classes=10)[1]["num_classes"] == 10
    with pytest.raises(UserError, match="num_classes"):
        arrays(project, np.ones((3, 12)), [0, 1, 2], num_classes=2)


def test_arrays_can_be_tensors_too(project):
    data = np.arange(60).reshape(5, 12)
    arrays(project, data, [0, 1, 2, 3, 4])
    keys = {"dataset": "arrays", "split": "train", "format": "npy", "batch_size": "all"}
    out = project.set(targets={"stacked": keys}).bake("stacked")
    assert np.load(out / "npy/batch-00000.npy").tolist() == data[:3].reshape(3, 3, 2, 2).tolist()


def test_images_as_floats_in_shuffled_parts(project):
    out = project.target(format="ofrecord", parts=3).bake()
    parts = sorted((out / "train").iterdir())
    assert [(p.name, len(records(p))) for p in parts] == [
        *(("part-00000", 3), ("part-00001", 3), ("part-00002", 4))
    ]
    sources = [line["source"] for line in project.manifest()]
    assert sources != sorted(sources)
    for record, source in zip(records(*parts), sources, strict=True):
        assert list(record["images"].float_list.value) == list(
            small_tensor(project.data / source).flat
        )
        assert record["labels"].int32_list.value == ["abc".index(source[0])]
    with pytest.raises(UserError, match="too few for 11 parts"):
        project.target(parts=11).plan()
    (project.data / "ant/empty.jpg").write_bytes(b"")
    with pytest.raises(UserError, match="too few for 11 parts"):
        project.set(on_error="skip").bake()


def test_images_in_oneflows_imagenet_form(project):
    out = project.target(format="ofrecord", recipe=jpeg_recipe()).bake()
    built = tensorbake.open_target(out)
    for record, (image, label) in zip(records(out / "train/part-00000"), built, strict=True):
        assert set(record) == {"encoded", "class/label"}
        (jpeg,) = record["encoded"].bytes_list.value
        np.testing.assert_array_equal(Image.open(io.BytesIO(jpeg)), image)
        assert record["class/label"].int32_list.value == [label]


READER = """
import sys, numpy, oneflow as flow
floats, jpegs, saved = sys.argv[1:]
def batch(folder):
    return flow.nn.OFRecordReader(folder, 10, data_part_num=2, part_name_suffix_length=5)()
def raw(records, name, shape, dtype):
    return flow.nn.OFRecordRawDecoder(name, shape=shape, dtype=dtype)(records).numpy()
first, second = batch(floats), batch(jpegs)
images = flow.nn.OFRecordImageDecoder("encoded", color_space="RGB")(second)
numpy.savez(
    saved,
    floats=raw(first, "images", (3, 12, 12), flow.float),
    float_labels=raw(first, "labels", (), flow.int32),
    jpegs=numpy.stack(images.numpy()),
    jpeg_labels=raw(second, "class/label", (), flow.int32),
)
"""


@pytest.mark.skipif("TENSORBAKE_ONEFLOW" not in os.environ, reason="needs a Python with OneFlow")
def test_the_real_reader(project):
    keys = {"dataset": "pictures", "format": "ofrecord", "parts": 2}
    project.set(targets={"t": keys, "u": keys | {"recipe": jpeg_recipe()}})
    outs, saved = {"float": project.bake("t"), "jpeg": project.bake("u")}, project.folder / "x.npz"
    folders = [out / "train" for out in outs.values()]
    subprocess.run([os.environ["TENSORBAKE_ONEFLOW"], "-c", READER, *folders, saved], check=True)
    for kind, out in outs.items():
        built = tensorbake.open_target(out)
        np.testing.assert_array_equal(np.load(saved)[f"{kind}s"], [array for array, _ in built])
        np.testing.assert_array_equal(np.load(saved)[f"{kind}_labels"], built.labels)

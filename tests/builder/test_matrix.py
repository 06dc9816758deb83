"""Any dataset gives the same tensors with any recipe and format, and is cached alike."""

import os
import shutil

import numpy as np
import pytest
from project import Project, identities, jpeg_recipe, small_recipe
from published import FORMS, GREY_FORMS, pictures, publish

import tensorbake
from tensorbake.builder.jobs import pixels
from tensorbake.cli import main

ALL_FORMS = [form for form in FORMS | GREY_FORMS if form != "folder"]
TENSOR = {"tensor": {"layout": "hwc", "dtype": "uint8"}}
READERS = """
import cv2, numpy
def from_path(path):
    return cv2.imread(path)
def from_bytes(data):
    return cv2.imdecode(numpy.frombuffer(data, "uint8"), cv2.IMREAD_COLOR)
"""


def decode(library, color):
    return {"decode": {"library": library, "exif": "apply", "color": color}}


TARGETS = {
    "bin": {"format": "bin", "recipe": small_recipe(), "batch_size": 3},
    # OpenCV turns a PNG grey in another way than any other file.
    "npy": {"format": "npy", "recipe": [decode("opencv", "gray"), TENSOR]},
    "webdataset": {"format": "webdataset", "recipe": jpeg_recipe(), "samples_per_shard": 3},
    "tfrecord": {"format": "tfrecord", "recipe": [decode("pillow", "gray"), {"png": {}}]},
    "images": {"format": "images", "recipe": [decode("opencv", "bgr"), {"png": {}}]},
    "ofrecord": {"format": "ofrecord", "recipe": small_recipe(layout="hwc")},
    "convnet": {"format": "convnet", "recipe": jpeg_recipe()},
    **{
        takes: {
            "format": "npy",
            "recipe": [{"python": {"function": f"read.py:from_{takes}", "takes": takes}}],
        }
        for takes in ("path", "bytes")
    },
}


def rows_for(form):
    return pictures(shape=(28, 28) if form in GREY_FORMS else (32, 32, 3))


def project_of(form, folder, rows):
    project = Project(folder).set(shard_size=None)
    project.set(datasets={"pictures": publish(form, project.data, rows)})
    project.config["targets"] |= {n: keys | {"dataset": "pictures"} for n, keys in TARGETS.items()}
    return project


def samples_of(project, target):
    """In an order that no name decides, as each kind names its samples in its own way."""
    built = tensorbake.open_target(project.bake(target))
    return sorted((label, array.shape, array.dtype.name, array.tobytes()) for array, label in built)


@pytest.fixture(scope="module")
def of_png_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folders")
    (folder / "read.py").write_text(READERS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        projects = {
            form in GREY_FORMS: project_of("folder", folder / form, rows_for(form))
            for form in ("cifar", "mnist")
        }
        yield (
            {
                grey: {name: samples_of(one, name) for name in TARGETS}
                for grey, one in projects.items()
            },
            folder,
        )


@pytest.mark.slow
@pytest.mark.parametrize("form", ALL_FORMS)
def test_the_same_tensors_as_from_png_files(form, of_png_files, tmp_path, monkeypatch):
    expected, folder = of_png_files
    monkeypatch.chdir(folder)
    project = project_of(form, tmp_path, rows_for(form))
    for name in TARGETS:
        assert samples_of(project, name) == expected[form in GREY_FORMS][name], name


@pytest.mark.parametrize("form", ALL_FORMS)
@pytest.mark.slow
def test_own_order_and_the_caches_promises(form, tmp_path, monkeypatch):
    rows = rows_for(form)
    project = project_of(form, tmp_path, rows)
    color = "gray" if form in GREY_FORMS else "rgb"
    project.target(order="list", recipe=[decode("pillow", color), TENSOR])
    decoded = []
    monkeypatch.setattr(pixels, "working_on", decoded.append)

    def decodes():
        decoded.clear()
        for (array, label), row in zip(tensorbake.open_target(project.bake()), rows, strict=True):
            np.testing.assert_array_equal(array, np.atleast_3d(row.pixels))
            assert label == row.label
        return len(decoded)

    assert decodes() == len(rows)
    first = identities(project.out / "bin")
    assert not project.plan().stale

    for path in project.pictures:
        os.utime(path)
    assert decodes() == 0

    keys, moved = project.config["datasets"]["pictures"], project.folder / "moved"
    keys["path"] = keys["path"].replace(str(project.data), str(shutil.move(project.data, moved)))
    assert decodes() == 0

    shutil.rmtree(project.folder / "cache")
    assert not project.plan().stale
    assert identities(project.out / "bin") == first

    project.set(shard_size=2).target(label_offset=0, recipe=[decode("opencv", color), TENSOR])
    assert decodes() == len(rows)
    rows[4] = rows[4]._replace(pixels=255 - rows[4].pixels)
    publish(form, moved, rows)
    assert decodes() == 1
    changed = identities(project.out / "bin").items() - first.items()
    assert [name for name, _ in changed] == ["batch-00004.bin"]


@pytest.mark.parametrize(
    ("form", "target"), [("parquet", "webdataset"), ("cifar", "tfrecord"), ("shards", "images")]
)
def test_verify_and_preview(form, target, tmp_path, monkeypatch, capsys):
    project = project_of(form, tmp_path, rows_for(form))
    monkeypatch.chdir(project.folder)
    out = project.bake(target)
    assert main(["verify", str(out)]) == main(["preview", str(out), "-o", "sheet.png"]) == 0
    assert "tensors alone" not in "".join(capsys.readouterr())
    file = out / project.manifest(target)[0]["file"]
    file.write_bytes(file.read_bytes()[:100])
    assert main(["verify", str(out)]) == 1
    with pytest.raises(tensorbake.UserError, match=r"damaged|truncated"):
        tensorbake.open_target(out)[0]

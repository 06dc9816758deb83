"""The drop-in commands write the scripts' files in the scripts' places."""

import hashlib
import json
import pickle
import shutil

import numpy as np
import pytest
from project import contents, draw

import tensorbake
from tensorbake.datasets import load_dataset
from tensorbake.datasets.demo import generate


def demo(kind, folder):
    folder.mkdir(parents=True)
    generate(load_dataset({"kind": kind}, ""), folder)
    return folder


@pytest.mark.slow
def test_smlp(project):
    shutil.copytree(project.data, project.folder / "root/val")
    command = ["compat", "smlp", "--data_root", "root", "--save_dir", "prep/bins"]
    bins = project.folder / "prep/bins"
    project.tensorbake(*command)
    wanted = [tensorbake.apply_recipe("smlp", path).tobytes() for path in project.pictures]
    assert contents(bins) == {f"batch-{i:05d}.bin": data for i, data in enumerate(wanted)}

    (bins / "batch-99999.bin").write_bytes(b"mine")
    run = project.tensorbake(*command, "--batch_size", 4)
    assert "dropped 2 samples" in run.err and run.decoded == 0
    assert contents(bins) == {
        "batch-00000.bin": b"".join(wanted[:4]),
        "batch-00001.bin": b"".join(wanted[4:8]),
        "batch-99999.bin": b"mine",
    }
    assert np.load(bins.parent / "labels.npy").tolist() == [[0, 0, 0, 0], [1, 1, 1, 2]]
    assert sorted(path.name for path in bins.parent.iterdir()) == [
        ".tensorbake",
        "bins",
        "labels.npy",
    ]


@pytest.mark.slow
def test_smlp_on_the_archives_and_on_a_subset_of_classes(project):
    demo("imagenet", project.folder / "archives")
    project.tensorbake("compat", "smlp", "--data_root", "archives", "--save_dir", "a/bins")
    assert np.load(project.folder / "a/labels.npy").shape == (24, 1)
    draw(project.folder / "few/val/n02084071/dog.png", 1)
    run = project.tensorbake("compat", "smlp", "--data_root", "few", "--save_dir", "b/bins", "-n")
    assert "labels number the folders present" in run.err


@pytest.mark.slow
def test_smlp_leaves_out_images_beside_the_class_folders(project):
    for number, name in enumerate(["cat/a.png", "dog/a.png", "stray.png"]):
        draw(project.folder / "root/val" / name, number)
    run = project.tensorbake("compat", "smlp", "--data_root", "root", "--save_dir", "a/bins")
    assert "stray.png" in run.err
    assert np.load(project.folder / "a/labels.npy").tolist() == [[0], [1]]


@pytest.mark.slow
def test_smlp_labels_flat_images_beside_an_empty_folder(project):
    draw(project.folder / "root/val/n01443537_1.png", 1)
    (project.folder / "root/val/logs").mkdir()
    project.tensorbake("compat", "smlp", "--data_root", "root", "--save_dir", "a/bins")
    assert np.load(project.folder / "a/labels.npy").tolist() == [[1]]


@pytest.mark.slow
def test_solov2(project):
    images = project.folder / "images"
    draw(images / "a.1.jpg", 1, (20, 40))
    (images / "README").write_text("not an image")
    command = ["compat", "solov2", "--image_src_path", "images"]
    command += ["--model_input_height", 48, "--model_input_width", 64]
    project.tensorbake(*command)
    before = contents(project.folder / "val2017_bin")
    assert {name: len(data) for name, data in before.items()} == {"a.bin": 3 * 48 * 64 * 4}
    meta = pickle.loads((project.folder / "val2017_bin_meta/a.pk").read_bytes())
    assert meta == {"img_shape": (32, 64, 3), "scale_factor": 1.6, "ori_shape": (20, 40, 3)}

    draw(images / "a.2.jpg", 2)
    assert "a.1.jpg and a.2.jpg" in project.tensorbake(*command, ok=False).err
    assert contents(project.folder / "val2017_bin") == before


@pytest.mark.slow
def test_solov2_has_no_cap_on_the_count(project):
    draw(project.folder / "one.png", 1, (2, 2))
    (project.folder / "images").mkdir()
    for number in range(5003):
        shutil.copy(project.folder / "one.png", project.folder / f"images/{number}.png")
    size = ["--model_input_height", 2, "--model_input_width", 2]
    project.tensorbake("compat", "solov2", "--image_src_path", "images", *size)
    assert len(list((project.folder / "val2017_bin").iterdir())) == 5003


@pytest.mark.slow
def test_mmocr(project, shared):
    config = shared / "data/ocr/configs/satrn_small.py"
    project.tensorbake("compat", "mmocr", "--cfg-path", config, "--save-dir", "out")
    wanted = json.loads((shared / "expected/satrn_small.json").read_text())["outputs"]
    found = {k: hashlib.sha256(v).hexdigest() for k, v in contents(project.folder / "out").items()}
    assert found == {name: metadata["sha256"] for name, metadata in wanted.items()}


@pytest.mark.slow
def test_convnet(project):
    archives = demo("imagenet", project.folder / "archives")
    command = ["compat", "convnet", "--src-dir", "archives", "--tgt-dir", "out"]
    project.tensorbake(*command)
    assert list(contents(project.folder / "out")) == [
        *("batches.meta", "data_batch_0/data_batch_0.0", "data_batch_1000/data_batch_1000.0")
    ]
    (archives / "ILSVRC2012_img_train.tar").unlink()
    assert "lacks ILSVRC2012_img_train.tar" in project.tensorbake(*command, ok=False).err


@pytest.mark.slow
def test_ofrecord(project):
    demo("arrays", project.folder / "myData/randomData1")
    project.tensorbake("compat", "ofrecord")
    found = contents(project.folder / "ofData/randomData1")
    assert list(found) == ["meta.json", "test/part-00000", "train/part-00000"]
    assert json.loads(found["meta.json"])["num_examples"] == 1000
    assert (
        "myData/other"
        in project.tensorbake("compat", "ofrecord", "--dataName", "other", ok=False).err
    )


@pytest.mark.slow
def test_a_folder_is_the_same_under_another_name(project):
    shutil.copytree(project.data, project.folder / "root/val")
    (project.folder / "real 😀").mkdir()
    (project.folder / "link").symlink_to("real 😀")
    command = ["compat", "smlp", "--data_root", "root", "--save_dir"]
    project.tensorbake(*command, "link")
    project.tensorbake(*command, "real 😀", "--batch_size", 10)
    assert list(contents(project.folder / "real 😀")) == ["batch-00000.bin"]

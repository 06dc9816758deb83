"""What we write, in the real readers; and what the real writers write, in ours.

Each variable names a Python with its libraries, which the suite's own environment goes without.
"""

import json
import os
import subprocess

import numpy as np
import pytest
import yaml
from input_files import write
from project import Project, jpeg_recipe, small_recipe
from published import cifar_files, class_folders, mnist_files, pictures

import tensorbake
from tensorbake.cli import main

AS_STORED = [small_recipe()[0], {"tensor": {"layout": "hwc", "dtype": "uint8"}}]
FURTHER = {"whole": {"recipe": [small_recipe()[0], {"png": {}}]}, "floats": {"recipe": "small"}}
QUIET = {"HF_HUB_OFFLINE": "1", "NO_ALBUMENTATIONS_UPDATE": "1"}


def run(variable, program, folder):
    """The program starts in `folder`. Returns the lists of arrays that it gave to `save`."""
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    start = "import numpy\ndef save(**lists): numpy.savez('saved', **lists)\n"
    environment = os.environ | QUIET | {"HF_HOME": str(folder / "hub")}
    subprocess.run(
        [os.environ[variable], "-c", start + program], cwd=folder, env=environment, check=True
    )
    return dict(np.load(saved)) if (saved := folder / "saved.npz").exists() else None


def assert_read_alike(saved, out):
    built = tensorbake.open_target(out)
    np.testing.assert_array_equal(saved.pop("label"), built.labels)
    for name, arrays in saved.items():
        np.testing.assert_array_equal(arrays, [built.sample(n)[name] for n in range(len(built))])


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).target(recipe=jpeg_recipe(), tensors=FURTHER)
    write(project.data, class_folders(pictures()))
    return project


def test_webdataset_reads_our_shards(project):
    out = project.target(format="webdataset", samples_per_shard=3).bake()
    program = """
import webdataset
shards = webdataset.WebDataset("results/t/train/shard-{000000..000002}.tar", shardshuffle=False)
rows = shards.decode("rgb8").to_tuple("jpg", "cls", "whole.png", "floats.npy")
save(**dict(zip(["image", "label", "whole", "floats"], zip(*rows))))
"""
    assert_read_alike(run("TENSORBAKE_PACKS", program, project.folder), out)


def test_imagefolder_reads_our_images(project):
    out = project.target(format="images").bake()
    program = """
from torchvision.datasets import ImageFolder
images, labels = zip(*ImageFolder("results/t/images", numpy.asarray))
whole, _ = zip(*ImageFolder("results/t/whole", numpy.asarray))
save(image=images, label=labels, whole=whole)
"""
    assert_read_alike(run("TENSORBAKE_PACKS", program, project.folder), out)


def test_tensorflow_reads_our_records(project):
    out = project.target(format="tfrecord", parts=2).bake()
    program = """
import glob, tensorflow as tf
names = ("image", "whole", "floats")
features = {f"{name}/encoded": tf.io.FixedLenFeature([], tf.string) for name in names}
features["image/class/label"] = tf.io.FixedLenFeature([], tf.int64)
features["floats/shape"] = tf.io.FixedLenFeature([3], tf.int64)
records = tf.data.TFRecordDataset(sorted(glob.glob("results/t/train/*.tfrecord")))
rows = [tf.io.parse_single_example(record, features) for record in records]
save(
    image=[tf.io.decode_jpeg(r["image/encoded"], dct_method="INTEGER_ACCURATE") for r in rows],
    label=[r["image/class/label"] for r in rows],
    whole=[tf.io.decode_png(r["whole/encoded"]) for r in rows],
    floats=[
        tf.reshape(tf.io.decode_raw(r["floats/encoded"], tf.float32), r["floats/shape"])
        for r in rows
    ],
)
"""
    assert_read_alike(run("TENSORBAKE_TENSORFLOW", program, project.folder), out)


def read_by_init(project, path, monkeypatch, split=None):
    monkeypatch.chdir(project.folder)
    assert main(["init", path, "-o", "found.yaml"]) == 0
    [keys] = yaml.safe_load((project.folder / "found.yaml").read_text())["datasets"].values()
    target = {
        "dataset": "found",
        "split": split,
        "recipe": AS_STORED,
        "format": "npy",
        "order": "list",
    }
    return project.set(datasets={"found": keys}, targets={"u": target}).bake("u")


@pytest.mark.parametrize(
    "writing",
    [
        "embedded.to_parquet('found/data/train-00000-of-00001.parquet', batch_size=3)",
        "rows.to_parquet('found/paths.parquet')",
        "embedded.to_pandas().to_parquet('found/pandas.parquet')",
    ],
)
def test_we_read_what_datasets_writes(writing, project, monkeypatch):
    (project.folder / "found/data").mkdir(parents=True)
    program = f"""
import datasets
rows = datasets.load_dataset("imagefolder", data_dir="data")["train"].shuffle(seed=1)
embedded = rows.with_format("arrow").map(datasets.table.embed_table_storage, batched=True)
{writing}
save(image=[numpy.asarray(row["image"]) for row in rows], label=[row["label"] for row in rows])
"""
    saved = run("TENSORBAKE_PACKS", program, project.folder)
    assert_read_alike(saved, read_by_init(project, "found", monkeypatch))


def test_we_read_metadata_as_datasets_does(project, monkeypatch):
    rows = pictures()
    lines = "".join(
        json.dumps({"file_name": row.path, "label": 5 - row.label}) + "\n" for row in rows
    )
    for split in ("train", "validation"):
        write(project.folder / "found" / split, class_folders(rows) | {"metadata.jsonl": lines})
    program = """
import datasets
rows = datasets.load_dataset("imagefolder", data_dir="found")["validation"]
save(image=[numpy.asarray(row["image"]) for row in rows], label=[row["label"] for row in rows])
"""
    saved = run("TENSORBAKE_PACKS", program, project.folder)
    assert_read_alike(saved, read_by_init(project, "found", monkeypatch, "val"))


def test_we_read_what_img2dataset_writes(project, monkeypatch):
    rows = [f"{path.as_uri()},caption {path.stem}\n" for path in project.pictures]
    write(project.folder / "urls.csv", "".join(["url,caption\n", *rows]))
    program = """
import glob, img2dataset, webdataset
img2dataset.download(
    "urls.csv", input_format="csv", caption_col="caption", output_folder="found", image_size=24,
    output_format="webdataset", number_sample_per_shard=4, thread_count=1,
)
shards = webdataset.WebDataset(sorted(glob.glob("found/*.tar")), shardshuffle=False)
images, texts = zip(*shards.decode("rgb8").to_tuple("jpg", "txt"))
save(image=images, text=texts, label=[-1] * len(texts))
"""
    saved = run("TENSORBAKE_PACKS", program, project.folder)
    out = read_by_init(project, "found", monkeypatch)
    assert [line["text"] for line in project.manifest("u")] == list(saved.pop("text"))
    assert len(saved["image"]) == len(rows)
    assert_read_alike(saved, out)


@pytest.mark.parametrize("name", ["CIFAR10", "MNIST"])
def test_we_read_cifar_and_mnist_as_torchvision_does(name, project, monkeypatch):
    if name == "MNIST":
        digits = pictures(shape=(28, 28))
        write(project.folder / "found/MNIST/raw", mnist_files(digits) | mnist_files(digits, "t10k"))
    else:
        write(project.folder / "found", cifar_files(pictures(), keys=str))
    program = f"""
import torchvision.datasets as datasets
datasets.cifar.check_integrity = lambda *_: True  # It knows only the published files' digests.
datasets.CIFAR10.train_list = datasets.CIFAR10.train_list[:2]
images, labels = zip(*datasets.{name}("found"))
save(image=[numpy.asarray(image.convert("RGB")) for image in images], label=labels)
"""
    saved = run("TENSORBAKE_PACKS", program, project.folder)
    assert_read_alike(saved, read_by_init(project, "found", monkeypatch, "train"))

import json
import os
import pickle
import re

import pytest
import yaml
from input_files import named, under, write, write_lmdb
from project import BIN, Project, draw
from published import FORMS, GREY_FORMS, pictures, publish
from scenes import masks, photos

from tensorbake.cli import main
from tensorbake.datasets import load_dataset
from tensorbake.datasets.demo import generate

COCO = json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}]})
PETS = named("cat/1.jpg", "dog/1.jpg")
WORDS = named("a.jpg", "b.jpg")
THREE = named("a.jpg", "b.jpg", "c.jpg")
VOC = (
    photos("JPEGImages/a.jpg") | masks("SegmentationClass/a.png") | {"ImageSets/Main/val.txt": "a"}
)
TINY = named("train/n01440764/images/a.JPEG", "train/n01443537/images/b.JPEG", "val/images/v.JPEG")


@pytest.fixture
def user(tmp_path, monkeypatch):
    """An empty project folder as the working directory."""
    project = Project(tmp_path / "project")
    monkeypatch.chdir(project.folder)
    return project


def with_pixels(files, folder):
    draw(folder / "picture.png", 0)
    pixels = (folder / "picture.png").read_bytes()
    files = {
        n: with_pixels(one, folder) if isinstance(one, dict) else one for n, one in files.items()
    }
    return {name: pixels if data == name.encode() else data for name, data in files.items()}


def build_what_was_written(project):
    """The dataset's keys, and the manifest."""
    project.config = yaml.safe_load((project.folder / "tensorbake.yaml").read_text())
    [name] = [name for name, target in project.config["targets"].items() if target]
    lines = (project.bake(name) / "manifest.jsonl").read_text().splitlines()
    [dataset] = project.config["datasets"].values()
    return dataset, [json.loads(line) for line in lines]


@pytest.mark.slow
def test_init_inside_the_dataset_then_run(project):
    inside = Project(project.data)
    inside.save = lambda: None
    assert "tensorbake run images_bin" in inside.tensorbake("init").out
    assert "already exists" in inside.tensorbake("init", ok=False).err
    inside.tensorbake("run")
    assert [path.name for path in project.folder.glob("data-results/[!.]*")] == ["images_bin"]
    assert "up to date" in inside.tensorbake("plan").out


@pytest.mark.parametrize("kind", ["imagenet", "coco", "ocr", "arrays"])
@pytest.mark.slow
def test_the_published_layouts(kind, user):
    (data := user.folder / "it's #1: d\xe4ta\x85").mkdir()
    generate(load_dataset({"kind": kind}, ""), data)
    assert main(["init", str(data)]) == 0
    dataset, manifest = build_what_was_written(user)
    assert (dataset, len(manifest) > 10) == ({"kind": kind, "path": str(data)}, True)


@pytest.mark.parametrize(
    ("name", "files", "kind", "field", "values"),
    [
        (
            "x",
            PETS | {"labels.csv": "file,label\ncat/1.jpg,cat\ndog/1.jpg,dog"},
            "folder",
            "label",
            [0, 1],
        ),
        ("x", PETS | {"val.txt": "cat/1.jpg 0\ndog/1.jpg 1"}, "folder", "label", [0, 1]),
        ("x", PETS | {"all.txt": "cat/1.jpg cat\ndog/1.jpg dog"}, "folder", "label", [0, 1]),
        ("x", PETS | {"files.txt": "cat/1.jpg\ndog/1.jpg"}, "folder", "label", [0, 1]),
        ("x", PETS | named("cover.jpg"), "folder", "label", [0, 1]),
        ("x", under("images", dict.fromkeys(PETS)), "folder", "label", [0, 1]),
        (
            "x",
            named("train/cat/1.jpg", "train/dog/1.jpg", "valid/dog/1.jpg"),
            "folder",
            "label",
            [1],
        ),
        ("x", named("n99999999/a.jpg", "n01440764/a.jpg"), "folder", "label", [0, 1]),
        ("x", named("2/a.jpg", "10/a.jpg"), "folder", "label", [10, 2]),
        ("x", named("images/a.jpg", "masks/a.png"), "folder", "source", ["images/a.jpg"]),
        ("x", named("train/images/a.jpg", "val/images/b.jpg"), "folder", "label", [None]),
        ("x", TINY | {"val/val_annotations.txt": "v.JPEG\tn01443537\t0"}, "folder", "label", [1]),
        ("imagenetv2", named("2/a.jpeg", "10/b.jpeg"), "imagenet", "label", [2, 10]),
        ("x.tar", named("ILSVRC2012_val_00000001_n01443537.JPEG"), "imagenet", "label", [1]),
        (
            "x",
            named("valid/a.jpg") | {"valid/_annotations.coco.json": COCO},
            "coco",
            "image_id",
            [1],
        ),
        ("x", named("val2017/a/1.jpg", "val2017/b/1.jpg"), "coco", "image_id", [None, None]),
        (
            "x",
            WORDS | {"gt.txt": "a.jpg\tExit\nb.jpg\tStop\nc.jpg\tLost"},
            "ocr",
            "text",
            ["Exit", "Stop"],
        ),
        ("x", WORDS | {"x.csv": "file,text\na.jpg,1\nb.jpg,1"}, "ocr", "text", ["1", "1"]),
        (
            "x",
            THREE | {"x.csv": "path,label\na.jpg,dog\nb.jpg,cat\nc.jpg,dog"},
            "table",
            "label",
            [0, 1, 1],
        ),
        ("x", WORDS | {"x.csv": "path,class\na.jpg,cat\nb.jpg,dog"}, "table", "label", [0, 1]),
        (
            "x",
            under("train", dict.fromkeys(WORDS)) | {"train.csv": "id,label\na,1\nb,0"},
            "table",
            "label",
            [0, 1],
        ),
        (
            "x",
            WORDS | {"metadata.csv": "file_name,text\na.jpg,A\nb.jpg,B"},
            "table",
            "text",
            ["A", "B"],
        ),
        (
            "x",
            {
                "00000.tar": WORDS | {"a.txt": "A", "b.txt": "B"},
                "00000.parquet": b"",
                "00000_stats.json": "{}",
            },
            "webdataset",
            "text",
            ["A", "B"],
        ),
        ("x.tar", WORDS | {"a.txt": "A", "b.txt": "B"}, "webdataset", "text", ["A", "B"]),
        (
            "x.tar",
            PETS | {"cat/1.txt": "0 .5 .5 1 1", "dog/1.txt": ""},
            "yolo",
            "boxes",
            [[[0, 0.5, 0.5, 1, 1]], []],
        ),
        ("x", VOC, "voc", "source", ["JPEGImages/a.jpg"]),
        ("x", named("leftImg8bit/val/c/a_leftImg8bit.png"), "cityscapes", "label", [None]),
    ],
)
def test_what_init_writes_runs(name, files, kind, field, values, user, tmp_path, capsys):
    files = {name: name.encode() if data is None else data for name, data in files.items()}
    assert main(["init", str(write(tmp_path / name, with_pixels(files, tmp_path)))]) == 0
    assert f"kind `{kind}`, because" in capsys.readouterr().out
    dataset, manifest = build_what_was_written(user)
    assert (dataset["kind"], [line[field] for line in manifest]) == (kind, values)


@pytest.mark.parametrize("form", FORMS | GREY_FORMS)
def test_init_knows_each_published_form(form, user, tmp_path):
    rows = pictures(shape=(28, 28) if form in GREY_FORMS else (32, 32, 3))
    keys = publish(form, tmp_path / "data", rows)
    assert main(["init", keys["path"]]) == 0
    dataset, manifest = build_what_was_written(user)
    assert (dataset, sorted(line["label"] for line in manifest)) == (keys, [0, 0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize(
    ("form", "pattern"), [("parquet", "*/*.parquet"), ("shards", "{00000..00001}.tar*")]
)
def test_init_takes_a_pattern(form, pattern, user, tmp_path):
    keys = publish(form, tmp_path / "data", pictures())
    assert main(["init", f"{keys['path']}/{pattern}"]) == 0
    dataset, manifest = build_what_was_written(user)
    assert (dataset["kind"], len(manifest)) == (keys["kind"], 7)


def test_init_knows_pairs_of_faces(user, tmp_path):
    pairs = pickle.dumps(([row.png for row in pictures(4)], [True, False]))
    assert main(["init", str(write(tmp_path / "lfw.bin", pairs))]) == 0
    assert [line["label"] for line in build_what_was_written(user)[1]] == [1, 1, 0, 0]


def test_init_on_the_reported_shards(shared, user):
    assert main(["init", str(shared / "data/reported/webdataset_shards")]) == 0
    texts = [line["text"] for line in build_what_was_written(user)[1]]
    assert texts == ["a caption"] * 4


def test_init_reads_every_database_of_a_tree(user, tmp_path):
    [image] = with_pixels(named("a"), tmp_path).values()
    for name in "AB":
        values = {"num-samples": b"1", "image-000000001": image, "label-000000001": name.encode()}
        write_lmdb(tmp_path / "evaluation" / name, values)
    assert main(["init", str(tmp_path / "evaluation")]) == 0
    assert [line["text"] for line in build_what_was_written(user)[1]] == ["A", "B"]


@pytest.mark.parametrize(
    "files",
    [
        WORDS | {"labels.csv": "path,label\na.jpg,cat\nb.jpg,dog"},
        WORDS | {"labels.txt": "a.jpg 3\nb.jpg 7"},
        WORDS | {"labels.csv": "path,breed,age\na.jpg,cat,1\nb.jpg,dog,2"},
        PETS | {"labels.csv": "path,label\ncat/1.jpg,dog\ndog/1.jpg,cat"},
        PETS | {"labels.txt": "cat/1.jpg feline\ndog/1.jpg canine"},
        PETS | {"labels.txt": "cat/1.jpg 1\ndog/1.jpg 0"},
    ],
)
def test_init_asks_where_values_could_be_texts_or_classes(files, user, tmp_path, capsys):
    path = str(write(tmp_path / "data", files))
    assert main(["init", path]) == 0
    assert re.search(r"warning: .*labels\.(csv|txt)", capsys.readouterr().out)
    assert main(["plan"]) == 1 and "CHOOSE" in capsys.readouterr().err
    os.remove("tensorbake.yaml")
    assert main(["init", path, "--kind", "folder"]) == 0
    assert "does not use labels." in capsys.readouterr().out and main(["plan"]) == 0


def test_init_prints_the_first_classes_with_their_counts(user, tmp_path, capsys):
    files = named("ant/2.jpg", "ant/3.jpg", *(f"class{n}/1.jpg" for n in range(9)))
    assert main(["init", str(write(tmp_path / "data", files))]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[1:5] == [
        "It has 11 samples.",
        "Its classes, by label (and 2 more):",
        "0 ant 2 samples",
        "1 class0 1 sample",
    ]


def test_a_path_that_no_config_can_hold_is_refused(user, tmp_path, capfd):
    assert main(["init", str(write(tmp_path / "caf\udce9", PETS))]) == 1
    assert "caf%E9 is not a UTF-8 name" in capfd.readouterr().err


def test_a_name_that_the_console_cannot_show_is_escaped(project):
    (project.data / "ant").rename(project.data / "Zo\u00eb")
    command = [BIN / "tensorbake", "init", "data"]
    assert "Zo\\xeb" in project.execute(command, env={"PYTHONIOENCODING": "ascii"}).out

"""`init` on the layouts of public datasets, rebuilt in small: it is right, or it asks."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from input_files import under, write
from PIL import Image
from project import Project
from scenes import masks, merged, photos, views

from tensorbake.cli import main

N = range(1, 5)
SPLITS = ("train", "val")


def lines(rows):
    return "\n".join(rows) + "\n"


def each(template, **values):
    """The template for every combination of the values, and for four numbers `n`."""
    combinations = [{"n": n} for n in N]
    for key, options in values.items():
        combinations = [one | {key: option} for option in options for one in combinations]
    return [template.format(**one) for one in combinations]


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """Gives what `init` printed."""
    monkeypatch.chdir(tmp_path)

    def run(files, *options):
        assert main(["init", str(write(tmp_path / "data", files)), *options]) == 0
        return capsys.readouterr().out

    return run


def built(folder):
    project = Project(folder)
    project.config = yaml.safe_load((folder / "tensorbake.yaml").read_text())
    [name] = [name for name, target in project.config["targets"].items() if target]
    project.bake(name)
    return project.manifest(name)


ADE = photos(*each("images/{s}/{s}_{n}.jpg", s=("training", "validation")))
ADE |= masks(*each("annotations/{s}/{s}_{n}.png", s=("training", "validation")))
PAIRED = {
    "ADE20K": (
        ADE | {"objectInfo150.txt": "Idx\tName\n1\twall"},
        "images/validation/validation_1.jpg",
        "annotations/validation/validation_1.png",
    ),
    "zipped": (
        {"ade.zip": under("ADE", ADE)},
        "ADE/images/validation/validation_1.jpg",
        "ADE/annotations/validation/validation_1.png",
    ),
    "CamVid": (
        photos(*each("{s}/{s:.1}x_{n}.png", s=SPLITS))
        | masks(*each("{s}_labels/{s:.1}x_{n}_L.png", s=SPLITS), mode="P"),
        "val/vx_1.png",
        "val_labels/vx_1_L.png",
    ),
    "DIV2K": (
        merged(
            views(
                f"DIV2K_{s}_LR/X2/{k}0{n}x2.png",
                f"DIV2K_{s}_HR/{k}0{n}.png",
                sizes=[(24, 18), (48, 36)],
            )
            for k, s in enumerate(("train", "valid"))
            for n in N
        ),
        "DIV2K_valid_LR/X2/101x2.png",
        "DIV2K_valid_HR/101.png",
    ),
    "GoPro": (
        merged(views(f"test/G/sharp/{n}.png", f"test/G/blur/{n}.png") for n in N)
        | merged(views(f"train/H/sharp/{n}.png", f"train/H/blur/{n}.png") for n in N),
        "test/G/blur/1.png",
        "test/G/sharp/1.png",
    ),
    "DRIVE": (
        photos(*each("{s}/images/0{n}_{s}.tif", s=("training", "test")))
        | masks(*each("{s}/1st_manual/0{n}_manual1.gif", s=("training", "test"))),
        "test/images/01_test.tif",
        "test/1st_manual/01_manual1.gif",
    ),
    "DeepGlobe": (
        photos(*each("{n}07_sat.jpg")) | masks(*each("{n}07_mask.png"), mode="RGB"),
        "107_sat.jpg",
        "107_mask.png",
    ),
    "Inria": (
        photos(*each("train/images/austin{n}.tif"), *each("test/images/sfo{n}.tif"))
        | masks(*each("train/gt/austin{n}.tif")),
        "train/images/austin1.tif",
        "train/gt/austin1.tif",
    ),
    "a folder each": (
        photos(*each("case{n}/image.png")) | masks(*each("case{n}/mask.png")),
        "case1/image.png",
        "case1/mask.png",
    ),
    "prefixes": (
        photos(*each("img/img_{n}.png")) | masks(*each("gt/mask_{n}.png")),
        "img/img_1.png",
        "gt/mask_1.png",
    ),
    "told by content": (
        photos(*each("x/{n}.png")) | masks(*each("y/{n}.png")),
        "x/1.png",
        "y/1.png",
    ),
    "beside COCO's file": (
        photos(*each("images/{n}.jpg"))
        | masks(*each("masks/{n}.png"))
        | {"a.json": json.dumps({"images": [{"id": n, "file_name": f"{n}.jpg"} for n in N]})},
        "images/1.jpg",
        "masks/1.png",
    ),
}


@pytest.mark.parametrize("name", PAIRED)
def test_masks_and_pairs_are_built(name, init, tmp_path):
    files, image, partner = PAIRED[name]
    assert "warning" not in init(files)
    first, *others = built(tmp_path)
    [tensor] = first["tensors"].values()
    assert (first["source"], tensor["source"], first["label"], len(others)) == (
        image,
        partner,
        None,
        3,
    )


def test_a_mask_keeps_its_numbers(init, tmp_path):
    init(ADE)
    line = built(tmp_path)[0]["tensors"]["mask"]
    found = np.fromfile(tmp_path / "results/images_bin" / line["file"], np.uint8)
    np.testing.assert_array_equal(found, np.ravel(Image.open(tmp_path / "data" / line["source"])))


TWO = {"c": ("sea", "street")}
ONE_HOT = "image,MEL,NV\n" + lines(f"ISIC_{n},{n % 2}.0,{1 - n % 2}.0" for n in N)
PEOPLE = {"Ann": 1, "Bob": 4, "Cy": 3}
LABELLED = {
    "Rendered SST2": (
        photos(*each("{s}/{c}/{n}.png", s=("train", "valid"), **TWO)),
        [0] * 4 + [1] * 4,
    ),
    "doubled folders": (
        photos(*each("seg_{s}/seg_{s}/{c}/{n}.jpg", s=("train", "test"), **TWO)),
        [0] * 4 + [1] * 4,
    ),
    "splits within classes": (photos(*each("{c}/{s}/{n}.jpg", s=SPLITS, **TWO)), [0] * 4 + [1] * 4),
    "dev": (photos(*each("{s}/{c}/{n}.png", s=("train", "dev"), **TWO)), [0] * 4 + [1] * 4),
    "ISIC": (photos(*each("Input/ISIC_{n}.jpg")) | {"Truth/truth.csv": ONE_HOT}, [0, 0, 1, 1]),
    "a list of classes": (
        photos(*each("{c}/{n}.jpg", **TWO)) | {"labels.txt": "street\nsea"},
        [1] * 4 + [0] * 4,
    ),
    "LFW's counts are no labels": (
        photos(*(f"lfw/{p}/{p}_{n}.jpg" for p, count in PEOPLE.items() for n in range(count)))
        | {"lfw-names.txt": lines(f"{p}\t{count}" for p, count in PEOPLE.items())},
        [0, 1, 1, 1, 1, 2, 2, 2],
    ),
    "other suffixes": (photos("sea/1.gif", "sea/2.jpg", "street/3.avif"), [0, 0, 1]),
}


@pytest.mark.parametrize("name", LABELLED)
def test_one_reading_explains_every_file(name, init, tmp_path):
    files, labels = LABELLED[name]
    assert "warning" not in init(files)
    assert [line["label"] for line in built(tmp_path)] == labels


KAGGLE = photos(*each("{s}_images/{s:.2}{n}c.png", s=("train", "test")))
KAGGLE |= {"train.csv": "id_code,diagnosis\n" + lines(f"tr{n}c,{n % 2}" for n in N)}
KAGGLE |= {"test.csv": "id_code\n" + lines(f"te{n}c" for n in N), "sample_submission.csv": "a,b"}
LISTS = {"TrainImages.txt": "sea/1.jpg\nstreet/1.jpg", "TestImages.txt": "sea/2.jpg\nstreet/3.jpg"}
PLANES = {"variant_test.txt": "031 707-320\n032 Cessna 172\n033 707-320\n034 Cessna 172"}
# The files, what the question names, what marks the right reading, and the labels that it gives.
OPEN = {
    "APTOS": (KAGGLE, "diagnosis", "label: diagnosis", [0, 0, 1, 1]),
    "MIT Indoor": (
        under("Images", photos(*each("{c}/{n}.jpg", **TWO))) | LISTS,
        "Images.txt",
        "TestImages.txt lists",
        [0, 1],
    ),
    "Aircraft": (
        photos(*each("images/03{n}.jpg")) | PLANES | {"box.xml": "<a/>"},
        "box.xml",
        "kind: table",
        [0, 0, 1, 1],
    ),
    "iNaturalist": (
        photos(*each("Aves/{c}/{c}{n}.jpg", c=(7, 9)), *each("Fungi/{c}/{c}{n}.jpg", c=(2, 3))),
        "further folders",
        "class_from: last",
        [2] * 4 + [3] * 4 + [7] * 4 + [9] * 4,
    ),
    "KITTI": (
        photos(*each("training/image_2/0{n}.png"))
        | dict.fromkeys(each("training/label_2/0{n}.txt"), "Car 0"),
        "label_2",
        "kind: folder",
        [None] * 4,
    ),
    "SVHN": (
        photos(*each("{s}/{n}.png", s=("train", "test", "extra"))),
        "extra",
        "kind: folder",
        [None] * 4,
    ),
    "DAVIS": (
        photos(*each("JPEGImages/{c}/0{n}.jpg", **TWO))
        | masks(*each("Annotations/{c}/0{n}.png", **TWO), mode="P")
        | {"ImageSets/2017/val.txt": "sea"},
        "val.txt",
        "classes: none",
        [None] * 8,
    ),
    "Flickr8k": (
        photos(*each("pics/10{n}_b.jpg")) | {"token.txt": lines(each("10{n}_b.jpg#0\tA dog"))},
        "token.txt",
        "kind: folder",
        [None] * 4,
    ),
    "one scene twice": (
        merged(views(f"x/{n}.png", f"y/{n}.png") for n in N),
        "could be a pair",
        "include: x/",
        [None] * 4,
    ),
    "a split beside another folder": (
        photos(*each("{s}/{s}{n}.jpg", s=("train", "holdout"))),
        "train could",
        "root: holdout",
        [None] * 4,
    ),
    "MVTec": (
        photos(*each("{p}/00{n}.png", p=("train/good", "test/good", "test/broken")))
        | masks(*each("ground_truth/broken/00{n}_mask.png")),
        "unused",
        "include: test/broken",
        [None] * 4,
    ),
}


@pytest.mark.parametrize("name", OPEN)
@pytest.mark.slow
def test_nothing_runs_until_the_user_has_chosen(name, init, tmp_path, capsys):
    files, cause, mark, labels = OPEN[name]
    questions, *candidates = re.split(r"(?m)^\d+\. ", init(files))
    assert cause in questions
    assert main(["plan"]) == 1 and "CHOOSE" in capsys.readouterr().err
    number = next(number for number, text in enumerate(candidates, 1) if mark in text)

    asking = (config := tmp_path / "tensorbake.yaml").read_text()
    chosen = re.findall(r"(?m)^  # (\w+_bin: \{.*)$", asking)[number - 1]
    config.write_text(re.sub(r"\w+: CHOOSE", lambda _: chosen, asking))
    assert [line["label"] for line in built(tmp_path)] == labels
    assert main(["init", str(tmp_path / "data"), "--pick", "1"]) == 1  # It is the user's by now.

    config.write_text(asking)
    init(files, "--pick", str(number))
    assert [line["label"] for line in built(tmp_path)] == labels


def test_every_file_is_accounted_for(init):
    files = ADE | {"README.md": "", "video.mp4": ""}
    rows = re.findall(r"(?m)^  (.+) \((\d+) files?\)", init(files))
    assert dict(rows) == {
        "samples": "4",
        "the partner `mask`": "4",
        "the split `train`": "8",
        "clutter": "2",
    }


def test_samples_that_are_no_images_get_a_warning(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = dict.fromkeys(["a.mp4", "b.mp4"], b"\0\0\0\x18ftypisom") | {
        "x.csv": "path,class\na.mp4,0"
    }
    assert main(["init", str(write(Path("clips"), files) / "x.csv")]) == 0
    assert re.search("warning: .*a.mp4: not an image: looks like a video", capsys.readouterr().out)


def test_names_stay_text_in_the_candidates(init, tmp_path):
    odd = "a\nb: {c} #"
    init(photos(*each("{d}/{c}/{n}.jpg", d=(odd, "it's"), **TWO)))
    assert (
        yaml.safe_load((tmp_path / "tensorbake.yaml").read_text())["targets"]["images_bin"]
        == "CHOOSE"
    )

"""Distinct splits and configurations are never joined."""

import pytest
from input_files import labels_of, listing_of, named, sources_of, splits_of, under, write
from published import parquet_bytes

from tensorbake.errors import UserError


def rows(count):
    return parquet_bytes({"image": [b"x"] * count, "label": [0] * count})


@pytest.mark.parametrize("form", ["data", "data.zip"])
@pytest.mark.parametrize(
    ("template", "train", "other", "split"),
    [
        ("{s}/{c}/1.jpg", "train", "dev", "val"),
        ("{s}/{c}/1.jpg", "train", "eval", "test"),
        ("images/{s}/{c}/1.jpg", "training", "validation", "val"),
        ("{c}/{s}/1.jpg", "train", "val", "val"),
        ("{s}/{s}/{c}/1.jpg", "seg_train", "seg_test", "test"),
        ("{s}/images/{c}/1.jpg", "TrainSet", "TestSet", "test"),
        ("{s}/{c}/1.jpg", "train2017", "val2017", "val"),
    ],
)
def test_folders_of_splits_at_any_depth(template, train, other, split, form, tmp_path):
    paths = {(s, c): template.format(s=s, c=c) for s in (train, other) for c in ("ant", "bee")}
    root = write(tmp_path / form, named(*paths.values()))
    assert splits_of("folder", root) == ["train", split]
    for asked in (split, other):
        expected = {paths[other, "ant"]: 0, paths[other, "bee"]: 1}
        assert labels_of(listing_of("folder", root, asked)) == expected
    assert len(listing_of("folder", root, split_folders=False).samples) == 4


def test_classes_that_hold_a_splits_word(tmp_path):
    classes = ["bullet_train", "dev", "steam_train", "test_tube"]
    root = write(tmp_path, named(*(f"{name}/1.jpg" for name in classes)))
    assert listing_of("folder", root).class_names == classes


@pytest.mark.parametrize(
    "counts",
    [
        {"train": 1, "test": 2, "test_hard": 3},
        {"id_train": 1, "unlabeled_train": 2, "id_val": 3, "ood_val": 4},
        {"gallery": 1, "query": 2},
        {"train": 1, "val": 2, "dev": 3},
    ],
)
@pytest.mark.parametrize(
    "template", ["data/{}-00000-of-00001.parquet", "{0}/{0}-00000-of-00001.parquet"]
)
def test_each_of_the_hubs_splits_is_its_own(counts, template, tmp_path):
    root = write(tmp_path, {template.format(name): rows(count) for name, count in counts.items()})
    assert sorted(splits_of("table", root)) == sorted(counts)
    assert {name: len(listing_of("table", root, name).samples) for name in counts} == counts


def test_a_glob_joins_what_a_folder_keeps_apart(tmp_path):
    root = write(tmp_path, {"train_a.parquet": rows(1), "train_b.parquet": rows(2)})
    with pytest.raises(UserError, match=r"train_a, train_b\. Set the target's `split`.*glob"):
        listing_of("table", root, "train")
    assert len(listing_of("table", root / "train_*.parquet", "train").samples) == 3


def test_configurations_with_other_numbers_of_files(tmp_path):
    files = {"a/train-00000-of-00001.parquet": rows(1), "b/train-00000-of-00002.parquet": rows(1)}
    with pytest.raises(UserError, match="several sets of tables, in a, b"):
        splits_of("table", write(tmp_path / "1", files))
    shards = {f"{folder}/train-00{n}.tar": named("1.jpg") for n, folder in enumerate("ab")}
    with pytest.raises(UserError, match="several sets of shards"):
        splits_of("webdataset", write(tmp_path / "2", shards))


@pytest.mark.parametrize("name", ["all.csv", "train.csv"])
@pytest.mark.parametrize(
    "values", [("train", "val"), ("test", "test_hard"), ("0", "1"), ("train", "holdout")]
)
def test_a_column_of_splits_divides_its_table(name, values, tmp_path):
    table = "path,label,split\na.jpg,0,{}\nb.jpg,1,{}".format(*values)
    root = write(tmp_path, named("a.jpg", "b.jpg") | {name: table})
    assert [sources_of(listing_of("table", root, one)) for one in values] == [["a.jpg"], ["b.jpg"]]


def test_a_table_across_folders_of_splits_is_not_silent(tmp_path):
    files = named("train/a.jpg", "val/b.jpg") | {"x.csv": "path,label\ntrain/a.jpg,0\nval/b.jpg,1"}
    assert "read as one split" in listing_of("table", write(tmp_path, files)).notes[0]


def test_metadata_in_a_splits_subfolders(tmp_path):
    files = {
        f"{d}metadata.csv": f"file_name,label\n1.jpg,{n}" for n, d in enumerate(["", "a/", "b/"])
    }
    root = write(tmp_path, under("train", files | named("1.jpg", "a/1.jpg", "b/1.jpg")))
    expected = {"train/1.jpg": 0, "train/a/1.jpg": 1, "train/b/1.jpg": 2}
    assert labels_of(listing_of("table", root, "train")) == expected


def test_a_run_says_what_it_inferred(project):
    files = {"data/test_set.csv": "Photo,Class\nant/000.png,x\nbee/001.png,y"}
    write(project.folder, files)
    project.set(datasets={"pictures": {"kind": "table"}})
    notes = "\n".join(project.plan().resolved.notes)
    for said in ("only split, `test`", "`test_set`", "test_set.csv", "labels from `Class`"):
        assert said in notes


def test_each_file_of_texts_is_its_own_split(tmp_path):
    names = ["train", "dev", "test", "hard_test"]
    files = {f"{name}.txt": f"{name}.jpg A" for name in names} | named(*(f"{n}.jpg" for n in names))
    root = write(tmp_path, files)
    for asked, name in [*zip(names, names, strict=True), ("val", "dev"), ("testing", "test")]:
        assert sources_of(listing_of("ocr", root, asked)) == [f"{name}.jpg"]

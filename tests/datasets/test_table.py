import gzip
import io
import json
import sys

import pyarrow
import pyarrow.parquet
import pytest
from input_files import (
    dataset_of,
    labels_of,
    listing_of,
    named,
    partners_of,
    read_all,
    sources_of,
    splits_of,
    under,
    write,
)
from published import parquet_bytes

from tensorbake.containers import compressed
from tensorbake.datasets import Context
from tensorbake.errors import UserError
from tensorbake.support.limits import Limits

IMAGES = named("a.jpg", "b.jpg", "c.jpg")


def table_of(text, folder, /, name="labels.csv", files=IMAGES, split=None, **keys):
    return listing_of("table", write(folder, files | {name: text}) / name, split, **keys)


def causes_of(listing):
    return {one.source: one.error for one in listing.samples if one.error}


def held(*names):
    return [{"bytes": name.encode(), "path": name} for name in names]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("path,label\na.jpg,10\nb.jpg,2\nc.jpg,0", [10, 2, 0]),
        ("path,label\na.jpg,dog\nb.jpg,None\nc.jpg,cat", [2, 0, 1]),
        (",path,label\r\n0,a.jpg,1.0\r\n1,b.jpg,2.0\r\n2,c.jpg,0.0\r\n", [1, 2, 0]),
        (
            '\ufeffsep=;\nMy pets;\n;\nClass;File Name\n"dog; big";a.jpg\ncat ;b.jpg\n;\ncat;c.jpg',
            [1, 0, 0],
        ),
        ("a.jpg\t3\nb.jpg\t4\nc.jpg\t3".encode("utf-16"), [3, 4, 3]),
        ("a.jpg 3\n./b.jpg 4\n.\\c.jpg 3", [3, 4, 3]),
        ("0,a.jpg,x\n1,b.jpg,y\n2,c.jpg,x", [0, 1, 0]),
        ("id,label\na,1\nb,0\nc,1", [1, 0, 1]),
        ("id,image,width,class_name,label\n7,a.jpg,9,x,1\n8,b.jpg,9,y,0\n9,c.jpg,9,x,1", [1, 0, 1]),
        ("path,label\na.jpg,\nb.jpg,\nc.jpg,", [None] * 3),
        ("a.jpg\nb.jpg\nc.jpg", [None] * 3),
        (
            "\n".join(json.dumps({"file_name": f"{n}.jpg", "label": n == "a"}) for n in "abc"),
            [1, 0, 0],
        ),
    ],
)
def test_tables_as_people_save_them(text, labels, tmp_path):
    listing = table_of(text, tmp_path)
    assert (labels_of(listing), causes_of(listing)) == (dict(zip(IMAGES, labels, strict=True)), {})
    assert read_all(listing.samples) == IMAGES


def test_declared_columns_and_texts_as_they_are(tmp_path):
    text = 'thumb,photo,breed,says\nc.jpg,b.jpg,pug," 007, ""hi""\nthere"\nc.jpg,a.jpg,cur,'
    listing = table_of(text, tmp_path, image="photo", label=3, text="says")
    assert labels_of(listing) == {"b.jpg": 1, "a.jpg": 0}
    assert [one.extra["text"] for one in listing.samples] == [' 007, "hi"\nthere', ""]
    assert partners_of(listing, "thumb") == {"b.jpg": b"c.jpg", "a.jpg": b"c.jpg"}
    assert "although labels.csv has breed" in table_of("path,breed\na.jpg,pug", tmp_path).notes[0]


def test_accents_in_either_spelling(tmp_path):
    text = "path,label\n\xe9.jpg,\xe9mu\na.jpg,e\u0301mu\nb.jpg,\xc9mu."
    listing = table_of(text, tmp_path, files=IMAGES | named("e\u0301.jpg"))
    assert labels_of(listing) == {"e\u0301.jpg": 1, "a.jpg": 1, "b.jpg": 0}
    assert "separate classes, though spelled alike: \xc9mu., \xe9mu" in listing.notes[0]


def test_classes(tmp_path):
    words, numbers = "path,label\na.jpg,dog\nb.jpg,cat", "path,label\na.jpg,10\nb.jpg,2"
    write(tmp_path / "classes.txt", "dog\nemu\ncat\n")
    listing = table_of(words, tmp_path, classes="classes.txt")
    assert (list(labels_of(listing).values()), listing.class_names) == (
        [0, 2],
        ["dog", "emu", "cat"],
    )
    listing = table_of(numbers, tmp_path, classes="classes.txt")
    assert listing.samples[1].group == "cat" and "`10` is no class" in causes_of(listing)["a.jpg"]
    assert list(labels_of(table_of(numbers, tmp_path, classes="sorted")).values()) == [0, 1]
    assert list(labels_of(table_of(words, tmp_path, classes="none")).values()) == [None, None]
    assert [one.group for one in table_of(numbers, tmp_path).samples] == ["10", "02"]


@pytest.mark.parametrize(
    ("row", "source", "cause"),
    [
        ("b.jpg,", "b.jpg", "labels.csv, line 3: it has no label"),
        ("b.jpg", "b.jpg", "labels.csv, line 3: it has no label"),
        ("b.jpg,#N/A", "b.jpg", "labels.csv, line 3: `#N/A` is no class's label"),
        ("b.jpg,1,2", "b.jpg", "labels.csv, line 3: it has 3 columns, and the table 2"),
        ("z.jpg,1", "z.jpg", "labels.csv, line 3: no such file or directory"),
        (",1", "labels.csv/line 3", "labels.csv, line 3: it has no image"),
        ("a.jpg,1", "a.jpg", "labels.csv, line 2 and labels.csv, line 3 both name it"),
    ],
)
def test_a_bad_row_is_a_bad_sample(row, source, cause, tmp_path):
    listing = table_of(f"path,label\na.jpg,0\n{row}\nc.jpg,5", tmp_path)
    [(found, why)] = causes_of(listing).items()
    assert found == source and why.startswith(cause) and labels_of(listing)["c.jpg"] == 5


def test_a_bad_line_of_json_is_a_bad_sample(tmp_path):
    lines = ['{"file_name": "a.jpg", "label": 1}', '{"file_name": "b.jp', "", "[1]"]
    causes = causes_of(table_of("\n".join(lines), tmp_path, "x.jsonl"))
    assert list(causes) == ["x.jsonl/line 2", "x.jsonl/line 4"]
    assert "not valid JSON" in causes["x.jsonl/line 2"]


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("path,label\na.jpg,1\nb.jpg,l", {}, "line 3: the label `l` is not a whole number"),
        ("path,label\na.jpg,0.5\nb.jpg,1.5", {}, "line 2: the label `0.5` is not a whole number"),
        ("path,class,target\na.jpg,1,2", {}, "more than one column could be the label"),
        ("a.jpg,1,2\nb.jpg,3,4", {}, "more than one column could be the label"),
        ("a,1\nb.jpg,2", {}, "could be a row or a title"),
        ("path,label\na.jpg,1", {"label": "klass"}, "no single column `klass`"),
        ("path,label\na.jpg,1", {"text": 5}, "no column 5"),
        ("path,label\nz.jpg,1", {}, "none of the images .* Set the dataset's `root`"),
        ('{"file_name": "a.jpg", "labels": [1, 2]}', {}, "a label is one number or word"),
        ('{"x": 1, "y": 2}', {}, "Set the dataset's `image`"),
        ("", {}, "has no rows"),
        ("PAR1 and no more", {}, "truncated, damaged or not Parquet"),
    ],
)
def test_what_is_refused(text, keys, message, tmp_path):
    with pytest.raises(UserError, match=message):
        table_of(text, tmp_path, **keys)


def test_where_paths_start(tmp_path):
    text, inner = "path,label\na.jpg,1", under("images", IMAGES)
    assert sources_of(table_of(text, tmp_path / "1", files=inner)) == ["images/a.jpg"]
    both = inner | named("masks/a.jpg")
    with pytest.raises(UserError, match="fit several folders"):
        table_of(text, tmp_path / "2", files=both)
    assert read_all(table_of(text, tmp_path / "2", root="masks").samples) == {
        "a.jpg": b"masks/a.jpg"
    }
    archive = write(tmp_path / "x.zip", {"a.jpg": "zipped"})
    assert read_all(table_of(text, tmp_path / "2", root=archive).samples) == {"a.jpg": b"zipped"}
    outside = f"path,label\n../1/images/a.jpg,1\n{tmp_path}/1/images/b.jpg,0"
    found = read_all(table_of(outside, tmp_path / "3").samples)
    assert found == {"1/images/a.jpg": b"a.jpg", "1/images/b.jpg": b"b.jpg"}


SPLIT = under("train", named("a.jpg", "b.jpg")) | under("validation", named("a.jpg"))


@pytest.mark.parametrize(
    "tables",
    [
        {"train.csv": "id,label\na,ant\nb,bee", "valid.csv": "id,label\na,bee"},
        {
            "train/metadata.csv": "file_name,label\na.jpg,ant\nb.jpg,bee",
            "validation/metadata.jsonl": '{"file_name": "a.jpg", "label": "bee"}',
        },
        {"metadata.csv": "file_name,label\ntrain/a.jpg,ant\nvalidation/a.jpg,bee"},
        {"all.csv": "path,label,split\ntrain/a.jpg,ant,TRAIN\nvalidation/a.jpg,bee,valid"},
    ],
)
def test_splits_share_one_numbering(tables, tmp_path):
    root = write(tmp_path, SPLIT | tables)
    assert splits_of("table", root) == ["train", "val"]
    assert labels_of(listing_of("table", root, "val")) == {"validation/a.jpg": 1}
    with pytest.raises(UserError, match="no `test` split"):
        listing_of("table", root, "test")


def test_a_repository_of_the_hub(tmp_path):
    names = ["zebra", "ant", "ant"]
    files = {
        "train-00000-of-00003.parquet": {"image": held("a.png", "b.png", ""), "label": [2, 0, 1]},
        "test-00000-of-00001.parquet": {"image": held("c.png"), "label": [-1]},
        "extra-00000-of-00001.parquet": {"image": held("d.png", "e.png"), "label": [3, None]},
    }
    files = {
        name: parquet_bytes(columns, names, row_group_size=2) for name, columns in files.items()
    }
    root = write(tmp_path / "1", under("data", files) | {"README.md": "", "stats.csv": "a,b"})
    train, start = listing_of("table", root, "train"), "data/train-00000-of-00003.parquet"
    assert read_all(train.samples) == {
        f"{start}/00000000/a.png": b"a.png",
        f"{start}/00000001/b.png": b"b.png",
        f"{start}/train-00000-of-00003_00000002": b"",
    }
    assert [(s.label, s.group) for s in train.samples] == [(2, "ant 2"), (0, "zebra"), (1, "ant 1")]
    assert train.class_names == names and "only 1 of the 3 files" in "".join(train.notes)
    test = listing_of("table", root, "test")
    assert (test.samples[0].label, causes_of(test)) == (None, {})
    first, second = causes_of(listing_of("table", root, "extra")).values()
    assert "row 0: `3` is no class's" in first and "row 1: it has no label" in second
    assert splits_of("table", root / "data/t*.parquet") == ["train", "test"]
    with pytest.raises(UserError, match="several sets of tables, in one, two"):
        splits_of("table", write(tmp_path / "2", under("one", files) | under("two", files)))


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize(
    "column",
    [
        held("a.jpg", "b.jpg"),
        [b"a.jpg", b"b.jpg"],
        pyarrow.array([b"a.jpg", b"b.jpg"], pyarrow.large_binary()),
        pyarrow.array([b"a.jpg", b"b.jpg"]).dictionary_encode(),
        ["a.jpg", "b.jpg"],
        [*held("a.jpg"), {"bytes": None, "path": "b.jpg"}],
    ],
)
def test_columns_of_images_in_parquet(column, statistics, tmp_path):
    columns = {"img": column, "mask": held("x", "y"), "caption": ["A", "B"]}
    data = parquet_bytes(columns, write_statistics=statistics, compression="zstd")
    listing = table_of(data, tmp_path, "x.parquet", image="img")
    assert list(read_all(listing.samples).values()) == [b"a.jpg", b"b.jpg"]
    assert list(partners_of(listing, "mask").values()) == [b"x", b"y"]
    assert [one.extra for one in listing.samples] == [{"text": "A"}, {"text": "B"}]


def test_faults_in_parquet(tmp_path, monkeypatch):
    data = parquet_bytes({"image": [*held("a.jpg"), None]})
    causes = causes_of(table_of(data, tmp_path, "x.parquet"))
    assert causes == {"x.parquet/row 1": "x.parquet, row 1: it has no image"}
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    data = parquet_bytes({"image": [b"pixels" * 999]}, **options).replace(b"pixels", b"pixelz", 1)
    with pytest.raises(UserError, match=r"x\.parquet is truncated, damaged"):
        read_all(table_of(data, tmp_path, "x.parquet").samples)
    with pytest.raises(UserError, match="git lfs pull"):
        table_of("version https://git-lfs.github.com/spec/v1", tmp_path, "x.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r"pip install '\.\[parquet\]'"):
        table_of(data, tmp_path, "x.parquet")


def test_a_parquet_path_of_bytes_names_its_image(tmp_path):
    table = parquet_bytes({"image": [{"bytes": b"x", "path": "é.jpg".encode()}], "label": [0]})
    listing = listing_of("table", write(tmp_path / "a.parquet", table))
    assert sources_of(listing) == ["a.parquet/00000000/é.jpg"]


@pytest.mark.parametrize("value", [[b"x" * 9000], ["a.jpg"], [{"bytes": b"x", "path": "a.jpg"}]])
def test_a_parquet_column_of_lists_is_refused(tmp_path, value):
    table = parquet_bytes({"image": [value], "label": [0]})
    with pytest.raises(UserError, match="the column of images holds lists"):
        listing_of("table", write(tmp_path / "a.parquet", table))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "x.json",
            json.dumps([{"file": f"{n}.jpg", "label": k} for k, n in enumerate("abc")], indent=1),
        ),
        ("x.json", json.dumps([[f"{n}.jpg", k] for k, n in enumerate("abc")])),
        ("x.csv.gz", gzip.compress(b"file,label\na.jpg,0\nb.jpg,1\nc.jpg,2")),
        ("x.txt", "a.jpg great dane\nb.jpg pug\nc.jpg toy poodle"),
    ],
)
def test_other_forms_of_table(name, text, tmp_path):
    assert labels_of(table_of(text, tmp_path, name)) == {"a.jpg": 0, "b.jpg": 1, "c.jpg": 2}


def test_one_hot_columns(tmp_path):
    text = "image,MEL,age,NV\na,0.0,5,1.0\nb,1,6,0\nc,{},7,{}"
    listing = table_of(text.format("FALSE", "TRUE"), tmp_path, label=["MEL", "NV"])
    assert ([*labels_of(listing).values()], listing.class_names) == ([1, 0, 1], ["MEL", "NV"])
    assert "`label` to [MEL, NV]" in table_of(text.format(0, 1), tmp_path).notes[0]
    for flags, cause in [
        ((1, 1), "several classes"),
        ((0, 0), "no label"),
        ((0.5, 0.5), "neither"),
    ]:
        assert cause in causes_of(table_of(text.format(*flags), tmp_path, label=[2, 4]))["c.jpg"]


def test_headings_that_are_not_known(tmp_path):
    files, text = named("0a.jpg", "1b.jpg"), "id_code,diagnosis\n0a,2\n1b,4"
    assert (
        "has diagnosis. Set the dataset's `label`" in table_of(text, tmp_path, files=files).notes[0]
    )
    assert [*labels_of(table_of(text, tmp_path, label="diagnosis")).values()] == [2, 4]
    with pytest.raises(UserError, match=r"`code` names no image\. If that line is the header"):
        table_of("code,breed\na,pug\nb,cur", tmp_path)


def test_a_test_split_may_lack_the_declared_labels(tmp_path):
    root = write(tmp_path, IMAGES | {"train.csv": "id,breed\na,pug", "test.csv": "id\nb"})
    assert labels_of(listing_of("table", root, "train", label="breed")) == {"a.jpg": 0}
    assert "get no labels" in listing_of("table", root, "test", label="breed").notes[0]
    with pytest.raises(UserError, match="no single column `race`"):
        listing_of("table", root, "test", label="race")


def test_names_whose_images_lie_in_several_folders(tmp_path):
    files = named("part_1/a.jpg", "part_2/b.jpg")
    listing = table_of("id,label\na,0\nb,1", tmp_path, files=files)
    assert labels_of(listing) == {"part_1/a.jpg": 0, "part_2/b.jpg": 1}


def with_class_label(name, columns):
    features = {name: {"_type": "ClassLabel", "names": ["photo", "sketch"]}}
    table = pyarrow.table({"image": [b"a", b"b"], name: [1, 0], **columns})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ({}, [1, 0]),
        ({"label": [5, 6]}, [5, 6]),
        ({"label": ["sketch", "photo"]}, [1, 0]),
        ({"class": [5, 6]}, None),
    ],
)
def test_a_class_label_of_the_schema_is_one_candidate(columns, labels, tmp_path):
    data = with_class_label("domain", columns)
    if labels:
        assert [*labels_of(table_of(data, tmp_path, "x.parquet")).values()] == labels
    else:
        with pytest.raises(UserError, match="could be the label: `domain`, `class`"):
            table_of(data, tmp_path, "x.parquet")


def test_a_column_of_texts_that_cannot_be_used(tmp_path):
    text = json.dumps({"file_name": "a.jpg", "caption": ["one", "two"]})
    with pytest.raises(UserError, match=r"`caption` holds lists.*`none`"):
        table_of(text, tmp_path, "x.jsonl")
    assert listing_of("table", tmp_path / "x.jsonl", text="none").samples[0].extra is None


def test_parquet_columns_are_read_only_if_used_and_within_the_limits(tmp_path):
    columns = {"image": [b"a"] * 300, "notes": [f"{row} " * 4000 for row in range(300)]}
    path = write(tmp_path / "x.parquet", parquet_bytes(columns, compression="zstd"))
    context = Context(None, Limits(max_annotation_mb=1))
    assert len(dataset_of("table", path).list_samples(None, context).samples) == 300
    with pytest.raises(UserError, match=r"its column `notes`.*limits\.max_annotation_mb"):
        dataset_of("table", path, text="notes").list_samples(None, context)


def test_a_parquet_value_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    data = parquet_bytes({"image": [bytes(4 << 20)]}, compression="zstd")
    samples = table_of(data, tmp_path, "x.parquet").samples
    monkeypatch.setattr(compressed, "HARMLESS_INFLATED_BYTES", 1 << 20)
    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "iter_batches", lambda *_: pytest.fail("read"))
    with pytest.raises(UserError, match=r"x\.parquet.*limits\.max_inflation"):
        read_all(samples)

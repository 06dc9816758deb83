import msgspec
import pytest
from input_files import (
    dataset_of,
    labels_of,
    listing_of,
    named,
    read_all,
    sources_of,
    splits_of,
    under,
    write,
)

from tensorbake.datasets import Context
from tensorbake.errors import UserError

FORMS = ["data", "data.tar", "data.zip"]


@pytest.mark.parametrize("form", FORMS)
def test_labels_follow_imagefolder(form, tmp_path):
    files = named("dog/deep/a.jpg", "Zebra/a.png", "cat/a.jpg", "docs/notes.txt", ".git/a.jpg")
    listing = listing_of("folder", write(tmp_path / form, files))
    assert labels_of(listing) == {"Zebra/a.png": 0, "cat/a.jpg": 1, "dog/deep/a.jpg": 3}
    assert listing.class_names == ["Zebra", "cat", "docs", "dog"]
    assert "docs" in listing.notes[0]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("data", {"a.jpg": None, "b.jpg": None}),
        ("data", {"all/cat/a.jpg": 0, "all/dog/a.jpg": 0}),
        ("data.tar", {"all/cat/a.jpg": 0, "all/dog/a.jpg": 1}),
        ("data.zip", {"data/a.jpg": None}),
        ("data.zip", {"cat/a.jpg": 0}),
    ],
)
def test_flat_images_and_the_folder_around_an_archives_content(form, expected, tmp_path):
    assert labels_of(listing_of("folder", write(tmp_path / form, named(*expected)))) == expected


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match=r"beside them.*stray\.jpg"):
        listing_of("folder", write(tmp_path / "mixed", named("cat/a.jpg", "stray.jpg")))
    with pytest.raises(UserError, match=r"holds no images.*photos\.zip"):
        listing_of("folder", write(tmp_path / "packed", named("photos.zip")))
    with pytest.raises(UserError, match="absent does not exist"):
        listing_of("folder", tmp_path / "absent")
    with pytest.raises(UserError, match="needs a dataset of kind `imagenet`"):
        listing_of("folder", tmp_path, label_order="devkit")


@pytest.mark.parametrize("form", FORMS)
def test_split_folders_share_one_numbering(form, tmp_path):
    files = named(
        "train/ant/1.jpg", "train/cat/1.jpg", "train/dog/1.jpg", "README.txt", "meta/a.txt"
    )
    files |= named("valid/cat/1.jpg", "valid/dog/1.jpg", "test/1.jpg")
    top = "" if form == "data" else "export/"
    root = write(tmp_path / form, {top + name: content for name, content in files.items()})
    assert splits_of("folder", root) == ["train", "val", "test"]
    listing = listing_of("folder", root, "val")
    assert labels_of(listing) == {f"{top}valid/cat/1.jpg": 1, f"{top}valid/dog/1.jpg": 2}
    assert listing.class_names == ["ant", "cat", "dog"]
    assert labels_of(listing_of("folder", root, "test")) == {f"{top}test/1.jpg": None}
    with pytest.raises(UserError, match="Set the target's `split`"):
        listing_of("folder", root)


def test_a_class_may_be_called_train(tmp_path):
    root = write(tmp_path / "vehicles", named("bus/a.jpg", "train/a.jpg"))
    assert labels_of(listing_of("folder", root, "val")) == {"bus/a.jpg": 0, "train/a.jpg": 1}
    with pytest.raises(UserError, match=r"a split or a class.*`split_folders`"):
        listing_of("folder", root, "train")
    as_split = listing_of("folder", root, "train", split_folders=True)
    assert (sources_of(as_split), as_split.notes[0][-4:]) == (["train/a.jpg"], "bus/")
    root = write(tmp_path / "words", named("test/a.jpg", "train/a.jpg"))
    assert listing_of("folder", root, split_folders=False).class_names == ["test", "train"]


@pytest.mark.parametrize(
    ("classes", "labels", "note"),
    [
        ("sorted", [0, 1, 2], "`classes: numbers`"),
        ("numbers", [1, 10, 2], None),
        ("none", [None] * 3, None),
        ("order.txt", [3, 0, 2], None),
        ("words.txt", [2, 0, 1], None),
    ],
)
def test_classes(classes, labels, note, tmp_path):
    lists = {"order.txt": "10\r\nabsent\r\n2\r\n1\r\n\r\n", "words.txt": "10 ten\n2 two\n1 one, a"}
    root = write(tmp_path, named("1/a.jpg", "10/a.jpg", "2/a.jpg") | lists)
    listing = listing_of("folder", root, classes=classes)
    assert [*labels_of(listing).values()] == labels
    assert [note in said for said in listing.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ("cat\n", "does not name dog"),
        ("cat\ndog\ncat\n", "names cat twice"),
        ("", "does not name cat, dog"),
    ],
)
def test_a_file_of_classes_that_could_mislead(classes, message, tmp_path):
    root = write(tmp_path, named("cat/a.jpg", "dog/a.jpg") | {"c.txt": classes})
    with pytest.raises(UserError, match=message):
        listing_of("folder", root, classes="c.txt")
    with pytest.raises(UserError, match="needs whole numbers as names, not cat"):
        listing_of("folder", root, classes="numbers")


def test_one_class_gets_a_warning(tmp_path):
    [note] = listing_of("folder", write(tmp_path, named("images/a.jpg"))).notes
    assert note.startswith("warning: there is only one class")


@pytest.mark.parametrize("kind", ["folder", "imagenet", "coco", "ocr"])
@pytest.mark.parametrize("stored", ["val", "valid", "validation"])
def test_the_spellings_of_val_are_one_split(kind, stored, tmp_path):
    names = {split: f"{split}/n01440764/{split}.jpg" for split in ("train", stored)}
    texts = {f"{split}.txt": f"{name} A" for split, name in names.items()}
    root = write(tmp_path, named(*names.values()) | texts)
    assert splits_of(kind, root) == ["train", "val"]
    for asked in ("val", "valid", "validation"):
        assert sources_of(listing_of(kind, root, asked)) == [names[stored]]


@pytest.mark.parametrize("kind", ["folder", "coco", "ocr"])
@pytest.mark.parametrize("form", ["caf\udce9", "caf\udce9.tar"])
def test_a_dataset_whose_own_name_is_not_utf8(kind, form, tmp_path):
    files = named("val/1.jpg", "train/1.jpg", "2.jpg", "../3.jpg" if "tar" in form else "3.jpg")
    dataset = dataset_of(kind, write(tmp_path / form, files))
    listing = dataset.list_samples("val", Context(tmp_path / "index"))
    assert read_all(listing.samples)["val/1.jpg"] == b"val/1.jpg"
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(listing), type=type(listing)) == listing


def test_loose_images_can_be_left_out(tmp_path):
    root = write(tmp_path / "mixed", named("cat/a.jpg", "stray.jpg"))
    listing = listing_of("folder", root, loose_images="skip")
    assert labels_of(listing) == {"cat/a.jpg": 0}
    assert "stray.jpg" in listing.notes[0]


@pytest.mark.parametrize("kind", ["coco", "imagenet"])
def test_images_beside_a_splits_folder_are_named(kind, tmp_path):
    root = write(tmp_path / "root", named("val/n01440764/a.jpg", "stray.jpg", "._stray.jpg"))
    listing = listing_of(kind, root, "val")
    assert list(labels_of(listing)) == ["val/n01440764/a.jpg"]
    assert listing.notes[0].endswith(": stray.jpg")


def test_paths_may_be_relative_or_start_at_home(tmp_path, monkeypatch):
    write(tmp_path / "data", named("a.jpg"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    listings = [listing_of("folder", path) for path in ("data", "~/data")]
    monkeypatch.chdir("/")
    assert [read_all(listing.samples) for listing in listings] == [named("a.jpg")] * 2


def test_the_shared_cluttered_archives(shared):
    tar, zip_ = (listing_of("folder", shared / f"data/odd/cluttered.{x}") for x in ("tar", "zip"))
    expected = {"cat/a.jpg": 0, "cat/b.JPG": 0, "dog/a.jpg": 1, "dog/b_caf%E9.jpg": 1}
    assert labels_of(tar) == labels_of(zip_) == expected
    assert read_all(tar.samples) == read_all(zip_.samples)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "# classes of the model\ndog\ncat\n"),
        ("c.txt", "Classes:\n\ndog\ncat"),
        ("c.csv", "sep=,\ndog\ncat\n"),
        ("c.csv", "My pets;\nClass Name;\ndog;\ncat;\n"),
        ("c.csv", "name,id\ncat,1\ndog,0\n"),
        ("c.csv", '"id";"Class name";"count"\n"1.0";"cat";"5"\n---\n"0.0";"dog";"9"\n'),
        ("c.txt", "cat 1\ndog 0\n"),
        ("c.txt", "Pets of 2024\n1: 'cat'\n0: 'dog'\n"),
        ("c.txt", "dog, cat"),
        ("c.json", '{"cat": 1, "dog": 0}'),
        ("c.json", '{"0": ["dog", "Canis"], "1": ["cat", "Felis"]}'),
        ("c.json", '["dog", "cat"]'),
    ],
)
def test_lists_of_classes_as_people_write_them(name, text, tmp_path):
    root = write(tmp_path, named("cat/a.jpg", "dog/a.jpg") | {name: text})
    listing = listing_of("folder", root, classes=name)
    assert (labels_of(listing), listing.notes) == ({"cat/a.jpg": 1, "dog/a.jpg": 0}, [])


@pytest.mark.parametrize(
    ("text", "labels", "warning"),
    [
        ("Pets\ncat\ndog", [1, 2], "If it is a title"),
        ("background\ncat\ndog", [1, 2], None),
        ("cat 120\ndog 80", [0, 1], "do not count from 0 or 1"),
        ("name,id\ncat,17\ndog,18", [17, 18], None),
    ],
)
def test_a_list_of_classes_with_two_readings(text, labels, warning, tmp_path):
    root = write(tmp_path, named("cat/a.jpg", "dog/a.jpg") | {"c.txt": text})
    listing = listing_of("folder", root, classes="c.txt")
    assert [*labels_of(listing).values()] == labels
    assert [warning in note and "c.txt" in note for note in listing.notes] == [True] * bool(warning)


@pytest.mark.parametrize("form", FORMS)
def test_a_suffix_that_include_names_is_a_sample(form, tmp_path):
    files = named("train/cat/a.avif", "val/cat/b.jfif", "val/dog/c.dcm", "val/dog/d.txt")
    root = write(tmp_path / form, files)
    listing = listing_of("folder", root, "val", include=["**/*.avif", "**/*.jfif", "**/*.dcm"])
    assert labels_of(listing) == {"val/cat/b.jfif": 0, "val/dog/c.dcm": 1}


@pytest.mark.parametrize(
    ("class_from", "names", "labels"),
    [
        ("top", ["a", "b"], [0, 1]),
        ("last", ["x", "y"], [1, 0]),
        ("path", ["a/x", "a/y", "b/x"], [1, 2]),
    ],
)
def test_nested_class_folders_below_a_root(class_from, names, labels, tmp_path):
    files = named("train/a/x/1.jpg", "train/b/x/1.jpg", "val/a/y/1.jpg", "val/b/x/1.jpg")
    root = write(tmp_path / "d.zip", under("all/images", files) | named("all/meta/m.jpg"))
    listing = listing_of("folder", root, "val", root="all/images", class_from=class_from)
    assert (listing.class_names, [*labels_of(listing).values()]) == (names, labels)

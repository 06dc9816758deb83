import pytest
from input_files import labels_of, listing_of, named, read_all, write

from tensorbake.datasets import detect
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


def test_splits_are_not_taken_for_classes(tmp_path):
    root = write(tmp_path / "root", named("train/cat/a.jpg", "val/cat/a.jpg"))
    with pytest.raises(UserError, match="Set `path` to its `val` folder"):
        listing_of("folder", root, "val")
    assert listing_of("folder", root).class_names == ["train", "val"]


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


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        ("folder", named("train/cat/a.jpg", "val/cat/a.jpg", "README.txt")),
        ("folder", named("n99999999/a.jpg")),
        ("imagenet", named("val/n01440764/a.jpg")),
        ("imagenet", named("ILSVRC2012_val_00000001.JPEG")),
        ("coco", named("images/val2017/1.jpg")),
        ("ocr", {"imgs/a.jpg": b"", "words.txt": b"a.jpg A"}),
        ("arrays", named("test.npz")),
    ],
)
def test_the_kind_is_detected(kind, files, tmp_path):
    root = write(tmp_path / "data", files)
    assert detect(root) == {"kind": kind, "path": str(root)}


def test_the_shared_cluttered_archives(shared):
    tar, zip_ = (listing_of("folder", shared / f"data/odd/cluttered.{x}") for x in ("tar", "zip"))
    expected = {"cat/a.jpg": 0, "cat/b.JPG": 0, "dog/a.jpg": 1, "dog/b_caf%E9.jpg": 1}
    assert labels_of(tar) == labels_of(zip_) == expected
    assert read_all(tar.samples) == read_all(zip_.samples)

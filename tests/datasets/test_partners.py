import json

import pytest
from input_files import labels_of, listing_of, named, partners_of, sources_of, under, write

from tensorbake.errors import UserError
from tensorbake.samples.globs import Glob

FORMS = ["roads", "roads.tar", "roads.zip"]
LABELS = {"labels": {"replace": {"img/": "gt/", ".png": "_ids.png"}}}


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.png", "a.png"),
        ("*/*.png", "x/a.png"),
        ("**/a.png", "a.png x/a.png x/y/a.png"),
        ("./x/**", "x/a.png x/y/a.png x/b.jpg"),
        ("x/", "x/a.png x/y/a.png x/b.jpg"),
        ("**/y/**/?.png", "x/y/a.png"),
        ("x/[!a].*", "x/b.jpg"),
        ("x", ""),
    ],
)
def test_globs(pattern, matched):
    paths = ["a.png", "x/a.png", "x/y/a.png", "x/b.jpg"]
    assert list(filter(Glob(pattern).matches, paths)) == matched.split()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("include", [{}, {"include": "img/*/*.png"}])
def test_each_image_gets_its_partner_which_is_no_sample(form, include, tmp_path):
    files = named("img/a/1.png", "img/b/1.png", "img/b/2.png", "gt/a/1_ids.png", "gt/b/2_ids.png")
    top = "roads/" if form == "roads.zip" else ""
    root = write(tmp_path / form, {top + name: content for name, content in files.items()})
    listing = listing_of("folder", root, classes="none", partners=LABELS, **include)
    assert partners_of(listing, "labels") == {
        f"{top}img/a/1.png": b"gt/a/1_ids.png",
        f"{top}img/b/1.png": None,
        f"{top}img/b/2.png": b"gt/b/2_ids.png",
    }
    assert listing.samples[1].partners["labels"].source == f"{top}gt/b/1_ids.png"
    assert (listing.notes, listing.passed_over) == ([], 0)


def test_partners_of_any_suffix_are_not_reported_as_passed_over(tmp_path):
    root = write(tmp_path, named("a.jpg", "a.gif", "a.npy"))
    partners = {suffix: {"replace": {"jpg": suffix}} for suffix in ("gif", "npy")}
    listing = listing_of("folder", root, partners=partners)
    assert partners_of(listing, "npy") == {"a.jpg": b"a.npy"}
    assert (listing.notes, listing.passed_over) == ([], 0)


def test_a_folder_of_partners_is_no_class_and_include_shifts_no_label(tmp_path):
    root = write(
        tmp_path, named("ant/1.jpg", "zebra/1.jpg", "masks/ant/1.png", "masks/zebra/1.png")
    )
    partners = {"mask": {"replace": {"ant/": "masks/ant/", "zebra/": "masks/zebra/", "jpg": "png"}}}
    listing = listing_of("folder", root, partners=partners)
    assert (labels_of(listing), listing.notes) == ({"ant/1.jpg": 0, "zebra/1.jpg": 1}, [])
    listing = listing_of("folder", root, partners=partners, include=["zebra/*"])
    assert labels_of(listing) == {"zebra/1.jpg": 1}
    assert listing.notes[0] == "`include` leaves out 1 image: ant/1.jpg"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["folder", "imagenet", "coco", "ocr"])
def test_every_kind_finds_partners_outside_its_split(kind, form, tmp_path):
    images = named("n01440764/1.jpg", "n01440764/2.jpg")
    files = under("val", images) | under("train", images) | {"depth/n01440764/1.npy": b"far"}
    if kind == "ocr" and form == "roads":
        files["val.txt"] = "val/n01440764/1.jpg A\nval/n01440764/2.jpg B"
    partners = {"depth": {"replace": {"val/": "depth/", ".jpg": ".npy"}}}
    root = write(tmp_path / form, files)
    listing = listing_of(kind, root, "val", partners=partners, include="val/*/1.jpg")
    assert partners_of(listing, "depth") == {"val/n01440764/1.jpg": b"far"}


def test_every_box_has_its_images_partner(tmp_path):
    boxes = [{"id": id_, "image_id": 1, "bbox": [0, 0, 1, 1]} for id_ in (5, 6)]
    document = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": boxes}
    root = write(tmp_path, named("a.jpg", "a.png") | {"result.json": json.dumps(document)})
    listing = listing_of("coco", root, samples="boxes", partners={"m": {"replace": {"jpg": "png"}}})
    assert [sample.partners["m"].source for sample in listing.samples] == ["a.png", "a.png"]
    assert not any("a.png" in note for note in listing.notes)


def test_an_image_is_never_its_own_partner(tmp_path):
    root = write(tmp_path, named("img/1.png", "gt/1.png", "gt/orphan.png"))
    listing = listing_of("folder", root, classes="none", partners={"m": {"replace": {"img": "gt"}}})
    assert partners_of(listing, "m") == {"gt/orphan.png": None, "img/1.png": b"gt/1.png"}
    with pytest.raises(UserError, match=r"partners\.m: `replace` changes no image's path"):
        listing_of("folder", root, partners={"m": {"replace": {"images": "gt"}}})


def test_include_may_pick_a_split_or_start_inside_one(tmp_path):
    root = write(tmp_path, named("train/a.jpg", "val/a.jpg", "val/b.png"))
    assert sources_of(listing_of("folder", root, include="train/*")) == ["train/a.jpg"]
    assert sources_of(listing_of("folder", root, "val", include="*.png")) == ["val/b.png"]
    with pytest.raises(UserError, match=r"matches no image .* like val/a\.jpg"):
        listing_of("folder", root, "val", include="*.bmp")


def test_a_folder_of_partners_beside_the_splits_is_not_left_out(tmp_path):
    root = write(tmp_path, named("train/a.jpg", "val/b.jpg", "masks/a.jpg", "masks/b.jpg"))
    listing = listing_of("folder", root, "val", partners={"m": {"replace": {"val": "masks"}}})
    assert (partners_of(listing, "m"), listing.notes) == ({"val/b.jpg": b"masks/b.jpg"}, [])
    assert "no split's folder: masks/" in listing_of("folder", root, "val").notes[0]

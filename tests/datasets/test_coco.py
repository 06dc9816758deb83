import json

import pytest
from input_files import listing_of, named, write

from tensorbake.errors import UserError

IMAGES = named("000000000139.jpg", "000000000285.jpg")
ZIPPED = {f"val2017/{name}": content for name, content in IMAGES.items()}


def ids_of(listing):
    return sorted(sample.extra["image_id"] for sample in listing.samples)


def annotations(*names):
    images = [{"id": id_, "file_name": name} for id_, name in enumerate(names, 7)]
    return json.dumps({"info": {"score": float("nan")}, "images": images}).encode("utf-8-sig")


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"val2017.zip": ZIPPED}, "val2017.zip"),
        ({"val2017.zip": ZIPPED, "train2017": named("1.jpg")}, ""),
        ({"val2017": IMAGES}, ""),
        ({"images/val2017": IMAGES}, ""),
        ({"photos": IMAGES}, "photos"),
    ],
)
def test_layouts(files, path, tmp_path):
    assert ids_of(listing_of("coco", write(tmp_path, files) / path, "val")) == [139, 285]


def test_training_images_are_not_validation(tmp_path):
    with pytest.raises(UserError, match="no `val` split"):
        listing_of("coco", write(tmp_path / "train2017", IMAGES), "val")


@pytest.mark.parametrize("name", ["a.json", "a.zip"])
def test_annotations_give_the_ids(name, tmp_path):
    content = annotations(*IMAGES)
    zipped = {"annotations/instances_val2017.json": content}
    file = write(tmp_path / name, zipped if name == "a.zip" else content)
    assert ids_of(listing_of("coco", write(tmp_path / "x", IMAGES), "val", annotations=file)) == [
        7,
        8,
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (annotations(*IMAGES, "lost.jpg"), r"1 annotated images are missing: lost\.jpg"),
        (annotations("000000000139.jpg"), r"not in the annotations: 000000000285\.jpg"),
        (annotations(*IMAGES)[:-9], "not valid JSON"),
        (b"[]", "Expected `object`"),
    ],
)
def test_annotations_are_checked(content, message, tmp_path):
    file = write(tmp_path / "a.json", content)
    with pytest.raises(UserError, match=message):
        listing_of("coco", write(tmp_path / "x", IMAGES), "val", annotations=file)


def test_the_shared_images_match_their_annotations(shared):
    root = shared / "data/coco"
    checked = listing_of(
        "coco", root, "val", annotations=root / "annotations/instances_val2017.json"
    )
    assert ids_of(checked) == ids_of(listing_of("coco", root, "val"))
    assert len(checked.samples) == 34

import pytest
from input_files import listing_of, named, sources_of, splits_of, under, write

from tensorbake.errors import UserError

BOX = "1 0.5 0.25 0.2 0.1\n"
FILES = named("images/train/a.jpg", "images/val/b.jpg", "images/val/c.jpg")
FILES |= {"labels/train/a.txt": BOX, "labels/val/b.txt": BOX}
NAMES = "names: [no, '007']\n"


def boxes_of(listing):
    return {sample.source: sample.extra["boxes"] for sample in listing.samples}


@pytest.mark.parametrize(
    "description",
    [
        f"train: images/train\nval: images/val\n{NAMES}",
        "path: ../datasets/d\ntrain: images/train\nval: images/val\ntest:\n"
        "names:\n  1: 007\n  0: no",
        f"path: /another/machine\ntrain: ../images/train\nvalidation: [../images/val/]\n"
        f"nc: 2\n{NAMES}",
        f"\ufefftrain: images\\train\r\nval: val.txt\r\n{NAMES}",
    ],
)
@pytest.mark.parametrize("path", ["d", "d/data.yaml", "d.zip"])
def test_descriptions_as_tools_write_them(description, path, tmp_path):
    files = FILES | {"data.yaml": description, "val.txt": "./images/val/b.jpg\n./images/val/c.jpg"}
    write(tmp_path / path.removesuffix("/data.yaml"), files)
    assert splits_of("yolo", tmp_path / path) == ["train", "val"]
    listing = listing_of("yolo", tmp_path / path, "val")
    assert boxes_of(listing) == {
        "images/val/b.jpg": [[1, 0.5, 0.25, 0.2, 0.1]],
        "images/val/c.jpg": [],
    }
    assert listing.class_names == ["no", "007"]
    assert listing.notes == [
        "1 image without a label file, taken to show no object: images/val/c.jpg"
    ]


@pytest.mark.parametrize("place", ["../store/d", "{root}/store/d"])
def test_a_description_that_lies_elsewhere(place, tmp_path):
    text = f"path: {place.format(root=tmp_path)}\nval: images/val\n{NAMES}"
    write(tmp_path, under("store/d", FILES) | {"configs/d.yaml": text})
    listing = listing_of("yolo", tmp_path / "configs/d.yaml")
    assert [len(boxes) for boxes in boxes_of(listing).values()] == [1, 0]
    assert sources_of(listing)[0] == "store/d/images/val/b.jpg"


def test_without_a_description(tmp_path):
    listing = listing_of("yolo", write(tmp_path, FILES | {"classes.txt": "ant\nbee"}), "val")
    assert (sources_of(listing)[0], listing.class_names) == ("images/val/b.jpg", ["ant", "bee"])


def one_label(text, folder, more=""):
    files = FILES | {"labels/val/b.txt": text, "data.yaml": f"val: images/val\n{NAMES}{more}"}
    return listing_of("yolo", write(folder, files)).samples[0]


def test_polygons_and_keypoints_give_their_boxes(tmp_path):
    assert one_label("0 0 0 1 0.5 0.5 0.25", tmp_path).extra["boxes"] == [[0, 0.5, 0.25, 1, 0.5]]
    pose = one_label("0 0.5 0.5 1 1 0.1 0.1 2", tmp_path, "kpt_shape: [1, 3]")
    assert pose.extra["boxes"] == [[0, 0.5, 0.5, 1, 1]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 .5 .5 .1 .1", "2 is not a class, of the 2 named"),
        ("0 100 80 20 20", "coordinates must be shares"),
        ("0 nan .5 .1 .1", "coordinates must be shares"),
        ("dog .5 .5 .1 .1", "expected a class's number"),
        ("0 0,5 0,5 0,1 0,1", "expected a class's number"),
        ("0 .5 .5 .1", "expected a class's number"),
    ],
)
def test_a_bad_label_is_a_bad_sample(line, cause, tmp_path):
    assert one_label(BOX + line, tmp_path).error.startswith(f"labels/val/b.txt: line 2: {cause}")


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (f"train: images/train\nval: lost\n{NAMES}", "its `val` is lost, which is not there"),
        (f"val: images/val\nnc: 3\n{NAMES}", "`nc` is 3, but `names` has 2"),
        ("val: images/val\nnames: {0: a, 2: b}", "count from 0 without gaps"),
        ("val: images/val", "names no classes"),
        ("val: [", "not valid YAML"),
        ("- val", "expected a mapping"),
    ],
)
def test_mistakes_in_the_description(description, message, tmp_path):
    with pytest.raises(UserError, match=rf"data\.yaml.*{message}"):
        listing_of("yolo", write(tmp_path, FILES | {"data.yaml": description}) / "data.yaml", "val")

import json
import re
import shutil

import pytest
from input_files import listing_of, named, read_all, sources_of, splits_of, under, write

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
        (annotations(*IMAGES).replace(b'"id": 8', b'"id": 7'), "gives the id 7 to both"),
        (annotations(*IMAGES, "x/000000000139.jpg"), "gives two ids to 000000000139"),
        (b'[{"image_id": 1, "bbox": [1, 2, 3, 4]}]', "`detections`"),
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


def ids_by_source(listing):
    return {sample.source: sample.extra["image_id"] for sample in listing.samples}


def test_annotations_of_some_images_select_them(tmp_path):
    file = write(tmp_path / "test-dev.json", annotations("000000000285.jpg"))
    listing = listing_of("coco", write(tmp_path / "x", IMAGES), "test", annotations=file)
    assert ids_by_source(listing) == {"000000000285.jpg": 7}
    assert "left out: 000000000139.jpg" in listing.notes[0]


def test_images_of_one_name_are_told_apart_by_path(tmp_path):
    root = write(tmp_path / "images", named("a/1.jpg", "b/1.jpg"))
    listing = listing_of("coco", root, "val")
    assert ids_by_source(listing) == {"a/1.jpg": None, "b/1.jpg": None}
    assert "repeat" in listing.notes[0]
    file = write(tmp_path / "annotations/instances_default.json", annotations("b/1.jpg", "a/1.jpg"))
    for keys in ({}, {"annotations": file}):
        listing = listing_of("coco", root, "val", **keys)
        assert [*ids_by_source(listing).items()] == [("b/1.jpg", 7), ("a/1.jpg", 8)]


@pytest.mark.parametrize("form", ["export", "export.zip"])
@pytest.mark.parametrize(
    ("files", "source"),
    [
        (
            {
                "train/_annotations.coco.json": annotations("a.jpg", "5.jpg"),
                "valid/_annotations.coco.json": annotations("5.jpg"),
                **named("train/a.jpg", "train/5.jpg", "valid/5.jpg"),
            },
            "valid/5.jpg",
        ),
        ({"result.json": annotations("images\\5.jpg"), "images/5.jpg": b""}, "images/5.jpg"),
        ({"labels.json": annotations("export/5.jpg"), "5.jpg": b""}, "5.jpg"),
        ({"annotations/a.json": annotations("/old/5.jpg"), "images/5.jpg": b""}, "images/5.jpg"),
    ],
)
def test_the_exports_of_labelling_tools(form, files, source, tmp_path):
    listing = listing_of("coco", write(tmp_path / form, files), "val")
    assert (ids_by_source(listing), listing.notes) == ({source: 7}, [])


def box(id_, image_id, category_id=1, **fields):
    fields = {"bbox": [1.5, 2, 3, id_], "iscrowd": 0} | fields
    return {"id": id_, "image_id": image_id, "category_id": category_id, **fields}


NAMES = {id_: f"{id_:012d}.jpg" for id_ in (1, 2, 3, 4)}
DOCUMENT = {
    "images": [{"id": i, "file_name": name, "width": 9, "height": 9} for i, name in NAMES.items()],
    "categories": [{"id": 1, "name": "person"}, {"id": 18, "name": "dog"}],
    "annotations": [
        box(10, 3, keypoints=[0, 0, 0, 4, 4, 2]),
        box(11, 1),
        box(12, 3, 18),
        box(13, 2, iscrowd=1, keypoints=[0, 0, 0]),
        box(14, 1, keypoints=[0, 0, 0]),
        box(15, 1, bbox=[1, 1, 0, 5]),
        box(16, 1, bbox=[9, 1, 5, 5]),
        box(17, 3),
    ],
}


@pytest.fixture
def coco(tmp_path):
    files = {"annotations/instances_val2017.json": json.dumps(DOCUMENT)}
    files["annotations/instances_train2017.json"] = files["annotations/captions_val2017.json"] = ""
    return write(tmp_path, files | under("val2017", named(*NAMES.values())))


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ({}, [1, 2, 3, 4]),
        ({"samples": "annotated"}, [3, 1, 2]),
        ({"samples": "annotated", "categories": "dog"}, [3]),
        ({"categories": [1]}, [1, 2, 3]),
        ({"samples": "annotated", "include": "*[12].jpg"}, [1, 2]),
    ],
)
@pytest.mark.parametrize("path", ["", "val2017"])
def test_which_images_are_samples(keys, ids, path, coco):
    listing = listing_of("coco", coco / path, "val", **keys)
    assert [*ids_by_source(listing).values()] == ids
    assert (NAMES[4] in " ".join(listing.notes)) == (4 not in ids)


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ({}, [10, 11, 12, 17]),
        ({"categories": ["person"]}, [10, 11, 17]),
        ({"categories": [18, "person"], "box_order": "images"}, [11, 10, 12, 17]),
        ({"keep": ["crowd", "no_keypoints"]}, [10, 11, 12, 13, 14, 17]),
    ],
)
def test_which_boxes_are_samples(keys, ids, coco):
    samples = listing_of("coco", coco, "val", samples="boxes", **keys).samples
    assert [sample.extra["annotation_id"] for sample in samples] == ids
    assert [sample.box for sample in samples] == [(1.5, 2, 3, id_) for id_ in ids]


def test_a_box_knows_its_image_and_those_left_out_are_counted(coco):
    listing = listing_of("coco", coco, "val", samples="boxes")
    assert listing.samples[2].extra == {"image_id": 3, "annotation_id": 12, "category_id": 18}
    assert read_all(listing.samples[2:3]) == {f"val2017/{NAMES[3]}": NAMES[3].encode()}
    assert re.search(
        "4 annotations: 1 of crowds.*1 without keyp.*2 with an empty", listing.notes[0]
    )


@pytest.mark.parametrize("has_annotations", [True, False])
def test_a_detectors_results_as_the_boxes(has_annotations, coco):
    if not has_annotations:
        shutil.rmtree(coco / "annotations")
    scores = [(4, 0.9), (1, 0.1), (4, 0.5)]
    results = [
        {"image_id": i, "category_id": 1, "bbox": [0, 0, 4, i], "score": s} for i, s in scores
    ]
    keys = {"samples": "boxes", "detections": write(coco / "found.json", json.dumps(results))}
    listing = listing_of("coco", coco, "val", min_score=0.5, categories=1, **keys)
    assert [(s.extra["annotation_id"], s.extra["score"]) for s in listing.samples] == [
        (1, 0.9),
        (3, 0.5),
    ]
    assert sources_of(listing) == [f"val2017/{NAMES[4]}"] * 2
    assert "1 under `min_score`" in " ".join(listing.notes)


def test_the_published_zips_need_no_unpacking(tmp_path):
    files = {
        "val2017.zip": under("val2017", named(*NAMES.values())),
        "annotations_trainval2017.zip": {
            "annotations/instances_val2017.json": json.dumps(DOCUMENT)
        },
    }
    root = write(tmp_path, files)
    assert splits_of("coco", root) == ["val"]
    assert len(listing_of("coco", root, "validation", samples="boxes").samples) == 4


def test_mistakes_about_boxes_are_named(coco):
    def refused(message, **keys):
        with pytest.raises(UserError, match=message):
            listing_of("coco", coco, "val", **keys)

    refused("no category `persons`. Did you mean `person`", categories="persons")
    refused("no category `2`", categories=[2])
    refused("need `samples: boxes`", keep=["crowd"])
    (coco / "val2017" / NAMES[1]).unlink()
    boxes = listing_of("coco", coco, "val", samples="boxes").samples
    assert [bool(sample.error) for sample in boxes] == [False, True, False, False]
    file = coco / "annotations/person_keypoints_val2017.json"
    write(file, json.dumps(DOCUMENT | {"annotations": [box(1, 2, bbox=[1, 2, 3])]}))
    refused("could be any of .*instances.*person_keypoints.*`annotations`", samples="boxes")
    refused("annotation 1 must be x, y, width and height", samples="boxes", annotations=file)
    write(file, json.dumps(DOCUMENT | {"annotations": [box(1, 99)]}))
    refused("unknown ids: 99", samples="boxes", annotations=file)


def test_the_shared_boxes_are_those_that_a_pose_script_cropped(shared):
    listing = listing_of("coco", shared / "data/coco", "val", samples="boxes", categories="person")
    found = {sample.extra["annotation_id"]: sample for sample in listing.samples}
    case = json.loads((shared / "expected/zoo/mmpose-box-affine.json").read_text())
    for entry in case["inputs"]:
        sample = found[entry["annotation_id"]]
        assert (f"coco/{sample.source}", [*sample.box]) == (entry["image"], entry["box_xywh"])


def test_annotations_of_other_images_nearby_change_nothing(tmp_path):
    write(tmp_path / "annotations/instances_val2017.json", annotations("other.jpg"))
    listing = listing_of("coco", write(tmp_path / "photos", named("5.jpg")), "val")
    assert (ids_by_source(listing), listing.notes) == ({"5.jpg": 5}, [])


def test_ids_as_text_match_ids_as_numbers(coco):
    boxes = [box(1, "3", "18"), box(2, 3, 1), box(3, "1", 18)]
    write(
        coco / "annotations/instances_val2017.json", json.dumps(DOCUMENT | {"annotations": boxes})
    )
    samples = listing_of("coco", coco, "val", samples="boxes", categories="dog").samples
    assert [(s.extra["image_id"], s.extra["category_id"]) for s in samples] == [(3, 18), (1, 18)]


@pytest.mark.parametrize(
    ("keep", "ids"), [([], [3, 4]), (["no_area"], [1, 3, 4]), (["no_keypoints"], [2, 3, 4])]
)
def test_boxes_that_pose_loaders_drop(keep, ids, coco):
    person = {"keypoints": [3, 3, 1], "num_keypoints": 1, "area": 9}
    boxes = [box(1, 1, **person | {"area": 0}), box(2, 1, **person | {"num_keypoints": 0})]
    boxes += [box(3, 1, **person), box(4, 1, area=0)]
    write(
        coco / "annotations/instances_val2017.json", json.dumps(DOCUMENT | {"annotations": boxes})
    )
    samples = listing_of("coco", coco, "val", samples="boxes", keep=keep).samples
    assert [sample.extra["annotation_id"] for sample in samples] == ids


@pytest.mark.parametrize("keys", [{}, {"annotations": "a.json"}])
def test_a_picture_of_any_suffix_that_the_file_names(keys, tmp_path, monkeypatch):
    monkeypatch.chdir(
        write(tmp_path, named("a.jfif", "b.avif") | {"a.json": annotations("a.jfif", "b.avif")})
    )
    assert ids_by_source(listing_of("coco", tmp_path, **keys)) == {"a.jfif": 7, "b.avif": 8}

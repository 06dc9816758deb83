import json
import os

import pytest
from input_files import listing_of, named, read_all, write, write_lmdb

from tensorbake.errors import BadSample, UserError

IMAGES = named("imgs/a.jpg", "imgs/b c.png")
TEXTS = {"imgs/a.jpg": "007", "imgs/b c.png": 'Café, "open"'}
ROWS = [{"filename": name[5:], "text": text} for name, text in TEXTS.items()]
DATA_LIST = [{"img_path": name, "instances": [{"text": text}]} for name, text in TEXTS.items()]
DATABASE = {"num-samples": b"1", "image-000000001": bytes(20_000), "label-000000001": "é".encode()}


def texts_of(listing):
    return {sample.source: (sample.extra or {}).get("text") for sample in listing.samples}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("label.txt", 'a.jpg 007\nb c.png Café, "open"\n'),
        ("label.txt", 'imgs\\a.jpg\t007\r\n\r\nimgs\\b c.png\tCafé, "open"'.encode("utf-16")),
        ("gt.txt", '\ufeffa.jpg, "007"\nb c.png, "Café, ""open"""'),
        ("words.csv", 'My words;\nfile;text\n"a.jpg";"007"\n;\nb c.png;"Café, ""open"""\n'),
        ("words.csv", 'id,Text,Filename\n1,007,a.jpg\n,,\n2,"Café, ""open""",b c.png'),
        ("label.jsonl", "\n\n".join(map(json.dumps, ROWS))),
        ("label.txt", "\n".join(map(json.dumps, ROWS))),
        ("label.json", json.dumps(ROWS, indent=2)),
        ("textrecog_test.json", json.dumps({"metainfo": {}, "data_list": DATA_LIST})),
        ("annotations/x.json", json.dumps({"metainfo": {}, "data_list": DATA_LIST}, indent=1)),
    ],
)
def test_annotation_forms(name, content, tmp_path):
    root = write(tmp_path, IMAGES | {name: content, "README.txt": "See a.jpg"})
    listing = listing_of("ocr", root, "test")
    assert (texts_of(listing), listing.notes) == (TEXTS, [])
    assert read_all(listing.samples) == IMAGES


@pytest.mark.parametrize("text", [",", '"quoted"', ";x", "1,000", "see b.jpg"])
def test_after_a_space_the_text_is_taken_as_it_is(text, tmp_path):
    root = write(tmp_path, named("a.jpg") | {"label.txt": f"a.jpg {text}"})
    assert texts_of(listing_of("ocr", root)) == {"a.jpg": text}


def test_just_images(tmp_path):
    assert texts_of(listing_of("ocr", write(tmp_path, IMAGES), "test")) == dict.fromkeys(IMAGES)


def test_the_split_picks_the_annotations_and_their_folder(tmp_path):
    document = json.dumps({"images": [{"file_name": "1.jpg", "id": 4}]})
    files = {f"instances_{split}.json": document for split in ("training", "test")}
    root = write(tmp_path, files | named("imgs/training/1.jpg", "imgs/test/1.jpg"))
    for split, source in {"train": "imgs/training/1.jpg", "test": "imgs/test/1.jpg"}.items():
        [sample] = listing_of("ocr", root, split).samples
        assert (sample.source, sample.extra) == (source, {"image_id": 4})
    with pytest.raises(UserError, match="no `val` split"):
        listing_of("ocr", root, "val")


def test_a_choice_between_annotations_is_said_and_can_be_made(tmp_path):
    root = write(tmp_path, named("a.jpg") | {"gt.txt": "a.jpg one", "label.txt": "a.jpg two"})
    assert "reading gt.txt, and not label.txt" in listing_of("ocr", root).notes[0]
    assert texts_of(listing_of("ocr", root, annotations="label.txt")) == {"a.jpg": "two"}


def test_images_and_rows_without_a_partner_are_reported(tmp_path):
    listing = listing_of("ocr", write(tmp_path, IMAGES | {"label.txt": "a.jpg A\n../../x.jpg B"}))
    assert "left out: imgs/b c.png" in listing.notes[0]
    assert listing.samples[1].source == "imgs/x.jpg"
    with pytest.raises(BadSample, match="no such file"):
        read_all(listing.samples)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.jpg A\nstray words", "line 2: expected an image's name"),
        ("a.jpg,1,000", "more than two columns"),
        ("filename,text\na.jpg,1,000", "line 2: 3 columns, but the header has 2"),
        ('// made by hand\n{"filename": "a.jpg"}', "not valid JSON"),
        ("a.jpg A\na.jpg B", "twice"),
        ("other.jpg A", "none of the images"),
        ('{"filename": "a.jpg"}\n{"filename": ', "line 2 is not valid JSON"),
        ("a.jpg Café".encode("cp1252"), "not UTF-8"),
        ("", "names no images"),
    ],
)
def test_annotation_mistakes_are_named(content, message, tmp_path):
    with pytest.raises(UserError, match=message):
        listing_of("ocr", write(tmp_path, IMAGES | {"label.txt": content}))


def test_a_database_of_images_is_read_without_writing_to_it(tmp_path):
    database = write_lmdb(tmp_path / "words.lmdb", DATABASE)
    (database / "lock.mdb").unlink()
    listing = listing_of("ocr", tmp_path)
    assert texts_of(listing) == {"words.lmdb/image-000000001": "é"}
    assert list(read_all(listing.samples).values()) == [bytes(20_000)]
    assert texts_of(listing_of("ocr", database)) == {"image-000000001": "é"}
    assert os.listdir(database) == ["data.mdb"]


def test_a_database_of_labels_names_files(tmp_path):
    labels = {f"label-{n:09d}": json.dumps(row).encode() for n, row in enumerate(ROWS, 1)}
    write_lmdb(tmp_path / "label.lmdb", {"num-samples": b"2", **labels})
    assert texts_of(listing_of("ocr", write(tmp_path, IMAGES))) == TEXTS


@pytest.mark.parametrize("size", [0, 100, 12_288])
def test_a_truncated_database_is_a_message_and_not_a_crash(size, tmp_path):
    os.truncate(write_lmdb(tmp_path / "words.lmdb", DATABASE) / "data.mdb", size)
    with pytest.raises(UserError, match=r"data\.mdb (is truncated|cannot be opened)"):
        listing_of("ocr", tmp_path)


def test_the_shared_annotations_agree(shared):
    def pairs(name):
        listing = listing_of("ocr", shared / "data/ocr/recog", "test", annotations=name)
        data = read_all(listing.samples)
        return {(data[source], text) for source, text in texts_of(listing).items()}

    assert pairs("label.txt") == pairs("label.jsonl") == pairs("imgs.lmdb") == pairs(None)
    assert len(pairs(None)) == 10
    for name in ("instances_test.json", "instances_test.txt", None):
        scenes = listing_of("ocr", shared / "data/ocr/det", "test", annotations=name)
        assert len(read_all(scenes.samples)) == 10

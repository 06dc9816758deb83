import csv
import io
import json
import os

import lmdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from input_files import listing_of, named, read_all, write, write_lmdb

from tensorbake.datasets.ocr.texts import TextKeys, parse_text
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
    root = write(tmp_path, named("a.jpg") | {"gt.txt": "a.jpg one", "label.txt": "a.jpg one"})
    assert "reading gt.txt, and not label.txt" in listing_of("ocr", root).notes[0]
    write(root / "label.txt", "a.jpg two")
    with pytest.raises(UserError, match=r"gt\.txt and label\.txt disagree.*`annotations`"):
        listing_of("ocr", root)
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
        ('{"filename": "a.jpg", "text": "cut \\ud83d"}', r"line 1: `\\ud83d` is only half"),
        ('{"filename": "a.jpg", "id": 99999999999999999999}', "line 1"),
        ('{"filename": "a\\u0000.jpg"}', "none of the images"),
        ("a.jpg\tA\t0.98", "more than two columns.*`text`.*`dialect: paddle`"),
        ("a.jpg,Hello,\nb c.png,world", "line 1: more columns than the other rows"),
        ("filename,width\na.jpg,500", "does not say which column.*`text`"),
        ('filename,words\na.jpg,"OPEN"', "`dialect` to `csv`, or to `easyocr`"),
        ('filename\ttext\na.jpg\t"OPEN"', "`dialect` to `csv`, or to `paddle`"),
        ('filename,text\na.jpg,"\nb c.png,12"', "line 2: a quote opens"),
        ('filename,text\na.jpg,"Yes," he said', "line 2: its quotes do not pair up"),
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


AWKWARD = ["plain", '"OPEN"', '"', '""', 'say "hi"', '"Yes," he said', "a  b", '12"', "1,000"]
AWKWARD += ["# 1", "007", "1e3", "NA", "a;b|c", "\\n", "see b.jpg", "\ufeffx", "a\u2028b", ","]


def read_texts(table, **keys):
    return [(extra or {}).get("text") for _, extra in parse_text(table, "x", TextKeys(**keys))[0]]


def lines_of(form, texts):
    return "".join(form.format(f"word {n}.png", text) + "\r\n" for n, text in enumerate(texts))


def as_csv(texts, header=("filename", "text"), **options):
    writer = csv.writer(buffer := io.StringIO(), **options)
    writer.writerows([header, *((f"{n}.png", text) for n, text in enumerate(texts))])
    return buffer.getvalue()


def icdar_escaped(texts):
    return [text.replace("\\", "\\\\").replace('"', '\\"') for text in texts]


WRITERS = {
    "paddle": lambda texts: lines_of("{}\t{}", texts),
    "icdar": lambda texts: lines_of('{}, "{}"', icdar_escaped(texts)),
    "easyocr": lambda texts: "filename,words\n" + lines_of("{},{}", texts),
    "csv": as_csv,
}


@pytest.mark.parametrize(
    "write_table",
    [
        *WRITERS.values(),
        lambda texts: as_csv(texts, ("filename", "words")),
        lambda texts: as_csv(texts, delimiter="\t"),
        lambda texts: as_csv(texts, delimiter=";", quoting=csv.QUOTE_ALL),
        lambda texts: "filename\ttext\n" + lines_of("{}\t{}", texts),
    ],
)
def test_no_dialect_alters_a_text(write_table):
    texts = [*AWKWARD, " edges ", ""]
    assert read_texts(write_table(texts)) == texts


def test_after_a_space_no_text_is_altered_either():
    assert read_texts(lines_of("{} {}", AWKWARD)) == AWKWARD


@pytest.mark.parametrize("dialect", WRITERS)
@settings(max_examples=150)
@given(st.lists(st.text(' ",;|\\#a1', max_size=5), min_size=1, max_size=3))
def test_a_text_is_exact_when_declared_and_else_exact_or_refused(dialect, texts):
    texts = ["plain", *texts]
    table = WRITERS[dialect](texts)
    assert read_texts(table, dialect=dialect) == texts
    try:
        found = read_texts(table)
    except UserError as error:
        assert "`dialect" in str(error)
    else:
        # EasyOCR's header over nothing but well-formed CSV is taken for what pandas wrote.
        is_csv = dialect == "easyocr" and found != texts and as_csv(found).count('"')
        assert found == texts or (is_csv and as_csv(found).count('"') == table.count('"'))


@pytest.mark.parametrize(
    ("table", "keys", "texts"),
    [
        ('text,filename\nHOTEL,a.png\n"# 1",b.png\n# 2,c.png', {}, ["HOTEL", "# 1", "# 2"]),
        ('filename,text\na.png,"two\r\nlines"', {}, ["two\r\nlines"]),
        ("filename, text\na.png, A\nb.png, B", {}, ["A", "B"]),
        (",filename,text\n0,a.png,5\n1,b.png,6", {}, ["5", "6"]),
        ("0\ta.png\t5\n1\tb.png\t6", {}, ["5", "6"]),
        ("a.png\tA\t0.98", {"text": 2}, ["A"]),
        ("a.png\tA\t0.98", {"dialect": "paddle"}, ["A\t0.98"]),
        ("a.png,Latin,A\nb.png,Latin,1,000", {"dialect": "easyocr", "text": 3}, ["A", "1,000"]),
        ("k,x,y\nscan,A,B", {"image": "k", "text": "Y"}, ["B"]),
        ("./7/2/1_ANCHOR_0.jpg 0\n./7/2/2_Bas_ket_17.jpg 17", {}, ["ANCHOR", "Bas_ket"]),
        ("1_a_0.jpg 0\n2_b_1.jpg 5", {}, ["0", "5"]),
        ('a.jpg\t[{"transcription": "A", "points": [[1, 1]]}]\nb.jpg\t[]', {}, [None, None]),
        ("a.jpg\t[]", {}, ["[]"]),
    ],
)
def test_columns_are_decided_once_for_the_file(table, keys, texts):
    assert read_texts(table, **keys) == texts


@pytest.mark.parametrize("start", ["scans/", "work/scans/", "./scans/", "scans\\"])
def test_names_may_start_with_the_folders_own_name(start, tmp_path):
    files = {"Label.txt": f"{start}a.jpg\tA", "fileState.txt": "/x/scans/a.jpg\t1"}
    listing = listing_of("ocr", write(tmp_path / "work/scans", named("a.jpg") | files))
    assert (texts_of(listing), listing.notes) == ({"a.jpg": "A"}, [])


@pytest.mark.parametrize("text", ["a\r\nb", "\ufeffa", " a ", "a\0", "a\x1a", "PK\x03\x04", ""])
def test_a_value_in_a_database_is_never_altered(text, tmp_path):
    database = write_lmdb(tmp_path / "caf\udce9", DATABASE | {"label-000000001": text.encode()})
    assert texts_of(listing_of("ocr", database)) == {"image-000000001": text}


def test_a_tree_of_databases(tmp_path):
    for name in ("A", "B", "more/C"):
        write_lmdb(tmp_path / name, DATABASE)
    assert '"." for every database' in listing_of("ocr", tmp_path).notes[0]
    for annotations, names in [(".", ["A", "B", "more/C"]), (["more", "A"], ["more/C", "A"])]:
        listing = listing_of("ocr", tmp_path, annotations=annotations)
        assert [*read_all(listing.samples)] == [f"{name}/image-000000001" for name in names]


def test_a_database_whose_last_pages_were_freed_is_whole(tmp_path):
    for _ in range(3):
        write_lmdb(tmp_path, DATABASE)
    with lmdb.open(str(tmp_path)) as environment:
        with environment.begin(write=True) as transaction:
            transaction.put(b"num-samples", b"1")
            for change in (lambda key: transaction.put(key, bytes(200_000)), transaction.delete):
                for key in (b"x", b"y", b"z"):
                    change(key)
        claimed = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
    assert (tmp_path / "data.mdb").stat().st_size < claimed
    assert [*read_all(listing_of("ocr", tmp_path).samples).values()] == [bytes(20_000)]


def test_texts_that_are_not_read_are_not_lost_silently(tmp_path):
    path = write(tmp_path / "words.zip", named("a.jpg") | {"gt.txt": "a.jpg A"})
    assert "no texts, although there is gt.txt" in listing_of("ocr", path).notes[0]

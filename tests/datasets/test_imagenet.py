import subprocess
import sys

import pytest
from input_files import dataset_of, labels_of, listing_of, named, tar_bytes, under, write

from tensorbake.datasets import Context
from tensorbake.datasets.demo import generate
from tensorbake.datasets.imagenet.devkit import packaged_classes
from tensorbake.errors import UserError

# Each class's wnid, its place among the sorted wnids, and its ILSVRC2012_ID.
TENCH, FOX, TISSUE = ("n01440764", 0, 449), ("n02119789", 278, 1), ("n15075141", 999, 889)
TRUTH = "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt"
DEVKIT = {TRUTH: f"{TISSUE[2]}\n{TENCH[2]}\n{FOX[2]}\n".encode()}
DEVKIT_ARCHIVE = {"ILSVRC2012_devkit_t12.tar.gz": tar_bytes(DEVKIT, mode="w:gz")}
ONE, THREE = "ILSVRC2012_val_00000001", "ILSVRC2012_val_00000003"
FLAT = named(f"{THREE}.JPEG", f"{ONE}.JPEG")
SORTED = named(f"{FOX[0]}/{THREE}.JPEG", f"{TISSUE[0]}/{ONE}.JPEG")
CLASS_TARS = {f"{w}.tar": tar_bytes(named(f"{w}_1.JPEG")) for w in (FOX[0], TENCH[0])}
KAGGLE = f"ImageId,PredictionString\n{THREE},{FOX[0]} 1 2 3 4 \n{ONE},{TISSUE[0]} 1 2 3 4"
EXPECTED = {f"{ONE}.JPEG": TISSUE[:2], f"{THREE}.JPEG": FOX[:2]}


def classes_of(listing):
    return {s.source.rpartition("/")[2]: (s.group, s.label) for s in listing.samples}


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"ILSVRC2012_img_val.tar": FLAT, **DEVKIT_ARCHIVE}, ""),
        ({"ILSVRC2012_img_val.tar": FLAT, **DEVKIT_ARCHIVE}, "ILSVRC2012_img_val.tar"),
        ({"renamed.tar": FLAT, **DEVKIT}, "renamed.tar"),
        ({"val": FLAT, **DEVKIT}, ""),
        ({"images": FLAT, **DEVKIT_ARCHIVE}, "images"),
        ({**FLAT, **DEVKIT_ARCHIVE}, ""),
        ({"val": SORTED}, ""),
        (SORTED, ""),
        ({"both.zip": under("x/val", SORTED) | named(f"x/train/{FOX[0]}/a.jpg")}, "both.zip"),
        ({"ILSVRC/Data/CLS-LOC/val": FLAT, "LOC_val_solution.csv": KAGGLE}, ""),
    ],
)
def test_a_validation_subset_has_the_same_labels_in_every_layout(files, path, tmp_path):
    path = write(tmp_path / "data", files) / path
    assert dataset_of("imagenet", path).splits(Context(tmp_path / "index"))[-1] == "val"
    assert classes_of(listing_of("imagenet", path, "val")) == EXPECTED


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"ILSVRC2012_img_train.tar": CLASS_TARS}, ""),
        ({"renamed.tar": CLASS_TARS}, "renamed.tar"),
        ({"train": CLASS_TARS}, "train"),
        (CLASS_TARS, ""),
        ({"train": CLASS_TARS | named(f"{FOX[0]}/{FOX[0]}_1.JPEG")}, ""),
        ({"train": named(f"{FOX[0]}_1.JPEG", f"{TENCH[0]}_1.JPEG")}, ""),
    ],
)
def test_training_layouts_are_never_passed_off_as_validation(files, path, tmp_path):
    path = write(tmp_path / "data", files) / path
    listing = listing_of("imagenet", path, "train")
    assert len(listing.samples) == 2
    assert classes_of(listing) == {f"{c[0]}_1.JPEG": c[:2] for c in (FOX, TENCH)}
    with pytest.raises(UserError, match="has no `val` split, only train"):
        listing_of("imagenet", path, "val")


def test_class_folders_that_do_not_tell_their_split_serve_either(tmp_path):
    root = write(tmp_path / "data", named(f"{FOX[0]}/{FOX[0]}_7.JPEG"))
    assert dataset_of("imagenet", root).splits(Context(tmp_path / "index")) == []
    assert listing_of("imagenet", root, "train").notes == []
    assert "named like training images" in listing_of("imagenet", root, "val").notes[0]


def test_devkit_order_changes_only_labels_and_needs_no_devkit(tmp_path):
    listing = listing_of("imagenet", write(tmp_path / "data", SORTED), "val", "devkit")
    assert sorted(classes_of(listing).values()) == [(c[0], c[2] - 1) for c in (FOX, TISSUE)]
    assert (len(listing.class_names), listing.class_names[0]) == (1000, FOX[0])


@pytest.mark.parametrize(
    "table",
    [
        f"{ONE}.JPEG 999\n{THREE}.JPEG 278",
        f"\ufefffilename label\r\n\r\n{ONE}\t999\r\n{THREE}\t278\r\n",
        f"Labels of 2012;\nname;label\n{ONE}.jpeg;999,0\n;\n{THREE}.jpeg;278,0\n",
        f',name,label\n0,"val\\{ONE}.JPEG",999\n1,"val\\{THREE}.JPEG",278\n',
        f"999 {ONE}.JPEG\n# a remark\n278   {THREE}.JPEG",
        f"{ONE}.JPEG {TISSUE[0]}\n{THREE}.JPEG {FOX[0]}".encode("utf-16"),
        f"{ONE}.JPEG 9.990e+02\n{THREE}.JPEG 2.780e+02",
        KAGGLE,
        f"label,filename,width\n999,{ONE}.JPEG,500\n278,{THREE}.JPEG,375",
        f"width height file class_id\n500 9 {ONE}.JPEG 999\n375 9 {THREE}.JPEG 278",
        f"file,class,label\n{ONE}.JPEG,tissue,999\n{THREE}.JPEG,fox,278",
        f"file,wnid,label\n{ONE}.JPEG,{TISSUE[0]},999\n{THREE}.JPEG,{FOX[0]},278",
        f"0,{ONE}.JPEG,999\n1,{THREE}.JPEG,278",
        f"my set/{ONE}.JPEG 999\nmy set/{THREE}.JPEG 278",
        f"{ONE}.JPEG\t{TISSUE[0]}\t0\t12\n{THREE}.JPEG\t{FOX[0]}\t5\t7",
        f"# file,label\n{ONE}.JPEG , 999 \n\ufeff# file,label\n'{THREE}.JPEG',\"278\" \n\x1a",
    ],
)
def test_label_tables_as_people_save_them(table, tmp_path):
    labels = write(tmp_path / "labels.txt", table)
    listing = listing_of("imagenet", write(tmp_path / "data", FLAT), "val", labels=labels)
    assert classes_of(listing) == EXPECTED


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (f"{ONE}.JPEG 999", f"does not name them: {THREE}"),
        (f"{ONE}.JPEG 1000\n{THREE}.JPEG 279", "line 1: the label 1000 is not from 0 to 999"),
        (f"{ONE}.JPEG 1\n{ONE} 2", "line 2: .* already has another label"),
        (f"{ONE}.JPEG 1\n{THREE}.JPEG fox", "line 2: expected a name and a label"),
        (f"{ONE}.JPEG,1,2", "more than one column"),
        ("999\n278\n", "never assigned by position"),
        (f",filename,label\n0,{ONE}.JPEG,65\n1,{THREE}.JPEG,", "line 3: expected a name and a l"),
        (f",filename,label\n0,{ONE}.JPEG,alp\n1,{THREE}.JPEG,fox", "line 2: expected a name"),
        (f",filename\n7,{ONE}.JPEG\n3,{THREE}.JPEG", "no heading says.*`label`"),
        (f"filename,width\n{ONE}.JPEG,500\n{THREE}.JPEG,375", "no heading says.*`label`"),
        (f"filename width\n{ONE}.JPEG 500\n{THREE}.JPEG 375", "no heading says.*`label`"),
        (f"0,{ONE}.JPEG\n1,{THREE}.JPEG", "may be an index"),
        (f"7,{ONE}.JPEG,alp\n3,{THREE}.JPEG,fox", "the label or an index"),
        (f"65,{ONE}.JPEG,500\n970,{THREE}.JPEG,375", "more than one column"),
        (f"file,label,class_id\n{ONE}.JPEG,1,2", "could be the label: `label`, `class_id`"),
        (f"file,label\n{ONE}.JPEG,6,5", "3 columns, but the header has 2"),
        ("PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_label_tables_that_could_mislead_are_refused(table, message, tmp_path):
    labels = write(tmp_path / "labels.txt", table)
    with pytest.raises(UserError, match=message):
        listing_of("imagenet", write(tmp_path / "data", FLAT), "val", labels=labels)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (FLAT, "no devkit beside them"),
        (named("n99999999/a.jpg"), "not among ILSVRC2012's: n99999999"),
        (named(f"{FOX[0]}/a.jpg", "cats/b.jpg"), "cats/b.jpg"),
        (FLAT | {name: data[:-20] for name, data in DEVKIT_ARCHIVE.items()}, "truncated"),
        (FLAT | DEVKIT | {"ILSVRC2012_devkit_t12/data/meta.mat": b"<html>"}, "meta.mat is damaged"),
        (FLAT | {TRUTH: b"1\n0\n"}, "line 2: expected a number from 1 to 1000"),
    ],
)
def test_images_without_a_sure_label_are_refused(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        listing_of("imagenet", write(tmp_path / "data", files), "val")


def test_a_table_must_agree_with_class_folders(tmp_path):
    labels = write(tmp_path / "labels.txt", f"{ONE}.JPEG 5")
    with pytest.raises(UserError, match=f"disagree on .*{ONE}"):
        listing_of("imagenet", write(tmp_path / "data", SORTED), "val", labels=labels)


def test_a_warm_listing_imports_no_heavy_library(tmp_path):
    dataset = dataset_of("imagenet", tmp_path)
    generate(dataset, tmp_path)
    dataset.list_samples("val", Context(tmp_path / "index"))
    program = f"""
import sys, pathlib
from tensorbake.datasets import Context, load_dataset
dataset = load_dataset({{"kind": "imagenet", "path": {str(tmp_path)!r}}}, "x")
names = dataset.list_samples("val", Context(pathlib.Path(dataset.path, "index"))).class_names
print(names[0], *{{"numpy", "scipy", "tarfile"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "red circle\n"


@pytest.mark.slow
def test_the_real_devkit_and_every_shared_table_agree(shared):
    images, tables = shared / "data/ilsvrc_val", shared / "data/odd/labels"
    rows = (tables / "val_label.txt").read_text().splitlines()
    expected = {name: int(label) for name, label in map(str.split, rows)}
    for labels in (shared / "data/devkit", *tables.iterdir()):
        listing = listing_of("imagenet", images, "val", labels=labels)
        assert labels_of(listing) == expected, labels
        assert listing.class_names[0] == "tench, Tinca tinca"


def test_the_packaged_table_is_the_real_devkits(shared):
    from scipy.io import loadmat

    synsets = loadmat(shared / "data/devkit/meta.mat", squeeze_me=True)["synsets"]
    assert packaged_classes().wnids == list(synsets["WNID"][:1000])


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("a,Bild,b,c\n", {"label": "b"}),
        ("a,Bild,b,c\n", {"image": "bild", "label": 3}),
        ("", {"label": 3}),
    ],
)
def test_keys_name_the_columns(header, keys, tmp_path):
    labels = write(tmp_path / "x.csv", f"{header}5,{ONE}.JPEG,999,1\n9,{THREE}.JPEG,278,2\n")
    root = write(tmp_path / "data", FLAT)
    assert classes_of(listing_of("imagenet", root, "val", labels=labels, **keys)) == EXPECTED
    with pytest.raises(UserError, match="no single column `other`"):
        listing_of("imagenet", root, "val", labels=labels, label="other")


@pytest.mark.parametrize("first", [0, 1])
def test_a_table_in_devkit_order_is_refused_where_the_devkit_shows_it(first, tmp_path):
    rows = f"{ONE}.JPEG {TISSUE[2] - 1 + first}\n{THREE}.JPEG {FOX[2] - 1 + first}"
    root = write(tmp_path, {"val": FLAT, "meta/val.txt": rows, **DEVKIT})
    with pytest.raises(
        UserError, match=r"val\.txt and the devkit disagree.*look like devkit order"
    ):
        listing_of("imagenet", root, "val", labels=root / "meta/val.txt")
    assert classes_of(listing_of("imagenet", root, "val")) == EXPECTED


@pytest.mark.parametrize(
    "files",
    [
        named(f"{FOX[0]}/{ONE}.JPEG") | DEVKIT,
        named(f"{FOX[0]}/{ONE}_{TENCH[0]}.JPEG"),
        named(f"{ONE}_{TENCH[0]}.JPEG") | DEVKIT,
        named(f"278/{ONE}.JPEG") | DEVKIT,
        FLAT | DEVKIT | {"LOC_val_solution.csv": KAGGLE.replace(FOX[0], TENCH[0])},
    ],
)
def test_any_two_sources_of_labels_must_agree(files, tmp_path):
    with pytest.raises(UserError, match="disagree on 1 images"):
        listing_of("imagenet", write(tmp_path / "data", files), "val")


@pytest.mark.parametrize("form", ["v2", "v2.tar"])
def test_numbered_folders_are_labels(form, tmp_path):
    expected = {"x/0/a.jpeg": 0, "x/10/a.jpeg": 10, "x/2/b.jpeg": 2, "x/999/c.jpeg": 999}
    path = write(tmp_path / form, named(*expected))
    assert labels_of(listing_of("imagenet", path, "val")) == expected
    with pytest.raises(UserError, match="no labels from 0 to 999: 1000"):
        listing_of("imagenet", write(tmp_path / "y", named("1/a.jpg", "1000/a.jpg")), "val")


def test_numbered_folders_that_mix_classes_only_divide_the_files(tmp_path):
    root = write(tmp_path / "data", under("val/0", FLAT) | DEVKIT)
    assert classes_of(listing_of("imagenet", root, "val")) == EXPECTED


def test_hugging_faces_archives(tmp_path):
    files = {
        "val_images.tar": named(f"{ONE}_{TISSUE[0]}.JPEG", f"{THREE}_{FOX[0]}.JPEG"),
        "train_images_0.tar": named(f"{FOX[0]}_1_{FOX[0]}.JPEG"),
        "train_images_1.tar": named(f"{TENCH[0]}_1_{TENCH[0]}.JPEG"),
        "val.txt": f"{ONE}.JPEG 999\n{THREE}.JPEG 278",
    }
    root = write(tmp_path / "data", files)
    for path, keys in [(root, {}), (root / "val_images.tar", {"labels": root / "val.txt"})]:
        assert [*labels_of(listing_of("imagenet", path, "val", **keys)).values()] == [999, 278]
    assert [*labels_of(listing_of("imagenet", root, "train")).values()] == [278, 0]


@pytest.mark.parametrize(("kind", "labels"), [("imagenet", [999, 278]), ("folder", [2, 1])])
@pytest.mark.parametrize("form", ["tiny", "tiny.zip"])
def test_tiny_imagenet(kind, labels, form, tmp_path):
    files = named(*(f"train/{c[0]}/images/{c[0]}_0.JPEG" for c in (TENCH, FOX, TISSUE)))
    files |= named("val/images/val_0.JPEG", "val/images/val_1.JPEG", "test/images/test_0.JPEG")
    rows = f"val_0.JPEG\t{TISSUE[0]}\t0\t12\t44\t30\nval_1.JPEG\t{FOX[0]}\t1\t2\t3\t4\n"
    path = write(tmp_path / form, files | {"val/val_annotations.txt": rows})
    assert [*labels_of(listing_of(kind, path, "val")).values()] == labels
    assert [*labels_of(listing_of("folder", path, "train")).values()] == [0, 1, 2]
    assert [*labels_of(listing_of("folder", path, "test")).values()] == [None]


def test_a_table_tells_images_of_one_name_apart_by_folder(tmp_path):
    labels = write(tmp_path / "x.txt", "a/1.jpg 5\nb/1.jpg 7\nc/1.jpg 9")
    listing = listing_of(
        "imagenet", write(tmp_path / "x", named("a/1.jpg", "b/1.jpg")), labels=labels
    )
    assert labels_of(listing) == {"a/1.jpg": 5, "b/1.jpg": 7}
    assert listing.notes == ["only 2 of the 3 images that x.txt names are present"]


def test_a_training_image_in_another_classes_folder_gets_a_warning(tmp_path):
    listing = listing_of(
        "imagenet", write(tmp_path / "x", named(f"{FOX[0]}/{TENCH[0]}_1.JPEG")), "train"
    )
    assert [*labels_of(listing).values()] == [FOX[1]]
    assert "another class than the one that their name starts with" in listing.notes[0]

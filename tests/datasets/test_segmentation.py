import pytest
from input_files import listing_of, named, partners_of, sources_of, splits_of, under, write

from tensorbake.errors import UserError

YEAR = {
    **named(*(f"JPEGImages/{stem}.jpg" for stem in ("000005", "000007", "2007_000032"))),
    **named("SegmentationClass/000007.png", "SegmentationClass/2007_000032.png"),
    **named("SegmentationClassAug/000005.png", "Annotations/000005.xml"),
    "ImageSets/Segmentation/val.txt": "2007_000032\r\n000007\r\n",
    "ImageSets/Segmentation/train.txt": "000007\n",
    "ImageSets/Segmentation/trainval.txt": "000007\n2007_000032\n",
    "ImageSets/Segmentation/aug.txt": "/JPEGImages/000005.jpg /SegmentationClassAug/000005.png\n",
    "ImageSets/Main/val.txt": "000005\n000007\n",
    "ImageSets/Main/cat_val.txt": "000007 -1\n000005  1\n",
}
TOP = "VOCdevkit/VOC2012"
TAR = "VOCtrainval_11-May-2012.tar"


@pytest.mark.parametrize(
    ("files", "path", "top"),
    [
        (under(TOP, YEAR), "", f"{TOP}/"),
        (under(TOP, YEAR), "VOCdevkit", "VOC2012/"),
        (under(TOP, YEAR), TOP, ""),
        ({TAR: under(TOP, YEAR)}, TAR, f"{TOP}/"),
        ({TAR: under(TOP, YEAR)}, "", f"{TOP}/"),
        ({TAR: under(TOP, YEAR), **under(TOP, YEAR)}, "", f"{TOP}/"),
    ],
)
def test_voc_as_published(files, path, top, tmp_path):
    path = write(tmp_path, files) / path
    assert splits_of("voc", path) == ["train", "val"]
    listing = listing_of("voc", path, "validation")
    assert list(partners_of(listing, "mask").items()) == [
        (f"{top}JPEGImages/{stem}.jpg", f"SegmentationClass/{stem}.png".encode())
        for stem in ("2007_000032", "000007")
    ]
    assert listing.passed_over == 0


@pytest.mark.parametrize(
    ("split", "keys", "masks"),
    [
        ("trainval", {}, {"000007": True, "2007_000032": True}),
        ("val", {"task": "main"}, {"000005": False, "000007": True}),
        ("cat_val", {"task": "main"}, {"000007": True, "000005": False}),
        ("aug", {"masks": "SegmentationClassAug"}, {"000005": True}),
        ("val", {"include": "2007_*"}, {"2007_000032": True}),
    ],
)
def test_vocs_lists(split, keys, masks, tmp_path):
    found = partners_of(listing_of("voc", write(tmp_path, YEAR), split, **keys), "mask")
    assert [(source[11:-4], bool(mask)) for source, mask in found.items()] == [*masks.items()]


def test_the_archives_of_one_year_add_up_and_two_years_need_a_choice(tmp_path):
    test = {"JPEGImages/9.jpg": b"", "ImageSets/Segmentation/test.txt": "9"}
    files = {
        "VOCtrainval_06-Nov-2007.tar": under("VOCdevkit/VOC2007", YEAR),
        "VOCtest_06-Nov-2007.tar": under("VOCdevkit/VOC2007", test),
    }
    root = write(tmp_path, files | under(TOP, YEAR))
    assert splits_of("voc", root, year=2007) == ["train", "val", "test"]
    assert sources_of(listing_of("voc", root, "train", year=2012))[0].startswith(TOP)
    with pytest.raises(UserError, match=r"VOC2007, .*VOC2012\. Set the dataset's `year`"):
        listing_of("voc", root, "val")


def test_mistakes_in_voc_are_named(tmp_path):
    root = write(tmp_path, YEAR | {"ImageSets/Segmentation/val.txt": "lost\n000007\n"})
    assert [bool(s.error) for s in listing_of("voc", root, "val").samples] == [True, False]
    with pytest.raises(UserError, match="no `test` split"):
        listing_of("voc", root, "test")
    for kind, message in {"voc": "not PASCAL VOC", "cityscapes": "not Cityscapes"}.items():
        with pytest.raises(UserError, match=message):
            listing_of(kind, root / "JPEGImages", "val")


SCENES = [
    "train/ulm/ulm_000001_000019",
    "val/bonn/bonn_000002_000019",
    "val/jena/jena_000003_000019",
]
IMAGES = named(*(f"leftImg8bit/{scene}_leftImg8bit.png" for scene in SCENES)) | {"README": b""}
MASKS = named(*(f"gtFine/{s}_gtFine_{end}.png" for s in SCENES for end in ("labelIds", "color")))
ZIPS = {"leftImg8bit_trainvaltest.zip": IMAGES, "gtFine_trainvaltest.zip": MASKS}


@pytest.mark.parametrize(
    ("files", "path"),
    [
        (IMAGES | MASKS, ""),
        (ZIPS, ""),
        (ZIPS, "leftImg8bit_trainvaltest.zip"),
        (IMAGES | {"gtFine_trainvaltest.zip": MASKS}, ""),
        ({name[:-4]: content for name, content in ZIPS.items()}, ""),
        ({"all.tar": under("cityscapes", IMAGES | MASKS)}, "all.tar"),
    ],
)
def test_cityscapes_as_published(files, path, tmp_path):
    path = write(tmp_path, files) / path
    assert splits_of("cityscapes", path) == ["train", "val"]
    for keys, end in [({}, "labelIds"), ({"masks": "gtFine_color"}, "color")]:
        listing = listing_of("cityscapes", path, "valid", **keys)
        masks = [f"gtFine/{scene}_gtFine_{end}.png".encode() for scene in SCENES[1:]]
        assert list(partners_of(listing, "mask").values()) == masks
        assert (listing.notes, listing.passed_over) == ([], 0)


def test_the_extra_training_images_have_coarse_masks(tmp_path):
    image = "leftImg8bit/train_extra/x/x_1_leftImg8bit.png"
    mask = "gtCoarse/train_extra/x/x_1_gtCoarse_labelIds.png"
    root = write(tmp_path, IMAGES | named(image) | {"gtCoarse.zip": named(mask)})
    listing = listing_of("cityscapes", root, "train_extra")
    assert partners_of(listing, "mask") == {image: mask.encode()}


def test_a_list_of_the_other_task_names_that_task(tmp_path):
    with pytest.raises(UserError, match=r"`cat_val` only in ImageSets/Main/.*`task: main`"):
        listing_of("voc", write(tmp_path, YEAR), "cat_val")

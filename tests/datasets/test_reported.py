"""The shared inputs that are modelled on public bug reports, each with its right result."""

import pytest
from input_files import listing_of

from tensorbake.errors import UserError

PADDLE = ["plain", '"OPEN"', '"', '""', 'say "hi"', '"Yes," he said', "two  spaces", '12"']
V2 = "imagenet_v2/imagenetv2-matched-frequency-format-val"
TEST_DEV = {"annotations": "coco_test_dev/coco/annotations/image_info_test-dev2017.json"}


@pytest.fixture(autouse=True)
def in_the_reported_folder(shared, monkeypatch):
    monkeypatch.chdir(shared / "data/reported")


@pytest.mark.parametrize(
    ("kind", "path", "split", "keys", "expected"),
    [
        ("imagenet", V2, "val", {}, [0, 1, 10, 11, *range(2, 10)]),
        ("imagenet", "val_txt_devkit_order/data", "val", {}, [0, 1, 2]),
        ("imagenet", "hf_imagenet/val_images.tar", "val", {}, [0, 1, 2]),
        ("imagenet", "hf_imagenet/train_images_0.tar", "train", {}, [0, 1, 2]),
        ("imagenet", "tiny_imagenet/tiny-imagenet-200", "val", {}, [2, 1, 0]),
        ("folder", "tiny_imagenet/tiny-imagenet-200", "val", {}, [2, 1, 0]),
        ("folder", "roboflow_folders/export", "val", {}, [0, 1]),
        ("folder", "zip_shift_jis/classes.zip", None, {}, [0, 1, 2]),
        ("folder", "tar_gnu_sparse/photos.tar", None, {}, [0, 1]),
        ("coco", "coco_test_dev/coco", "test", TEST_DEV, [1, 19]),
        ("coco", "coco_subfolders/images", "val", {}, [11, 12, 21, 22]),
        ("ocr", "paddle_rec_quotes/rec", "test", {}, PADDLE),
        ("ocr", "icdar_escapes/ic", "test", {}, ["EXIT", "100,000", '"SALE"', '7"']),
        ("ocr", "syn90k/90kDICT32px", "test", {}, ["ANCHOR", "BASKET", "CANDLE"]),
        ("ocr", "paddle_det/det", "test", {}, [None, None]),
    ],
)
def test_what_is_read(kind, path, split, keys, expected):
    samples = listing_of(kind, path, split, **keys).samples
    assert [next(iter(s.extra.values())) if s.extra else s.label for s in samples] == expected


@pytest.mark.parametrize(
    ("kind", "path", "keys", "message"),
    [
        ("folder", "zip_shift_jis/flat.zip", {}, "Shift JIS"),
        ("folder", "zip_deflate64/photos.zip", {}, "Deflate64"),
        (
            "imagenet",
            "val_txt_devkit_order/data",
            {"labels": "val_txt_devkit_order/data/meta/val.txt"},
            "devkit order",
        ),
    ],
)
def test_what_is_refused(kind, path, keys, message):
    with pytest.raises(UserError, match=message):
        listing_of(kind, path, "val", **keys)
